"""Hands a value of any size to a new process.

`spawn` writes a process's arguments to a pipe whose other end it holds open itself. If the process
dies before it has read them, as when a script lacks its `__main__` guard, the write never returns.
So the arguments go in a file, and only its descriptor in the pipe.
"""

from __future__ import annotations

import contextlib
import pickle
from multiprocessing.reduction import DupFd, ForkingPickler
from typing import Any, Generic, Self, TypeVar

from tallow import _shared_memory

T = TypeVar("T")


class Parcel(Generic[T]):
    """Passed to a Process that starts inside the `with` block. A fork inherits it as it is."""

    def __init__(self, contents: T) -> None:
        self.contents = contents
        self._files = contextlib.ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._files.close()

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickled only now, since locks and shared tensors must know the process that is starting.
        file = self._files.enter_context(open(_shared_memory.new_file(0), "wb"))  # noqa: SIM115
        ForkingPickler(file).dump(self.contents)
        file.seek(0)
        return _unpack, (DupFd(file.fileno()),)


def _unpack(handle: Any) -> Parcel[Any]:
    with open(handle.detach(), "rb") as file:
        return Parcel(pickle.load(file))

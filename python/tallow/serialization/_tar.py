"""The format of PyTorch 0.1, in which some well-known weights are still served.

A tar archive. "storages" and "tensors" each hold a pickled count, and then a pickle and raw data
for each item. "pickle" holds the object, and refers to those items by number.
"""

from __future__ import annotations

import itertools
import os
import struct
import tarfile
from typing import IO, Any

from tallow import _utils
from tallow._files import FormatError, bytes_left
from tallow.serialization._legacy import plain_data
from tallow.serialization._reading import Bounded, Reader, Reference, fill, new_memory
from tallow.storage import TypedStorage

_PARTS = ("storages", "tensors", "pickle")
_MAX_MEMBERS = 16


class _Clamped:
    """For tarfile, which reads as much as a header announces."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self.seek, self.tell = stream, stream.seek, stream.tell

    def read(self, count: int) -> bytes:
        return self._stream.read(min(count, max(bytes_left(self._stream), 0)))


def _members(stream: IO[bytes]) -> dict[str, tarfile.TarInfo]:
    try:
        with tarfile.open(fileobj=_Clamped(stream), mode="r:") as archive:  # type: ignore[call-overload]
            listed = list(itertools.islice(archive, _MAX_MEMBERS))
    except (tarfile.TarError, ValueError, IndexError, OverflowError, RecursionError) as error:
        raise FormatError(f"it is a tar archive that is truncated or damaged ({error})") from None
    members = {os.path.normpath(each.name): each for each in listed if each.isfile()}
    if not all(name in members for name in _PARTS):
        raise FormatError(
            f"it is a tar archive that is cut short, or no checkpoint: it holds {[*members][:4]}"
        )
    return members


def _opened(stream: IO[bytes], member: tarfile.TarInfo) -> Bounded:
    stream.seek(member.offset_data)
    source = Bounded(stream)
    source.left = min(source.left, member.size)
    return source


def _count(source: Bounded) -> range:
    count = plain_data(source)
    if type(count) is not int:
        raise FormatError("it is damaged: a list in it does not start with its length")
    return range(count)


def _integers(source: Bounded, count: int) -> tuple[int, ...]:
    data = source.read(8 * count)
    return struct.unpack(f"<{count}q", data)


class _Items:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._by_key: dict[int, Any] = {}

    def _storage(self, key: int) -> TypedStorage:
        if not isinstance(storage := self._by_key.get(key), TypedStorage):
            raise FormatError("it has a malformed reference to a storage")
        return storage

    def read_storages(self, source: Bounded) -> None:
        for _ in _count(source):
            match plain_data(source):
                case (int(key), location, kind):
                    reference = Reference.parse(
                        ("storage", kind, str(key), location, *_integers(source, 1))
                    )
                case _:
                    raise FormatError("it has a malformed description of a storage")
            source.spend(reference.nbytes)
            memory = new_memory(reference.nbytes)
            fill(source.stream, memory)
            self._by_key[key] = reference.typed(self._reader.place(memory, reference.location))
        views = plain_data(source)
        for view in views if isinstance(views, list) else [None]:
            match view:
                case (int(key), int(root), int(start), int(count)):
                    self._by_key[key] = self._storage(root)[start : start + count]
                case _:
                    raise FormatError("it has a malformed view of a storage")

    def read_tensors(self, source: Bounded) -> None:
        for _ in _count(source):
            match plain_data(source):
                case (int(key), int(root), _):
                    storage = self._storage(root)
                case _:
                    raise FormatError("it has a malformed description of a tensor")
            ndim = int.from_bytes(source.read(8)[:4], "little")  # the other four bytes are noise
            shape, strides = _integers(source, ndim), _integers(source, ndim)
            (offset,) = _integers(source, 1)
            try:  # no dimensions meant no elements then
                tensor = _utils._rebuild_tensor(storage, offset, shape or (0,), strides or (1,))
            except (RuntimeError, ValueError) as error:
                raise FormatError(f"a tensor in it is damaged: {error}") from None
            self._by_key[key] = tensor

    def load(self, fields: object) -> Any:
        match fields:
            case (cls, _, _):  # with its source code, which PyTorch only compares
                return cls
            case int() | str() if str(fields).isdecimal() and len(str(fields)) <= 20:
                if int(fields) in self._by_key:
                    return self._by_key[int(fields)]
        raise FormatError("it refers to a tensor or a storage that it does not hold")


def read(reader: Reader) -> Any:
    members, items = _members(reader.stream), _Items(reader)
    items.read_storages(_opened(reader.stream, members["storages"]))
    items.read_tensors(_opened(reader.stream, members["tensors"]))
    return reader.unpickle(_opened(reader.stream, members["pickle"]), items.load)

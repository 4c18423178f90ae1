"""What the readers of both formats share: a stream of known length, and placing storages."""

from __future__ import annotations

import contextlib
import io
import os
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any, NamedTuple

import tallow
from tallow import _C, Tensor, _files, _types
from tallow._files import FileName, FormatError
from tallow.storage import StorageType, TypedStorage, UntypedStorage, _Storage

Restore = Callable[[UntypedStorage, str], Any]
MapLocation = Restore | _types.device | str | Mapping[str, str] | None
LoadStorage = Callable[[Any], Any]
Unpickle = Callable[["Bounded", LoadStorage], Any]


class Bounded:
    """The rest of a seekable stream. A size that lies is an error here, never an allocation."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.stream = stream
        self.left = _files.bytes_left(stream)

    def spend(self, count: int) -> None:
        if not 0 <= count <= self.left:
            raise FormatError(
                f"it is truncated: {count} more bytes are due, but {self.left} remain"
            )
        self.left -= count

    def read(self, count: int) -> bytes:
        self.spend(count)
        return self.stream.read(count)

    def readline(self) -> bytes:
        line = self.stream.readline(4096)
        self.spend(len(line))
        if not line.endswith(b"\n"):
            raise FormatError("it is truncated or damaged: a line of its pickle has no end")
        return line


def fill(stream: Any, memory: Tensor) -> None:
    """Reads bytes into all of `memory`."""
    rest = _C._memory_to_fill(memory)
    while rest:
        # In pieces, since some streams read into a buffer of their own first.
        count = stream.readinto(rest[: 1 << 24])
        if not count:
            raise FormatError(f"it is truncated: a storage lacks its last {len(rest)} bytes")
        rest = rest[count:]


def new_memory(nbytes: int, device: str = "cpu") -> Tensor:
    return tallow.empty(nbytes, dtype=_types.uint8, device=device)


class Reference(NamedTuple):
    """A pickle's mention of a storage."""

    dtype: _types.dtype | None  # None for an UntypedStorage
    key: str
    location: str
    nbytes: int

    @staticmethod
    def parse(fields: object) -> Reference:
        match fields:
            case ("storage", kind, str(key), str(location), int(count)) if 0 <= count < 2**63:
                if kind is UntypedStorage:
                    return Reference(None, key, location, count)
                if isinstance(kind, StorageType):
                    return Reference(kind.dtype, key, location, count * kind.dtype.itemsize)
        raise FormatError("it has a malformed reference to a storage")

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize if self.dtype else 1

    def typed(self, storage: UntypedStorage) -> _Storage:
        if storage.nbytes() != self.nbytes:
            raise FormatError(
                f"storage {self.key!r} has {storage.nbytes()} bytes, but is said to have "
                f"{self.nbytes}"
            )
        return TypedStorage(wrap_storage=storage, dtype=self.dtype) if self.dtype else storage


class Reader(NamedTuple):
    """A file, and how it is to be read."""

    stream: IO[bytes]
    unpickle: Unpickle
    restore: Restore
    wants_mapping: bool
    runs_code: bool = False  # which may look at a tensor's values while it is unpickled
    skips_values: bool = False  # since all tensors go to the meta device

    def peek(self, count: int) -> bytes:
        start = self.stream.tell()
        head = self.stream.read(count)
        self.stream.seek(start)
        return head

    def place(self, memory: Tensor, location: str) -> UntypedStorage:
        """The storage for bytes on the CPU that were saved from `location`."""
        loaded = UntypedStorage._on(memory)
        placed = self.restore(loaded, location)
        if placed is None:
            placed = default_restore_location(loaded, location)
        if not isinstance(placed, _Storage):
            raise TypeError(
                f"load: map_location must give a storage, but gave {type(placed).__name__}"
            )
        return UntypedStorage._on(placed._bytes)

    def place_tensor(self, tensor: Tensor) -> Tensor:
        """The same for a tensor on the CPU that has its storage to itself."""
        placed = self.place(_C._storage_bytes(tensor), "cpu")
        return placed._view(tensor.dtype, tuple(tensor.shape), tensor.stride(), 0)


def default_restore_location(storage: UntypedStorage, location: str) -> UntypedStorage:
    """The storage on the device that `location` names."""
    try:
        return storage.to(device=location)
    except tallow.OutOfMemoryError:
        raise
    except (RuntimeError, AssertionError) as error:
        raise RuntimeError(
            f"load: cannot put a tensor on {location!r}; map_location='cpu' loads it on the CPU"
        ) from error


def restorer(map_location: MapLocation) -> Restore:
    if map_location is None:
        return default_restore_location
    if isinstance(map_location, Mapping):
        return lambda storage, saved: storage.to(device=map_location.get(saved, saved))
    if isinstance(map_location, str | _types.device):
        return lambda storage, _: storage.to(device=map_location)
    if not callable(map_location):
        raise TypeError(
            "load: map_location must be a device, a dict or a function, but got "
            f"{type(map_location).__name__}"
        )
    return map_location


@contextlib.contextmanager
def opened(f: FileName | IO[bytes]) -> Iterator[IO[bytes]]:
    """A seekable stream, whose name goes into any FormatError."""
    with contextlib.ExitStack() as stack:
        stream = stack.enter_context(_files.reading(f)) if isinstance(f, str | os.PathLike) else f
        if not hasattr(stream, "read") or not isinstance(stream.read(0), bytes):
            raise TypeError(
                f"load: `f` must be a path or a binary file, but got {type(f).__name__}"
            )
        stack.enter_context(_files.naming(getattr(stream, "name", "<stream>"), "a checkpoint"))
        can_seek = hasattr(stream, "readinto") and getattr(stream, "seekable", bool)()
        yield stream if can_seek else io.BytesIO(stream.read())

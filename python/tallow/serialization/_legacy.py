"""The format from before PyTorch 1.6.

Five pickles in a row: a magic number, a version, facts about the system, the object, and the keys
of its storages. Each storage then follows, as a 64-bit count and that many little-endian elements.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable
from typing import IO, Any

from tallow import Tensor
from tallow._files import FormatError
from tallow._utils import after_reading
from tallow.serialization._reading import Bounded, Reader, Reference, fill, new_memory
from tallow.serialization._survey import Surveyor
from tallow.serialization._unpickling import GuardedUnpickler
from tallow.serialization._writing import Writer, bytes_to_write
from tallow.storage import UntypedStorage

_MAGIC = 0x1950A86A20F9469CFC6C
_VERSION = 1001
_SYSTEM = {
    "protocol_version": _VERSION,
    "little_endian": True,
    "type_sizes": {"short": 2, "int": 4, "long": 4},
}


def write(writer: Writer, value: object, stream: IO[bytes]) -> None:
    for part in (_MAGIC, _VERSION, _SYSTEM):
        pickle.dump(part, stream, writer.protocol)
    writer.dump(value, stream, id_suffix=(None,))
    pickle.dump([str(key) for key in range(len(writer.storages))], stream, writer.protocol)
    for storage in writer.storages:
        stream.write(len(storage).to_bytes(8, "little"))
        stream.write(bytes_to_write(storage))
    stream.flush()


def plain_data(source: Bounded) -> Any:
    return GuardedUnpickler().load(source, Reference.parse)


class _Storages:
    """Hands out storages while the object is unpickled, and fills them afterwards."""

    def __init__(self, reader: Reader, source: Bounded) -> None:
        self._reader = reader
        self._source = source
        self._promised = 0
        self._by_key: dict[str, tuple[Reference, Tensor, UntypedStorage]] = {}

    def _whole(self, reference: Reference) -> Any:
        if reference.key not in self._by_key:
            self._promised += reference.nbytes
            if self._promised > self._source.left:
                raise FormatError(
                    f"it is truncated: its storages take at least {self._promised} bytes, but "
                    f"{self._source.left} remain"
                )
            memory = new_memory(reference.nbytes).zero_()
            placed = self._reader.place(memory, reference.location)
            self._by_key[reference.key] = reference, memory, placed
        return reference.typed(self._by_key[reference.key][2])

    def load(self, fields: object) -> Any:
        match fields:
            case ("module", cls, _, _):  # with its source code, which PyTorch only compares
                return cls
            case (*whole, None):
                return self._whole(Reference.parse(whole))
            case (*whole, (_, int(start), int(count))):
                return self._whole(Reference.parse(whole))[start : start + count]
        raise FormatError("it has a malformed reference to a storage")

    def fill(self, keys: object) -> None:
        are_names = isinstance(keys, list) and all(isinstance(key, str) for key in keys)
        if not isinstance(keys, list) or not are_names or sorted(keys) != sorted(self._by_key):
            raise FormatError("the storages that it lists are not those that its tensors use")
        for key in keys:
            reference, memory, placed = self._by_key[key]
            nbytes = int.from_bytes(self._source.read(8), "little") * reference.itemsize
            if nbytes != reference.nbytes:
                raise FormatError(
                    f"storage {key!r} has {nbytes} bytes, but is said to have {reference.nbytes}"
                )
            fill(self._reader.stream, memory)
            self._source.left -= nbytes
            if placed._bytes is not memory:
                placed._bytes.copy_(memory)


def _survey(source: Bounded, storages: _Storages) -> bool:
    """Meets the storages ahead of the object, so that a __setstate__() finds their values there.

    Goes back to where it began if the pickle is one that only a trusting reader can follow.
    """
    start, left = source.stream.tell(), source.left
    try:
        Surveyor().load(source, storages.load)
    except (pickle.UnpicklingError, NotImplementedError):
        source.stream.seek(start)
        source.left = left
        return False
    return True


def read(reader: Reader) -> Any:
    head = reader.peek(32)
    if _MAGIC.to_bytes(10, "little") not in head and b"L%d" % _MAGIC not in head:
        raise FormatError("it is a plain pickle, or cut short; save() starts with a magic number")
    source = Bounded(reader.stream)
    _, version, _ = (plain_data(source) for _ in range(3))
    if not isinstance(version, int) or version != _VERSION:
        raise FormatError(f"it is not of version {_VERSION}, the only one that there has been")
    storages, start = _Storages(reader, source), reader.stream.tell()
    if reader.runs_code and _survey(source, storages):
        storages.fill(plain_data(source))
        end = reader.stream.tell()
        reader.stream.seek(start)
        value = reader.unpickle(Bounded(reader.stream), storages.load)
        reader.stream.seek(end)
        return value
    pending: list[Callable[[], object]] = []
    outer = after_reading.set(pending)
    try:
        value = reader.unpickle(source, storages.load)
    finally:
        after_reading.reset(outer)
    storages.fill(plain_data(source))
    for finish in pending:
        finish()
    return value

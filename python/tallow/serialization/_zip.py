"""The format of PyTorch 1.6 and later: a zip of one folder, with data.pkl and a file a storage."""

from __future__ import annotations

import contextlib
import io
import struct
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

from tallow import _C, Tensor
from tallow._file_users import PrivateMapping
from tallow._files import FormatError, bytes_left
from tallow.serialization._reading import Bounded, Reader, Reference, fill, new_memory
from tallow.serialization._writing import Writer, bytes_to_write
from tallow.storage import UntypedStorage, swap_bytes

_ALIGNMENT = 64
# The signature, and the lengths of the name and the extra.
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_PADDING_HEADER = struct.Struct("<2sH")
_ZIP64_EXTRA_BYTES = 20
_MAX_PACKED_TEXT = 4_000_000
_BEST_RATIOS = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: 1032}
_PIECE_BYTES = 1 << 23  # large, since each piece waits for the GIL twice beside a busy thread
# A comment on data.pkl. Other writers sum a storage and then write it, and if training changes it
# in between, a sound file has a wrong checksum.
_EXACT_CHECKSUMS = b"checksums are of the bytes written"


def write(writer: Writer, value: object, output: IO[bytes]) -> None:
    pickled = io.BytesIO()
    writer.dump(value, pickled)
    with zipfile.ZipFile(output, "w") as archive:

        def add(name: str, data: bytes | memoryview) -> None:
            entry = zipfile.ZipInfo(f"archive/{name}")
            is_large = len(data) > zipfile.ZIP64_LIMIT
            header = _LOCAL_HEADER.size + len(entry.filename) + _PADDING_HEADER.size
            padding = -(output.tell() + header + _ZIP64_EXTRA_BYTES * is_large) % _ALIGNMENT
            entry.extra = _PADDING_HEADER.pack(b"FB", padding) + bytes(padding)
            entry.comment = _EXACT_CHECKSUMS if name == "data.pkl" else b""
            with archive.open(entry, "w", force_zip64=is_large) as member:
                for start in range(0, len(data), _PIECE_BYTES):
                    member.write(bytes(data[start : start + _PIECE_BYTES]))  # a copy holds still
            entry.extra = b""  # the directory at the end needs no padding

        add("data.pkl", pickled.getbuffer())
        add("byteorder", b"little")
        for key, storage in enumerate(writer.storages):
            add(f"data/{key}", bytes_to_write(storage))
        add("version", b"3\n")


@contextlib.contextmanager
def _blaming(fault: str) -> Iterator[None]:
    """zipfile has many ways to say that an archive is damaged."""
    try:
        yield
    except FormatError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        ValueError,
        RuntimeError,
        struct.error,
    ) as error:
        raise FormatError(f"{fault} ({error})") from None


class _Archive:
    def __init__(self, reader: Reader) -> None:
        self._stream = reader.stream
        self._end = self._stream.tell() + bytes_left(self._stream)
        with _blaming("it is truncated or damaged: its zip directory cannot be read"):
            self._zip = zipfile.ZipFile(self._stream)
        entries = self._zip.infolist()
        if sum(entry.compress_size for entry in entries) > self._end:
            raise FormatError(f"its entries claim more than the {self._end} bytes that it has")
        self.entries = {entry.filename.partition("/")[2]: entry for entry in entries}
        if "data.pkl" not in self.entries:
            names = [entry.filename for entry in entries[:3]]
            raise FormatError(f"it is a zip archive without data.pkl, whose entries begin {names}")
        self._has_exact_checksums = self.entries["data.pkl"].comment == _EXACT_CHECKSUMS
        self.doubtful: list[str] = []
        self._mapped = None
        self._skips_values = reader.skips_values
        if reader.wants_mapping:
            self._mapped = PrivateMapping(self._stream.fileno(), self._end)

    def _start_of(self, entry: zipfile.ZipInfo) -> int:
        """Where the data begins. Checks that the file can hold what the directory announces."""
        name = entry.filename
        if entry.compress_type not in _BEST_RATIOS:
            raise FormatError(f"entry {name!r} has the unknown compression {entry.compress_type}")
        if not 0 <= entry.header_offset <= self._end - _LOCAL_HEADER.size:
            raise FormatError(f"entry {name!r} lies outside it")
        self._stream.seek(entry.header_offset)
        signature, *lengths = _LOCAL_HEADER.unpack(self._stream.read(_LOCAL_HEADER.size))
        if signature != b"PK\3\4":
            raise FormatError(f"entry {name!r} is not where the directory says")
        start: int = entry.header_offset + _LOCAL_HEADER.size + sum(lengths)
        room = min(entry.compress_size, self._end - start) * _BEST_RATIOS[entry.compress_type]
        if entry.file_size > room:
            raise FormatError(
                f"entry {name!r} claims {entry.file_size} bytes, but has room for {room}"
            )
        return start

    def contents(self, name: str, is_storage: bool = False) -> Tensor:
        if name not in self.entries:
            raise FormatError(f"it lacks the entry {name!r}")
        entry = self.entries[name]
        start, is_plain = self._start_of(entry), entry.compress_type == zipfile.ZIP_STORED
        if is_storage and self._skips_values:
            return new_memory(entry.file_size, "meta")
        if is_storage and self._mapped and is_plain and start % 8 == 0:
            return self._mapped.lend(start, start + entry.file_size)
        memory = new_memory(entry.file_size)
        if not is_plain:
            with _blaming(f"entry {name!r} is damaged"), self._zip.open(entry) as member:
                fill(member, memory)
            return memory
        self._stream.seek(start)
        fill(self._stream, memory)
        # PyTorch can be told to skip checksums, and then writes 0.
        has_checksum = entry.CRC or self._has_exact_checksums
        if has_checksum and zlib.crc32(_C._memory_to_read(memory)) != entry.CRC:
            if self._has_exact_checksums or not is_storage:
                raise FormatError(f"entry {name!r} is damaged: it fails its checksum")
            self.doubtful.append(name)
        return memory

    def text(self, name: str) -> bytes:
        """Unpickling takes tens of bytes of memory for each, so this may not unpack as far."""
        size, most = self.entries[name].file_size, max(_MAX_PACKED_TEXT, 16 * self._end)
        if size > most:
            raise FormatError(f"entry {name!r} claims {size} bytes, and the most is {most}")
        return bytes(_C._memory_to_read(self.contents(name)))


def read(reader: Reader) -> Any:
    archive = _Archive(reader)
    if "constants.pkl" in archive.entries:
        raise NotImplementedError("the file is a TorchScript archive, which tallow lacks")
    order = archive.text("byteorder") if "byteorder" in archive.entries else b"little"
    if order not in (b"little", b"big"):
        raise FormatError(f"it has the unknown byte order {order[:20]!r}")
    loaded: dict[str, UntypedStorage] = {}

    def load_storage(fields: object) -> Any:
        reference = Reference.parse(fields)
        if reference.key not in loaded:
            memory = archive.contents(f"data/{reference.key}", is_storage=True)
            if order == b"big" and len(memory) == reference.nbytes:
                swap_bytes(memory, reference.dtype.to_real().itemsize if reference.dtype else 1)
            loaded[reference.key] = reader.place(memory, reference.location)
        return reference.typed(loaded[reference.key])

    value = reader.unpickle(Bounded(io.BytesIO(archive.text("data.pkl"))), load_storage)
    if archive.doubtful:
        warnings.warn(
            f"load: in {getattr(reader.stream, 'name', '<stream>')!r}, {len(archive.doubtful)} of "
            f"{len(loaded)} storages fail their checksum, first {archive.doubtful[0]!r}. Unless "
            "tensors were changing while the file was saved, it is damaged.",
            stacklevel=4,
        )
    return value

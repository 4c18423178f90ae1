"""Reading and writing safetensors files, in agreement with libtallow-io and needing no library."""

import json
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

import tallow
from tallow import Tensor
from tallow._C import _memory_of
from tallow._files import FileName, replacing

__all__ = ["load_file", "load_metadata", "save_file"]

_DTYPES = {
    "BOOL": tallow.bool,
    "U8": tallow.uint8,
    "I8": tallow.int8,
    "I16": tallow.int16,
    "I32": tallow.int32,
    "I64": tallow.int64,
    "F16": tallow.float16,
    "BF16": tallow.bfloat16,
    "F32": tallow.float32,
    "F64": tallow.float64,
}
_DTYPE_NAMES = {dtype: name for name, dtype in _DTYPES.items()}
_METADATA_KEY = "__metadata__"
_LONGEST_HEADER = 100_000_000


class _Entry(NamedTuple):
    begin: int
    end: int
    dtype: tallow.dtype
    shape: list[int]


def _maps_strings(metadata: object) -> bool:
    return isinstance(metadata, Mapping) and all(
        isinstance(text, str) for pair in metadata.items() for text in pair
    )


def save_file(
    tensors: Mapping[str, Tensor], filename: FileName, metadata: Mapping[str, str] | None = None
) -> None:
    """Writes tensors of any layout and device. A failure leaves the old file as it was."""
    for name, tensor in tensors.items():
        if not isinstance(name, str) or not isinstance(tensor, Tensor):
            raise TypeError(
                f"save_file: takes tensors by name, but {name!r} maps to {type(tensor).__name__}"
            )
    if _METADATA_KEY in tensors:
        raise ValueError(f"save_file: the format reserves the name '{_METADATA_KEY}'")
    if metadata and not _maps_strings(metadata):
        raise TypeError(f"save_file: metadata maps strings to strings, but got {metadata!r}")

    # With wider dtypes first and the header padded, every tensor is aligned.
    ordered = sorted(tensors.items(), key=lambda item: (-item[1].element_size(), item[0]))
    header: dict[str, Any] = {_METADATA_KEY: dict(metadata)} if metadata else {}
    end = 0
    for name, tensor in ordered:
        begin, end = end, end + tensor.nbytes
        header[name] = {
            "dtype": _DTYPE_NAMES[tensor.dtype],
            "shape": list(tensor.shape),
            "data_offsets": [begin, end],
        }
    text = json.dumps(header, ensure_ascii=False, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    if len(text) > _LONGEST_HEADER:
        raise ValueError(
            f"save_file: the header takes {len(text)} bytes; the most is {_LONGEST_HEADER}"
        )

    with replacing(filename) as stream:
        stream.write(len(text).to_bytes(8, "little") + text)
        for _, tensor in ordered:
            stream.write(_memory_of(tensor.detach().cpu().contiguous()))


def _distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) != len(pairs):
        raise ValueError("its header has a duplicate key")
    return fields


def _are_naturals(values: object) -> bool:
    return isinstance(values, list) and all(type(n) is int and 0 <= n < 2**63 for n in values)


def _parse_entry(name: str, fields: object) -> _Entry:
    match fields:
        case {"dtype": str(dtype), "shape": shape, "data_offsets": [begin, end]} if _are_naturals(
            shape
        ) and _are_naturals([begin, end]):
            if dtype not in _DTYPES:
                raise NotImplementedError(
                    f"tensor '{name}' has the dtype {dtype}, which tallow lacks"
                )
            size = math.prod(shape) * _DTYPES[dtype].itemsize
            if end - begin != size:
                raise ValueError(
                    f"tensor '{name}' has data_offsets [{begin}, {end}], but takes {size} bytes"
                )
            return _Entry(begin, end, _DTYPES[dtype], shape)
    raise ValueError(f"tensor '{name}' needs a dtype, a shape and two data_offsets, none negative")


def _read_header(stream: BinaryIO) -> tuple[dict[str, _Entry], dict[str, str]]:
    """Checks the header against the file's length, before any tensor is allocated."""
    file_size, length = os.fstat(stream.fileno()).st_size, int.from_bytes(stream.read(8), "little")
    if length > _LONGEST_HEADER:
        raise ValueError(f"it announces a header of {length} bytes; the most is {_LONGEST_HEADER}")
    data_size = file_size - 8 - length
    if data_size < 0:
        raise ValueError(f"it is truncated, to {file_size} bytes, inside its header")
    text = stream.read(length).decode()
    if not text.startswith("{"):
        raise ValueError("its header does not start with '{'")
    header = json.loads(text, object_pairs_hook=_distinct)
    metadata = header.pop(_METADATA_KEY, None)
    if metadata is not None and not _maps_strings(metadata):
        raise ValueError("its metadata must map strings to strings")

    entries = {name: _parse_entry(name, fields) for name, fields in header.items()}
    covered = 0
    for begin, end in sorted(entry[:2] for entry in entries.values()):
        if begin != covered:
            raise ValueError(f"its data has a gap or overlap between {covered} and {begin}")
        covered = end
    if covered != data_size:
        fault = "truncated" if covered > data_size else "too long"
        raise ValueError(f"it is {fault}: it has {data_size} bytes of data, not {covered}")
    return entries, metadata or {}


@contextmanager
def _reading(filename: FileName) -> Iterator[Any]:
    with open(filename, "rb") as stream:
        try:
            yield stream
        except (ValueError, RecursionError) as error:
            raise RuntimeError(f"'{filename}' is not a sound safetensors file: {error}") from None


def load_metadata(filename: FileName) -> dict[str, str]:
    """The notes in a file's header."""
    with _reading(filename) as stream:
        return _read_header(stream)[1]


def load_file(filename: FileName, device: tallow.device | str = "cpu") -> dict[str, Tensor]:
    """Every tensor in a file. One that is damaged or truncated raises RuntimeError."""
    tensors = {}
    with _reading(filename) as stream:
        entries, _ = _read_header(stream)
        data_start = stream.tell()
        for name, entry in entries.items():
            tensor = tallow.empty(entry.shape, dtype=entry.dtype)
            memory = _memory_of(tensor)
            stream.seek(data_start + entry.begin)
            if stream.readinto(memory) != memory.nbytes:
                raise ValueError("it was truncated while it was being read")
            if entry.dtype == tallow.bool and bytes(memory).strip(b"\0\1"):
                raise ValueError(f"tensor '{name}' is BOOL, but holds more than 0 and 1")
            tensors[name] = tensor.to(device)
    return tensors

"""Reading and writing safetensors files, through the package of that name."""

import json
import os
from collections.abc import Mapping
from typing import IO, Any

import safetensors

import tallow
from tallow import Tensor, _files
from tallow._C import _address_to_read, _memory_to_fill, _storage_bytes
from tallow._files import FileName, FormatError
from tallow._replacing import replacing

__all__ = ["load_file", "load_metadata", "save_file"]

_DTYPES = {
    "BOOL": tallow.bool,
    "U8": tallow.uint8,
    "U16": tallow.uint16,
    "U32": tallow.uint32,
    "U64": tallow.uint64,
    "I8": tallow.int8,
    "I16": tallow.int16,
    "I32": tallow.int32,
    "I64": tallow.int64,
    "F16": tallow.float16,
    "BF16": tallow.bfloat16,
    "F32": tallow.float32,
    "F64": tallow.float64,
    "C64": tallow.complex64,
}
_METADATA_KEY = "__metadata__"
_MAX_HEADER = 100_000_000
_MAX_DIMS = 16


def _maps_strings(metadata: object) -> bool:
    return isinstance(metadata, Mapping) and all(
        isinstance(text, str) for pair in metadata.items() for text in pair
    )


def _dense(tensor: Tensor) -> Tensor:
    values = tensor.detach().cpu()
    if values.dtype is tallow.bool:  # borrowed memory, such as Pillow's, may have 255 for true
        values = values.view(tallow.uint8) != 0
    return values.contiguous()


def save_file(
    tensors: Mapping[str, Tensor], filename: FileName, metadata: Mapping[str, str] | None = None
) -> None:
    """Writes tensors of any layout and device. A failure leaves the old file as it was."""
    contents = _serialized(tensors, metadata)
    with replacing(filename) as stream:
        stream.write(contents)


def _serialized(tensors: Mapping[str, Tensor], metadata: Mapping[str, str] | None) -> bytes:
    for name, tensor in tensors.items():
        if not isinstance(name, str) or not isinstance(tensor, Tensor):
            raise TypeError(
                f"save_file: takes tensors by name, but {name!r} maps to {type(tensor).__name__}"
            )
        if tensor.dtype is tallow.complex128:
            raise NotImplementedError(
                f"save_file: {name!r} is complex128, which safetensors lacks; convert it to "
                "complex64, or store view_as_real() of it"
            )
    if _METADATA_KEY in tensors:
        raise ValueError(f"save_file: the format reserves the name '{_METADATA_KEY}'")
    if metadata and not _maps_strings(metadata):
        raise TypeError(f"save_file: metadata maps strings to strings, but got {metadata!r}")

    dense = {name: _dense(tensor) for name, tensor in tensors.items()}
    specs = {
        name: safetensors.TensorSpec(
            dtype=each.dtype._name,
            shape=list(each.shape),
            data_ptr=_address_to_read(each),
            data_len=each.nbytes,
        )
        for name, each in dense.items()
    }
    return safetensors.serialize(specs, dict(metadata) if metadata else None)


def _distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) != len(pairs):
        raise ValueError("it has a duplicate key")
    return fields


def _announced_end(entry: object) -> int:
    match entry:
        case {"data_offsets": [_, int(end)]}:
            return end
    return 0


def _read_header(stream: IO[bytes]) -> dict[str, Any]:
    """Names the common faults, which the package would not, and without reading the data."""
    start, file_size = stream.tell(), _files.bytes_left(stream)
    head = stream.read(_files.HEAD_BYTES)
    length = int.from_bytes(head[:8], "little")
    if length > _MAX_HEADER and head[8:9] == b"{":
        raise FormatError(f"it announces a header of more than {_MAX_HEADER} bytes")
    if length > _MAX_HEADER or not any(head):
        raise _files.foreign(head)
    data_size = file_size - 8 - length
    if data_size < 0:
        raise FormatError(f"it is truncated, to {file_size} bytes, inside its header")
    stream.seek(start + 8)
    try:
        header = json.loads(stream.read(length).decode(), object_pairs_hook=_distinct)
    except RecursionError:
        raise FormatError("its header is nested too deeply") from None
    except ValueError as error:
        raise FormatError(f"its header is not sound JSON: {error}") from None
    if not isinstance(header, dict) or not _maps_strings(header.get(_METADATA_KEY) or {}):
        raise FormatError("its header must be an object, and its metadata map strings to strings")
    needed = max(map(_announced_end, header.values()), default=0)
    if needed != data_size:
        fault = "truncated" if needed > data_size else "too long"
        raise FormatError(f"it is {fault}: it has {data_size} bytes of data, not {needed}")
    return header


def load_metadata(filename: FileName) -> dict[str, str]:
    """The notes in a file's header."""
    with _files.reading(filename) as stream, _files.naming(os.fspath(filename), "safetensors"):
        return _read_header(stream).get(_METADATA_KEY) or {}


def _layout_of(name: str, entry: object) -> tuple[str, str, list[int]]:
    match entry:
        case {"dtype": str(code), "shape": list(shape)} if len(shape) <= _MAX_DIMS and all(
            type(size) is int and 0 <= size < 2**63 for size in shape
        ):
            return name, _DTYPES[code]._name if code in _DTYPES else code[:20], shape
    raise FormatError(
        f"tensor {name!r} needs a dtype, and a shape of at most {_MAX_DIMS} natural numbers"
    )


def read_layouts(stream: IO[bytes]) -> list[tuple[str, str, list[int]]]:
    """Each tensor's name, dtype and shape, from the header alone."""
    return [_layout_of(*pair) for pair in _read_header(stream).items() if pair[0] != _METADATA_KEY]


def _tensor_from(name: str, entry: dict[str, Any]) -> Tensor:
    if entry["dtype"] not in _DTYPES:
        raise NotImplementedError(
            f"tensor {name!r} has the dtype {entry['dtype']}, which tallow lacks"
        )
    if entry["dtype"] == "BOOL" and entry["data"].strip(b"\0\1"):
        raise FormatError(f"tensor {name!r} is BOOL, but holds more than 0 and 1")
    try:
        tensor = tallow.empty(entry["shape"], dtype=_DTYPES[entry["dtype"]], device="cpu")
    except tallow.OutOfMemoryError:
        raise
    except (RuntimeError, OverflowError) as error:
        raise FormatError(f"tensor {name!r} has an impossible shape: {error}") from None
    _memory_to_fill(_storage_bytes(tensor))[:] = entry["data"]
    return tensor


def read_tensors(stream: IO[bytes]) -> dict[str, Tensor]:
    """The tensors in the rest of a seekable stream, in the order of its header."""
    start = stream.tell()
    names = [name for name, _, _ in read_layouts(stream)]
    stream.seek(start)
    try:
        entries = dict(safetensors.deserialize(stream.read()))  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError as error:
        raise FormatError(ascii(str(error))[1:-1]) from None
    return {name: _tensor_from(name, entries.pop(name)) for name in names}


def load_file(filename: FileName, device: tallow.device | str = "cpu") -> dict[str, Tensor]:
    """Every tensor in a file. One that is damaged or truncated raises RuntimeError."""
    with _files.reading(filename) as stream, _files.naming(os.fspath(filename), "safetensors"):
        return {name: tensor.to(device) for name, tensor in read_tensors(stream).items()}

"""jit.save and jit.load. The file is a safetensors file, whose metadata describes the module."""

from __future__ import annotations

import io
import json
import os
import sys
import warnings
import zipfile
import zlib
from collections.abc import Callable, Mapping, MutableMapping
from contextlib import suppress
from typing import IO, Any

import tallow
from tallow import _C, Tensor, _errors, _files, safetensors
from tallow._capture import TraceError
from tallow._files import FileName, FormatError
from tallow._replacing import replacing
from tallow.jit._encoding import Decoder, Encoder
from tallow.jit._modules import RecursiveScriptModule, _member

FORMAT, VERSION = "tallow.jit", 1
_EXTRA = ".extra/"  # no module's path starts with a dot


def _bytes_of(tensor: Tensor) -> memoryview | bytes:
    return _C._memory_to_read(tensor) if tensor.numel() else b""


def _checksum(description: str, tensors: Mapping[str, Tensor]) -> str:
    total = zlib.crc32(description.encode())
    for name, tensor in sorted(tensors.items()):
        total = zlib.crc32(f"{name} {tensor.dtype._name} {list(tensor.shape)}".encode(), total)
        total = zlib.crc32(_bytes_of(tensor), total)
    return str(total)


def _depth_of_caller() -> int:
    """The `stacklevel` of the user's line, for a warning from the function that calls this."""
    frame, depth = sys._getframe(1), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_errors.package_folder()):
        frame, depth = frame.f_back, depth + 1
    return depth


def save(
    model: Callable[..., Any], f: FileName | IO[bytes], extra: Mapping[str, str | bytes]
) -> None:
    if not callable(model):
        raise TypeError(f"save: needs a module or a function, but got {type(model).__name__}")
    if not isinstance(model, RecursiveScriptModule):
        from tallow.jit._scripting import scripted

        model = scripted(model)
    encoder = Encoder()
    description = json.dumps(encoder.module(model), separators=(",", ":"))
    tensors = {name: safetensors._dense(tensor) for name, tensor in encoder.tensors.items()}
    # What could not be loaded is better found now.
    Decoder(tensors, tallow.device("cpu")).module(json.loads(description))
    for name, text in extra.items():
        data = bytearray(text.encode() if isinstance(text, str) else text)
        tensors[_EXTRA + name] = tallow.frombuffer(data, dtype=tallow.uint8)
    metadata = {"format": FORMAT, "version": str(VERSION), "module": description}
    contents = safetensors._serialized(
        tensors, metadata | {"crc32": _checksum(description, tensors)}
    )
    if isinstance(f, str | os.PathLike):
        with replacing(f) as stream:
            stream.write(contents)
    else:
        f.write(contents)
    warnings.warn(
        "This file is not TorchScript: tallow's jit.load opens it, but PyTorch and LibTorch "
        "cannot. To run the model elsewhere, use onnx.export.",
        stacklevel=_depth_of_caller(),
    )


def _foreign(stream: IO[bytes], head: bytes) -> FormatError:
    if _files.recognise(head) != _files.ZIP:
        return _files.foreign(head)
    with suppress(zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        names = {name.rpartition("/")[2] for name in zipfile.ZipFile(stream).namelist()}
        if "constants.pkl" in names:
            return FormatError(
                "it is TorchScript, which tallow cannot run. In PyTorch, save the model's "
                "state_dict(), or export it as ONNX"
            )
        if "data.pkl" in names:
            return FormatError("it is a checkpoint, which load() opens")
    return _files.foreign(head)


def _read(stream: IO[bytes], device: tallow.device | None) -> tuple[Any, dict[str, Tensor]]:
    start = stream.tell()
    head = stream.read(_files.HEAD_BYTES)
    stream.seek(start)
    if _files.recognise(head) != _files.SAFETENSORS:
        raise _foreign(stream, head)
    metadata = safetensors._read_header(stream).get("__metadata__") or {}
    if metadata.get("format") != FORMAT:
        raise FormatError("it has only tensors, which safetensors.load_file() opens")
    if metadata.get("version") != str(VERSION):
        version = metadata.get("version", "")[:20]
        raise FormatError(f"its format has version {version!r}, which needs a later tallow")
    stream.seek(start)
    tensors, description = safetensors.read_tensors(stream), metadata.get("module", "")
    if metadata.get("crc32") != _checksum(description, tensors):
        raise FormatError("it is damaged: its checksum is wrong")
    try:
        module = Decoder(tensors, device).module(json.loads(description))
        for method in module._tl_methods.values():
            for value in (value for graph in method.graphs for value in graph.constants):
                _member(module, value.name)
    except (
        TypeError,
        LookupError,
        ValueError,
        AttributeError,
        RecursionError,
        TraceError,
    ) as error:
        reason = f"{type(error).__name__}: {str(error)[:200]}"
        raise FormatError(f"it is damaged, or needs a later tallow ({reason})") from None
    return module, tensors


def load(f: FileName | IO[bytes], device: Any, extra: MutableMapping[str, Any]) -> Any:
    device = None if device is None else tallow.device(device)
    is_path = isinstance(f, str | os.PathLike)
    with _files.naming(os.fspath(f) if is_path else "the stream", "a module that jit.save wrote"):  # type: ignore[arg-type]
        if isinstance(f, str | os.PathLike):
            with _files.reading(f) as stream:
                module, tensors = _read(
                    stream if stream.seekable() else io.BytesIO(stream.read()), device
                )
        else:
            module, tensors = _read(io.BytesIO(f.read()), device)
    for name in extra:
        if _EXTRA + name in tensors:
            extra[name] = bytes(_bytes_of(tensors[_EXTRA + name]))
    return module

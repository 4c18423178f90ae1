"""Writing a model's file, and that of its external data.

Two files cannot be replaced in one step, and a reader opens them at different times. So a data file
is never replaced: new weights get a new name, and the model's own rename switches to them.
"""

from __future__ import annotations

import os
import re
import shutil
from contextlib import suppress
from typing import IO, Any

from tallow._files import FileName
from tallow._replacing import replacing
from tallow.onnx._writing import library

_MAX_BYTES = 2**31 - 2**24  # protobuf's limit, less room for the nodes
_SMALL_BYTES, _ALIGNMENT = 1024, 64


def save(model: Any, destination: FileName | IO[bytes], external_data: bool | None) -> None:
    is_large = sum(len(tensor.raw_data) for tensor in model.graph.initializer) > _MAX_BYTES
    if not isinstance(destination, str | os.PathLike):
        if is_large:
            raise ValueError(
                "export: a model of more than 2 GB needs a path, for its external data"
            )
        destination.write(model.SerializeToString())
        return
    path = os.fspath(destination)
    data_files = _data_files_of(path)
    try:
        with replacing(path) as stream:
            if external_data or is_large:
                data_path = _new_data_file(path, is_first=not data_files)
                data_files.add(data_path)
                with replacing(data_path) as data_stream:
                    model = _with_external_data(model, data_path, data_stream)
            stream.write(model.SerializeToString())
    finally:  # the file says which model won, wherever an interrupt came
        for unused in data_files and data_files - _data_files_of(path):
            with suppress(OSError):
                os.unlink(unused)


def _data_files_of(path: str) -> set[str]:
    """Those that the model at `path` uses, and that are named after it."""
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped,unused-ignore]

    if not os.path.isfile(path):
        return set()
    try:
        model = library().load(path, format="protobuf", load_external_data=False)
    except (DecodeError, PermissionError):
        return set()
    entries = (entry for tensor in model.graph.initializer for entry in tensor.external_data)
    names = {entry.value for entry in entries if entry.key == "location"}
    stem = os.path.basename(path)
    pattern = re.escape(stem) + r"(\.[0-9a-f]{8})?\.data"
    return {path + name.removeprefix(stem) for name in names if re.fullmatch(pattern, name)}


def _new_data_file(path: str, is_first: bool) -> str:
    """Creates it, so that no other writer takes the name. It is as private as the model."""
    tag = "" if is_first else f".{os.urandom(4).hex()}"
    name = f"{path}{tag}.data"
    try:
        open(name, "xb").close()
    except FileExistsError:  # a model that has been renamed may still use it
        return _new_data_file(path, is_first=False)
    with suppress(OSError):
        shutil.copymode(path, name)
    return name


def _with_external_data(model: Any, path: str, stream: IO[bytes]) -> Any:
    twin = type(model)()
    twin.CopyFrom(model)
    offset = 0
    for tensor in twin.graph.initializer:
        if len(data := tensor.raw_data) < _SMALL_BYTES:
            continue
        offset += stream.write(bytes(-offset % _ALIGNMENT))
        library().external_data_helper.set_external_data(
            tensor, os.path.basename(path), offset, len(data)
        )
        tensor.ClearField("raw_data")
        offset += stream.write(data)
    return twin

"""Listing the tensors in a file, without running anything from it."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from typing import IO, NamedTuple

from tallow import Tensor, _files
from tallow._files import FileName
from tallow.serialization import read_checkpoint
from tallow.serialization._reading import Reader, opened
from tallow.serialization._survey import Opaque, Surveyor

# Leaving these out names a whole model's tensors as its state dict would.
_MODULE_TABLES = ("_modules", "_parameters", "_buffers")
_MAX_NAME = 200


class _Row(NamedTuple):
    name: str
    dtype: str
    shape: list[int]


def _children(value: object) -> list[tuple[object, object]]:
    if isinstance(value, Opaque):
        return [(None, part) for part in value.parts]
    if isinstance(value, dict):
        return list(value.items())
    return list(enumerate(value)) if isinstance(value, list | tuple) else []


def _extended(path: str, key: object) -> str:
    if key is None or (isinstance(key, str) and key in _MODULE_TABLES):
        return path
    is_plain = isinstance(key, str) or (isinstance(key, int) and abs(key) < 2**64)
    step = str(key) if is_plain else f"<{type(key).__name__}>"
    name = f"{path}.{step}" if path else step
    return name if len(name) <= _MAX_NAME else f"{name[: _MAX_NAME - 3]}..."


def _tensors_in(root: object) -> Iterator[_Row]:
    pending, seen = [("", root)], set()
    while pending:
        path, value = pending.pop()
        if isinstance(value, Tensor):
            yield _Row(path or "(the file)", value.dtype._name, list(value.shape))
        elif id(value) not in seen:
            seen.add(id(value))
            pending += [(_extended(path, key), child) for key, child in reversed(_children(value))]


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _rows_of_safetensors(stream: IO[bytes]) -> list[_Row]:
    from tallow.safetensors import read_layouts

    return [_Row(*layout) for layout in read_layouts(stream)]


def describe_stream(stream: IO[bytes], can_map: bool = False) -> str:
    """A line for each tensor in a checkpoint or a safetensors file, then the totals."""
    surveyor = Surveyor()
    reader = Reader(stream, surveyor.load, lambda data, _: data, can_map)
    if _files.recognise(reader.peek(_files.HEAD_BYTES)) == _files.SAFETENSORS:
        rows = _rows_of_safetensors(stream)
    else:
        rows = list(_tensors_in(read_checkpoint(reader)))
    rows = [_Row(_printable(name), _printable(dtype), shape) for name, dtype, shape in rows]
    width = max((len(row.name) for row in rows), default=0)
    dtype_width = max([8, *(len(row.dtype) for row in rows)])
    lines = [f"{row.name:{width}}  {row.dtype:{dtype_width}}  {row.shape}" for row in rows]
    elements = sum(math.prod(row.shape) for row in rows)
    lines.append(f"tensors: {len(rows)}, elements: {elements:,}")
    if unopened := surveyor.unopened:
        lines.append(_printable(f"refused by load() unless allowed: {', '.join(unopened)}"))
    return "\n".join(lines) + "\n"


def describe_file(filename: FileName) -> str:
    with opened(filename) as stream:
        return describe_stream(stream, can_map=os.path.isfile(filename))

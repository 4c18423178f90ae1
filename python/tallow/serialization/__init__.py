"""Checkpoints in PyTorch's formats."""

from __future__ import annotations

import contextlib
import io
import os
import pickle
import stat
import warnings
from types import ModuleType
from typing import IO, Any

from tallow import _files
from tallow._files import FileName
from tallow._replacing import replacing
from tallow._types import device
from tallow.serialization import _globals, _legacy, _tar, _zip
from tallow.serialization._globals import (
    add_safe_globals,
    clear_safe_globals,
    get_safe_globals,
    safe_globals,
)
from tallow.serialization._reading import (
    MapLocation,
    Reader,
    Unpickle,
    default_restore_location,
    opened,
    restorer,
)
from tallow.serialization._unpickling import GuardedUnpickler, trusting_unpickler
from tallow.serialization._writing import Output, Writer

__all__ = [
    "add_safe_globals",
    "clear_safe_globals",
    "default_restore_location",
    "get_crc32_options",
    "get_safe_globals",
    "load",
    "safe_globals",
    "save",
    "set_crc32_options",
]

DEFAULT_PROTOCOL = 2

_get_layout = _globals.layout_named  # which PyTorch's plain pickles call


class SourceChangeWarning(Warning):
    """Older programs filter this out. tallow never issues it."""


_wants_checksums = True


def set_crc32_options(compute_crc32: bool) -> None:
    """Allows save() to leave checksums out. It writes them all the same."""
    global _wants_checksums
    _wants_checksums = compute_crc32


def get_crc32_options() -> bool:
    """What set_crc32_options() was last given; at first True."""
    return _wants_checksums


def _destination(f: FileName | IO[bytes]) -> contextlib.AbstractContextManager[IO[bytes]]:
    if not isinstance(f, str | os.PathLike):
        if not hasattr(f, "write") or isinstance(f, io.TextIOBase):
            raise TypeError(
                f"save: `f` must be a path or a binary file, but got {type(f).__name__}"
            )
        return contextlib.nullcontext(f)
    if os.path.exists(f) and stat.S_ISFIFO(
        os.stat(f).st_mode
    ):  # waits for a reader, as PyTorch does
        return open(f, "wb")
    return replacing(f)


def save(
    obj: object,
    f: FileName | IO[bytes],
    pickle_module: ModuleType = pickle,
    pickle_protocol: int = DEFAULT_PROTOCOL,
    _use_new_zipfile_serialization: bool = True,
) -> None:
    """Writes `obj` to a path or a binary file, in a form that PyTorch loads too.

    Tensors that share a storage will share one when loaded, and each storage is written whole.
    Until the new contents are complete, whatever was at the path stays as it was.
    """
    writer = Writer(pickle_module, pickle_protocol)
    with _destination(f) as stream:
        output: Any = Output(stream)
        (_zip if _use_new_zipfile_serialization else _legacy).write(writer, obj, output)


def read_checkpoint(reader: Reader) -> Any:
    head = reader.peek(_files.HEAD_BYTES)
    kind = _files.recognise(head)
    if kind == _files.ZIP:
        return _zip.read(reader)
    if kind == _files.PICKLE:
        return _legacy.read(reader)
    if kind == _files.TAR:
        return _tar.read(reader)
    if kind == _files.SAFETENSORS:
        from tallow.safetensors import read_tensors

        return {
            name: reader.place_tensor(each) for name, each in read_tensors(reader.stream).items()
        }
    raise _files.foreign(head)


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "y", "yes", "true")


def _is_guarded(weights_only: bool | None, pickle_module: ModuleType | None) -> bool:
    always, by_request = "TORCH_FORCE_WEIGHTS_ONLY_LOAD", "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"
    if _is_set(always) and _is_set(by_request):
        raise RuntimeError(f"load: {always} and {by_request} are both set, but only one may be")
    if weights_only or _is_set(always):
        if pickle_module is not None:
            cause = "weights_only=True" if weights_only else always
            raise RuntimeError(f"load: {cause} cannot be kept with a pickle_module")
        return True
    if weights_only is not None or pickle_module is not None:
        return False
    if _is_set(by_request):
        warnings.warn(f"load: {by_request} is set, so the file may run any code", stacklevel=3)
    return not _is_set(by_request)


def load(
    f: FileName | IO[bytes],
    map_location: MapLocation = None,
    pickle_module: ModuleType | None = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    **pickle_load_args: Any,
) -> Any:
    """Reads what save() wrote, here or in PyTorch, or a safetensors file.

    No code from the file runs: it may hold tensors, plain data, and what add_safe_globals()
    allows. `weights_only=False`, or a `pickle_module`, lifts that, for files that you trust.
    TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1 makes that the default, and TORCH_FORCE_WEIGHTS_ONLY_LOAD=1
    forbids it.

    `map_location` is the device for all tensors, a dict from saved devices to others, or a function
    of a CPU storage and its saved device that returns a storage. With `mmap`, values are read from
    the file when first used, and writes to them stay in memory.
    """
    is_guarded = _is_guarded(weights_only, pickle_module)
    if mmap and not isinstance(f, str | os.PathLike):
        raise ValueError(f"load: mmap=True needs a path, but got {type(f).__name__}")
    unknown = sorted(pickle_load_args.keys() - {"encoding", "errors", "fix_imports", "buffers"})
    if unknown and pickle_module is None:
        raise TypeError(f"load: got an unexpected keyword argument {unknown[0]!r}")
    options: dict[str, Any] = {"encoding": "utf-8", **pickle_load_args}
    unpickle: Unpickle
    if is_guarded:
        unpickle = GuardedUnpickler(**options).load
    else:
        unpickle = trusting_unpickler(pickle_module or pickle, options)
    runs_code = not is_guarded or bool(get_safe_globals())
    with opened(f) as stream:
        is_meta = isinstance(map_location, str | device) and str(map_location) == "meta"
        reader = Reader(stream, unpickle, restorer(map_location), bool(mmap), runs_code, is_meta)
        return read_checkpoint(reader)

"""PyTorch's older entry points to `tallow.profiler`."""

import contextlib
from collections.abc import Iterator
from typing import Any

from tallow import _C, profiler

__all__ = ["emit_nvtx", "profile", "record_function"]


def profile(enabled: bool = True, **recorded: Any) -> contextlib.AbstractContextManager[Any]:
    """`tallow.profiler.profile()` if `enabled`. What it records cannot be chosen."""
    return profiler.profile() if enabled else contextlib.nullcontext()


@contextlib.contextmanager
def record_function(name: str, args: str | None = None) -> Iterator[None]:
    """Profiles and errors credit the work inside to `name`, as they would to a module's path."""
    outer = _C._swap_path(_C._intern_path(name))
    try:
        yield
    finally:
        _C._swap_path(outer)


def emit_nvtx(enabled: bool = True, record_shapes: bool = False) -> contextlib.nullcontext[None]:
    """Serves programs that leave it disabled."""
    if enabled:
        raise NotImplementedError("emit_nvtx: tallow lacks NVTX ranges; use tallow.profiler")
    return contextlib.nullcontext()

"""Work that NumPy does on the CPU for tensors of any device: transforms and factorisations."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, cast

from tallow import _C, _autocast, _types
from tallow._C import Tensor
from tallow._C._functions import empty
from tallow._overrides import Function, overridable, takes_complex

Array = Any


class Result(NamedTuple):
    """What to allocate for one result. LAPACK's matrices are column-major in PyTorch."""

    shape: Sequence[int]
    dtype: _types.dtype
    is_column_major: bool = False

    def allocate(self, device: _types.device | str) -> Tensor:
        if not self.is_column_major:
            return empty(self.shape, dtype=self.dtype, device=device)
        *batch, rows, columns = self.shape
        return empty((*batch, columns, rows), dtype=self.dtype, device=device).mT.detach()


def numpy() -> Any:
    try:
        import numpy
    except ImportError as error:
        error.add_note("tallow takes Fourier transforms and most factorisations from NumPy")
        raise
    return numpy


def _array(tensor: Tensor, memory: Callable[[Tensor], memoryview]) -> Array:
    """Valid only until the tensor is next used, since the memory is not marked as exposed."""
    array = numpy().asarray(memory(tensor))
    return array.view(tensor.dtype._name)[..., 0] if tensor.dtype.is_complex else array


def fill(
    routine: Callable[..., object], inputs: Sequence[Tensor], outputs: Sequence[Tensor]
) -> None:
    """compute(), into new tensors on the CPU."""
    with numpy().errstate(all="ignore"):
        routine(
            *(_array(tensor.detach().cpu(), _C._memory_to_read) for tensor in inputs),
            *(_array(tensor, _C._memory_to_fill) for tensor in outputs),
        )


def compute(
    routine: Callable[..., object], inputs: Sequence[Tensor], results: Sequence[Result]
) -> tuple[Tensor, ...]:
    """Calls `routine` with arrays for the inputs, and then for the results, which it fills."""
    device = inputs[0].device
    if inputs[0].is_meta:
        return tuple(result.allocate(device) for result in results)
    outputs = [result.allocate("cpu") for result in results]
    fill(routine, inputs, outputs)
    return tuple(output.to(device) for output in outputs)


def widened(value: Any) -> Any:
    """Under autocast, a half-precision tensor as float32."""
    is_half = isinstance(value, Tensor) and value.dtype in (_types.float16, _types.bfloat16)
    return value.float() if is_half and any(_autocast.settings.enabled.values()) else value


def profiled(name: str) -> AbstractContextManager[object]:
    """An event in any running profile, which would otherwise miss the time spent in NumPy."""
    profiler = sys.modules.get("tallow.profiler._recording")
    recording = profiler and profiler.Recording.running
    return recording.labelled(name) if recording else nullcontext()


def full_precision(function: Function) -> Function:
    """overridable(), for a function that takes complex tensors, and that autocast widens."""
    package = function.__module__.split(".")[1]
    prefix = f"{package}_" if package in ("fft", "linalg") else ""
    event = f"aten::{prefix}{function.__name__}"

    @functools.wraps(function)
    def widening(*args: Any, **kwargs: Any) -> Any:
        with profiled(event):
            if not any(map(_autocast.settings.enabled.get, _autocast.DEVICE_TYPES)):
                return function(*args, **kwargs)
            args, kwargs = (*map(widened, args),), {key: widened(x) for key, x in kwargs.items()}
            with _autocast.suspended(*_autocast.DEVICE_TYPES):
                return function(*args, **kwargs)

    return cast(Function, overridable(takes_complex(widening)))

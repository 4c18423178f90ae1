"""What the layers share: options for each axis, new parameters and printing."""

from collections.abc import Iterable, Sequence
from typing import Any

import tallow
from tallow.nn.parameter import Parameter

Sizes = int | Sequence[int]
Device = tallow.device | str | None
DType = tallow.dtype | None


def per_axis(value: Any, rank: int) -> tuple[Any, ...]:
    """Repeats a single value. A sequence stays as long as it is."""
    return tuple(value) if isinstance(value, Iterable) else (value,) * rank


def _single(value: Any) -> tuple[Any, ...]:
    return per_axis(value, 1)


def _pair(value: Any) -> tuple[Any, ...]:
    return per_axis(value, 2)


def _triple(value: Any) -> tuple[Any, ...]:
    return per_axis(value, 3)


def new_parameter(shape: Sequence[int], device: Device, dtype: DType) -> Parameter:
    """The layer's `reset_parameters` gives it its values."""
    return Parameter(tallow.empty(shape, device=device, dtype=dtype))


def settings(module: object, *names: str) -> str:
    return ", ".join(f"{name}={getattr(module, name)}" for name in names)

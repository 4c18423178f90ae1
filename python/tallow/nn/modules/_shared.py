"""What the layers share: options for each axis, new parameters and printing."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import tallow
from tallow.nn import functional as F
from tallow.nn.modules.module import Module
from tallow.nn.parameter import Parameter

Sizes = int | Sequence[int]
Device = tallow.device | str | None
DType = tallow.dtype | None


def late_bound(name: str) -> Any:
    """A member that is that function of nn.functional as it is now: FLOP counters replace them."""
    return property(lambda self: getattr(F, name))


def per_axis(value: Any, rank: int) -> tuple[Any, ...]:
    """Repeats a single value. A sequence stays as long as it is."""
    return tuple(value) if isinstance(value, Iterable) else (value,) * rank


def add_parameters(
    layer: Module, device: Device, dtype: DType, **shapes: Sequence[int] | None
) -> None:
    """A shape of None keeps only the name. The layer's `reset_parameters` gives the values."""
    for name, shape in shapes.items():
        if shape is None:
            layer.register_parameter(name, None)
        else:
            setattr(layer, name, Parameter(tallow.empty(shape, device=device, dtype=dtype)))


def add_affine(
    layer: Module, shape: Sequence[int], device: Device, dtype: DType, affine: bool, bias: bool
) -> None:
    """The `weight` and `bias` that follow a normalisation."""
    weight = shape if affine else None
    add_parameters(layer, device, dtype, weight=weight, bias=weight if bias else None)


def settings(module: object, *names: str) -> str:
    return ", ".join(f"{name}={getattr(module, name)}" for name in names)

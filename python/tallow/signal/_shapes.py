"""The formulas of windows."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from tallow import _types
from tallow._C import Tensor
from tallow._C._functions import arange, get_default_dtype, ones_like, zeros_like

Shape = Callable[[Tensor, int], Tensor]
"""From the numbers of the samples, in float64, and the number of the one at the right end."""


def check(name: str, is_fine: bool, problem: str) -> None:
    if not is_fine:
        raise ValueError(f"{name}: {problem}")


def sample(
    shape: Shape,
    count: int,
    is_periodic: bool,
    *,
    dtype: _types.dtype | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    **options: Any,
) -> Tensor:
    """A periodic window is a symmetric one of one more sample, without that sample."""
    last = count if is_periodic and count > 1 else count - 1
    values = shape(arange(count, dtype=_types.float64, **options), last)
    values = values.to(dtype or get_default_dtype())
    return (values.pin_memory() if pin_memory else values).requires_grad_(requires_grad)


def cosines(weights: Sequence[float]) -> Shape:
    def shape(n: Tensor, last: int) -> Tensor:
        if last < 1:
            return ones_like(n)
        terms = ((-1) ** k * a * (2 * math.pi * k / last * n).cos() for k, a in enumerate(weights))
        return sum(terms, zeros_like(n))

    return shape


def bartlett(n: Tensor, last: int) -> Tensor:
    return 1 - (2 * n - last).abs() / max(last, 1)


def sine(n: Tensor, last: int) -> Tensor:
    return (math.pi * (n + 0.5) / (last + 1)).sin()


def exponential(center: float | None, tau: float) -> Shape:
    return lambda n, last: (-(n - (last / 2 if center is None else center)).abs() / tau).exp()


def gaussian(std: float) -> Shape:
    return lambda n, last: (-((n - last / 2) / std).square() / 2).exp()


def kaiser(beta: float) -> Shape:
    def shape(n: Tensor, last: int) -> Tensor:
        points = beta * (1 - ((2 * n - last) / max(last, 1)).square()).sqrt()
        return points.i0() / n.new_full((), beta).i0()

    return shape

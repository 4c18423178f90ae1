"""Derivatives of sampled functions."""

from collections.abc import Sequence
from typing import Any

import tallow
from tallow import Tensor
from tallow._overrides import overridable, takes_complex


def _along(values: Tensor, dim: int, spacing: Tensor | float, edge_order: int) -> Tensor:
    """The slope of the parabola through three neighbours, from divided differences."""
    values = values.to(tallow.result_type(values, 1.0)).movedim(dim, -1)
    count = values.shape[-1]
    if count <= edge_order:
        raise RuntimeError(f"gradient: edge_order={edge_order} needs more samples than {count}")
    before: Any = spacing
    after = first = last = steps = before
    if isinstance(spacing, Tensor) and spacing.ndim:
        if spacing.shape != (count,):
            raise RuntimeError(
                f"gradient: got coordinates {list(spacing.shape)} for {count} samples"
            )
        steps = spacing.diff()
        before, after, first, last = steps[:-1], steps[1:], steps[:1], steps[-1:]
    slopes = values.diff() / steps
    bends = slopes.diff() / (before + after)
    start, end = slopes[..., :1], slopes[..., -1:]
    if edge_order == 2:
        start, end = start - bends[..., :1] * first, end + bends[..., -1:] * last
    if steps is spacing:  # evenly spaced, where the middle sample plays no part
        inner = (values[..., 2:] - values[..., :-2]) / (2 * spacing)
    else:
        inner = slopes[..., :-1] + bends * before
    return tallow.cat([piece.movedim(-1, dim) for piece in (start, inner, end)], dim)


@overridable
@takes_complex
def gradient(
    input: Tensor,
    *,
    spacing: float | Sequence[float] | Sequence[Tensor] | None = None,
    dim: int | Sequence[int] | None = None,
    edge_order: int = 1,
) -> tuple[Tensor, ...]:
    """The derivative along each of `dim`, by default all, from central differences.

    `spacing` is the step between samples or, for each dimension, its step or its coordinates.
    The two ends have one-sided differences, whose order is `edge_order`.
    """
    given = range(input.ndim) if dim is None else dim if isinstance(dim, Sequence) else [dim]
    distinct = {each % max(input.ndim, 1) for each in given}
    step = 1 if spacing is None else spacing
    spacings: Sequence[Any] = step if isinstance(step, Sequence) else [step] * len(given)
    if len(spacings) != len(given) or len(distinct) < len(given):
        raise RuntimeError(
            f"gradient: got dimensions {list(given)} and {len(spacings)} spacings, but needs "
            "distinct dimensions, and a spacing for each"
        )
    if edge_order not in (1, 2) or input.dtype in (tallow.bool, tallow.uint8):
        raise RuntimeError(
            f"gradient: got {input.dtype._name} and edge_order={edge_order}, but needs signed "
            "numbers, and an order of 1 or 2"
        )
    return tuple(_along(input, *pair, edge_order) for pair in zip(given, spacings, strict=True))

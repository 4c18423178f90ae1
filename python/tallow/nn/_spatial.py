"""The spatial functions whose arguments or results take more forms in Python than in C."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import tallow
from tallow import _C

if TYPE_CHECKING:
    from tallow import Tensor

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "embedding",
    "interpolate",
    "max_pool1d",
    "max_pool1d_with_indices",
    "max_pool2d",
    "max_pool2d_with_indices",
    "max_pool3d",
    "max_pool3d_with_indices",
]

Sizes = int | Sequence[int]
OptionalSizes = int | Sequence[int | None] | None


def max_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest value of each window; with `return_indices`, a pair of those and their places."""
    pool = max_pool1d_with_indices if return_indices else tallow.max_pool1d
    return pool(input, kernel_size, stride, padding, dilation, ceil_mode)


def max_pool1d_with_indices(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> tuple[Tensor, Tensor]:
    """The largest value of each window, and its place among the positions of its channel."""
    values, indices = _C._max_pool1d_with_indices(
        input, kernel_size, stride, padding, dilation, ceil_mode
    )
    return values, indices


def max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest value of each window; with `return_indices`, a pair of those and their places."""
    pool = max_pool2d_with_indices if return_indices else tallow.max_pool2d
    return pool(input, kernel_size, stride, padding, dilation, ceil_mode)


def max_pool2d_with_indices(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> tuple[Tensor, Tensor]:
    """The largest value of each window, and its place among the positions of its channel."""
    values, indices = _C._max_pool2d_with_indices(
        input, kernel_size, stride, padding, dilation, ceil_mode
    )
    return values, indices


def max_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest value of each window; with `return_indices`, a pair of those and their places."""
    pool = max_pool3d_with_indices if return_indices else tallow.max_pool3d
    return pool(input, kernel_size, stride, padding, dilation, ceil_mode)


def max_pool3d_with_indices(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> tuple[Tensor, Tensor]:
    """The largest value of each window, and its place among the positions of its channel."""
    values, indices = _C._max_pool3d_with_indices(
        input, kernel_size, stride, padding, dilation, ceil_mode
    )
    return values, indices


def _output_size(input: Tensor, size: OptionalSizes, rank: int) -> Sizes:
    """Replaces each None with the input's own size."""
    if size is None:
        size = [None] * rank
    if not isinstance(size, Sequence):
        return size
    if input.dim() <= len(size):
        raise ValueError(
            f"input {list(input.shape)} needs more than {len(size)} dimensions "
            f"for output_size {list(size)}"
        )
    return [input.shape[axis] if n is None else n for axis, n in enumerate(size, -len(size))]


def adaptive_avg_pool1d(input: Tensor, output_size: OptionalSizes) -> Tensor:
    """Averages over windows chosen to give `output_size`, where None keeps a size."""
    return _C._adaptive_avg_pool1d(input, _output_size(input, output_size, 1))


def adaptive_avg_pool2d(input: Tensor, output_size: OptionalSizes) -> Tensor:
    """Averages over windows chosen to give `output_size`, where None keeps a size."""
    return _C._adaptive_avg_pool2d(input, _output_size(input, output_size, 2))


def adaptive_avg_pool3d(input: Tensor, output_size: OptionalSizes) -> Tensor:
    """Averages over windows chosen to give `output_size`, where None keeps a size."""
    return _C._adaptive_avg_pool3d(input, _output_size(input, output_size, 3))


def adaptive_max_pool1d(
    input: Tensor, output_size: OptionalSizes, return_indices: bool = False
) -> Any:
    """Takes maxima over windows chosen to give `output_size`, where None keeps a size."""
    values, indices = _C._adaptive_max_pool1d(input, _output_size(input, output_size, 1))
    return (values, indices) if return_indices else values


def adaptive_max_pool2d(
    input: Tensor, output_size: OptionalSizes, return_indices: bool = False
) -> Any:
    """Takes maxima over windows chosen to give `output_size`, where None keeps a size."""
    values, indices = _C._adaptive_max_pool2d(input, _output_size(input, output_size, 2))
    return (values, indices) if return_indices else values


def adaptive_max_pool3d(
    input: Tensor, output_size: OptionalSizes, return_indices: bool = False
) -> Any:
    """Takes maxima over windows chosen to give `output_size`, where None keeps a size."""
    values, indices = _C._adaptive_max_pool3d(input, _output_size(input, output_size, 3))
    return (values, indices) if return_indices else values


def interpolate(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizes the spatial axes of [batch, channels, ...] to `size`, or by `scale_factor`."""
    if align_corners is not None and mode in ("nearest", "nearest-exact", "area"):
        raise ValueError(f'interpolate: mode "{mode}" takes no align_corners, got {align_corners}')
    for name, given in (("size", size), ("scale_factor", scale_factor)):
        if isinstance(given, Sequence) and len(given) != input.dim() - 2:
            raise ValueError(
                f"interpolate: {name} {list(given)} needs one value for each spatial axis "
                f"of input {list(input.shape)}"
            )
    scales = list(scale_factor) if isinstance(scale_factor, Sequence) else [scale_factor] * 3
    depth, height, width = [None, None, None, *scales][-3:]
    return _C._interpolate(
        input,
        size,
        depth_scale=depth,
        height_scale=height,
        width_scale=width,
        mode=mode,
        align_corners=bool(align_corners),
        recompute_scale_factor=bool(recompute_scale_factor),
        antialias=antialias,
    )


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` that `input` names. Row `padding_idx` gets no gradient.

    With `max_norm`, the rows that are used are first shrunk, in place, to at most that norm.
    """
    if sparse or scale_grad_by_freq:
        option = "sparse" if sparse else "scale_grad_by_freq"
        raise NotImplementedError(f"embedding: {option}=True is not offered")
    if max_norm is not None:
        with tallow.no_grad():
            rows = _C._embedding(input, weight, padding_idx)
            norms = rows.norm(norm_type, -1, True)
            shrunk = tallow.where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows)
            weight.index_put_((input,), shrunk)
    return _C._embedding(input, weight, padding_idx)

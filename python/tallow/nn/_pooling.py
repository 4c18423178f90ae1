"""The pooling functions whose arguments or results take more forms in Python than in C."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import tallow
from tallow import _C
from tallow._creation import plain
from tallow._overrides import overridable

if TYPE_CHECKING:
    from tallow import Tensor

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool1d_with_indices",
    "adaptive_max_pool2d",
    "adaptive_max_pool2d_with_indices",
    "adaptive_max_pool3d",
    "adaptive_max_pool3d_with_indices",
    "fractional_max_pool2d",
    "fractional_max_pool2d_with_indices",
    "fractional_max_pool3d",
    "fractional_max_pool3d_with_indices",
    "max_pool1d",
    "max_pool1d_with_indices",
    "max_pool2d",
    "max_pool2d_with_indices",
    "max_pool3d",
    "max_pool3d_with_indices",
]

Sizes = int | Sequence[int]
Scales = float | Sequence[float]
OptionalSizes = int | Sequence[int | None] | None


@overridable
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


@overridable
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


@overridable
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


@overridable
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


@overridable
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


@overridable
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


def _output_size(name: str, input: Tensor, size: OptionalSizes, rank: int) -> Sizes:
    """Replaces each None with the input's own size."""
    size = [None] * rank if size is None else plain(size)
    if not isinstance(size, Sequence):
        return cast(int, size)
    if input.dim() <= len(size):
        raise ValueError(
            f"{name}{rank}d: input {list(input.shape)} needs more than {len(size)} dimensions "
            f"for output_size {list(size)}"
        )
    return [input.shape[axis] if n is None else n for axis, n in enumerate(size, -len(size))]


@overridable
def adaptive_avg_pool1d(input: Tensor, output_size: OptionalSizes) -> Tensor:
    """Averages over windows chosen to give `output_size`, where None keeps a size."""
    return _C._adaptive_avg_pool1d(input, _output_size("adaptive_avg_pool", input, output_size, 1))


@overridable
def adaptive_avg_pool2d(input: Tensor, output_size: OptionalSizes) -> Tensor:
    """Averages over windows chosen to give `output_size`, where None keeps a size."""
    return _C._adaptive_avg_pool2d(input, _output_size("adaptive_avg_pool", input, output_size, 2))


@overridable
def adaptive_avg_pool3d(input: Tensor, output_size: OptionalSizes) -> Tensor:
    """Averages over windows chosen to give `output_size`, where None keeps a size."""
    return _C._adaptive_avg_pool3d(input, _output_size("adaptive_avg_pool", input, output_size, 3))


@overridable
def adaptive_max_pool1d_with_indices(
    input: Tensor, output_size: OptionalSizes, return_indices: bool = False
) -> tuple[Tensor, Tensor]:
    """The maxima of `adaptive_max_pool1d`, and their places among a channel's positions."""
    values, indices = _C._adaptive_max_pool1d(
        input, _output_size("adaptive_max_pool", input, output_size, 1)
    )
    return values, indices


@overridable
def adaptive_max_pool1d(
    input: Tensor, output_size: OptionalSizes, return_indices: bool = False
) -> Any:
    """Takes maxima over windows chosen to give `output_size`, where None keeps a size."""
    found = adaptive_max_pool1d_with_indices(input, output_size)
    return found if return_indices else found[0]


@overridable
def adaptive_max_pool2d_with_indices(
    input: Tensor, output_size: OptionalSizes, return_indices: bool = False
) -> tuple[Tensor, Tensor]:
    """The maxima of `adaptive_max_pool2d`, and their places among a channel's positions."""
    values, indices = _C._adaptive_max_pool2d(
        input, _output_size("adaptive_max_pool", input, output_size, 2)
    )
    return values, indices


@overridable
def adaptive_max_pool2d(
    input: Tensor, output_size: OptionalSizes, return_indices: bool = False
) -> Any:
    """Takes maxima over windows chosen to give `output_size`, where None keeps a size."""
    found = adaptive_max_pool2d_with_indices(input, output_size)
    return found if return_indices else found[0]


@overridable
def adaptive_max_pool3d_with_indices(
    input: Tensor, output_size: OptionalSizes, return_indices: bool = False
) -> tuple[Tensor, Tensor]:
    """The maxima of `adaptive_max_pool3d`, and their places among a channel's positions."""
    values, indices = _C._adaptive_max_pool3d(
        input, _output_size("adaptive_max_pool", input, output_size, 3)
    )
    return values, indices


@overridable
def adaptive_max_pool3d(
    input: Tensor, output_size: OptionalSizes, return_indices: bool = False
) -> Any:
    """Takes maxima over windows chosen to give `output_size`, where None keeps a size."""
    found = adaptive_max_pool3d_with_indices(input, output_size)
    return found if return_indices else found[0]


def _fractional_size(
    input: Tensor, size: Sizes | None, ratio: Scales | None, rank: int
) -> list[int]:
    size, ratio = plain(size), plain(ratio)
    if size is not None:
        sizes = list(size) if isinstance(size, Sequence) else [size] * rank
    elif ratio is not None:
        ratios = ratio if isinstance(ratio, Sequence) else [ratio] * rank
        sizes = [int(input.size(axis) * each) for axis, each in enumerate(ratios, -len(ratios))]
    else:
        raise ValueError(f"fractional_max_pool{rank}d: needs an output_size or an output_ratio")
    if len(sizes) != rank:
        raise ValueError(f"fractional_max_pool{rank}d: needs {rank} output sizes, but got {sizes}")
    return sizes


@overridable
def fractional_max_pool2d_with_indices(
    input: Tensor,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: Scales | None = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The maxima of `fractional_max_pool2d`, and their places among a channel's positions."""
    sizes = _fractional_size(input, output_size, output_ratio, 2)
    values, indices = _C._fractional_max_pool(input, kernel_size, sizes, _random_samples)
    return values, indices


@overridable
def fractional_max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: Scales | None = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Any:
    """Max pooling at random, uneven steps, to `output_size` or to a share of the input's size."""
    found = fractional_max_pool2d_with_indices(
        input, kernel_size, output_size, output_ratio, True, _random_samples
    )
    return found if return_indices else found[0]


@overridable
def fractional_max_pool3d_with_indices(
    input: Tensor,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: Scales | None = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The maxima of `fractional_max_pool3d`, and their places among a channel's positions."""
    sizes = _fractional_size(input, output_size, output_ratio, 3)
    values, indices = _C._fractional_max_pool(input, kernel_size, sizes, _random_samples)
    return values, indices


@overridable
def fractional_max_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: Scales | None = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Any:
    """Max pooling at random, uneven steps, to `output_size` or to a share of the input's size."""
    found = fractional_max_pool3d_with_indices(
        input, kernel_size, output_size, output_ratio, True, _random_samples
    )
    return found if return_indices else found[0]

"""The gradients of convolution, for a backward of one's own. They are differentiable too."""

from __future__ import annotations

from collections.abc import Sequence

from tallow import _C, Tensor
from tallow._overrides import overridable

__all__ = [
    "conv1d_input",
    "conv1d_weight",
    "conv2d_input",
    "conv2d_weight",
    "conv3d_input",
    "conv3d_weight",
]

Sizes = int | Sequence[int]


@overridable
def conv2d_input(
    input_size: Sequence[int],
    weight: Tensor,
    grad_output: Tensor,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """The gradient of a convolution for its input, whose shape is `input_size`."""
    return _C._conv_input_grad(input_size, weight, grad_output, stride, padding, dilation, groups)


@overridable
def conv2d_weight(
    input: Tensor,
    weight_size: Sequence[int],
    grad_output: Tensor,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """The gradient of a convolution for its weight, whose shape is `weight_size`."""
    return _C._conv_weight_grad(input, weight_size, grad_output, stride, padding, dilation, groups)


# The shapes tell the number of spatial axes.
conv1d_input = conv3d_input = conv2d_input
conv1d_weight = conv3d_weight = conv2d_weight

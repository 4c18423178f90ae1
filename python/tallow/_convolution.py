"""Every kind of convolution under one name."""

from __future__ import annotations

from collections.abc import Sequence

from tallow import _autocast
from tallow._C import Tensor
from tallow._C._functions import (
    conv1d,
    conv2d,
    conv3d,
    conv_transpose1d,
    conv_transpose2d,
    conv_transpose3d,
)
from tallow._errors import refuse
from tallow._overrides import overridable


@overridable
def convolution(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Tensor:
    """conv1d(), conv2d() or conv3d(), as the weight's dimensions say, or its transpose."""
    for name, given in (("input", input), ("weight", weight)):
        if not isinstance(given, Tensor):
            refuse(f"convolution: `{name}`", "a Tensor", given)
    if not 3 <= weight.ndim <= 5 or input.ndim != weight.ndim:
        raise RuntimeError(
            f"convolution: got input {list(input.shape)} and weight {list(weight.shape)}, "
            "but both need 3, 4 or 5 dimensions alike"
        )
    with _autocast.suspended("cpu"):  # as in PyTorch, which casts this one only on a GPU
        if transposed:
            transpose = (conv_transpose1d, conv_transpose2d, conv_transpose3d)[weight.ndim - 3]
            return transpose(input, weight, bias, stride, padding, output_padding, groups, dilation)
        convolve = (conv1d, conv2d, conv3d)[weight.ndim - 3]
        return convolve(input, weight, bias, stride, padding, dilation, groups)

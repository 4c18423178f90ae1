"""torchvision's native operators, on tallow's kernels."""

from collections.abc import Callable
from typing import Any

from tallow import Tensor, _lacking
from tallow.vision import ops


def _operator(function: Callable[..., Any]) -> Callable[..., Any]:
    """torchvision registers its rules with each operator's `default` overload."""
    vars(function)["default"] = function
    return function


@_operator
def nms(dets: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    return ops.nms(dets, scores, iou_threshold)


@_operator
def roi_align(
    input: Tensor,
    rois: Tensor,
    spatial_scale: float,
    pooled_height: int,
    pooled_width: int,
    sampling_ratio: int,
    aligned: bool,
) -> Tensor:
    size = pooled_height, pooled_width
    return ops.roi_align(input, rois, size, spatial_scale, sampling_ratio, aligned)


@_operator
def roi_pool(
    input: Tensor, rois: Tensor, spatial_scale: float, pooled_height: int, pooled_width: int
) -> tuple[Tensor, None]:
    """The second result is for PyTorch's backward, and torchvision drops it."""
    return ops.roi_pool(input, rois, (pooled_height, pooled_width), spatial_scale), None


@_operator
def deform_conv2d(
    input: Tensor, weight: Tensor, offset: Tensor, mask: Tensor, bias: Tensor, *options: int
) -> Tensor:
    """The options end in two counts of groups, which the shapes imply, and whether to mask."""
    stride, padding, dilation = options[0:2], options[2:4], options[4:6]
    scales = mask if options[-1] else None
    return ops.deform_conv2d(input, offset, weight, bias, stride, padding, dilation, scales)


def _cuda_version() -> int:
    """-1 tells torchvision that there is no CUDA build of its own to check."""
    return -1


def __getattr__(name: str) -> Callable[..., Any]:
    if name.startswith("__"):
        raise AttributeError(name)
    return _operator(_lacking.refusal(f"torchvision.ops.{name}", "this operator of torchvision's"))

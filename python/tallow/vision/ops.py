"""Boxes, and the features inside them. A box is (x1, y1, x2, y2)."""

from __future__ import annotations

from collections.abc import Sequence

import tallow
from tallow import _C, Tensor, nn

__all__ = [
    "RoIAlign",
    "RoIPool",
    "box_area",
    "box_iou",
    "deform_conv2d",
    "nms",
    "roi_align",
    "roi_pool",
]


def _numbered(name: str, boxes: Tensor | Sequence[Tensor]) -> Tensor:
    """Joins one [count, 4] tensor for each sample into rows that start with the sample's index."""
    if isinstance(boxes, Tensor):
        return boxes
    rows = []
    for sample, own in enumerate(boxes):
        if own.dim() != 2 or own.shape[1] != 4:
            raise RuntimeError(
                f"{name}: boxes[{sample}] has shape {list(own.shape)}, but needs [count, 4]"
            )
        rows.append(tallow.cat([own.new_full((own.shape[0], 1), sample), own], 1))
    return tallow.cat(rows)


def roi_align(
    input: Tensor,
    boxes: Tensor | Sequence[Tensor],
    output_size: int | Sequence[int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    """Cuts each box into `output_size` bins and averages bilinear samples of `input` in each.

    `boxes` is [count, 5], each row an index into the batch and a box, or one [count, 4] tensor for
    each sample. `spatial_scale` turns their units into pixels. A bin takes `sampling_ratio` samples
    along each side, or about one for each pixel if that is not positive. With `aligned`, pixel i
    has its centre at i + 0.5.
    """
    return _C._roi_align(
        input, _numbered("roi_align", boxes), output_size, spatial_scale, sampling_ratio, aligned
    )


def roi_pool(
    input: Tensor,
    boxes: Tensor | Sequence[Tensor],
    output_size: int | Sequence[int],
    spatial_scale: float = 1.0,
) -> Tensor:
    """Like `roi_align`, but rounds the boxes to whole pixels and takes each bin's maximum."""
    return _C._roi_pool(input, _numbered("roi_pool", boxes), output_size, spatial_scale)


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """The indices, by falling score, of the boxes that overlap no better kept box by too much."""
    return _C._nms(boxes, scores, iou_threshold)


def box_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """Intersection over union of each of `boxes1` [N, 4] with each of `boxes2` [M, 4]."""
    return _C._box_iou(boxes1, boxes2)


def box_area(boxes: Tensor) -> Tensor:
    """Width times height of each of `boxes` [..., 4]."""
    if boxes.element_size() < 4:
        boxes = boxes.to(tallow.float32 if boxes.is_floating_point() else tallow.int32)
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def deform_conv2d(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    mask: Tensor | None = None,
) -> Tensor:
    """A convolution whose taps are moved by `offset`, and whose samples are scaled by `mask`.

    `offset` is [N, G * kH * kW * 2, oH, oW]: down, then across, for each tap and each of G equal
    groups of channels. `mask` is [N, G * kH * kW, oH, oW]. The weight's shape implies its groups.
    """
    has_channels = input.dim() == weight.dim() == 4 and weight.shape[1] > 0
    groups = max(input.shape[1] // weight.shape[1], 1) if has_channels else 1
    return _C._deform_conv2d(input, offset, weight, bias, mask, stride, padding, dilation, groups)


class RoIAlign(nn.Module):
    """`roi_align` as a layer."""

    def __init__(
        self,
        output_size: int | Sequence[int],
        spatial_scale: float,
        sampling_ratio: int,
        aligned: bool = False,
    ) -> None:
        super().__init__()
        self.output_size = output_size
        self.spatial_scale = spatial_scale
        self.sampling_ratio = sampling_ratio
        self.aligned = aligned

    def forward(self, input: Tensor, rois: Tensor | Sequence[Tensor]) -> Tensor:
        return roi_align(
            input, rois, self.output_size, self.spatial_scale, self.sampling_ratio, self.aligned
        )

    def extra_repr(self) -> str:
        return (
            f"output_size={self.output_size}, spatial_scale={self.spatial_scale}, "
            f"sampling_ratio={self.sampling_ratio}, aligned={self.aligned}"
        )


class RoIPool(nn.Module):
    """`roi_pool` as a layer."""

    def __init__(self, output_size: int | Sequence[int], spatial_scale: float) -> None:
        super().__init__()
        self.output_size = output_size
        self.spatial_scale = spatial_scale

    def forward(self, input: Tensor, rois: Tensor | Sequence[Tensor]) -> Tensor:
        return roi_pool(input, rois, self.output_size, self.spatial_scale)

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}, spatial_scale={self.spatial_scale}"

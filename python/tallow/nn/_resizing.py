"""Resizing the spatial axes: `interpolate`, and its older names."""

from __future__ import annotations

from collections.abc import Sequence

from tallow import _C, Tensor
from tallow._creation import plain
from tallow._overrides import overridable

__all__ = ["interpolate", "upsample", "upsample_bilinear", "upsample_nearest"]

Sizes = int | Sequence[int]
Scales = float | Sequence[float]


@overridable
def interpolate(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: Scales | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizes the spatial axes of [batch, channels, ...] to `size`, or by `scale_factor`."""
    if align_corners is not None and mode in ("nearest", "nearest-exact", "area"):
        raise ValueError(f'interpolate: mode "{mode}" takes no align_corners, got {align_corners}')
    size, scale_factor = plain(size), plain(scale_factor)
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


@overridable
def upsample(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: Scales | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """The older name of `interpolate`."""
    return interpolate(input, size, scale_factor, mode, align_corners)


@overridable
def upsample_nearest(
    input: Tensor, size: Sizes | None = None, scale_factor: Scales | None = None
) -> Tensor:
    """`interpolate` in the mode "nearest"."""
    return interpolate(input, size, scale_factor, "nearest")


@overridable
def upsample_bilinear(
    input: Tensor, size: Sizes | None = None, scale_factor: Scales | None = None
) -> Tensor:
    """`interpolate` in the mode "bilinear", with the corners aligned."""
    return interpolate(input, size, scale_factor, "bilinear", align_corners=True)

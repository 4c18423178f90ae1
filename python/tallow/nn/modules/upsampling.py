"""Resizing as layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tallow import Tensor
from tallow.nn import functional as F
from tallow.nn.modules._shared import Sizes, settings
from tallow.nn.modules.module import Module

__all__ = ["Upsample", "UpsamplingBilinear2d", "UpsamplingNearest2d"]

Scales = float | Sequence[float]


class Upsample(Module):
    """Resizes the spatial axes to `size`, or by `scale_factor`, with `functional.interpolate`."""

    def __init__(
        self,
        size: Sizes | None = None,
        scale_factor: Scales | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        super().__init__()
        if isinstance(scale_factor, Sequence):
            scale_factor = tuple(map(float, scale_factor))
        elif scale_factor is not None:
            scale_factor = float(scale_factor)
        self.name = type(self).__name__
        self.size, self.scale_factor, self.mode = size, scale_factor, mode
        self.align_corners, self.recompute_scale_factor = align_corners, recompute_scale_factor

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Before there was an option, a scale factor was always recomputed."""
        recomputes = True if state.get("scale_factor") is not None else None
        super().__setstate__({"recompute_scale_factor": recomputes} | state)

    def forward(self, input: Tensor) -> Tensor:
        options = self.mode, self.align_corners, self.recompute_scale_factor
        return F.interpolate(input, self.size, self.scale_factor, *options)

    def extra_repr(self) -> str:
        target = "size" if self.scale_factor is None else "scale_factor"
        return f"{settings(self, target)}, mode={self.mode!r}"


class UpsamplingNearest2d(Upsample):
    """Upsample in the mode "nearest"."""

    def __init__(self, size: Sizes | None = None, scale_factor: Scales | None = None) -> None:
        super().__init__(size, scale_factor, "nearest")


class UpsamplingBilinear2d(Upsample):
    """Upsample in the mode "bilinear", with the corners aligned."""

    def __init__(self, size: Sizes | None = None, scale_factor: Scales | None = None) -> None:
        super().__init__(size, scale_factor, "bilinear", align_corners=True)

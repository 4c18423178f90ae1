"""Padding as layers. `padding` is one amount, or a pair for each axis with the last axis first."""

from __future__ import annotations

from typing import ClassVar

from tallow import Tensor
from tallow.nn import functional as F
from tallow.nn.modules._shared import Sizes, per_axis, settings
from tallow.nn.modules.module import Module

__all__ = [
    "CircularPad1d",
    "CircularPad2d",
    "CircularPad3d",
    "ConstantPad1d",
    "ConstantPad2d",
    "ConstantPad3d",
    "ReflectionPad1d",
    "ReflectionPad2d",
    "ReflectionPad3d",
    "ReplicationPad1d",
    "ReplicationPad2d",
    "ReplicationPad3d",
    "ZeroPad1d",
    "ZeroPad2d",
    "ZeroPad3d",
]


class _PadNd(Module):
    _tl_rank: ClassVar[int]
    _tl_mode: ClassVar[str]

    def __init__(self, padding: Sizes) -> None:
        super().__init__()
        self.padding = per_axis(padding, 2 * self._tl_rank)

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, self._tl_mode)

    def extra_repr(self) -> str:
        return str(self.padding)


class _ConstantPadNd(_PadNd):
    def __init__(self, padding: Sizes, value: float) -> None:
        super().__init__(padding)
        self.value = value

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, "constant", self.value)

    def extra_repr(self) -> str:
        return settings(self, "padding", "value")


class ConstantPad1d(_ConstantPadNd):
    """Pads the last dimension with `value`."""

    _tl_rank = 1


class ConstantPad2d(_ConstantPadNd):
    """Pads the last two dimensions with `value`."""

    _tl_rank = 2


class ConstantPad3d(_ConstantPadNd):
    """Pads the last three dimensions with `value`."""

    _tl_rank = 3


class _ZeroPadNd(_ConstantPadNd):
    def __init__(self, padding: Sizes) -> None:
        super().__init__(padding, 0.0)

    def extra_repr(self) -> str:
        return str(self.padding)


class ZeroPad1d(_ZeroPadNd, ConstantPad1d):
    """Pads the last dimension with zeros."""


class ZeroPad2d(_ZeroPadNd, ConstantPad2d):
    """Pads the last two dimensions with zeros."""


class ZeroPad3d(_ZeroPadNd, ConstantPad3d):
    """Pads the last three dimensions with zeros."""


class _ReflectionPadNd(_PadNd):
    _tl_mode = "reflect"


class ReflectionPad1d(_ReflectionPadNd):
    """Pads the last dimension by mirroring about the edge."""

    _tl_rank = 1


class ReflectionPad2d(_ReflectionPadNd):
    """Pads the last two dimensions by mirroring about the edge."""

    _tl_rank = 2


class ReflectionPad3d(_ReflectionPadNd):
    """Pads the last three dimensions by mirroring about the edge."""

    _tl_rank = 3


class _ReplicationPadNd(_PadNd):
    _tl_mode = "replicate"


class ReplicationPad1d(_ReplicationPadNd):
    """Pads the last dimension by repeating the edge."""

    _tl_rank = 1


class ReplicationPad2d(_ReplicationPadNd):
    """Pads the last two dimensions by repeating the edge."""

    _tl_rank = 2


class ReplicationPad3d(_ReplicationPadNd):
    """Pads the last three dimensions by repeating the edge."""

    _tl_rank = 3


class _CircularPadNd(_PadNd):
    _tl_mode = "circular"

    def forward(self, input: Tensor) -> Tensor:
        if input.dim() - self._tl_rank not in (1, 2):
            raise ValueError(
                f"{self._get_name()}: expected {self._tl_rank + 1}D or {self._tl_rank + 2}D input, "
                f"but got {list(input.shape)}"
            )
        return super().forward(input)


class CircularPad1d(_CircularPadNd):
    """Pads the last dimension by wrapping around."""

    _tl_rank = 1


class CircularPad2d(_CircularPadNd):
    """Pads the last two dimensions by wrapping around."""

    _tl_rank = 2


class CircularPad3d(_CircularPadNd):
    """Pads the last three dimensions by wrapping around."""

    _tl_rank = 3

"""Dropout as layers, which do nothing in evaluation."""

from __future__ import annotations

from collections.abc import Callable

from tallow import Tensor
from tallow.nn.modules._shared import late_bound, settings
from tallow.nn.modules.module import Module

__all__ = ["AlphaDropout", "Dropout", "Dropout1d", "Dropout2d", "Dropout3d", "FeatureAlphaDropout"]


class _DropoutNd(Module):
    _tl_function: Callable[..., Tensor]

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        if not 0 <= p <= 1:
            raise ValueError(f"{self._get_name()}: p is a probability, from 0 to 1, but got {p}")
        self.p, self.inplace = p, inplace

    def forward(self, input: Tensor) -> Tensor:
        return self._tl_function(input, self.p, self.training, bool(self.inplace))

    def extra_repr(self) -> str:
        return settings(self, "p", "inplace")


class Dropout(_DropoutNd):
    """Zeroes each element with probability `p`, and divides the rest by 1 - p."""

    _tl_function = late_bound("dropout")


class Dropout1d(_DropoutNd):
    """Drops whole channels, across their length."""

    _tl_function = late_bound("dropout1d")


class Dropout2d(_DropoutNd):
    """Drops whole channels, across their height and width."""

    _tl_function = late_bound("dropout2d")


class Dropout3d(_DropoutNd):
    """Drops whole channels, across their depth, height and width."""

    _tl_function = late_bound("dropout3d")


class AlphaDropout(_DropoutNd):
    """Dropout for SELU networks, which keeps a mean of 0 and a variance of 1."""

    _tl_function = late_bound("alpha_dropout")


class FeatureAlphaDropout(_DropoutNd):
    """Alpha dropout of whole channels."""

    _tl_function = late_bound("feature_alpha_dropout")

"""Pooling as layers. A `stride` of None is the kernel's size."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from tallow import Tensor
from tallow.nn import functional as F
from tallow.nn.modules._shared import Sizes, late_bound, per_axis, settings
from tallow.nn.modules.module import Module

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "FractionalMaxPool2d",
    "FractionalMaxPool3d",
    "LPPool1d",
    "LPPool2d",
    "LPPool3d",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "MaxUnpool1d",
    "MaxUnpool2d",
    "MaxUnpool3d",
]

OutputSize = int | Sequence[int | None] | None


class _WindowPool(Module):
    _tl_function: Callable[..., Any]

    def __init__(self, kernel_size: Sizes, stride: Sizes | None, padding: Sizes) -> None:
        super().__init__()
        self.kernel_size, self.padding = kernel_size, padding
        self.stride = kernel_size if stride is None else stride

    def extra_repr(self) -> str:
        return settings(self, "kernel_size", "stride", "padding")


class _MaxPoolNd(_WindowPool):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding)
        self.dilation, self.return_indices, self.ceil_mode = dilation, return_indices, ceil_mode

    def forward(self, input: Tensor) -> Any:
        window = self.kernel_size, self.stride, self.padding, self.dilation
        return self._tl_function(input, *window, self.ceil_mode, self.return_indices)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, {settings(self, 'dilation', 'ceil_mode')}"


class MaxPool1d(_MaxPoolNd):
    """The largest value of each window over the length."""

    _tl_function = late_bound("max_pool1d")


class MaxPool2d(_MaxPoolNd):
    """The largest value of each window over the height and width."""

    _tl_function = late_bound("max_pool2d")


class MaxPool3d(_MaxPoolNd):
    """The largest value of each window over the depth, height and width."""

    _tl_function = late_bound("max_pool3d")


class _MaxUnpoolNd(_WindowPool):
    _tl_rank: ClassVar[int]
    _tl_function: Callable[..., Tensor]

    def __init__(self, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> None:
        strides = None if stride is None else per_axis(stride, self._tl_rank)
        super().__init__(
            per_axis(kernel_size, self._tl_rank), strides, per_axis(padding, self._tl_rank)
        )

    def forward(
        self, input: Tensor, indices: Tensor, output_size: Sequence[int] | None = None
    ) -> Tensor:
        return self._tl_function(
            input, indices, self.kernel_size, self.stride, self.padding, output_size
        )


class MaxUnpool1d(_MaxUnpoolNd):
    """Puts the maxima of MaxPool1d back in their places, among zeros."""

    _tl_rank = 1
    _tl_function = late_bound("max_unpool1d")


class MaxUnpool2d(_MaxUnpoolNd):
    """Puts the maxima of MaxPool2d back in their places, among zeros."""

    _tl_rank = 2
    _tl_function = late_bound("max_unpool2d")


class MaxUnpool3d(_MaxUnpoolNd):
    """Puts the maxima of MaxPool3d back in their places, among zeros."""

    _tl_rank = 3
    _tl_function = late_bound("max_unpool3d")


class AvgPool1d(_WindowPool):
    """The mean of each window over the length."""

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        strides = None if stride is None else per_axis(stride, 1)
        super().__init__(per_axis(kernel_size, 1), strides, per_axis(padding, 1))
        self.ceil_mode, self.count_include_pad = ceil_mode, count_include_pad

    def forward(self, input: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding
        return F.avg_pool1d(input, *window, self.ceil_mode, self.count_include_pad)


class _AvgPoolNd(_WindowPool):
    _tl_function: Callable[..., Tensor]

    _tl_later_attributes = {
        "padding": 0,
        "ceil_mode": False,
        "count_include_pad": True,
        "divisor_override": None,
    }

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding)
        self.ceil_mode, self.count_include_pad = ceil_mode, count_include_pad
        self.divisor_override = divisor_override

    def forward(self, input: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode
        return self._tl_function(input, *window, self.count_include_pad, self.divisor_override)


class AvgPool2d(_AvgPoolNd):
    """The mean of each window over the height and width."""

    _tl_function = late_bound("avg_pool2d")


class AvgPool3d(_AvgPoolNd):
    """The mean of each window over the depth, height and width."""

    _tl_function = late_bound("avg_pool3d")


class _AdaptivePool(Module):
    def __init__(self, output_size: OutputSize) -> None:
        super().__init__()
        self.output_size = output_size

    def extra_repr(self) -> str:
        return settings(self, "output_size")


class _AdaptiveAvgPoolNd(_AdaptivePool):
    _tl_function: Callable[..., Tensor]

    def forward(self, input: Tensor) -> Tensor:
        return self._tl_function(input, self.output_size)


class AdaptiveAvgPool1d(_AdaptiveAvgPoolNd):
    """Means of windows that bring the length to `output_size`."""

    _tl_function = late_bound("adaptive_avg_pool1d")


class AdaptiveAvgPool2d(_AdaptiveAvgPoolNd):
    """Means of windows that bring the height and width to `output_size`."""

    _tl_function = late_bound("adaptive_avg_pool2d")


class AdaptiveAvgPool3d(_AdaptiveAvgPoolNd):
    """Means of windows that bring the depth, height and width to `output_size`."""

    _tl_function = late_bound("adaptive_avg_pool3d")


class _AdaptiveMaxPoolNd(_AdaptivePool):
    _tl_function: Callable[..., Any]

    def __init__(self, output_size: OutputSize, return_indices: bool = False) -> None:
        super().__init__(output_size)
        self.return_indices = return_indices

    def forward(self, input: Tensor) -> Any:
        return self._tl_function(input, self.output_size, self.return_indices)


class AdaptiveMaxPool1d(_AdaptiveMaxPoolNd):
    """Maxima of windows that bring the length to `output_size`."""

    _tl_function = late_bound("adaptive_max_pool1d")


class AdaptiveMaxPool2d(_AdaptiveMaxPoolNd):
    """Maxima of windows that bring the height and width to `output_size`."""

    _tl_function = late_bound("adaptive_max_pool2d")


class AdaptiveMaxPool3d(_AdaptiveMaxPoolNd):
    """Maxima of windows that bring the depth, height and width to `output_size`."""

    _tl_function = late_bound("adaptive_max_pool3d")


class _LPPoolNd(Module):
    _tl_function: Callable[..., Tensor]

    def __init__(
        self,
        norm_type: float,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.norm_type, self.kernel_size = norm_type, kernel_size
        self.stride, self.ceil_mode = stride, ceil_mode

    def forward(self, input: Tensor) -> Tensor:
        return self._tl_function(
            input, self.norm_type, self.kernel_size, self.stride, self.ceil_mode
        )

    def extra_repr(self) -> str:
        return settings(self, "norm_type", "kernel_size", "stride", "ceil_mode")


class LPPool1d(_LPPoolNd):
    """The `norm_type`-norm of each window over the length."""

    _tl_function = late_bound("lp_pool1d")


class LPPool2d(_LPPoolNd):
    """The `norm_type`-norm of each window over the height and width."""

    _tl_function = late_bound("lp_pool2d")


class LPPool3d(_LPPoolNd):
    """The `norm_type`-norm of each window over the depth, height and width."""

    _tl_function = late_bound("lp_pool3d")


class _FractionalMaxPoolNd(Module):
    _tl_rank: ClassVar[int]
    _tl_function: Callable[..., Any]

    def __init__(
        self,
        kernel_size: Sizes,
        output_size: Sizes | None = None,
        output_ratio: float | Sequence[float] | None = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.kernel_size, self.return_indices = per_axis(kernel_size, self._tl_rank), return_indices
        self.output_size = None if output_size is None else per_axis(output_size, self._tl_rank)
        self.output_ratio = None if output_ratio is None else per_axis(output_ratio, self._tl_rank)
        self.register_buffer("_random_samples", _random_samples)
        has_one = (output_size is None) != (output_ratio is None)
        if not has_one or not all(0 < ratio < 1 for ratio in self.output_ratio or ()):
            raise ValueError(
                f"{self._get_name()}: got {output_size=} and {output_ratio=}, but needs a size, or "
                "else a ratio between 0 and 1"
            )

    def forward(self, input: Tensor) -> Any:
        sizes = self.kernel_size, self.output_size, self.output_ratio
        return self._tl_function(input, *sizes, self.return_indices, self._random_samples)


class FractionalMaxPool2d(_FractionalMaxPoolNd):
    """Max pooling over the height and width, with windows at random, uneven steps."""

    _tl_rank = 2
    _tl_function = late_bound("fractional_max_pool2d")


class FractionalMaxPool3d(_FractionalMaxPoolNd):
    """Max pooling over the depth, height and width, with windows at random, uneven steps."""

    _tl_rank = 3
    _tl_function = late_bound("fractional_max_pool3d")

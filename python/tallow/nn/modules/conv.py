"""Convolution and transposed convolution as layers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from tallow import Tensor
from tallow.nn import functional as F
from tallow.nn import init
from tallow.nn._warnings import warn_at_users_line
from tallow.nn.modules._shared import Device, DType, Sizes, add_parameters, per_axis, settings
from tallow.nn.modules.lazy import LazyModuleMixin
from tallow.nn.modules.module import Module
from tallow.nn.parameter import UninitializedParameter, is_lazy

__all__ = [
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "LazyConv1d",
    "LazyConv2d",
    "LazyConv3d",
    "LazyConvTranspose1d",
    "LazyConvTranspose2d",
    "LazyConvTranspose3d",
]

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _ConvNd(Module):
    """The weights and options of either kind. The operator checks their geometry."""

    _tl_rank: ClassVar[int]
    _tl_later_attributes = {"padding_mode": "zeros"}

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: tuple[int, ...],
        stride: tuple[int, ...],
        padding: str | tuple[int, ...],
        dilation: tuple[int, ...],
        transposed: bool,
        output_padding: tuple[int, ...],
        groups: int,
        bias: bool,
        padding_mode: str,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size, self.stride, self.dilation = kernel_size, stride, dilation
        self.padding, self.padding_mode = padding, padding_mode
        self.transposed, self.output_padding = transposed, output_padding
        if complaint := self._tl_find_bad_option():
            raise ValueError(f"{self._get_name()}: {complaint}")
        self._reversed_padding_repeated_twice = self._tl_pad_amounts()

        first, second = (in_channels, out_channels) if transposed else (out_channels, in_channels)
        shape = (first, second // groups, *kernel_size)
        add_parameters(self, device, dtype, weight=shape, bias=(out_channels,) if bias else None)
        self.reset_parameters()

    def _tl_find_bad_option(self) -> str | None:
        if self.groups <= 0:
            return f"groups must be positive, but got {self.groups}"
        for name in ("in_channels", "out_channels"):
            if getattr(self, name) % self.groups:
                return f"{settings(self, name)} must be divisible by groups={self.groups}"
        modes = ("zeros",) if self.transposed else _PADDING_MODES
        if self.padding_mode not in modes:
            return f"padding_mode must be one of {modes}, but got {self.padding_mode!r}"
        if isinstance(self.padding, str) and self.padding not in ("same", "valid"):
            return f"padding is numbers, 'same' or 'valid', but got {self.padding!r}"
        if self.padding == "same" and set(self.stride) != {1}:
            return f"padding='same' needs a stride of 1, but got {self.stride}"
        return None

    def _tl_for_each_axis(self, name: str, given: Any = None) -> tuple[int, ...]:
        values = per_axis(getattr(self, name) if given is None else given, 1)
        rank = len(self.kernel_size)
        if len(values) not in (1, rank):
            raise RuntimeError(
                f"{self._get_name()}: {name} {values} needs one value, or one for each axis of "
                f"kernel_size {self.kernel_size}"
            )
        return values if len(values) == rank else values * rank

    def _tl_reach(self, dilation: Any = None) -> list[int]:
        """For each axis, the distance from the kernel's first tap to its last."""
        pairs = zip(self._tl_for_each_axis("dilation", dilation), self.kernel_size, strict=True)
        return [gap * (size - 1) for gap, size in pairs]

    def _tl_pad_amounts(self) -> list[int]:
        """In the order that `pad` takes: before and after, the last axis first."""
        if self.padding == "same":
            totals = self._tl_reach()
        else:
            amounts = per_axis(0 if self.padding == "valid" else self.padding, 1)
            totals = [2 * n for n in amounts] * (len(self.kernel_size) if len(amounts) == 1 else 1)
        return [side for total in reversed(totals) for side in (total // 2, total - total // 2)]

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_reversed_padding_repeated_twice" not in state:
            self._reversed_padding_repeated_twice = self._tl_pad_amounts()

    def reset_parameters(self) -> None:
        """Draws the weight and the bias afresh, uniformly within 1 / sqrt(fan_in)."""
        init._fan_in_uniform_(self.weight, self.bias)

    def extra_repr(self) -> str:
        defaults = {"padding": 0, "dilation": 1, "output_padding": 0, "groups": 1}
        unusual = [
            name
            for name, usual in defaults.items()
            if set(per_axis(getattr(self, name), 1)) != {usual}
        ]
        options = settings(self, "kernel_size", "stride", *unusual)
        text = f"{self.in_channels}, {self.out_channels}, {options}"
        if self.bias is None:
            text += ", bias=False"
        if self.padding_mode != "zeros":
            text += f", padding_mode={self.padding_mode}"
        return text


class _Conv(_ConvNd):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: str | Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        rank = self._tl_rank
        super().__init__(
            in_channels,
            out_channels,
            per_axis(kernel_size, rank),
            per_axis(stride, rank),
            padding if isinstance(padding, str) else per_axis(padding, rank),
            per_axis(dilation, rank),
            False,
            per_axis(0, rank),
            groups,
            bias,
            padding_mode,
            device,
            dtype,
        )

    def _tl_convolution(self, weight: Tensor) -> Callable[..., Tensor]:
        functions: tuple[Callable[..., Tensor], ...] = F.conv1d, F.conv2d, F.conv3d
        return functions[self._tl_rank - 1]

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding: Any = self.padding
        if self.padding_mode != "zeros":
            if not isinstance(padding, str):
                self._tl_for_each_axis("padding")
            input = F.pad(input, self._reversed_padding_repeated_twice, self.padding_mode)
            padding = 0
        convolve = self._tl_convolution(weight)
        return convolve(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)


class Conv1d(_Conv):
    """Convolution of [batch, channels, length], or of one sample.

    Older programs give it a kernel of two sizes and 4-D input. That runs as Conv2d, with a warning.
    """

    _tl_rank = 1
    _tl_has_warned = False

    def _tl_convolution(self, weight: Tensor) -> Callable[..., Tensor]:
        if weight.dim() != 4:
            return F.conv1d
        if not self._tl_has_warned:
            self._tl_has_warned = True
            warn_at_users_line("Conv1d with a two-dimensional kernel runs as Conv2d; use that")
        return F.conv2d


class Conv2d(_Conv):
    """Convolution of [batch, channels, height, width], or of one sample."""

    _tl_rank = 2


class Conv3d(_Conv):
    """Convolution of [batch, channels, depth, height, width], or of one sample."""

    _tl_rank = 3


class _ConvTransposeNd(_ConvNd):
    def _output_padding(
        self,
        input: Tensor,
        output_size: Sequence[int] | None,
        stride: Any,
        padding: Any,
        kernel_size: Sequence[int],
        num_spatial_dims: int | None = None,
        dilation: Any = None,
    ) -> list[int]:
        """What must be added to each axis of the output for it to have `output_size`."""
        if output_size is None:
            return list(self.output_padding)
        rank, name = num_spatial_dims or len(kernel_size), self._get_name()
        if input.dim() <= rank or len(output_size) not in (rank, input.dim()):
            raise ValueError(
                f"{name}: output_size {list(output_size)} needs {rank} sizes, or one for each "
                f"dimension of input {list(input.shape)}"
            )
        strides = self._tl_for_each_axis("stride", stride)
        paddings = self._tl_for_each_axis("padding", padding)
        axes = zip(input.shape[-rank:], strides, paddings, self._tl_reach(dilation), strict=True)
        least = [(size - 1) * stride - 2 * pad + reach + 1 for size, stride, pad, reach in axes]
        extra = [size - low for size, low in zip(output_size[-rank:], least, strict=True)]
        if not all(0 <= amount < stride for amount, stride in zip(extra, strides, strict=True)):
            most = [low + stride - 1 for low, stride in zip(least, strides, strict=True)]
            raise ValueError(
                f"{name}: output_size {list(output_size)} is out of reach; "
                f"input {list(input.shape)} gives sizes from {least} to {most}"
            )
        return extra


class _ConvTranspose(_ConvTransposeNd):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        if isinstance(padding, str):
            raise ValueError(f"{self._get_name()}: padding is numbers, but got {padding!r}")
        rank = self._tl_rank
        super().__init__(
            in_channels,
            out_channels,
            per_axis(kernel_size, rank),
            per_axis(stride, rank),
            per_axis(padding, rank),
            per_axis(dilation, rank),
            True,
            per_axis(output_padding, rank),
            groups,
            bias,
            padding_mode,
            device,
            dtype,
        )

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        """`output_size` picks among the sizes that convolve to the input's."""
        geometry = self.stride, self.padding, self.kernel_size, self._tl_rank, self.dilation
        functions: Any = F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d
        convolve: Callable[..., Tensor] = functions[self._tl_rank - 1]
        return convolve(
            input,
            self.weight,
            self.bias,
            self.stride,
            self.padding,
            self._output_padding(input, output_size, *geometry),
            self.groups,
            self.dilation,
        )


class ConvTranspose1d(_ConvTranspose):
    """The adjoint of Conv1d, which widens its input by the stride."""

    _tl_rank = 1


class ConvTranspose2d(_ConvTranspose):
    """The adjoint of Conv2d, which widens its input by the stride."""

    _tl_rank = 2


class ConvTranspose3d(_ConvTranspose):
    """The adjoint of Conv3d, which widens its input by the stride."""

    _tl_rank = 3


class _LazyConvXdMixin(LazyModuleMixin, _ConvNd):
    def _tl_await_input(self, out_channels: int, bias: bool, device: Device, dtype: DType) -> None:
        self.out_channels = out_channels
        if complaint := self._tl_find_bad_option():
            raise ValueError(f"{self._get_name()}: {complaint}")
        for name in ("weight", "bias") if bias else ("weight",):
            setattr(self, name, UninitializedParameter(device=device, dtype=dtype))

    def initialize_parameters(self, input: Tensor, *args: Any, **kwargs: Any) -> None:
        if input.dim() - self._tl_rank not in (1, 2):
            raise RuntimeError(
                f"{self._get_name()}: input {list(input.shape)} must have {self._tl_rank + 2} "
                f"dimensions, or {self._tl_rank + 1} without a batch"
            )
        inputs, outputs = input.size(-1 - self._tl_rank), self.out_channels
        if inputs % self.groups:
            raise ValueError(
                f"{self._get_name()}: the {inputs} channels of input {list(input.shape)} must be "
                f"divisible by groups={self.groups}"
            )
        if not is_lazy(self.weight):  # it was loaded
            inputs = self.weight.size(0) if self.transposed else self.weight.size(1) * self.groups
        self.in_channels = inputs
        first, second = (inputs, outputs) if self.transposed else (outputs, inputs)
        self._tl_materialize(
            weight=(first, second // self.groups, *self.kernel_size), bias=(outputs,)
        )


class _LazyConv(_LazyConvXdMixin):
    def __init__(
        self,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: str | Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__(0, 0, kernel_size, stride, padding, dilation, groups, False, padding_mode)
        self._tl_await_input(out_channels, bias, device, dtype)


class _LazyConvTranspose(_LazyConvXdMixin):
    def __init__(
        self,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        geometry = kernel_size, stride, padding, output_padding
        super().__init__(0, 0, *geometry, groups, False, dilation, padding_mode)
        self._tl_await_input(out_channels, bias, device, dtype)


class LazyConv1d(_LazyConv, Conv1d):
    """A Conv1d that learns `in_channels` from its first input."""

    cls_to_become = Conv1d


class LazyConv2d(_LazyConv, Conv2d):
    """A Conv2d that learns `in_channels` from its first input."""

    cls_to_become = Conv2d


class LazyConv3d(_LazyConv, Conv3d):
    """A Conv3d that learns `in_channels` from its first input."""

    cls_to_become = Conv3d


class LazyConvTranspose1d(_LazyConvTranspose, ConvTranspose1d):
    """A ConvTranspose1d that learns `in_channels` from its first input."""

    cls_to_become = ConvTranspose1d


class LazyConvTranspose2d(_LazyConvTranspose, ConvTranspose2d):
    """A ConvTranspose2d that learns `in_channels` from its first input."""

    cls_to_become = ConvTranspose2d


class LazyConvTranspose3d(_LazyConvTranspose, ConvTranspose3d):
    """A ConvTranspose3d that learns `in_channels` from its first input."""

    cls_to_become = ConvTranspose3d


# The name that older programs import.
_ConvTransposeMixin = _ConvTransposeNd

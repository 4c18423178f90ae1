"""Images as columns of patches, and back."""

from __future__ import annotations

from tallow import Tensor
from tallow.nn import functional as F
from tallow.nn.modules._shared import Sizes, settings
from tallow.nn.modules.module import Module

__all__ = ["Fold", "Unfold"]


class _Patches(Module):
    def __init__(
        self, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
    ) -> None:
        super().__init__()
        self.kernel_size, self.dilation = kernel_size, dilation
        self.padding, self.stride = padding, stride

    def extra_repr(self) -> str:
        return settings(self, "kernel_size", "dilation", "padding", "stride")


class Unfold(_Patches):
    """The patches that a convolution would see, as columns."""

    def forward(self, input: Tensor) -> Tensor:
        return F.unfold(input, self.kernel_size, self.dilation, self.padding, self.stride)


class Fold(_Patches):
    """Puts the columns of Unfold back into an image, adding where they overlap."""

    def __init__(
        self,
        output_size: Sizes,
        kernel_size: Sizes,
        dilation: Sizes = 1,
        padding: Sizes = 0,
        stride: Sizes = 1,
    ) -> None:
        super().__init__(kernel_size, dilation, padding, stride)
        self.output_size = output_size

    def forward(self, input: Tensor) -> Tensor:
        patches = self.kernel_size, self.dilation, self.padding, self.stride
        return F.fold(input, self.output_size, *patches)

    def extra_repr(self) -> str:
        return f"{settings(self, 'output_size')}, {super().extra_repr()}"

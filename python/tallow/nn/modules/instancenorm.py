"""Normalisation of each channel of each sample."""

from __future__ import annotations

from tallow import Tensor
from tallow.nn import functional as F
from tallow.nn.modules._shared import Device, DType
from tallow.nn.modules.batchnorm import _LazyNormBase, _NormBase

__all__ = [
    "InstanceNorm1d",
    "InstanceNorm2d",
    "InstanceNorm3d",
    "LazyInstanceNorm1d",
    "LazyInstanceNorm2d",
    "LazyInstanceNorm3d",
]


class _InstanceNorm(_NormBase):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Device = None,
        dtype: DType = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(
            num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias
        )

    def _channel_dim(self, input: Tensor) -> int:
        return int(input.dim() == self._input_dims[-1])

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        is_batched = self._channel_dim(input) == 1
        batch = input if is_batched else input.unsqueeze(0)
        if self.affine and batch.size(1) != self.num_features:
            raise ValueError(
                f"{self._get_name()}: input {list(input.shape)} has {batch.size(1)} channels, "
                f"but num_features is {self.num_features}"
            )
        output = F.instance_norm(
            batch,
            self.running_mean,
            self.running_var,
            self.weight,
            self.bias,
            self.training or not self.track_running_stats,
            self.momentum or 0.0,
            self.eps,
        )
        return output if is_batched else output.squeeze(0)


class InstanceNorm1d(_InstanceNorm):
    """Normalises each channel of each sample over its length."""

    _input_dims = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """Normalises each channel of each sample over its height and width."""

    _input_dims = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """Normalises each channel of each sample over its depth, height and width."""

    _input_dims = (4, 5)


class LazyInstanceNorm1d(_LazyNormBase, _InstanceNorm):
    """An InstanceNorm1d that learns `num_features` from its first input."""

    cls_to_become, _input_dims = InstanceNorm1d, InstanceNorm1d._input_dims


class LazyInstanceNorm2d(_LazyNormBase, _InstanceNorm):
    """An InstanceNorm2d that learns `num_features` from its first input."""

    cls_to_become, _input_dims = InstanceNorm2d, InstanceNorm2d._input_dims


class LazyInstanceNorm3d(_LazyNormBase, _InstanceNorm):
    """An InstanceNorm3d that learns `num_features` from its first input."""

    cls_to_become, _input_dims = InstanceNorm3d, InstanceNorm3d._input_dims

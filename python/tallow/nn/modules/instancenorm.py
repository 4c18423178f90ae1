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

    def _tl_channel_dim(self, input: Tensor) -> int:
        return int(input.dim() != self._get_no_batch_dim())

    def _get_no_batch_dim(self) -> int:
        return self._tl_input_dims[0]

    def _handle_no_batch_input(self, input: Tensor) -> Tensor:
        return self._apply_instance_norm(input.unsqueeze(0)).squeeze(0)

    def _apply_instance_norm(self, input: Tensor) -> Tensor:
        return F.instance_norm(
            input,
            self.running_mean,
            self.running_var,
            self.weight,
            self.bias,
            self.training or not self.track_running_stats,
            self.momentum or 0.0,
            self.eps,
        )

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        axis = self._tl_channel_dim(input)
        if self.affine and input.size(axis) != self.num_features:
            raise ValueError(
                f"{self._get_name()}: input {list(input.shape)} has {input.size(axis)} channels, "
                f"but num_features is {self.num_features}"
            )
        return self._apply_instance_norm(input) if axis else self._handle_no_batch_input(input)


class InstanceNorm1d(_InstanceNorm):
    """Normalises each channel of each sample over its length."""

    _tl_input_dims = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """Normalises each channel of each sample over its height and width."""

    _tl_input_dims = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """Normalises each channel of each sample over its depth, height and width."""

    _tl_input_dims = (4, 5)


class LazyInstanceNorm1d(_LazyNormBase, _InstanceNorm):
    """An InstanceNorm1d that learns `num_features` from its first input."""

    cls_to_become, _tl_input_dims = InstanceNorm1d, InstanceNorm1d._tl_input_dims


class LazyInstanceNorm2d(_LazyNormBase, _InstanceNorm):
    """An InstanceNorm2d that learns `num_features` from its first input."""

    cls_to_become, _tl_input_dims = InstanceNorm2d, InstanceNorm2d._tl_input_dims


class LazyInstanceNorm3d(_LazyNormBase, _InstanceNorm):
    """An InstanceNorm3d that learns `num_features` from its first input."""

    cls_to_become, _tl_input_dims = InstanceNorm3d, InstanceNorm3d._tl_input_dims

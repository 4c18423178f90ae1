"""Batch normalisation, and the running statistics that instance normalisation shares."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, ClassVar

import tallow
from tallow import _C, Tensor
from tallow.nn import functional as F
from tallow.nn import init
from tallow.nn.modules._shared import Device, DType, add_affine, settings
from tallow.nn.modules.lazy import LazyModuleMixin
from tallow.nn.modules.module import Module
from tallow.nn.parameter import UninitializedBuffer, UninitializedParameter

if TYPE_CHECKING:
    from tallow.distributed import ProcessGroup

__all__ = [
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "LazyBatchNorm1d",
    "LazyBatchNorm2d",
    "LazyBatchNorm3d",
    "SyncBatchNorm",
]


class _NormBase(Module):
    _version = 2
    _tl_input_dims: ClassVar[tuple[int, ...]]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Device = None,
        dtype: DType = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        shape = (num_features,)
        add_affine(self, shape, device, dtype, affine, bias)
        statistics = {
            "running_mean": tallow.zeros(shape, device=device, dtype=dtype),
            "running_var": tallow.ones(shape, device=device, dtype=dtype),
            "num_batches_tracked": tallow.zeros((), device=device, dtype=tallow.int64),
        }
        for name, tensor in statistics.items():
            self.register_buffer(name, tensor if track_running_stats else None)
        self.reset_parameters()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """The oldest pickles always track statistics, and have no count of batches."""
        super().__setstate__({"track_running_stats": True} | state)
        if not hasattr(self, "num_batches_tracked"):
            self._buffers["num_batches_tracked"] = (
                tallow.tensor(0) if self.track_running_stats else None
            )

    def reset_running_stats(self) -> None:
        """Forgets all batches so far."""
        if self.track_running_stats:
            self.running_mean.zero_()
            self.running_var.fill_(1)
            self.num_batches_tracked.zero_()

    def reset_parameters(self) -> None:
        """Resets the running statistics, the weight to 1 and the bias to 0."""
        self.reset_running_stats()
        if self.affine:
            init._identity_affine_(self.weight, self.bias)

    def _tl_channel_dim(self, input: Tensor) -> int:
        return 1

    def _check_input_dim(self, input: Tensor) -> None:
        if input.dim() not in self._tl_input_dims:
            expected = " or ".join(f"{dim}D" for dim in self._tl_input_dims)
            raise ValueError(
                f"{self._get_name()}: expected {expected} input, but got {list(input.shape)}"
            )

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        *args: Any,
        **kwargs: Any,
    ) -> None:
        # Checkpoints of the first version have no count of batches.
        if local_metadata.get("version", 1) < 2 and self.num_batches_tracked is not None:
            state_dict.setdefault(prefix + "num_batches_tracked", self.num_batches_tracked)
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *args, **kwargs)

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, {settings(self, 'eps', 'momentum', 'affine')}, "
            f"bias={self.bias is not None}, track_running_stats={self.track_running_stats}"
        )


_batch_norm = F.batch_norm


def _counted(output: Tensor, count: Tensor | None) -> Tensor:
    if count is not None:
        count.add_(1)
    return output


class _BatchNorm(_NormBase):
    """A `momentum` of None makes the running statistics the plain average of all batches."""

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        is_frozen = self.training and not self.track_running_stats
        mean, var = (None, None) if is_frozen else (self.running_mean, self.running_var)
        count = self.num_batches_tracked if self.training and not is_frozen else None
        momentum = self.momentum
        if momentum is None:
            momentum = 0.0 if count is None else 1 / (count.item() + 1)
        return self._tl_normalise(input, mean, var, count, momentum)

    def _tl_normalise(
        self,
        input: Tensor,
        mean: Tensor | None,
        var: Tensor | None,
        count: Tensor | None,
        momentum: float,
    ) -> Tensor:
        weight, bias = self.weight, self.bias
        # Counting in the norm's own kernel saves a launch, unless someone expects the usual call.
        if (
            F.batch_norm is _batch_norm
            and not _C._has_override(input)
            and not (count is None or mean is None or var is None)
        ):
            return _C._counted_batch_norm(input, mean, var, count, weight, bias, momentum, self.eps)
        uses_batch = self.training or mean is None
        output = F.batch_norm(input, mean, var, weight, bias, uses_batch, momentum, self.eps)
        return _counted(output, count)


class BatchNorm1d(_BatchNorm):
    """Normalises each channel of [batch, channels] or [batch, channels, length]."""

    _tl_input_dims = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Normalises each channel of [batch, channels, height, width]."""

    _tl_input_dims = (4,)


class BatchNorm3d(_BatchNorm):
    """Normalises each channel of [batch, channels, depth, height, width]."""

    _tl_input_dims = (5,)


class _LazyNormBase(LazyModuleMixin, _NormBase):
    def __init__(
        self,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Device = None,
        dtype: DType = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(0, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)
        for kind, names in (
            (UninitializedParameter, ("weight", "bias")),
            (UninitializedBuffer, ("running_mean", "running_var")),
        ):
            for name in names:
                if getattr(self, name) is not None:
                    setattr(self, name, kind(device=device, dtype=dtype))

    def reset_parameters(self) -> None:
        """Waits until the shapes are known."""
        if not self.has_uninitialized_params() and self.num_features:
            super().reset_parameters()

    def initialize_parameters(self, input: Tensor) -> None:
        if input.dim() < 2:
            self._check_input_dim(input)
        self.num_features = input.size(self._tl_channel_dim(input))
        names = "weight", "bias", "running_mean", "running_var"
        self._tl_materialize(**dict.fromkeys(names, (self.num_features,)))


class LazyBatchNorm1d(_LazyNormBase, _BatchNorm):
    """A BatchNorm1d that learns `num_features` from its first input."""

    cls_to_become, _tl_input_dims = BatchNorm1d, BatchNorm1d._tl_input_dims


class LazyBatchNorm2d(_LazyNormBase, _BatchNorm):
    """A BatchNorm2d that learns `num_features` from its first input."""

    cls_to_become, _tl_input_dims = BatchNorm2d, BatchNorm2d._tl_input_dims


class LazyBatchNorm3d(_LazyNormBase, _BatchNorm):
    """A BatchNorm3d that learns `num_features` from its first input."""

    cls_to_become, _tl_input_dims = BatchNorm3d, BatchNorm3d._tl_input_dims


class SyncBatchNorm(_BatchNorm):
    """In training, normalises each channel over the batches of all ranks of the group together.

    Their sizes may differ, and be zero. Without a process group it is plain batch normalisation.
    """

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: ProcessGroup | None = None,
        device: Device = None,
        dtype: DType = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(
            num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias
        )
        self.process_group = process_group

    def _check_input_dim(self, input: Tensor) -> None:
        if input.dim() < 2:
            raise ValueError(
                f"{self._get_name()}: expected at least 2D input, but got {list(input.shape)}"
            )

    def _tl_normalise(
        self,
        input: Tensor,
        mean: Tensor | None,
        var: Tensor | None,
        count: Tensor | None,
        momentum: float,
    ) -> Tensor:
        groups = sys.modules.get("tallow.distributed._groups")
        if self.training and groups and groups.is_initialized():
            group = groups.resolve(self.process_group)
            if group.size() > 1:
                output = _C._dist_batch_norm(
                    group._handle, input, mean, var, self.weight, self.bias, momentum, self.eps
                )
                return _counted(output, count)
        return super()._tl_normalise(input, mean, var, count, momentum)

    @classmethod
    def convert_sync_batchnorm(
        cls, module: Module, process_group: ProcessGroup | None = None
    ) -> Module:
        """`module`, with each batch norm in it replaced by one of these on the same tensors."""
        converted = module
        if isinstance(module, _BatchNorm):
            options = (module.eps, module.momentum, module.affine, module.track_running_stats)
            converted = cls(module.num_features, *options, process_group)
            converted._parameters.update(module._parameters)
            converted._buffers.update(module._buffers)
            converted.training = module.training
        for name, child in list(module._modules.items()):
            if child is not None:
                converted.add_module(name, cls.convert_sync_batchnorm(child, process_group))
        return converted

"""Batch normalisation across processes."""

import sys
from typing import TYPE_CHECKING

from tallow import _C, Tensor
from tallow.nn.modules.batchnorm import _BatchNorm
from tallow.nn.modules.module import Module
from tallow.nn.modules.utils import Device, DType

if TYPE_CHECKING:
    from tallow.distributed import ProcessGroup

__all__ = ["SyncBatchNorm"]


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
        process_group: "ProcessGroup | None" = None,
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

    def _normalise(
        self, input: Tensor, mean: Tensor | None, var: Tensor | None, momentum: float
    ) -> Tensor:
        groups = sys.modules.get("tallow.distributed._groups")
        if self.training and groups and groups.is_initialized():
            group = groups.resolve(self.process_group)
            if group.size() > 1:
                return _C._dist_batch_norm(
                    group._handle, input, mean, var, self.weight, self.bias, momentum, self.eps
                )
        return super()._normalise(input, mean, var, momentum)

    @classmethod
    def convert_sync_batchnorm(
        cls, module: Module, process_group: "ProcessGroup | None" = None
    ) -> Module:
        """`module`, with each batch norm in it replaced by one of these on the same tensors."""
        converted = module
        if isinstance(module, _BatchNorm):
            settings = (module.eps, module.momentum, module.affine, module.track_running_stats)
            converted = cls(module.num_features, *settings, process_group)
            converted._parameters.update(module._parameters)
            converted._buffers.update(module._buffers)
            converted.training = module.training
        for name, child in list(module._modules.items()):
            if child is not None:
                converted.add_module(name, cls.convert_sync_batchnorm(child, process_group))
        return converted

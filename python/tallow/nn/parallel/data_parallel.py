"""Splitting each batch over the GPUs of one process."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import tallow
from tallow.nn.modules.module import Module
from tallow.nn.parallel.parallel_apply import parallel_apply
from tallow.nn.parallel.replicate import replicate
from tallow.nn.parallel.scatter_gather import AnyDevice, as_device, gather, scatter_kwargs

__all__ = ["DataParallel", "data_parallel"]


def _usable(device_ids: Sequence[AnyDevice] | None) -> list[AnyDevice]:
    """All the GPUs by default. On a machine that has none, those that were named are dropped."""
    count = tallow.cuda.device_count()
    if device_ids is None:
        return list(range(count))
    return [each for each in device_ids if count or as_device(each).type != "cuda"]


def data_parallel(
    module: Module,
    inputs: Any,
    device_ids: Sequence[AnyDevice] | None = None,
    output_device: AnyDevice | None = None,
    dim: int = 0,
    module_kwargs: dict[str, Any] | None = None,
) -> Any:
    """One call of `DataParallel(module, ...)`, for a module that is on the first device already."""
    if not isinstance(inputs, tuple):
        inputs = () if inputs is None else (inputs,)
    devices = _usable(device_ids)
    if not devices:
        return module(*inputs, **(module_kwargs or {}))
    home = tallow.empty(0, device=as_device(devices[0])).device
    for name, tensor in chain(module.named_parameters(), module.named_buffers()):
        if tensor.device != home:
            raise RuntimeError(
                f"data_parallel: {name} is on {tensor.device}, "
                f"but the module must be on the first of the devices, {home}"
            )
    args, kwargs = scatter_kwargs(inputs, module_kwargs, devices, dim)
    used = devices[: len(args)]
    if len(devices) == 1:
        return parallel_apply([module], args, kwargs, used)[0]
    outputs = parallel_apply(replicate(module, used), args, kwargs, used)
    return gather(outputs, devices[0] if output_device is None else output_device, dim)


class DataParallel(Module):
    """Runs `module` on a share of each batch on each GPU, and joins the results along `dim`.

    Without a GPU it just calls `module`. Its state dict has the prefix "module." either way.
    """

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[AnyDevice] | None = None,
        output_device: AnyDevice | None = None,
        dim: int = 0,
    ) -> None:
        super().__init__()
        self.module, self.device_ids, self.dim = module, _usable(device_ids), dim
        if output_device is None and self.device_ids:
            output_device = self.device_ids[0]
        self.output_device = output_device
        if len(self.device_ids) == 1:
            module.to(as_device(self.device_ids[0]))

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        placement = self.device_ids, self.output_device, self.dim
        return data_parallel(self.module, inputs, *placement, kwargs)

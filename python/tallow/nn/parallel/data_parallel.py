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
    parallel = DataParallel(module, [], output_device, dim)
    parallel.device_ids = _usable(device_ids)
    return parallel.forward(*inputs, **(module_kwargs or {}))


class DataParallel(Module):
    """Runs `module` on a share of each batch on each GPU, and joins the results along `dim`.

    Without a GPU it just calls `module`. Its state dict has the prefix "module." either way.
    """

    _tl_later_attributes = {"dim": 0, "output_device": None}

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
        if self.device_ids:
            self.src_device_obj = as_device(self.device_ids[0])
        if len(self.device_ids) == 1:
            module.to(self.src_device_obj)

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        devices = _usable(self.device_ids)
        if not devices:
            return self.module(*inputs, **kwargs)
        home = tallow.empty(0, device=as_device(devices[0])).device
        for name, tensor in chain(self.module.named_parameters(), self.module.named_buffers()):
            if tensor.device != home:
                raise RuntimeError(
                    f"data_parallel: {name} is on {tensor.device}, "
                    f"but the module must be on the first of the devices, {home}"
                )
        args, keywords = self.scatter(inputs, kwargs, devices)
        if len(devices) == 1:
            return parallel_apply([self.module], args, keywords, devices)[0]
        replicas = self.replicate(self.module, devices[: len(args)])
        outputs = self.parallel_apply(replicas, args, keywords)
        target = devices[0] if self.output_device is None else self.output_device
        return self.gather(outputs, target)

    def scatter(self, inputs: Any, kwargs: Any, device_ids: Sequence[AnyDevice]) -> Any:
        """The positional arguments for each device, and the keyword arguments for each."""
        return scatter_kwargs(inputs, kwargs, device_ids, self.dim)

    def replicate(self, module: Module, device_ids: Sequence[AnyDevice]) -> list[Module]:
        """A copy of `module` for each device."""
        return replicate(module, device_ids)

    def parallel_apply(self, replicas: Sequence[Module], inputs: Any, kwargs: Any) -> list[Any]:
        """The output of each copy."""
        return parallel_apply(replicas, inputs, kwargs, self.device_ids[: len(replicas)])

    def gather(self, outputs: Any, output_device: AnyDevice) -> Any:
        """The outputs, joined on one device."""
        return gather(outputs, output_device, self.dim)

"""Copies of a model on other devices."""

from collections.abc import Sequence
from typing import TypeVar

import tallow
from tallow import Tensor
from tallow.nn.modules.module import Module
from tallow.nn.parallel.scatter_gather import AnyDevice, as_device

__all__ = ["replicate"]

M = TypeVar("M", bound=Module)


def _replica(network: M, device: tallow.device, detach: bool, owns_buffers: bool) -> M:
    moved: dict[int, Tensor] = {}
    for parameter in network.parameters():
        moved[id(parameter)] = (parameter.detach() if detach else parameter).to(device)
    for buffer in network.buffers():
        moved[id(buffer)] = buffer.to(device, copy=not owns_buffers)
    twins = {id(module): object.__new__(type(module)) for module in network.modules()}
    for module in network.modules():
        vars(twins[id(module)]).update(
            vars(module),
            _parameters={name: moved.get(id(p)) for name, p in module._parameters.items()},
            _buffers={name: moved.get(id(b)) for name, b in module._buffers.items()},
            _modules={name: twins.get(id(child)) for name, child in module._modules.items()},
        )
    replica = twins[id(network)]
    assert isinstance(replica, type(network))
    return replica


def replicate(network: M, devices: Sequence[AnyDevice], detach: bool = False) -> list[M]:
    """A copy for each device, whose gradients flow back to `network` unless `detach`.

    Only the first copy, if it is on the network's device, updates the network's buffers.
    """
    return [_replica(network, as_device(each), detach, i == 0) for i, each in enumerate(devices)]

"""Collectives that return new tensors, and that gradients follow back.

The ranks' backward passes together differentiate the sum of their losses. If one rank's input
requires grad, so does every rank's result, and each must run a backward pass through it.
"""

from typing import TYPE_CHECKING

from tallow import _C, Tensor, _lazy
from tallow.distributed._collectives import Group, ReduceOp, combiner
from tallow.distributed._groups import get_group_rank, resolve

__all__ = ["all_gather", "all_reduce", "broadcast", "reduce"]


def all_reduce(tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: Group = None) -> Tensor:
    """The combination of all ranks' tensors."""
    return _C._dist_run("all_reduce", resolve(group)._handle, tensor, combiner=combiner(op))


def reduce(tensor: Tensor, dst: int, op: ReduceOp = ReduceOp.SUM, group: Group = None) -> Tensor:
    """The combination on `dst`, and zeros elsewhere."""
    group = resolve(group)
    root = get_group_rank(group, dst)
    return _C._dist_run("reduce", group._handle, tensor, peer=root, combiner=combiner(op))


def broadcast(tensor: Tensor, src: int, group: Group = None) -> Tensor:
    """The values of the tensor on `src`. The other tensors give only a shape, dtype and device."""
    group = resolve(group)
    return _C._dist_run("broadcast", group._handle, tensor, peer=get_group_rank(group, src))


def all_gather(tensor: Tensor, group: Group = None) -> tuple[Tensor, ...]:
    """Each rank's tensor."""
    return _C._dist_run("all_gather", resolve(group)._handle, tensor).unbind()


if not TYPE_CHECKING:
    __getattr__, __dir__ = _lazy.loader(__name__)

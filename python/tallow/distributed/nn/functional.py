"""Communication that returns new tensors, and that gradients follow back.

The ranks' backward passes together differentiate the sum of their losses. If one rank's input
requires grad, so does every rank's result, and each must run a backward pass through it.
"""

import tallow
from tallow import _C, Tensor
from tallow.distributed._collectives import Group, ReduceOp, combiner, sender
from tallow.distributed._groups import get_group_rank, resolve

__all__ = ["all_gather", "all_reduce", "broadcast", "recv", "reduce", "send"]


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


def send(tensor: Tensor, dst: int, group: Group = None, tag: int = 0) -> Tensor:
    """Sends the tensor, and returns a token: a zero to call backward on, or to add to a loss.

    That pass waits for the gradient that the receiver finds, and carries it on to `tensor`.
    """
    group = resolve(group)
    return _C._dist_run("send", group._handle, tensor, peer=get_group_rank(group, dst), tag=tag)


def recv(
    src: int | None = None,
    group: Group = None,
    tag: int = 0,
    device: tallow.device | str | None = None,
) -> Tensor:
    """The next tensor that `src`, or any rank, sends with this tag; on the CPU unless told.

    A backward pass that reaches it always sends its gradient back, whatever its `inputs` are.
    """
    group = resolve(group)
    peer = sender(group, src, None)
    return _C._dist_run("recv", group._handle, peer=peer, tag=tag, device=device)

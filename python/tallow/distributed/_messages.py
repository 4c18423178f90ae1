"""Messages from one rank to another. Ranks are given as they are to the collectives."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, overload

import tallow
from tallow import _C, Tensor
from tallow.distributed._collectives import Group
from tallow.distributed._groups import ProcessGroup, is_left_out, member, resolve
from tallow.distributed._work import Work

__all__ = ["P2POp", "batch_isend_irecv", "irecv", "isend", "recv", "send"]

ANY_RANK = -1


def isend(
    tensor: Tensor,
    dst: int | None = None,
    group: Group = None,
    tag: int = 0,
    group_dst: int | None = None,
) -> Work | None:
    """Starts sending the tensor to `dst`."""
    if is_left_out(group):
        return None
    group = resolve(group)
    peer = member(group, "dst", dst, group_dst)
    return Work(group, _C._dist_start("send", group._handle, tensor, peer=peer, tag=tag), [tensor])


def sender(group: ProcessGroup, src: int | None, group_src: int | None) -> int:
    return ANY_RANK if src is None and group_src is None else member(group, "src", src, group_src)


def irecv(
    tensor: Tensor,
    src: int | None = None,
    group: Group = None,
    tag: int = 0,
    group_src: int | None = None,
) -> Work | None:
    """Starts filling the tensor with the next one that `src`, or any rank, sends with this tag."""
    if is_left_out(group):
        return None
    group = resolve(group)
    peer = sender(group, src, group_src)
    return Work(group, _C._dist_start("recv", group._handle, tensor, peer=peer, tag=tag), [tensor])


def send(
    tensor: Tensor,
    dst: int | None = None,
    group: Group = None,
    tag: int = 0,
    group_dst: int | None = None,
) -> Tensor:
    """Sends the tensor, and returns a token: a zero to call backward on, or to add to a loss.

    That pass waits for the gradient that the receiver finds, and carries it on to `tensor`.
    """
    if is_left_out(group):
        return tensor.new_zeros(())
    group = resolve(group)
    peer = member(group, "dst", dst, group_dst)
    return _C._dist_run("send", group._handle, tensor, peer=peer, tag=tag)


@overload
def recv(
    tensor: Tensor,
    src: int | None = None,
    group: Group = None,
    tag: int = 0,
    group_src: int | None = None,
) -> int: ...
@overload
def recv(
    *,
    src: int | None = None,
    group: Group = None,
    tag: int = 0,
    group_src: int | None = None,
    device: tallow.device | str | None = None,
) -> Tensor: ...
def recv(
    tensor: Tensor | None = None,
    src: int | None = None,
    group: Group = None,
    tag: int = 0,
    group_src: int | None = None,
    *,
    device: tallow.device | str | None = None,
) -> int | Tensor:
    """Waits for the next tensor that `src`, or any rank, sends with this tag.

    Given a tensor, fills it and returns the sender's rank in the whole job. Otherwise returns a new
    one, on the CPU unless told, and a backward pass that reaches it sends its gradient back.
    """
    if tensor is None:
        group = resolve(group)
        peer = sender(group, src, group_src)
        return _C._dist_run("recv", group._handle, peer=peer, tag=tag, device=device)
    if not isinstance(tensor, Tensor):
        raise TypeError(f"recv: got {tensor!r} as the tensor to fill; a rank is given as src=")
    if device is not None:
        raise ValueError("recv: got both a tensor to fill and a device for a new one")
    work = irecv(tensor, src, group, tag, group_src)
    return resolve(group)._ranks[work.source_rank()] if work else -1


class P2POp(NamedTuple):
    """A call of `isend` or `irecv`, for `batch_isend_irecv`."""

    op: Callable[..., Work | None]
    tensor: Tensor
    peer: int | None = None
    group: Group = None
    tag: int = 0
    group_peer: int | None = None


def batch_isend_irecv(p2p_op_list: Sequence[P2POp]) -> list[Work]:
    """Starts each of the calls."""
    if any(call.op not in (isend, irecv) for call in p2p_op_list):
        raise ValueError("the op of a P2POp must be isend or irecv")
    return [work for op, *arguments in p2p_op_list if (work := op(*arguments))]

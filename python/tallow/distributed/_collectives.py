"""Collectives in place, with PyTorch's names.

`src` and `dst` are ranks of the whole job, and `group_src` and `group_dst` are ranks of the group.
A collective waits and returns None, or with `async_op` returns a `Work` at once. On a rank that is
not in the group it does nothing.
"""

import enum
from collections.abc import Sequence
from typing import TYPE_CHECKING

import tallow
from tallow import _C, Tensor
from tallow.distributed._groups import ProcessGroup, is_left_out, member, resolve, seconds
from tallow.distributed._work import Work

if TYPE_CHECKING:
    from datetime import timedelta

__all__ = [
    "ReduceOp",
    "all_gather",
    "all_gather_into_tensor",
    "all_gather_single",
    "all_reduce",
    "barrier",
    "broadcast",
    "gather",
    "monitored_barrier",
    "reduce",
    "reduce_op",
    "reduce_scatter",
    "reduce_scatter_single",
    "reduce_scatter_tensor",
    "scatter",
]

Group = ProcessGroup | None


class ReduceOp(enum.Enum):
    """How the ranks' values are combined. AVG needs floating point, and the last three integers."""

    SUM, AVG, PRODUCT, MIN, MAX, BAND, BOR, BXOR = range(8)


reduce_op = ReduceOp
# PyTorch has a second class for the members.
ReduceOp.RedOpType = ReduceOp  # type: ignore[attr-defined]


def combiner(op: ReduceOp) -> int:
    if not isinstance(op, ReduceOp):
        raise TypeError(f"op must be a ReduceOp, but got {op!r}")
    return int(op.value)


def _finish(work: Work, async_op: bool) -> Work | None:
    if async_op:
        return work
    work.wait()
    return None


def _check_list(name: str, tensors: Sequence[Tensor] | None, model: Tensor, count: int) -> None:
    if not isinstance(tensors, list | tuple) or not all(isinstance(t, Tensor) for t in tensors):
        raise TypeError(f"{name} must be a list of tensors, one for each rank")
    if len(tensors) != count:
        raise ValueError(f"{name} has {len(tensors)} tensors, but the group has {count} ranks")
    for position, tensor in enumerate(tensors):
        if tensor.shape != model.shape or tensor.dtype != model.dtype:
            raise ValueError(
                f"{name}[{position}] is {tensor.dtype} {list(tensor.shape)}, but must be "
                f"{model.dtype} {list(model.shape)}, like this rank's tensor"
            )


def barrier(
    group: Group = None,
    async_op: bool = False,
    device_ids: Sequence[int] | None = None,
    timeout: "timedelta | None" = None,
) -> Work | None:
    """Waits until every rank has called it."""
    if is_left_out(group):
        return None
    group = resolve(group)
    limit = seconds(timeout, group._timeout)
    work = Work(group, _C._dist_start("barrier", group._handle), [])
    work._timeout = limit
    return _finish(work, async_op)


def monitored_barrier(
    group: Group = None, timeout: "timedelta | None" = None, wait_all_ranks: bool = False
) -> None:
    """The same as `barrier`, since every timeout names all the ranks that are missing."""
    barrier(group, timeout=timeout)


def all_reduce(
    tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: Group = None, async_op: bool = False
) -> Work | None:
    """Replaces every rank's tensor by the combination of them all."""
    if is_left_out(group):
        return None
    group = resolve(group)
    handle = _C._dist_start("all_reduce", group._handle, tensor, combiner=combiner(op))
    return _finish(Work(group, handle, [tensor]), async_op)


def reduce(
    tensor: Tensor,
    dst: int | None = None,
    op: ReduceOp = ReduceOp.SUM,
    group: Group = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """Replaces the tensor on `dst` by the combination of them all."""
    if is_left_out(group):
        return None
    group = resolve(group)
    root = member(group, "dst", dst, group_dst)
    handle = _C._dist_start("reduce", group._handle, tensor, peer=root, combiner=combiner(op))
    return _finish(Work(group, handle, [tensor]), async_op)


def broadcast(
    tensor: Tensor,
    src: int | None = None,
    group: Group = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Work | None:
    """Copies the tensor on `src` to every rank's."""
    if is_left_out(group):
        return None
    group = resolve(group)
    root = member(group, "src", src, group_src)
    handle = _C._dist_start("broadcast", group._handle, tensor, peer=root)
    return _finish(Work(group, handle, [tensor]), async_op)


def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: Group = None, async_op: bool = False
) -> Work | None:
    """Fills the output with all ranks' inputs, stacked or joined along the first dimension."""
    if is_left_out(group):
        return None
    group = resolve(group)
    handle = _C._dist_start("all_gather", group._handle, input_tensor, output_tensor)
    return _finish(Work(group, handle, [output_tensor]), async_op)


def _gather_to_list(outputs: Sequence[Tensor], tensor: Tensor, group: ProcessGroup) -> Work:
    stacked = tensor.new_empty((group.size(), *tensor.shape))
    handle = _C._dist_start("all_gather", group._handle, tensor, stacked)
    return Work(group, handle, outputs, stacked.unbind())


def all_gather(
    tensor_list: Sequence[Tensor], tensor: Tensor, group: Group = None, async_op: bool = False
) -> Work | None:
    """Fills the list with each rank's tensor. They all have one shape."""
    if is_left_out(group):
        return None
    group = resolve(group)
    _check_list("tensor_list", tensor_list, tensor, group.size())
    return _finish(_gather_to_list(tensor_list, tensor, group), async_op)


def gather(
    tensor: Tensor,
    gather_list: Sequence[Tensor] | None = None,
    dst: int | None = None,
    group: Group = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """`all_gather`, with a list only on `dst`, which is rank 0 unless given."""
    if is_left_out(group):
        return None
    group = resolve(group)
    if root_of(group, "dst", dst, group_dst) == group.rank():
        _check_list("gather_list", gather_list, tensor, group.size())
    elif gather_list:
        raise ValueError("gather_list is for the destination alone, but this rank gave one")
    return _finish(_gather_to_list(gather_list or [], tensor, group), async_op)


def root_of(group: ProcessGroup, role: str, in_job: int | None, in_group: int | None) -> int:
    """As `member`, but rank 0 of the job if neither is given."""
    root = member(group, role, 0 if in_job is None and in_group is None else in_job, in_group)
    if not 0 <= root < group.size():
        raise ValueError(f"got rank {root}, but the group has ranks 0 to {group.size() - 1}")
    return root


def scatter(
    tensor: Tensor,
    scatter_list: Sequence[Tensor] | None = None,
    src: int | None = None,
    group: Group = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Work | None:
    """Gives each rank its tensor of the list on `src`, which is rank 0 unless given."""
    if is_left_out(group):
        return None
    group = resolve(group)
    root = root_of(group, "src", src, group_src)
    if root == group.rank():
        _check_list("scatter_list", scatter_list, tensor, group.size())
    elif scatter_list:
        raise ValueError("scatter_list is for the source alone, but this rank gave one")
    shape = (group.size(), *tensor.shape)
    stacked = tallow.stack(scatter_list).detach() if scatter_list else tensor.new_empty(shape)
    handle = _C._dist_start("broadcast", group._handle, stacked, peer=root)
    return _finish(Work(group, handle, [tensor], [stacked[group.rank()]]), async_op)


def reduce_scatter(
    output: Tensor,
    input_list: Sequence[Tensor],
    op: ReduceOp = ReduceOp.SUM,
    group: Group = None,
    async_op: bool = False,
) -> Work | None:
    """Gives rank i the combination of the tensors at position i of every rank's list."""
    if is_left_out(group):
        return None
    group = resolve(group)
    _check_list("input_list", input_list, output, group.size())
    stacked = tallow.stack(input_list).detach()
    handle = _C._dist_start("all_reduce", group._handle, stacked, combiner=combiner(op))
    return _finish(Work(group, handle, [output], [stacked[group.rank()]]), async_op)


def reduce_scatter_tensor(
    output: Tensor,
    input: Tensor,
    op: ReduceOp = ReduceOp.SUM,
    group: Group = None,
    async_op: bool = False,
) -> Work | None:
    """`reduce_scatter` of inputs that are stacked or joined along the first dimension."""
    if is_left_out(group):
        return None
    parts = input.unbind() if input.dim() > output.dim() else input.chunk(resolve(group).size())
    return reduce_scatter(output, parts, op, group, async_op)


all_gather_single, reduce_scatter_single = all_gather_into_tensor, reduce_scatter_tensor

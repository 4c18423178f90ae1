import contextlib
import copy
import functools
import math
import mmap
import operator
import os

import pytest

import tallow
import tallow.distributed as dist
from on_ranks import assert_close, values_of
from tallow.distributed import ReduceOp

LAYOUTS = {
    "dense": lambda t: t.clone(),
    "transposed": lambda t: t.t().contiguous().t(),
    "with gaps": lambda t: tallow.stack([t, t], -1)[..., 1],
    "reversed": lambda t: t.flip(0)[::-1],
}


def total(size, *shape):
    return sum(values_of(rank, *shape) for rank in range(size))


def check_every_combiner_and_dtype(rank, size):
    rules = {
        ReduceOp.SUM: operator.add,
        ReduceOp.PRODUCT: operator.mul,
        ReduceOp.MIN: tallow.minimum,
        ReduceOp.MAX: tallow.maximum,
    }
    bitwise = {
        ReduceOp.BAND: operator.and_,
        ReduceOp.BOR: operator.or_,
        ReduceOp.BXOR: operator.xor,
    }
    integers = [tallow.bool, tallow.uint8, tallow.int8, tallow.int16, tallow.int32, tallow.int64]
    for dtype in [*integers, tallow.float16, tallow.bfloat16, tallow.float32, tallow.float64]:
        scale = 40 if dtype in integers else 1  # small integers must wrap, and reals stay exact
        given = [((tallow.arange(70) * (r + 1) % 4) * scale).to(dtype) for r in range(size)]
        for op, rule in (rules | bitwise if dtype in integers else rules).items():
            tensor = given[rank].clone()
            dist.all_reduce(tensor, op)
            assert tensor.tolist() == functools.reduce(rule, given).tolist(), (dtype, op)


def check_averages_and_nan(rank, size):
    tensor = values_of(rank, 5)
    dist.all_reduce(tensor, ReduceOp.AVG)
    assert_close(tensor, total(size, 5) / size)
    for op in (ReduceOp.MIN, ReduceOp.MAX):
        tensor = tallow.ones(size)
        tensor[rank] = math.nan
        dist.all_reduce(tensor, op)
        assert tensor.isnan().all()


def check_ranks_may_each_have_another_layout(rank, size):
    layouts, last = list(LAYOUTS.values()), size - 1
    for turn in range(len(layouts)):
        lay_out = layouts[(turn + rank) % len(layouts)]
        tensors = [lay_out(values_of(rank, 3, 4)) for _ in range(3)]
        dist.all_reduce(tensors[0])
        assert_close(tensors[0], total(size, 3, 4))
        dist.reduce(tensors[1], last)
        assert_close(tensors[1], total(size, 3, 4) if rank == last else values_of(rank, 3, 4))
        dist.broadcast(tensors[2], last)
        assert_close(tensors[2], values_of(last, 3, 4), 0)
        joined = lay_out(tallow.empty(3 * size, 4, dtype=tallow.float64))
        dist.all_gather_into_tensor(joined, values_of(rank, 4).expand(3, 4))
        assert_close(joined, tallow.cat([values_of(r, 4).expand(3, 4) for r in range(size)]), 0)


def check_a_gather_may_read_from_its_own_output(rank, size):
    joined = tallow.zeros(size, 2, dtype=tallow.float64)
    joined[-1] = values_of(rank, 2)
    dist.all_gather_into_tensor(joined, joined[-1])
    assert_close(joined, tallow.stack([values_of(r, 2) for r in range(size)]), 0)


def check_empty_tensors_and_those_of_many_pieces(rank, size):
    dist.all_reduce(tallow.empty(0, 3))
    count = 1_500_001
    tensor = tallow.arange(count, dtype=tallow.float32) + rank
    dist.all_reduce(tensor)
    assert tallow.equal(tensor, tallow.arange(count) * float(size) + sum(range(size)))

    ramp = tallow.arange(count, dtype=tallow.int64)
    stacked = ramp.new_empty(size, count)
    dist.all_gather_into_tensor(stacked, ramp + rank)
    assert all(tallow.equal(row, ramp + r) for r, row in enumerate(stacked))
    if rank == 1:
        dist.send(-ramp, 0)
    elif rank == 0 and size > 1:
        dist.recv(stacked[0], 1)
        assert tallow.equal(stacked[0], -ramp)


def check_list_forms(rank, size):
    own, everyone = values_of(rank, 2), [values_of(r, 2) for r in range(size)]
    for collective in (dist.all_gather, lambda found, t: dist.gather(t, None if rank else found)):
        found = [tallow.zeros_like(own) for _ in range(size)]
        collective(found, own)
        is_filled = collective is dist.all_gather or rank == 0
        assert_close(tallow.stack(found), tallow.stack(everyone) * is_filled, 0)
    part = tallow.zeros_like(own)
    dist.scatter(part, everyone if rank == size - 1 else None, size - 1)
    assert_close(part, own, 0)
    dist.reduce_scatter_tensor(part, values_of(rank, 2 * size))
    assert_close(part, total(size, 2 * size)[2 * rank : 2 * rank + 2])


def check_futures_may_be_waited_for_in_any_order(rank, size):
    tensors = [LAYOUTS["with gaps"](values_of(rank, 2, n + 1)) for n in range(6)]
    works = [dist.all_reduce(tensor, async_op=True) for tensor in tensors]
    dist.all_reduce(unwaited := LAYOUTS["transposed"](values_of(rank, 2, 3)), async_op=True)
    while not works[2].is_completed():
        pass
    assert_close(tensors[2], total(size, 2, 3))
    assert works[4].get_future().then(lambda done: done.value()[0]).wait() is tensors[4]
    for n in range(6) if rank else reversed(range(6)):
        assert works[n].wait() is True
        assert_close(tensors[n], total(size, 2, n + 1))
    dist.barrier()
    assert_close(unwaited, total(size, 2, 3))


def check_work_advances_while_its_rank_is_busy(rank, size):
    tensor = tallow.ones(600_000)
    work = dist.all_reduce(tensor, async_op=True)
    while tensor[-1].item() != size:  # no call that could advance it
        os.sched_yield()
    work.wait()


def check_messages_match_by_tag_and_order(rank, size):
    if size == 1:
        with pytest.raises(ValueError, match="cannot exchange a message with itself"):
            dist.send(tallow.ones(1), 0)
        return
    after, before = (rank + 1) % size, (rank - 1) % size
    sends = [
        dist.P2POp(dist.isend, values_of(rank, 300, n).t(), after, tag=tag)
        for n, tag in ((20, 7), (30, 7), (40, 1))
    ]
    works = dist.batch_isend_irecv(sends)
    for n, tag, source in ((40, 1, None), (20, 7, before), (30, 7, before)):
        tensor = LAYOUTS["reversed"](tallow.zeros(n, 300, dtype=tallow.float64))
        assert dist.recv(tensor, source, tag=tag) == before
        assert_close(tensor, values_of(before, 300, n).t(), 0)
    for work in works:
        work.wait()


def check_objects(rank, size):
    found = [None] * size
    dist.all_gather_object(found, {"rank": "x" * rank * 1000})
    assert found == [{"rank": "x" * r * 1000} for r in range(size)]
    found = [None] * size
    dist.gather_object(rank, None if rank else found)
    assert found == ([None] * size if rank else list(range(size)))
    objects = [rank, None, values_of(rank, 2)]
    dist.broadcast_object_list(objects, size - 1)
    assert objects[:2] == [size - 1, None] and tallow.equal(objects[2], values_of(size - 1, 2))
    own = [None]
    dist.scatter_object_list(own, None if rank else [str(r) for r in range(size)])
    assert own == [str(rank)]
    if rank == 1:
        dist.send_object_list(["from one"], 0)
    elif rank == 0 and size > 1:
        assert dist.recv_object_list(own) == 1 and own == ["from one"]


def check_subgroups_count_their_own_ranks(rank, size):
    members = list(range(size - 1, -1, -2))
    group = dist.new_group(members)
    tensor = tallow.tensor([float(rank)])
    dist.broadcast(tensor, size - 1, group)
    if rank in members:
        assert (dist.get_rank(group), dist.get_world_size(group)) == (rank // 2, len(members))
        assert dist.get_process_group_ranks(group) == sorted(members)
        assert tensor.item() == size - 1 and copy.deepcopy(group) is group
    else:
        assert group == dist.GroupMember.NON_GROUP_MEMBER and dist.get_rank(group) == -1
        assert tensor.item() == rank
    dist.destroy_process_group(group)
    if rank in members:
        with pytest.raises(ValueError, match=f"rank {rank} has left this group"):
            dist.barrier(group)


def check_the_default_group_can_be_made_again(rank, size):
    dist.destroy_process_group()
    assert not dist.is_initialized()
    with pytest.raises(ValueError, match=f"MPI made this process rank {rank} of {size}"):
        dist.init_process_group("mpi", rank=rank + 1)
    dist.init_process_group("MPI", "env://", rank=rank, world_size=size)
    assert dist.get_backend() == "mpi"


def check_a_device_is_staged_through_the_host(rank, size):
    tallow.backends.load_module(os.environ["SEALED_MODULE"])
    tensor = values_of(rank, 4, 3).to("sealed").t()
    dist.all_reduce(tensor)
    assert_close(tensor, total(size, 4, 3).t())
    found = [tallow.empty_like(tensor) for _ in range(size)]
    dist.all_gather(found, tensor * rank)
    assert found[-1].device.type == "sealed"
    assert_close(found[-1], total(size, 4, 3).t() * (size - 1))


def check_a_write_is_counted_but_has_no_history(rank, size):
    weight = values_of(rank, 3).requires_grad_()
    dist.all_reduce(weight)
    assert weight.is_leaf and weight._version == 1


def check_a_write_leaves_backward_the_values_that_forward_used(rank, size):
    for saved in (values_of(rank, 3, 4), values_of(rank, 4, 3).t()):
        x, before = tallow.ones_like(saved, requires_grad=True), saved.clone()
        loss = (x * saved).sum()
        dist.all_reduce(saved)
        loss.backward()
        assert_close(x.grad, before)


def check_bad_arguments_leave_the_job_whole(rank, size):
    ones = tallow.ones(2)
    for error, text, call in [
        (ValueError, f"rank {size} is not in the group", lambda: dist.broadcast(ones, size)),
        (ValueError, "got rank -2, but", lambda: dist.broadcast(ones, group_src=-2)),
        (ValueError, "give one of dst and group_dst", lambda: dist.reduce(ones)),
        (ValueError, "the tag is -1", lambda: dist.isend(ones, 0, tag=-1)),
        (ValueError, "got rank 0 twice", lambda: dist.new_group([0, 0])),
        (ValueError, f"has 0 tensors, but the group has {size}", lambda: dist.all_gather([], ones)),
        (TypeError, "expected a Tensor, but got list", lambda: dist.all_reduce([ones])),
        (TypeError, "op must be a ReduceOp", lambda: dist.all_reduce(ones, "sum")),
        (RuntimeError, "average needs float", lambda: dist.all_reduce(ones.int(), ReduceOp.AVG)),
        (RuntimeError, "bitwise reduction needs", lambda: dist.all_reduce(ones, ReduceOp.BOR)),
        (RuntimeError, "cannot be written in place", lambda: dist.all_reduce(ones.expand(2, 2))),
        (RuntimeError, "must hold", lambda: dist.all_gather_into_tensor(tallow.ones(9), ones)),
    ]:
        with pytest.raises(error, match=text):
            call()


def check_a_forked_child_cannot_communicate(rank, size):
    if (child := os.fork()) == 0:
        try:
            dist.barrier()
        except ValueError as error:
            os._exit(7 if "forked child" in str(error) else 1)
        os._exit(2)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


def beyond_32_bits(rank, size):
    """Pages that are only read cost no memory."""
    count, marks = 2**31 + 5, [0, 2**30 - 1, 2**30, 2**31 - 1, 2**31, 2**31 + 4]
    memory = mmap.mmap(-1, count, flags=mmap.MAP_PRIVATE)
    with contextlib.suppress(OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)  # far fewer page faults, where the system allows
    tensor = tallow.frombuffer(memory, dtype=tallow.uint8)
    for value, position in enumerate(marks, 1):
        memory[position] = value if rank == 0 else 99
    dist.broadcast(tensor, 0)
    assert [memory[position] for position in marks] == [1, 2, 3, 4, 5, 6]

"""What the ranks of test_nccl_ranks.py run, on the stand-ins for CUDA and NCCL.

nccl_ranks.py FOLDER FUNCTION [ARGUMENT...]
"""

import copy
import ctypes
import gc
import os
import random
import sys
import time
from datetime import timedelta
from pathlib import Path

import gpu
import tallow
import tallow.distributed as dist
from on_ranks import assert_close, values_of
from tallow import nn
from tallow.nn.parallel import DistributedDataParallel

RANK, SIZE, FOLDER = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]), Path(sys.argv[1])
SUCCESS, REMOTE_ERROR, IN_PROGRESS = 0, 6, 7

nccl = ctypes.CDLL(gpu.NCCL_STAND_IN)
nccl.nccl_stand_in_log.restype = ctypes.c_char_p


def logged(kind):
    lines = [line.split() for line in nccl.nccl_stand_in_log().decode().splitlines()]
    return [tuple(map(int, numbers)) for name, *numbers in lines if name == kind]


def inject(stage, result):
    nccl.nccl_stand_in_inject(stage.encode(), result)


def wait_until(condition):
    """The test's own limit ends a job in which it never holds."""
    while not condition():
        time.sleep(0.005)


def tell(name):
    (FOLDER / name).touch()


def await_word(name):
    wait_until((FOLDER / name).exists)


def own(value=1.0, length=4):
    return tallow.full((length,), value * (RANK + 1), device="cuda")


def collectives():
    for dtype in (tallow.float64, tallow.float16, tallow.bfloat16, tallow.int64, tallow.uint8):
        parts = [(tallow.arange(12).view(3, 4) + 3 * rank).to(dtype).t() for rank in range(2)]
        for op, expected in {
            dist.ReduceOp.SUM: parts[0] + parts[1],
            dist.ReduceOp.PRODUCT: parts[0] * parts[1],
            dist.ReduceOp.MIN: parts[0],
            dist.ReduceOp.MAX: parts[1],
        }.items():
            dist.all_reduce(tensor := parts[RANK].cuda(), op)
            assert tallow.equal(tensor.cpu(), expected), (dtype, op)
        dist.reduce(tensor := parts[RANK].cuda(), 1)
        assert tallow.equal(tensor.cpu(), parts[0] + parts[1] if RANK else parts[0])
        dist.broadcast(tensor := parts[RANK].cuda(), 1)
        assert tallow.equal(tensor.cpu(), parts[1])
        joined = tallow.empty(8, 3, dtype=dtype, device="cuda")
        dist.all_gather_into_tensor(joined, parts[RANK].cuda())
        assert tallow.equal(joined.cpu(), tallow.cat(parts))
    assert len(logged("launch")) == 5 * 7
    dist.all_reduce(tallow.empty(0, device="cuda"))
    dist.all_reduce(tensor := own(), async_op=True)
    dist.barrier()
    assert tensor.tolist() == [3] * 4


def only_the_own_gpu():
    nccl.nccl_stand_in_own_gpu(tallow.cuda.current_device())
    dist.all_reduce(own(), async_op=True)
    wait_until(lambda: logged("launch"))  # so by the progress thread, which has chosen no GPU
    dist.all_reduce(own())


def groups_in_any_order():
    """Each rank calls the same collectives, and interleaves the groups in its own way."""
    members = [[0, 1], [0, 1]] if SIZE == 2 else [[0, 1], [1, 2], [0, 2], [0, 1, 2]]
    groups = [(ranks, dist.new_group(ranks)) for ranks in members]
    groups = [(ranks, group) for ranks, group in groups if RANK in ranks]
    for _, group in groups:
        dist.all_reduce(own(), group=group)
    shuffler = random.Random(RANK)
    for _ in range(5):
        calls = groups * 6
        shuffler.shuffle(calls)
        tensors = [own() for _ in calls]
        works = [
            dist.all_reduce(tensor, group=group, async_op=True)
            for tensor, (_, group) in zip(tensors, calls, strict=True)
        ]
        for work, tensor, (ranks, _) in zip(works, tensors, calls, strict=True):
            assert work.wait() and tensor.tolist() == [sum(ranks) + len(ranks)] * 4


class Branched(nn.Module):
    """The gradient of `extra` comes first, or on a rank that skips it only at the end."""

    def __init__(self):
        super().__init__()
        blocks = [(nn.Linear(6, 6), nn.BatchNorm1d(6), nn.Tanh()) for _ in range(4)]
        self.body = nn.Sequential(*(layer for block in blocks for layer in block))
        self.extra = nn.Parameter(tallow.ones(6))

    def forward(self, x, uses_extra):
        return self.body(x) + (self.extra * uses_extra if uses_extra.any() else 0)


def data_parallel_with_sync_batch_norm(variant):
    tallow.manual_seed(0)
    plain = Branched().double()
    synced = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(plain)).cuda()
    model = DistributedDataParallel(synced, bucket_cap_mb=0, init_sync=variant != "unsynced")
    uses_extra = tallow.ones(2, 5, 1, dtype=tallow.float64)
    uses_extra[1] = variant == "alike"
    for step in range(3):
        batches = values_of(step, 2, 5, 6)
        (plain(batches.flatten(0, 1), uses_extra.flatten(0, 1)).square().sum() / 2).backward()
        model(batches[RANK].cuda(), uses_extra[RANK].cuda()).square().sum().backward()
    for actual, expected in zip(model.parameters(), plain.parameters(), strict=True):
        assert_close(actual.grad, expected.grad, 1e-10)
    assert len({communicator for communicator, *_ in logged("launch")}) == 2


def half_precision_gradients(name):
    dtype = getattr(tallow, name)
    model = DistributedDataParallel(nn.Linear(3, 2).to("cuda", dtype))
    model(own(length=3).to(dtype)).sum().backward()
    for parameter, expected in zip(model.parameters(), (1.5, 1), strict=True):
        assert parameter.grad.dtype == dtype and (parameter.grad == expected).all()
    assert logged("launch")[-1][1] == 8 * 2


def sync_batch_norm_under_autocast(name):
    half = getattr(tallow, name)
    tallow.manual_seed(0)
    plain = nn.Sequential(nn.Conv1d(2, 4, 3, bias=False), nn.BatchNorm1d(4), nn.Tanh()).cuda()
    model = DistributedDataParallel(nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(plain)))
    batches = values_of(0, 2, 4, 2, 9).float().cuda()
    with tallow.autocast("cuda", half):
        expected, actual = plain(batches.flatten(0, 1)), model(batches[RANK])
    assert actual.dtype == half
    (expected.float().exp().sum() / 2).backward()
    actual.float().exp().sum().backward()
    for ours, theirs in zip(model.parameters(), plain.parameters(), strict=True):
        assert_close(ours.grad, theirs.grad.cpu(), 2 * tallow.finfo(half).eps)


def marked_chain(on_layer):
    """Layer n has n * 8 bytes of gradient. Its backward pass begins with on_layer(n)."""

    class Chain(nn.Module):
        def __init__(self):
            super().__init__()
            self.weights = nn.ParameterList(tallow.ones(2 * n) for n in (1, 2, 3))

        def forward(self, x):
            for n, weight in enumerate(self.weights, 1):
                x = x * weight.sum()
                x.register_hook(lambda grad, n=n: on_layer(n))
            return x

    return DistributedDataParallel(Chain().cuda(), bucket_cap_mb=0)


def a_late_bucket_waits_only_for_its_layer():
    """Rank 1 starts only when rank 0 has queued nearly all of its backward pass."""

    def on_layer(n):
        nccl.nccl_stand_in_mark(n)
        if n == 1:
            tell("queued")

    loss = marked_chain(on_layer)(own()).sum()
    before = len(logged("launch"))
    if RANK == 1:
        await_word("queued")
    loss.backward()
    launches = [(size // 8, mark) for _, size, mark in logged("launch")[before:]]
    assert launches == [(3, 3), (2, 2), (1, 1)], launches


def buckets_are_queued_while_backward_runs():
    """No bucket can end, yet both are launched before the last layer's pass begins."""

    def on_layer(n):
        if n == 1:
            wait_until(lambda: len(logged("launch")) == before + 2)
            inject("transfer", SUCCESS)

    loss = marked_chain(on_layer)(own()).sum()
    before = len(logged("launch"))
    inject("transfer", IN_PROGRESS)
    loss.backward()


def report_failure(call):
    try:
        call()
    except RuntimeError as error:
        (FOLDER / f"{RANK}.txt").write_text(f"{type(error).__name__}: {error}")
    inject("abort", SUCCESS)
    wait_until(lambda: sorted(logged("abort")) == sorted(logged("init")))
    tell(f"aborted {RANK}")


def a_stage_goes_wrong(stage, result):
    """Rank 0 alone has a short timeout, and its aborts hang until it has caught the error."""
    dist.all_reduce(own())
    group = dist.new_group()
    if stage == "transfer":
        dist.all_reduce(own(), group=group)
    launches = len(logged("launch")) + (stage != "set-up")
    inject("abort", IN_PROGRESS)
    if RANK == 1:
        inject(stage, int(result))
    dist.barrier()

    def call():
        work = dist.all_reduce(own(), group=group, async_op=True)
        if RANK == 0 and int(result) == IN_PROGRESS:
            wait_until(lambda: len(logged("init")) == 2 and len(logged("launch")) == launches)
            work.wait(timedelta(seconds=1))
        work.wait()

    report_failure(call)


def an_exception_in_backward():
    def on_layer(n):
        if n == 2 and RANK == 1:
            raise RuntimeError("no such label")

    report_failure(marked_chain(on_layer)(own()).sum().backward)


def groups_end_at_different_times():
    model = DistributedDataParallel(nn.Linear(2, 2).cuda())
    if RANK == 0:
        del model
        gc.collect()
    for _ in range(3):
        dist.all_reduce(own())
    assert not logged("destroy") and not logged("abort")
    dist.barrier()
    if RANK == 1:
        del model
        gc.collect()
    wait_until(lambda: logged("destroy"))
    assert logged("destroy") == logged("init")[:1]


def a_rank_leaves_with_work_in_flight():
    group = dist.new_group()
    if RANK == 1:
        await_word("left")
        dist.barrier()
    work = dist.all_reduce(tensor := own(), group=group, async_op=True)
    dist.destroy_process_group(group)
    if RANK == 0:
        tell("left")
        dist.barrier()
    assert work.wait() and tensor.tolist() == [3] * 4
    wait_until(lambda: logged("destroy"))


def finalizing_goes_wrong(result):
    group = dist.new_group(timeout=timedelta(seconds=0.5))
    dist.all_reduce(own(), group=group, async_op=True).wait(timedelta(minutes=30))
    inject("finalize", int(result))


def the_driver_stalls():
    """Rank 1's progress thread is held up there, and its main thread is busy."""
    inject("driver", IN_PROGRESS if RANK == 1 else SUCCESS)
    work = dist.all_reduce(own(), async_op=True)
    time.sleep(6.5)
    inject("driver", SUCCESS)
    work.wait()


if __name__ == "__main__":
    if "TALLOW_HEARTBEAT_TIMEOUT" in os.environ:  # only a job on several hosts has a heartbeat
        os.environ.update(OMPI_COMM_WORLD_LOCAL_SIZE="1", MPI_LOCALNRANKS="1")
    tallow.backends.load_module(gpu.STAND_IN)
    tallow.backends.load_module(gpu.NCCL_STAND_IN)
    tallow.cuda.set_device(RANK % 2)
    dist.init_process_group("nccl")
    globals()[sys.argv[2]](*sys.argv[3:])

"""NCCL with one rank, which is all that one GPU allows; without a GPU, a stand-in for it."""

import copy
import os
import shutil
from pathlib import Path

import pytest

import gpu
import tallow
import tallow.distributed as dist
import tallow.distributed.nn.functional as across
from tallow import nn

# One rank needs neither the network nor NCCL's server for status queries.
ON_THIS_MACHINE = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1", "NCCL_RAS_ENABLE": "0"}


@pytest.fixture(scope="module", autouse=True)
def default_group():
    os.environ.update(ON_THIS_MACHINE)
    if not gpu.IS_REAL:
        tallow.backends.load_module(gpu.NCCL_STAND_IN)
    dist.init_process_group("nccl")
    yield
    dist.destroy_process_group()


@pytest.mark.parametrize(
    "dtype", [tallow.bool, tallow.int16, tallow.int64, tallow.bfloat16, tallow.float32]
)
def test_collectives_see_the_kernels_before_them(dtype):
    expected = (tallow.arange(300_000).view(500, 600) % 7).to(dtype).t()
    for collective in (
        across.all_reduce,
        lambda x: across.reduce(x, 0),
        lambda x: across.broadcast(x, 0),
        lambda x: across.all_gather(x)[0],
    ):
        result = collective(expected.cuda().clone())
        assert result.is_cuda and tallow.equal(result.cpu(), expected)


def test_a_future_writes_through_strides():
    joined = tallow.zeros(3, 2, device="cuda").t()
    work = dist.all_gather_into_tensor(joined, tallow.ones(2, 3, device="cuda"), async_op=True)
    assert work.wait() and joined.sum().item() == 6


def test_futures_of_several_groups_are_in_flight_together():
    groups = [dist.new_group(), None] * 10
    results = [tallow.zeros(1000, device="cuda") for _ in groups]
    works = [
        dist.all_gather_into_tensor(results[i], results[i] + i, group, async_op=True)
        for i, group in enumerate(groups)
    ]
    for i in reversed(range(len(groups))):
        assert works[i].wait() and (results[i] == i).all()


@pytest.mark.parametrize("dtype", [tallow.float32, tallow.float16, tallow.bfloat16])
def test_data_parallel_gradients_are_those_of_the_plain_model(dtype):
    plain = nn.Sequential(nn.Linear(750, 750), nn.Tanh(), nn.Linear(750, 2)).to("cuda", dtype)
    model = nn.parallel.DistributedDataParallel(copy.deepcopy(plain), device_ids=[0])
    batch = tallow.randn(4, 750, dtype=dtype)
    plain(batch.cuda()).square().sum().backward()
    model(batch).square().sum().backward()
    for actual, expected in zip(model.parameters(), plain.parameters(), strict=True):
        assert tallow.equal(actual.grad, expected.grad)


def test_sync_batch_norm_between_buckets_gives_the_gradients_of_the_plain_norm():
    """The layer itself would skip the collectives in a group of one."""

    class Synced(nn.BatchNorm1d):
        def forward(self, x):
            arguments = self.running_mean, self.running_var, self.weight, self.bias, 0.1, self.eps
            return tallow._C._dist_batch_norm(dist.group.WORLD._handle, x, *arguments)

    def network(norm):
        tallow.manual_seed(0)
        blocks = [(nn.Linear(8, 8), norm(8), nn.Tanh()) for _ in range(3)]
        return nn.Sequential(*(layer for block in blocks for layer in block)).double().cuda()

    plain = network(nn.BatchNorm1d)
    model = nn.parallel.DistributedDataParallel(network(Synced), bucket_cap_mb=0)
    batch = tallow.randn(5, 8, dtype=tallow.float64, device="cuda")
    plain(batch).square().sum().backward()
    model(batch).square().sum().backward()
    for actual, expected in zip(model.parameters(), plain.parameters(), strict=True):
        assert tallow.allclose(actual.grad, expected.grad, rtol=1e-9, atol=1e-9)


def test_a_group_keeps_to_nccl_and_one_gpu_unless_told_otherwise():
    last = tallow.ones(2, device=f"cuda:{tallow.cuda.device_count() - 1}")
    dist.all_reduce(tallow.ones(2, device="cuda:0"))
    dist.all_reduce(last, group=dist.new_group())
    dist.all_reduce(last, group=dist.new_group(backend="gloo"))
    assert last.tolist() == [1, 1]
    if last.device.index > 0:
        with pytest.raises(RuntimeError, match="but this rank uses cuda:0 in this group"):
            dist.all_reduce(last)


TWO_COMMUNICATORS = """
import tallow.distributed as dist
assert not dist.is_mpi_available()
dist.init_process_group("nccl")
ones, group = tallow.ones(3, device="cuda"), dist.new_group()
dist.all_reduce(ones, group=group)
dist.all_reduce(ones)
"""


@pytest.fixture
def run_without_mpi(tmp_path, run_on_gpu):
    """Gives a script's outcome, and how many communicators NCCL destroyed and aborted."""
    absent = shutil.ignore_patterns("tallow_mpi.so", "__pycache__")
    shutil.copytree(Path(tallow.__file__).parent, tmp_path / "tallow", ignore=absent)
    prelude = "" if gpu.IS_REAL else f"tallow.backends.load_module({gpu.NCCL_STAND_IN!r})\n"
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])

    def run(ending):
        done = run_on_gpu(prelude + TWO_COMMUNICATORS + ending, PYTHONPATH=path, NCCL_DEBUG="INFO")
        return done, [done.stdout.count(f"- {how} COMPLETE") for how in ("Destroy", "Abort")]

    return run


@pytest.mark.parametrize(
    "ending", ["", "dist.destroy_process_group()", "dist.all_reduce(ones, async_op=True)"]
)
def test_a_healthy_job_destroys_its_communicators(run_without_mpi, ending):
    done, ends = run_without_mpi(ending)
    assert (done.returncode, done.stderr, ends) == (0, "", [2, 0]), done.stdout

"""NCCL with one rank, which is all that one GPU allows; without a GPU, a stand-in for it."""

import copy

import pytest

import gpu
import tallow
import tallow.distributed as dist
import tallow.distributed.nn.functional as across
from tallow import nn


@pytest.fixture(scope="module", autouse=True)
def default_group():
    if not gpu.IS_REAL:
        tallow.backends.load_module(gpu.STAND_IN.replace("cuda_stand_in", "nccl_stand_in"))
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


def test_data_parallel_gradients_are_those_of_the_plain_model():
    plain = nn.Sequential(nn.Linear(600, 600), nn.Tanh(), nn.Linear(600, 2)).cuda()
    model = nn.parallel.DistributedDataParallel(copy.deepcopy(plain), device_ids=[0])
    batch = tallow.randn(4, 600)
    plain(batch.cuda()).square().sum().backward()
    model(batch).square().sum().backward()
    for actual, expected in zip(model.parameters(), plain.parameters(), strict=True):
        assert tallow.equal(actual.grad, expected.grad)


def test_a_group_keeps_to_nccl_and_one_gpu_unless_told_otherwise():
    last = tallow.ones(2, device=f"cuda:{tallow.cuda.device_count() - 1}")
    dist.all_reduce(tallow.ones(2, device="cuda:0"))
    dist.all_reduce(last, group=dist.new_group())
    dist.all_reduce(last, group=dist.new_group(backend="gloo"))
    assert last.tolist() == [1, 1]
    if last.device.index > 0:
        with pytest.raises(RuntimeError, match="but this rank uses cuda:0 in this group"):
            dist.all_reduce(last)

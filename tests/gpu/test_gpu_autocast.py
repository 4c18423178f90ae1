"""Mixed precision on a GPU, held to float32 on the CPU."""

import copy
import math

import pytest

import tallow
import tallow.nn.functional as F
from arrays import assert_close
from tallow import nn
from tallow.utils.checkpoint import checkpoint

pytestmark = pytest.mark.filterwarnings("error:.*runs on the CPU")


def network():
    tallow.manual_seed(0)
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Tanh(), nn.Flatten(), nn.Linear(8 * 36, 5)
    return nn.Sequential(*layers), tallow.randn(4, 3, 8, 8), tallow.arange(4)


def weights_of(model):
    return tallow.cat([p.detach().flatten().cpu() for p in model.parameters()])


@pytest.mark.parametrize("dtype", [tallow.bfloat16, tallow.float16])
@pytest.mark.parametrize("checkpoints", [False, True])
def test_a_scaled_step_agrees_with_float32(dtype, checkpoints):
    exact, x, labels = network()
    model, before = copy.deepcopy(exact).cuda(), weights_of(exact)
    F.cross_entropy(exact(x), labels).backward()
    tallow.optim.SGD(exact.parameters(), 1).step()

    scaler = tallow.amp.GradScaler(init_scale=256)
    with tallow.autocast("cuda", dtype):
        x = x.cuda()
        scores = checkpoint(model, x, use_reentrant=False) if checkpoints else model(x)
        loss = F.cross_entropy(scores, labels.cuda())
    scaler.scale(loss).backward()
    scaler.step(tallow.optim.SGD(model.parameters(), 1))
    assert (scores.dtype, loss.dtype) == (dtype, tallow.float32)
    tolerance = 4 * tallow.finfo(dtype).eps
    assert_close(weights_of(model) - before, weights_of(exact) - before, tolerance=tolerance)


def test_each_type_of_device_has_its_own_mode():
    here, there = tallow.ones(2, 2), tallow.ones(2, 2, device="cuda")
    with tallow.autocast("cuda"):
        assert ((here @ here).dtype, (there @ there).dtype) == (tallow.float32, tallow.float16)
        with tallow.autocast("cpu"), tallow.autocast("cuda", enabled=False):
            assert ((here @ here).dtype, (there @ there).dtype) == (tallow.bfloat16, tallow.float32)


def test_data_parallel_runs_its_copies_under_autocast():
    tallow.manual_seed(0)
    alone, x = nn.Linear(8, 8).cuda(), tallow.randn(6, 8, device="cuda")
    last = tallow.cuda.device_count() - 1
    parallel = nn.DataParallel(copy.deepcopy(alone), [0, last])
    with tallow.autocast("cuda"):
        results = [model(x) for model in (parallel, alone)]
    for result in results:
        result.float().square().sum().backward()
    assert results[0].dtype == tallow.float16
    assert_close(*results)
    assert_close(parallel.module.weight.grad, alone.weight.grad, tolerance=4e-3)


@pytest.mark.parametrize("bad", [None, math.inf, math.nan])
@pytest.mark.parametrize("spoilt", [0, 64, 69, 70])
def test_a_scaler_finds_one_bad_element_among_many_gradients(bad, spoilt):
    grads = [tallow.full((37 * n + 1,), 8.0, device="cuda") for n in range(70)]
    grads.append(tallow.full((3000,), 8.0, device="cuda")[::2])
    params = [tallow.zeros_like(grad).requires_grad_() for grad in grads]
    for param, grad in zip(params, grads, strict=True):
        param.grad = grad
    if bad is not None:
        params[spoilt].grad[-1] = bad
    scaler = tallow.amp.GradScaler(init_scale=4, growth_interval=1)
    scaler.scale(params[0])
    scaler.step(tallow.optim.SGD(params, 1))
    scaler.update()
    moved, scale = (-2, 8) if bad is None else (0, 2)
    assert (tallow.cat(params) == moved).all() and scaler.get_scale() == scale

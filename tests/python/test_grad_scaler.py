import copy
import math
import subprocess
import sys

import pytest

import tallow
from tallow import nn, optim


def one_step(scaler, slope, dtype=tallow.float32):
    """The weights after a step on a loss with the gradient [slope, 1]."""
    weight = nn.Parameter(tallow.ones(2, dtype=dtype))
    scaler.scale((weight * tallow.tensor([slope, 1], dtype=dtype)).sum()).backward()
    scaler.step(optim.SGD([weight, nn.Parameter(tallow.ones(1))], 0.25))
    scaler.update()
    return weight.tolist()


@pytest.mark.parametrize("dtype", [tallow.float32, tallow.float64, tallow.bfloat16])
@pytest.mark.parametrize("slope", [math.nan, math.inf, -math.inf])
def test_a_bad_batch_is_skipped_and_lowers_the_scale_which_then_grows_back(slope, dtype):
    scaler = tallow.GradScaler("cpu", 8.0, growth_interval=2)
    assert one_step(scaler, slope, dtype) == [1, 1] and scaler.get_scale() == 4
    assert one_step(scaler, 2, dtype) == [0.5, 0.75] and scaler.get_scale() == 4
    assert one_step(scaler, 2, dtype) == [0.5, 0.75] and scaler.get_scale() == 8


@pytest.mark.parametrize("place", [0, 17, 40_000, 100_002])
@pytest.mark.parametrize("which", [0, 1])
def test_one_nan_is_found_anywhere(which, place):
    weights = [nn.Parameter(tallow.zeros(size)) for size in (100_003, 100_003, 0)]
    scaler = tallow.GradScaler("cpu")
    scaler.scale(sum(weight.sum() for weight in weights)).backward()
    weights[which].grad[place] = math.nan
    scaler.step(optim.SGD(weights))
    assert not any(weight.any() for weight in weights)


def test_a_scale_that_has_fallen_to_zero_keeps_the_weights():
    assert one_step(tallow.GradScaler("cpu", 0.0), 2) == [1, 1]


def test_state_and_copies_carry_the_count_and_an_empty_state_changes_nothing():
    scaler, resumed = tallow.GradScaler("cpu", 8.0, 4.0, 0.25, 2), tallow.GradScaler("cpu")
    one_step(scaler, 1)
    resumed.load_state_dict(scaler.state_dict())
    resumed.load_state_dict({})
    for each in (copy.deepcopy(scaler), resumed, scaler):
        one_step(each, 1)
        assert each.state_dict() == {
            "scale": 32,
            "growth_factor": 4,
            "backoff_factor": 0.25,
            "growth_interval": 2,
            "_growth_tracker": 0,
        }


@pytest.mark.parametrize(
    ("calls", "error", "text"),
    [
        ("unscale_ unscale_", RuntimeError, r"unscale_\(\) has already been called"),
        ("step unscale_", RuntimeError, r"step\(\) has already been called"),
        ("step step", RuntimeError, r"step\(\) has already been called"),
        ("step update update", AssertionError, "no step"),
    ],
)
def test_calls_out_of_order_are_refused(calls, error, text):
    weight, scaler = nn.Parameter(tallow.ones(1)), tallow.GradScaler("cpu")
    sgd = optim.SGD([weight])
    with pytest.raises(AssertionError, match=r"scale\(\) has not been called"):
        scaler.step(sgd)
    scaler.scale(weight).backward()
    with pytest.raises(error, match=text):
        for name in calls.split():
            getattr(scaler, name)(*[sgd] * (name != "update"))


def test_float16_gradients_are_refused():
    with pytest.raises(ValueError, match="float16 gradients"):
        one_step(tallow.GradScaler("cpu", 2.0), 1, tallow.float16)


def test_a_scaler_for_a_missing_gpu_says_that_it_is_disabled(monkeypatch):
    monkeypatch.setattr(tallow.cuda, "is_available", lambda: False)
    with pytest.warns(UserWarning, match="no GPU"):
        scaler = tallow.cuda.amp.GradScaler()
    assert one_step(scaler, 2) == [0.5, 0.75]
    assert scaler.get_scale() == 1 and scaler.state_dict() == {}


def test_a_cuda_script_on_the_cpu_survives_a_bad_batch():
    script = """if True:
        import torch
        from torch.cuda.amp.grad_scaler import GradScaler, OptState
        for scaler in GradScaler(), torch.amp.GradScaler("cuda"), torch.cpu.amp.GradScaler():
            weight = torch.ones(1, device="cuda", requires_grad=True)
            scaler.scale(weight * torch.nan).backward()
            scaler.step(torch.optim.SGD([weight]))
            scaler.update()
            print(weight.item(), scaler.get_scale())
    """
    command = [sys.executable, "-m", "tallow", "run", "--cpu", "-c", script]
    assert subprocess.check_output(command, text=True) == "1.0 32768.0\n" * 3

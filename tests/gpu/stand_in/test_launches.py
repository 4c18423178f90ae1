"""How many launches a step takes, which decides its time on a GPU when its tensors are small."""

import ctypes
import functools
from pathlib import Path

import pytest
import workloads

import tallow
import tallow.nn.functional as F
from gpu import STAND_IN, figure
from tallow import nn, optim

runtime = ctypes.CDLL(STAND_IN)


def launches(work):
    """Of tallow's own kernels. A call of cuBLAS or cuDNN counts as one too."""

    def so_far():
        products = runtime.stand_in_calls(b"cublasGemmStridedBatchedEx")
        return runtime.stand_in_launches() + products + figure("cudnn_runs")

    work()
    before = so_far()
    work()
    return so_far() - before


@pytest.mark.parametrize(
    "make", [optim.SGD, functools.partial(optim.SGD, momentum=0.9), optim.AdamW, optim.RAdam]
)
@pytest.mark.parametrize(("count", "expected"), [(64, 1), (130, 3)])
def test_an_optimiser_takes_a_launch_for_each_64_parameters(make, count, expected):
    params = [tallow.ones(n + 1, device="cuda", requires_grad=True) for n in range(count)]
    for param in params:
        param.grad = tallow.ones_like(param)
    assert launches(make(params).step) == expected


@pytest.mark.parametrize(
    ("loss", "expected"), [(F.nll_loss, 4), (F.cross_entropy, 6), (F.mse_loss, 4)]
)
def test_a_loss_and_its_gradient_take_few_launches(loss, expected):
    x = tallow.randn(8, 5, device="cuda", requires_grad=True)
    target = tallow.zeros_like(x) if loss is F.mse_loss else x.argmax(1)
    assert launches(lambda: tallow.autograd.grad(loss(x, target), x)) == expected


def test_batch_norm_takes_a_launch_for_its_statistics_and_one_with_its_activation():
    x, norm = tallow.randn(2, 8, 4, 4, device="cuda"), nn.BatchNorm2d(8, device="cuda")
    assert launches(lambda: norm(x).relu_().cpu()) == 2


@pytest.mark.parametrize(("name", "expected"), [("small_cnn", 34), ("tiny_ops", 2603)])
def test_a_step_of_a_small_workload_takes_no_more_launches(name, expected, monkeypatch):
    classification = workloads.classification
    monkeypatch.setattr(tallow, "from_numpy", lambda array: tallow.tensor(array, device="cuda"))
    monkeypatch.setattr(
        workloads,
        "classification",
        lambda layers, shape, classes: classification(layers, (2, *shape[1:]), classes),
    )
    model, batch, loss_of = workloads.ALL[name]()
    optimiser = optim.SGD(model.cuda().parameters(), lr=1e-4, momentum=0.9)

    def step():
        optimiser.zero_grad()
        loss_of(batch).backward()
        optimiser.step()

    assert launches(step) == expected


@pytest.mark.parametrize(("count", "batches"), [(64, 1), (130, 3)])
def test_a_scaler_takes_a_launch_for_each_64_gradients_and_waits_once(count, batches):
    params = [tallow.ones(n + 1, device="cuda", requires_grad=True) for n in range(count)]
    for param in params:
        param.grad = tallow.ones_like(param)
    scaler, optimiser = tallow.amp.GradScaler(), optim.SGD(params)
    scaler.scale(params[0].sum())

    def cost(work):
        """Launches, copies between the host and the GPU, and waits."""

        def so_far():
            waits = runtime.stand_in_calls(b"cudaStreamSynchronize")
            return runtime.stand_in_launches(), tallow.backends.transfer_count(), waits

        before = so_far()
        work()
        return tuple(now - then for now, then in zip(so_far(), before, strict=True))

    assert cost(lambda: scaler.unscale_(optimiser)) == (batches + 6, 0, 0)
    assert cost(lambda: scaler.step(optimiser)) == (batches, 1, 1)
    assert cost(scaler.update) == (14, 0, 0)


def test_the_bytes_of_a_call_are_those_of_its_distinct_elements():
    runtime.stand_in_bytes_moved.restype = ctypes.c_int64
    x, row = tallow.ones(6, 10, device="cuda"), tallow.ones(10, device="cuda").half()
    before = runtime.stand_in_bytes_moved()
    x + row.expand(6, 10)
    assert runtime.stand_in_bytes_moved() - before == 2 * 60 * 4 + 10 * 2


def test_resnet50_under_autocast_moves_and_keeps_half_as_much_in_either_layout(run_python):
    cases = ["resnet50+channels_last", "resnet50+bfloat16+channels_last", "resnet50+bfloat16"]
    script = Path(workloads.__file__).with_name("gpu_dry_run.py")
    rows = run_python(str(script), *cases).stdout.splitlines()[2:]
    full, *halves = ([float(cell) for cell in row.split("|")[2:-1]] for row in rows)
    _, full_moved, _, full_peak = full
    assert len(halves) == 2
    assert full_moved < 190
    for count, moved, workspace, peak in halves:
        assert count <= 560
        assert moved + workspace < 0.52 * full_moved
        assert peak < 0.55 * full_peak

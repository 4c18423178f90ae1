"""Cheap activations are not stored for backward, and nothing but the memory shows it."""

import os
from pathlib import Path

import pytest

import tallow
from fusion_programs import ForgetfulProgram, assert_fusion_does_not_show, fusion
from tallow import nn
from tallow.nn import functional as F

SHAPE = (4, 16, 64, 64)
IMAGE_BYTES = 1 << 20


@pytest.fixture(autouse=True)
def fused():
    with fusion(True):
        yield


@pytest.fixture(autouse=True)
def ballast():
    """Nothing is recomputed until tensors take this much. Its pages are never touched."""
    return tallow.empty(512 << 20, dtype=tallow.uint8)


def image():
    return tallow.randn(SHAPE, requires_grad=True)


def images_held_by(work):
    before = tallow.cpu.memory_allocated()
    result = work()
    held = (tallow.cpu.memory_allocated() - before) / IMAGE_BYTES
    del result
    return round(held)


def test_random_programs_with_observers_see_the_same_bits(run_python):
    script = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parent)!r})
from fusion_programs import *
assert_fusion_does_not_show(range(300), program=ForgetfulProgram)
print("same")
"""
    result = run_python("-c", script, TALLOW_RECOMPUTE_ABOVE_MB="0")
    assert result.stdout == "same\n", result.stderr


def test_so_do_they_on_another_device(sealed):
    assert_fusion_does_not_show(range(30), sealed, ForgetfulProgram)


def gate(x):
    return x * F.adaptive_avg_pool2d(x, 1).sigmoid()


STEPS = {
    "norm, relu_": [nn.BatchNorm2d(16), nn.ReLU(inplace=True)],
    "norm, relu": [nn.BatchNorm2d(16), nn.ReLU()],
    "frozen norm, relu6_": [nn.BatchNorm2d(16).eval(), nn.ReLU6(inplace=True)],
    "norm, hardswish_": [nn.BatchNorm2d(16), nn.Hardswish(inplace=True)],
    "norm, silu_, gate": [nn.BatchNorm2d(16), nn.SiLU(inplace=True), gate],
    "gelu": [nn.GELU()],
    "silu": [nn.SiLU()],
    "leaky_relu": [nn.LeakyReLU()],
    "gate": [gate],
}


@pytest.mark.parametrize("steps", STEPS.values(), ids=STEPS)
def test_a_convolution_does_not_keep_a_cheap_input(steps):
    x, conv = image(), nn.Conv2d(16, 1, 1)

    def forward():
        y = x
        for step in steps:
            y = step(y)
        return conv(y).square().sum()

    assert images_held_by(forward) == 0
    grads = tallow.autograd.grad(forward(), [x, conv.weight])
    with fusion(False):
        assert images_held_by(forward) >= 1
        expected = tallow.autograd.grad(forward(), [x, conv.weight])
    assert all(map(tallow.equal, grads, expected))


def test_a_small_program_stores_its_activations(run_python):
    script = """
import tallow
x = tallow.ones(1 << 20, requires_grad=True)
loss = tallow.nn.functional.gelu(x).square().sum()
print(tallow.cpu.memory_allocated() // x.nbytes)
"""
    assert run_python("-c", script).stdout == "2\n"
    assert run_python("-c", script, TALLOW_RECOMPUTE_ABOVE_MB="4").stdout == "1\n"


def test_a_dense_block_keeps_each_feature_once():
    x = image()
    layers = [
        nn.Sequential(nn.BatchNorm2d(16 * n), nn.ReLU(inplace=True), nn.Conv2d(16 * n, 16, 1))
        for n in range(1, 7)
    ]

    def forward():
        features = [x]
        for layer in layers:
            features.append(layer(tallow.cat(features, 1)))
        return features

    assert images_held_by(forward) == len(layers)


@pytest.mark.parametrize(
    "work",
    [
        lambda x: nn.BatchNorm2d(16)(x * 2).relu_().detach(),
        lambda x: F.gelu(x * 2).detach(),
        lambda x: tallow.cat([x[:2] * 2, x[2:] * 2]),
    ],
)
def test_a_result_that_is_kept_does_not_keep_its_inputs(work):
    x = image()
    assert images_held_by(lambda: work(x)) == 1


@pytest.mark.parametrize("is_exported", [False, True])
def test_a_write_to_an_input_does_not_reach_an_evicted_result(is_exported):
    x, scale = image(), tallow.ones(SHAPE, requires_grad=True)
    expected = F.silu(x.detach())
    loss = (F.silu(x) * scale).sum()
    if is_exported:
        x.detach().numpy()[:] = 0
    else:
        x.data.zero_()
    assert tallow.equal(tallow.autograd.grad(loss, scale)[0], expected)


def test_a_forked_child_recomputes_what_its_parent_evicted():
    x, scale = image(), tallow.ones(SHAPE, requires_grad=True)
    expected, loss = F.silu(x.detach()), (F.silu(x) * scale).sum()
    child = os.fork()
    if child == 0:
        os._exit(0 if tallow.equal(tallow.autograd.grad(loss, scale)[0], expected) else 1)
    assert os.waitpid(child, 0)[1] == 0


def test_a_long_chain_of_products_is_recomputed_in_short_pieces(run_python):
    script = """
import tallow
x = y = tallow.ones(2, 256, requires_grad=True)
for _ in range(30_000):
    y = y * x
y.sum().backward()
print(x.grad.unique().item())
"""
    assert run_python("-c", script, TALLOW_RECOMPUTE_ABOVE_MB="0").stdout == "30001.0\n"


def test_a_bad_setting_is_an_error(run_python):
    script = """
import tallow
try:
    tallow.nn.functional.gelu(tallow.ones(1 << 20, requires_grad=True))
except ValueError as error:
    print(error)
"""
    assert (
        "TALLOW_RECOMPUTE_ABOVE_MB"
        in run_python("-c", script, TALLOW_RECOMPUTE_ABOVE_MB="many").stdout
    )


def test_half_precision_recomputes_where_float32_would(run_python):
    script = """
import tallow
for dtype in (tallow.float32, tallow.bfloat16):
    x = tallow.ones(1 << 21, dtype=dtype, requires_grad=True)
    loss = tallow.nn.functional.gelu(x).square().sum()
    print(tallow.cpu.memory_allocated() // x.nbytes)
    del x, loss
"""
    assert run_python("-c", script, TALLOW_RECOMPUTE_ABOVE_MB="12").stdout == "1\n1\n"

"""Batch norm fused with the add and the activation after it: that it happens, and never shows."""

import inspect
import json
import os
from unittest import mock

import numpy as np
import pytest

import tallow
from fusion_programs import assert_fusion_does_not_show, fusion
from tallow import nn
from tallow.nn import functional as F
from tallow.profiler import profile

SHAPE = (4, 16, 12, 12)


@pytest.fixture(autouse=True)
def fused():
    with fusion(True):
        yield


@pytest.fixture
def events_of(tmp_path):
    def run(work, phase="X"):
        with profile() as recording:
            work()
        recording.export_chrome_trace(tmp_path / "trace.json")
        events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
        return [event for event in events if event["ph"] == phase]

    return run


@pytest.fixture
def kernels_of(events_of):
    return lambda work: [event["name"] for event in events_of(work)]


@pytest.mark.parametrize("first", range(0, 1000, 250))
def test_random_programs_with_observers_see_the_same_bits(first):
    assert_fusion_does_not_show(range(first, first + 250))


def test_so_do_they_under_the_guard(guarded):
    assert_fusion_does_not_show(range(1000, 1100))


def test_so_do_they_with_every_instruction_set(settings):
    cpu = tallow.backends.cpu
    for isa in cpu.available_isas().split():
        settings(cpu.get_isa, cpu.set_isa, isa)
        assert_fusion_does_not_show(range(1100, 1150))


def test_so_do_they_on_another_device(sealed):
    assert_fusion_does_not_show(range(1200, 1300), sealed)


@pytest.mark.parametrize("dtype", [tallow.float32, tallow.bfloat16, tallow.float16])
@pytest.mark.parametrize("layout", [tallow.contiguous_format, tallow.channels_last])
@pytest.mark.parametrize(
    ("activation", "name", "node"),
    [
        (nn.ReLU(inplace=True), "relu", "ReluBackward"),
        (nn.ReLU(), "relu", "ReluBackward"),
        (nn.ReLU6(inplace=True), "hardtanh", "HardtanhBackward"),
        (nn.LeakyReLU(0.2), "leaky_relu", "LeakyReluBackward"),
        (nn.SiLU(inplace=True), "silu", "SiluBackward"),
        (nn.Hardswish(inplace=True), "hardswish", "HardswishBackward"),
        (nn.GELU(), "gelu", "GeluBackward"),
    ],
)
def test_a_norm_and_its_activation_take_three_kernels(
    kernels_of, activation, name, node, layout, dtype
):
    x, grad = (tallow.randn(SHAPE).to(dtype, memory_format=layout) for _ in range(2))
    norm = nn.BatchNorm2d(16)
    inputs = [x.requires_grad_(), *norm.parameters()]
    kernels = kernels_of(lambda: tallow.autograd.grad(activation(norm(x)), inputs, grad))
    assert kernels == ["batch_norm", f"batch_norm+{name}", f"{node}+BatchNormBackward"]
    assert norm.num_batches_tracked == 1


@pytest.mark.parametrize("name", ["weight", "bias", "running_mean"])
@pytest.mark.parametrize("activation", [nn.ReLU6(), nn.SiLU()])
def test_a_nan_with_a_full_payload_survives_rounding_to_bfloat16(activation, name):
    norm = nn.BatchNorm2d(16).train(name != "running_mean")
    getattr(norm, name).data.view(tallow.int32)[3] = 0x7FFFFFFF
    y = activation(norm(tallow.randn(SHAPE).bfloat16()))
    assert y[:, 3].isnan().all() and y.isnan().sum() == y[:, 3].numel()


@pytest.mark.parametrize("dtype", [tallow.bfloat16, tallow.float16])
@pytest.mark.parametrize("pixels", [32, 33, 49, 1001])
@pytest.mark.parametrize("function", [tallow.add, tallow.sub, tallow.mul])
def test_a_plane_of_halves_and_one_element_round_once(function, pixels, dtype):
    x, gate = tallow.randn(9, 131, pixels).to(dtype), tallow.randn(9, 131, 1).to(dtype)
    for a, b in [(x, gate), (gate, x), (x, x.flip(0))]:
        assert tallow.equal(function(a, b), function(a.float(), b.float()).to(dtype))
    expected = function(x, gate)
    assert tallow.equal(function(x, gate, out=x), expected)


def test_a_residual_block_adds_both_its_gradients_in_the_norms_kernel(kernels_of):
    x, identity = (tallow.randn(SHAPE, requires_grad=True) for _ in range(2))
    norm, grad = nn.BatchNorm2d(16), tallow.randn(SHAPE)

    def step():
        out = norm(x)
        out += identity
        out = out.relu_()
        tallow.autograd.grad([-out, -out], [x, identity], [grad, grad])

    assert [name for name in kernels_of(step) if not name.lower().startswith("neg")] == [
        "batch_norm",
        "batch_norm+add+relu",
        "ReluBackward+BatchNormBackward",
    ]


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16", "float16"])
@pytest.mark.parametrize("layout", [tallow.contiguous_format, tallow.channels_last])
@pytest.mark.parametrize("shape", [(3, 5, 1, 2), (2, 300, 7, 7), (1, 17, 50, 61)])
@pytest.mark.parametrize("gate_is_first", [True, False])
def test_a_gate_has_both_gradients_from_one_kernel(kernels_of, gate_is_first, shape, layout, dtype):
    dtype = getattr(tallow, dtype)
    x, grad = (tallow.randn(shape).to(dtype, memory_format=layout) for _ in range(2))
    gate = tallow.randn(*shape[:2], 1, 1, dtype=dtype, requires_grad=True)
    x.requires_grad_()
    y = gate * x if gate_is_first else x * gate
    grads = []
    assert len(kernels_of(lambda: grads.extend(tallow.autograd.grad(y, [x, gate], grad)))) == 1
    assert tallow.equal(grads[0], grad * gate)
    terms = grad.double() * x.double()
    error = (grads[1] - terms.sum((2, 3), keepdim=True)).abs()
    assert (error <= 2 * tallow.finfo(dtype).eps * terms.abs().sum((2, 3), keepdim=True)).all()


@pytest.mark.parametrize("shape", [(16, 1, 1), (1, 16, 1, 1)])
def test_so_has_a_layer_scale(events_of, shape):
    x, scale = tallow.randn(SHAPE, requires_grad=True), tallow.randn(shape, requires_grad=True)
    y, grad, grads = scale * x, tallow.randn(SHAPE), []
    events = events_of(lambda: grads.extend(tallow.autograd.grad(y, [x, scale], grad)))
    assert sum(event["args"]["bytes"] for event in events) < 3.1 * x.nbytes
    assert tallow.equal(grads[0], grad * scale)
    assert tallow.allclose(grads[1], (grad * x).sum((0, 2, 3)).view(shape), atol=1e-4)


def test_a_global_pools_gradient_is_added_without_being_expanded(events_of):
    x = tallow.randn(SHAPE, requires_grad=True)
    y, grad = F.adaptive_avg_pool2d(x, 1) * x, tallow.randn(SHAPE)
    events = events_of(lambda: tallow.autograd.grad(y, x, grad))
    assert sum(event["args"]["bytes"] for event in events) < 5.1 * x.nbytes


@pytest.mark.parametrize("mode", [tallow.no_grad, tallow.inference_mode])
def test_an_activation_in_place_overwrites_an_input_that_nobody_holds(events_of, mode):
    norm = nn.BatchNorm2d(16).eval()
    with mode():
        x = tallow.randn(8, 16, 64, 64)
        expected, y = norm(x).relu_(), norm(x.clone())
        before = tallow.cpu.memory_allocated()
        [memory] = events_of(y.relu_, phase="C")
    assert memory["args"]["bytes"] - before < y.nbytes / 2
    assert tallow.equal(y, expected)


def test_evaluation_is_one_kernel(kernels_of):
    norm, x = nn.BatchNorm2d(16).eval(), tallow.randn(SHAPE)
    with tallow.no_grad():
        assert kernels_of(lambda: F.silu(x + norm(x))) == ["batch_norm+add+silu"]


def test_parameters_that_numpy_has_seen_still_fuse(kernels_of):
    norm, x = nn.BatchNorm2d(16), tallow.randn(SHAPE)
    norm.weight.detach().numpy()
    kernels = kernels_of(lambda: norm(x).relu_().backward(x))
    assert {"batch_norm+relu", "ReluBackward+BatchNormBackward"} <= set(kernels)


def test_a_bias_that_numpy_has_changed_does_not_change_the_activations_mask():
    norm, x = nn.BatchNorm2d(16), tallow.randn(SHAPE)
    y = norm(x).relu()
    norm.bias.detach().numpy()[:] = 9
    norm.bias.data.zero_()
    y.backward(tallow.ones(SHAPE))
    assert tallow.equal(norm.bias.grad, (y > 0).sum((0, 2, 3)).float())


def test_a_norm_that_is_computed_late_is_credited_to_its_own_line(events_of):
    x = tallow.randn(SHAPE)
    line = inspect.currentframe().f_lineno + 3

    def work():
        y = F.batch_norm(x, None, None, training=True)
        y.sum()

    events = events_of(work)
    assert [event["name"] for event in events] == ["batch_norm", "batch_norm", "sum"]
    assert f"line {line}," in events[1]["args"]["line"]


@pytest.mark.parametrize("activation", [nn.SiLU(inplace=True), nn.Hardswish(), nn.GELU()])
def test_the_output_of_the_norm_is_not_stored(activation):
    x, norm = tallow.randn(8, 16, 64, 64, requires_grad=True), nn.BatchNorm2d(16)
    before = tallow.cpu.memory_allocated()
    y = activation(norm(x))
    assert y.nbytes <= tallow.cpu.memory_allocated() - before < 1.1 * y.nbytes


@pytest.mark.parametrize(
    "norm",
    [
        nn.BatchNorm2d(16),
        nn.GroupNorm(4, 16),
        nn.InstanceNorm2d(16),
        nn.LayerNorm(64),
        nn.RMSNorm(64),
    ],
)
def test_half_precision_is_saved_as_it_is(norm):
    x = tallow.randn(8, 16, 64, 64, dtype=tallow.bfloat16, requires_grad=True)
    before = tallow.cpu.memory_allocated()
    y = norm(x)
    y.sum()
    assert y.nbytes <= tallow.cpu.memory_allocated() - before < 1.2 * y.nbytes


@pytest.mark.parametrize("has_weight", [True, False])
def test_rms_norm_in_half_precision_has_two_orders_of_derivative(has_weight):
    values = [tallow.randn(shape).half() for shape in [(3, 4, 9), (3, 4, 9), (4, 9)]]

    def derivatives(dtype):
        grad, *inputs = (x.to(dtype).detach().requires_grad_() for x in values[: 2 + has_weight])
        y = F.rms_norm(inputs[0], (4, 9), *inputs[1:], eps=0.1)
        first = tallow.autograd.grad(y, inputs, grad, create_graph=True)
        return [*first, *tallow.autograd.grad(first[0], inputs, grad.detach())]

    for got, expected in zip(derivatives(tallow.half), derivatives(tallow.double), strict=True):
        assert (got - expected).abs().max() <= 2e-3 * expected.abs().max()


def test_a_running_statistic_that_is_also_the_weight_is_read_before_its_update():
    x, shared = tallow.randn(SHAPE) * 3, tallow.ones(16)
    y = F.batch_norm(x, tallow.zeros(16), shared, shared, None, True, 1.0)
    assert tallow.equal(y, F.batch_norm(x, None, None, training=True))
    assert (shared > 4).all()


def test_a_call_that_cannot_be_recorded_leaves_the_running_statistics():
    with tallow.inference_mode():
        x = tallow.randn(SHAPE) + 1
    norm = nn.BatchNorm2d(16)
    with pytest.raises(RuntimeError, match="inference mode"):
        norm(x)
    assert not norm.running_mean.any() and norm.num_batches_tracked == 0


def test_a_patched_functional_is_still_called():
    norm = nn.BatchNorm2d(16)
    with mock.patch.object(F, "batch_norm", wraps=F.batch_norm) as patched:
        norm(tallow.randn(SHAPE))
    assert patched.call_count == norm.num_batches_tracked == 1


def test_a_forked_child_computes_what_its_parent_left_pending():
    x = tallow.randn(SHAPE)
    expected = F.batch_norm(x, None, None, training=True).numpy()
    pending = F.batch_norm(x, None, None, training=True)
    child = os.fork()
    if child == 0:
        x.zero_()
        os._exit(0 if np.array_equal(pending.numpy(), expected) else 1)
    assert os.waitpid(child, 0)[1] == 0
    assert np.array_equal(pending.numpy(), expected)


def test_a_long_chain_needs_no_recursion():
    norm, x = nn.BatchNorm1d(4).eval(), tallow.ones(2, 4)
    with tallow.no_grad():
        total = x
        for _ in range(30_000):
            total = norm(x) + total
    assert total[0, 0].item() == pytest.approx(30_001, rel=1e-4)


def test_the_switch_separates_the_kernels(kernels_of, run_python):
    x = tallow.randn(SHAPE)
    with fusion(False):
        kernels = kernels_of(lambda: F.batch_norm(x, None, None, training=True).relu_())
    assert kernels == ["batch_norm", "batch_norm", "relu_"]
    script = "import tallow; print(tallow.backends.is_fusion_enabled())"
    assert run_python("-c", script, TALLOW_FUSION="0").stdout == "False\n"
    assert run_python("-c", script).stdout == "True\n"

"""Epilogues and kept weights in inference: that they happen, and never show."""

import gc
import json
import os
import threading

import pytest

import tallow
from fusion_programs import assert_fusion_does_not_show, fusion
from inference_programs import InferenceProgram
from tallow import nn
from tallow.nn import functional as F
from tallow.profiler import profile


@pytest.fixture(autouse=True)
def fused():
    with fusion(True):
        yield


@pytest.fixture
def kernels_of(tmp_path):
    def run(work):
        with profile() as recording, tallow.no_grad():
            work()
        recording.export_chrome_trace(tmp_path / "trace.json")
        events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
        events.sort(key=lambda event: event.get("ts", 0))
        return [event["name"] for event in events if event["ph"] == "X"]

    return run


class Residual(nn.Module):
    def __init__(self, channels, kernel, groups=1):
        super().__init__()
        self.conv = nn.Conv2d(channels, channels, kernel, padding="same", groups=groups)
        self.norm = nn.BatchNorm2d(channels)

    def forward(self, x):
        out = self.norm(self.conv(x))
        out += x
        return F.relu(out, inplace=True)


def network(activation=nn.SiLU):
    layers = [nn.Conv2d(3, 40, 3, 2, bias=False), nn.BatchNorm2d(40), activation()]
    model = nn.Sequential(*layers, Residual(40, 3), Residual(40, 1), Residual(40, 5, 40)).eval()
    for name, tensor in model.state_dict().items():
        if tensor.dim() == 1:
            tensor.uniform_(0.5 if "var" in name else -1, 1)
    return model


def predict(model, x):
    with tallow.no_grad():
        return model(x).clone()


@pytest.mark.parametrize("first", range(0, 200, 100))
def test_random_programs_with_observers_and_writers_see_the_same_values(first):
    assert_fusion_does_not_show(range(first, first + 100), program=InferenceProgram)


def test_so_do_they_under_the_guard(guarded):
    assert_fusion_does_not_show(range(300, 340), program=InferenceProgram)


def test_so_do_they_with_every_instruction_set(settings):
    cpu = tallow.backends.cpu
    for isa in cpu.available_isas().split():
        settings(cpu.get_isa, cpu.set_isa, isa)
        assert_fusion_does_not_show(range(340, 355), program=InferenceProgram)


@pytest.mark.parametrize(
    ("activation", "name"),
    [
        (nn.ReLU, "relu"),
        (nn.ReLU6, "hardtanh"),
        (nn.LeakyReLU, "leaky_relu"),
        (nn.Hardswish, "hardswish"),
        (nn.SiLU, "silu"),
        (nn.GELU, "gelu"),
    ],
)
def test_each_layer_is_one_kernel_and_agrees_with_separate_ones(kernels_of, activation, name):
    model, x = network(activation), tallow.randn(2, 3, 41, 37)
    assert kernels_of(lambda: model(x)) == [
        f"conv2d+batch_norm+{name}",
        *["conv2d+batch_norm+add+relu"] * 3,
    ]
    with fusion(False):
        expected = predict(model, x)
    actual = predict(model, x)
    assert actual.stride() == expected.stride()
    assert (actual - expected).abs().max() <= 1e-5 * expected.abs().max()


def test_a_linear_layer_takes_its_activation_and_its_residual(kernels_of):
    up, down, x = nn.Linear(64, 130), nn.Linear(130, 64), tallow.randn(3, 5, 7, 64)
    results = []
    names = kernels_of(lambda: results.append((x + down(F.gelu(up(x)))).numpy()))
    assert names == ["linear+gelu", "linear+add"]
    assert tallow.allclose(tallow.from_numpy(results[0]), x + down(F.gelu(up(x))), atol=1e-5)


def test_the_first_call_and_later_ones_give_the_same_bits():
    model, x = network(), tallow.randn(1, 3, 57, 57)
    first = predict(model, x)
    predict(model, tallow.randn(3, 3, 20, 90))
    assert all(tallow.equal(predict(model, x), first) for _ in range(3))
    assert tallow.equal(predict(model, tallow.from_numpy(x.numpy())), first)


@pytest.mark.parametrize("is_deterministic", [False, True])
def test_keeping_intermediates_changes_no_bit(settings, is_deterministic):
    get, use = tallow.are_deterministic_algorithms_enabled, tallow.use_deterministic_algorithms
    settings(get, use, is_deterministic)
    model, x, seen = network(), tallow.randn(1, 3, 33, 33), []
    expected = predict(model, x)
    for module in model.modules():
        module.register_forward_hook(lambda module, inputs, output: seen.append(output))
    for _ in range(3):
        assert tallow.equal(predict(model, x), expected)
        assert all(output.isfinite().all() for output in seen)


def test_a_result_that_is_needed_twice_is_soon_computed_once(kernels_of):
    conv, x = nn.Conv2d(8, 8, 3), tallow.randn(1, 8, 20, 20)

    def gated():
        y = conv(x)
        return F.relu(y) * y

    assert kernels_of(gated) == ["conv2d+relu", "conv2d", "mul"]
    assert kernels_of(gated) == ["conv2d", "relu", "mul"]


def test_a_loop_that_drops_its_results_still_does_the_work(kernels_of):
    conv, x = nn.Conv2d(8, 8, 3), tallow.randn(1, 8, 20, 20)
    assert kernels_of(lambda: [conv(x).shape for _ in range(5)]) == ["conv2d"] * 4


def test_the_profiler_sees_a_last_layer_that_is_read_after_it_stops(kernels_of):
    model, x, results = network()[:2], tallow.randn(1, 3, 33, 33), []
    assert kernels_of(lambda: results.append(model(x))) == ["conv2d+batch_norm"]


def test_a_bad_argument_fails_at_its_own_call():
    with tallow.no_grad():
        y = F.conv2d(tallow.ones(1, 8, 20, 20), tallow.ones(8, 8, 3, 3))
        with pytest.raises(RuntimeError, match="batch_norm: running_mean has shape"):
            F.batch_norm(y, tallow.ones(7), tallow.ones(7))
        with pytest.raises(RuntimeError, match="add: shapes"):
            y + tallow.ones(1, 8, 7, 6)
        assert y.eq(72).all()


def test_a_frozen_backbone_trains_a_head():
    model, head = network().requires_grad_(False), nn.Conv2d(40, 9, 3)
    x, grads = tallow.randn(2, 3, 21, 21), []
    for mode in (True, False):
        with fusion(mode):
            grads.append(tallow.autograd.grad(head(model(x)).square().sum(), head.weight)[0])
    assert grads[0].stride() == grads[1].stride()
    assert (grads[0] - grads[1]).abs().max() <= 1e-5 * grads[1].abs().max()


def test_threads_share_a_model():
    model, x, results = network(), tallow.randn(1, 3, 65, 65), []

    def serve():
        results.extend(predict(model, x) for _ in range(5))

    threads = [threading.Thread(target=serve) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(results) == 20
    assert all(tallow.equal(result, results[0]) for result in results)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_uses_and_replaces_kept_weights():
    model, x = network(), tallow.randn(1, 3, 33, 33)
    expected = [predict(model, x) for _ in range(3)][-1]
    if (child := os.fork()) == 0:
        try:
            agrees = tallow.equal(predict(model, x), expected)
            model[3].conv.weight.data.neg_()
            os._exit(0 if agrees and not tallow.equal(predict(model, x), expected) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert tallow.equal(predict(model, x), expected)


def test_slices_of_one_tensor_each_keep_their_own_packing():
    filters, x = tallow.randn(2100, 16, 16, 1, 1), tallow.randn(1, 16, 12, 12)
    for index in [*range(2100), *range(0, 2100, 50), *range(0, 2100, 50)]:
        expected = tallow.einsum("oi,nihw->nohw", filters[index, :, :, 0, 0], x)
        tallow.testing.assert_close(F.conv2d(x, filters[index]), expected)


def test_the_budget_must_be_a_number(run_python):
    script = """
import tallow
try:
    print(tallow.conv1d(tallow.ones(1, 1, 1), tallow.ones(1, 1, 1)).item())
except ValueError as error:
    print(error)
"""
    assert run_python("-c", script, TALLOW_PACKED_WEIGHTS_MB="0").stdout == "1.0\n"
    refusal = run_python("-c", script, TALLOW_PACKED_WEIGHTS_MB="lots").stdout
    assert "TALLOW_PACKED_WEIGHTS_MB must be a whole number" in refusal


ON_RESTING_IMAGES = """
x.sum(); x.mean((2, 3)); x.var(1); x.amax((0, 2)); x.argmax(1); x.argmax(); x.max(3); x.median(1)
x.cumsum(1); x.cumsum(3); x.cummax(2); x.logsumexp(1); x.sort(1); x.topk(3, 3); x.kthvalue(2, 1)
x.softmax(1); x.log_softmax(3); x.norm(dim=1); F.normalize(x); x.round().unique(); (x > 0).nonzero()
x.half(); x.bfloat16().float(); x.double(); x.to(tallow.int8); x.view(tallow.int32); x > x.flip(1)
x.clone(); x.contiguous(memory_format=tallow.channels_last); x.permute(0, 2, 3, 1).reshape(-1, 16)
x.view(2, 4, 4, 9, 10).transpose(1, 2).flatten(1, 2); x.flatten(2) @ x.flatten(2).mT; x @ x.mT
x[:, 3:11, 1::2] * 2; x[1] + 1; x[:, [5, 0]]; x[x > 1]; x.gather(1, x.argsort(1))
x.diagonal(0, 1, 2); x.as_strided((5, 7), (13, 91), 3) + 0; x.unfold(3, 4, 2).sum(-1); x.roll(2, 3)
x.rot90(1, (2, 3)); tallow.cat([x, x * 2], 1); tallow.cat([x, x], 3); tallow.stack([x, -x], 1)
x.repeat(1, 2, 1, 2); x.tril(); tallow.where(x > 0, x, 0.5); x.masked_fill(x < 0, 3)
x.index_add(1, tallow.tensor([1, 1]), x[:, :2]); x.scatter(1, x.argmax(1, True), 9.0)
(x * 1).index_fill_(2, tallow.tensor([0]), 7); (x * 1)[:, 2:].mul_(3)
F.max_pool2d(x, 3, 2, 1, return_indices=True); F.avg_pool2d(x, 2); F.adaptive_max_pool2d(x, 4)
F.adaptive_avg_pool2d(x, (3, 4)); F.pad(x, (1, 2, 2, 1), "reflect"); F.pixel_shuffle(x, 2)
F.unfold(x, 3); F.interpolate(x, (13, 7), mode="bilinear"); F.interpolate(x, scale_factor=2)
F.group_norm(x, 4); F.layer_norm(x, (10,)); F.instance_norm(x)
F.batch_norm(x, None, None, training=True).relu_(); F.local_response_norm(x, 3)
F.cross_entropy(x, x.argmin(1)); F.mse_loss(x, x.flip(0), reduction="none")
F.conv_transpose2d(x, x.transpose(0, 1)[..., :3, :3], stride=2); F.conv2d(x, x); F.glu(x, 1)
F.grid_sample(x, x[:, :2].permute(0, 2, 3, 1) / 2, align_corners=False)
tallow.einsum("nchw,ndhw->ncd", x, x); F.dropout(x, 0.5); F.dropout2d(x, 0.5)
tallow.bernoulli(x.sigmoid()); (x * 1).normal_(); tallow.normal(x, 1)
"""


@pytest.mark.parametrize("line", ON_RESTING_IMAGES.strip().splitlines())
def test_operators_and_their_gradients_do_not_notice_that_an_image_rests(line):
    layer = nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.LeakyReLU(0.7)).eval()
    source = tallow.randn(2, 3, 11, 12)

    def outcome(expression, x):
        tallow.manual_seed(1)
        results = eval(expression, globals(), {"x": x.requires_grad_()})
        results = list(results) if isinstance(results, tuple) else [results]
        if results[0].requires_grad:
            results += tallow.autograd.grad(results[0].sin().sum(), x)
        return results

    for expression in line.split("; "):
        with tallow.no_grad():
            resting, restored = layer(source), layer(source)
        restored.data_ptr()
        for a, b in zip(outcome(expression, resting), outcome(expression, restored), strict=True):
            assert (a.dtype, a.stride()) == (b.dtype, b.stride()), expression
            assert tallow.allclose(a.double(), b.double(), 1e-3, 1e-3), expression


@pytest.mark.parametrize("has_threads", [False, True])
@pytest.mark.parametrize(
    "last_layer",
    [
        lambda x: F.conv2d(x, tallow.ones(2, 64, 1, 1)),
        lambda x: F.conv2d(x, tallow.ones(2, 64, 1, 1)).add_(x[:, :2]),
        lambda x: F.linear(x.view(-1, 64), tallow.ones(2, 64)),
        lambda x: F.batch_norm(x[:, :2], tallow.zeros(2), tallow.ones(2) / 64**2, eps=0),
    ],
)
def test_a_list_of_outputs_keeps_only_the_latest_inputs(last_layer, has_threads):
    outputs, count, input_bytes = [], 600 if has_threads else 100, 4 << 16

    def step():
        outputs.append(last_layer(tallow.ones(1, 64, 32, 32)))

    gc.collect()
    before = tallow.cpu.memory_allocated()
    for _ in range(count):
        if has_threads:
            thread = threading.Thread(target=step)
            thread.start()
            thread.join()
        else:
            step()
    extra = tallow.cpu.memory_allocated() - before - sum(output.nbytes for output in outputs)
    assert extra < (260 if has_threads else 7) * input_bytes
    assert outputs[0].min() >= 64
    assert tallow.equal(outputs[0], outputs[-1])

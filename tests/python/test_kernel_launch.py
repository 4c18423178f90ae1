"""What the launcher does for every backend: widening half precision, and batching steps."""

import re

import pytest

import tallow
import tallow.nn.functional as F
from tallow import backends
from tallow.profiler import profile


@pytest.fixture(scope="session")
def eager(build_module):
    """A sealed device that asks for half precision and batches, but runs only max pooling so."""
    backends.load_module(build_module("eager"))
    return tallow.device("eager")


@pytest.fixture(params=["cpu", "sealed", "eager"])
def device(request):
    return "cpu" if request.param == "cpu" else request.getfixturevalue(request.param)


@pytest.fixture
def kernels_of(settings, capfd):
    """Returns each line that a function adds to the log, as the kernel's name and its arrays."""

    def run(function):
        capfd.readouterr()
        settings(backends.is_verbose, backends.set_verbose, True)
        function()
        backends.set_verbose(False)
        return re.findall(r"tallow: [^:]+: \w+: (\w+) (.*): ", capfd.readouterr().err)

    return run


SINGLE_KERNELS = {
    "conv2d": (lambda x, w: F.conv2d(x, w, padding=1), (2, 3, 9, 9), (4, 3, 3, 3)),
    "matmul": (tallow.matmul, (3, 5, 40), (1, 40, 6)),
    "linear": (F.linear, (5, 40), (6, 40), (6,)),
    "max_pool2d": (lambda x: F.max_pool2d(x, 3, 1), (2, 3, 9, 9)),
    "avg_pool2d": (lambda x: F.avg_pool2d(x, 3, 1), (2, 3, 9, 9)),
    "interpolate": (lambda x: F.interpolate(x, 20, mode="bicubic"), (2, 3, 9, 9)),
}


@pytest.mark.parametrize("dtype", [tallow.float16, tallow.bfloat16])
@pytest.mark.parametrize("name", SINGLE_KERNELS)
def test_half_precision_is_float32_rounded_once(device, name, dtype):
    function, *shapes = SINGLE_KERNELS[name]
    values = [tallow.randn(shape).to(dtype) for shape in shapes]
    grad = tallow.randn_like(function(*values))

    def results(dtype):
        inputs = [value.to(device, dtype, copy=True).requires_grad_() for value in values]
        output = function(*inputs)
        return output, *tallow.autograd.grad(output, inputs, grad.to(device, dtype))

    for half, wide in zip(results(dtype), results(tallow.float32), strict=True):
        assert half.dtype == dtype
        assert tallow.equal(half.cpu(), wide.cpu().to(dtype))


@pytest.mark.parametrize("shape", [(7, 3), (5, 70), (2, 4, 3, 20), (0, 8)])
@pytest.mark.parametrize("weight_dtype", [tallow.float16, tallow.float32, tallow.float64])
def test_the_kernel_for_rms_norm_in_half_precision_follows_the_formula(device, shape, weight_dtype):
    x, grad = (tallow.randn(shape[::-1]).half().permute(*range(len(shape))[::-1]) + 1 for _ in "xg")
    weight = tallow.randn(shape[-1]).to(weight_dtype)

    def results(x, weight):
        inputs = [tensor.to(device).detach().requires_grad_() for tensor in (x, weight)]
        y = F.rms_norm(inputs[0], shape[-1:], inputs[1], 0.1)
        return y, *tallow.autograd.grad(y, inputs, grad.to(y))

    for got, exact in zip(results(x, weight), results(x.double(), weight.double()), strict=True):
        tallow.testing.assert_close(got.double().cpu(), exact.cpu(), rtol=2**-11, atol=1e-5)


@pytest.mark.parametrize("dtype", [tallow.float16, tallow.bfloat16])
@pytest.mark.parametrize("name", [name for name in SINGLE_KERNELS if name != "matmul"])
def test_the_cpu_makes_no_float32_copy_of_half_precision(kernels_of, name, dtype):
    function, *shapes = SINGLE_KERNELS[name]
    inputs = [tallow.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]
    grad = tallow.randn_like(function(*inputs))
    kernels = kernels_of(lambda: tallow.autograd.grad(function(*inputs), inputs, grad))
    assert len(kernels) >= 2
    assert [arrays for _, arrays in kernels if "float32" in arrays] == []


def test_widening_keeps_a_broadcast_operand_small(eager, kernels_of):
    a, b = tallow.ones(50, 2, 3, device=eager).half(), tallow.ones(1, 3, 4, device=eager).half()
    assert ("copy", "float32 [1, 3, 4] from float16 [1, 3, 4]") in kernels_of(lambda: a @ b)


def test_only_a_declined_call_is_widened(eager, kernels_of):
    x = tallow.ones(1, 1, 4, 4, dtype=tallow.float16, device=eager)
    assert [name for name, _ in kernels_of(lambda: F.max_pool2d(x, 2))] == ["max_pool"]
    names = [name for name, _ in kernels_of(lambda: F.avg_pool2d(x, 2))]
    assert names == ["copy", "avg_pool", "copy"]


def stepped_once(device):
    parameters = [tallow.ones(size, device=device, requires_grad=True) for size in (3, 5, 70)]
    for parameter in parameters:
        parameter.grad = tallow.ones_like(parameter)
    optimizer = tallow.optim.SGD(parameters, lr=0.25, momentum=1)
    optimizer.step()
    return optimizer, parameters


def test_a_batch_reaches_a_backend_whole_or_one_by_one(device, kernels_of):
    optimizer, parameters = stepped_once(device)
    names = [name for name, _ in kernels_of(optimizer.step)]
    assert names == ["sgd_step"] * (1 if device == "cpu" else 3)
    assert set(tallow.cat(parameters).tolist()) == {0.25}


def test_the_guard_and_the_log_see_a_whole_batch(settings, kernels_of):
    optimizer, parameters = stepped_once("cpu")
    settings(backends.is_guarded, backends.set_guard, True)
    [(_, arrays)] = kernels_of(optimizer.step)
    assert re.findall(r"from float32 \[(\d+)\]", arrays) == ["3", "5", "70"]
    assert set(tallow.cat(parameters).tolist()) == {0.25}


def test_the_profiler_sees_a_batch_as_one_call(tmp_path):
    optimizer, _ = stepped_once("cpu")
    with profile() as recording:
        optimizer.step()
    recording.export_chrome_trace(tmp_path / "trace.json")
    calls = re.findall(r'"cat":"(\w+)".*?"bytes":(\d+)', (tmp_path / "trace.json").read_text())
    assert calls == [("sgd_step", str(3 * 4 * (3 + 5 + 70)))]

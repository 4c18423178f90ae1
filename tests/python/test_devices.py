"""What holds for any device, shown on those of tests/modules. tests/gpu has the rest."""

import pytest

import tallow
import tallow.nn.functional as F
from arrays import LAYOUTS, assert_close, normal, tensor_of
from operators import ROWS
from tallow import nn
from tallow.backends import transfer_count
from tallow.utils.checkpoint import checkpoint
from test_operators import assert_all_close, outcome


@pytest.fixture(scope="session")
def unskilled(build_module):
    """A sealed device that can only copy."""
    tallow.backends.load_module(build_module("unskilled"))
    return tallow.device("unskilled")


@pytest.mark.filterwarnings("ignore:.*runs on the CPU")
def test_every_operator_can_go_through_the_cpu(unskilled):
    for row in ROWS:
        expected = outcome(row, row.tensors(tallow, row.dtypes[0]))
        actual = outcome(row, row.tensors(tallow, row.dtypes[0], device=unskilled))
        assert_all_close(actual, expected, row.id)


def test_going_through_the_cpu_warns_once_for_each_operator(build_module, run_python):
    script = f"""import tallow, warnings
warnings.simplefilter("always")
tallow.backends.load_module({build_module("unskilled")!r})
x = tallow.ones(3, device="unskilled")
for _ in range(3):
    print(x.cumsum(0).neg().tolist())
"""
    done = run_python("-c", script)
    assert done.stdout == "[-1.0, -2.0, -3.0]\n" * 3
    assert done.stderr.splitlines() == [
        f"<string>:6: UserWarning: {operator}: unskilled lacks the {kernel} kernel for this call, "
        "so it runs on the CPU, which is slow"
        for operator, kernel in (("cumsum", "cumsum"), ("neg", "map"))
    ]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_copy_is_one_transfer_whatever_the_layout_and_dtype(sealed, layout):
    (values,) = normal(0, (2, 3, 4, 5))
    before = transfer_count()
    there = tensor_of(tallow, values, layout).to(sealed, tallow.float64)
    back = tensor_of(tallow, 0 * values, layout).copy_(there.transpose(1, 2).transpose(1, 2))
    assert transfer_count() - before == 2
    assert_close(back, values, tolerance=0)


def test_numbers_reach_a_device_without_a_transfer(sealed):
    before = transfer_count()
    x = tallow.arange(4.0, device=sealed) * 2 + tallow.tensor(1.0)
    x = tallow.where(x > 2, x, 0.5).clamp(max=6)
    x[0] = 9
    x.masked_fill_(x == 3, -1)
    assert transfer_count() == before
    assert x.tolist() == [9, -1, 5, 6]


def second_order_through_everything(device):
    tallow.manual_seed(0)
    layer = nn.Conv2d(2, 2, 3, padding=1).to(device)
    x = tallow.randn(2, 2, 4, 4, requires_grad=True)
    hidden = checkpoint(lambda t: layer(t).tanh(), x.to(device), use_reentrant=False)
    hidden.register_hook(lambda grad: grad * 2)
    mixed = hidden.clone()
    mixed[:, 0].mul_(hidden[:, 1])
    (slope,) = tallow.autograd.grad(F.softplus(mixed).sum().cpu(), x, create_graph=True)
    slope.square().sum().backward()
    return slope, x.grad, layer.weight.grad


def test_the_engine_carries_gradients_between_devices(sealed):
    actual = second_order_through_everything(sealed)
    assert [t.device.type for t in actual] == ["cpu", "cpu", "sealed"]
    assert_all_close(actual, second_order_through_everything("cpu"), "on the device")


def test_a_device_is_named_by_text_or_by_number():
    assert tallow.device(1) == tallow.device("cuda", 1) == tallow.device("cuda:1")
    with pytest.raises(RuntimeError, match="cannot be given the index -1"):
        tallow.device(-1)
    with pytest.raises(ValueError, match="expected a cuda device, but got cpu"):
        tallow.cuda.synchronize("cpu")


def test_the_switches_of_nvidias_libraries_have_pytorchs_defaults(settings):
    cudnn, matmul = tallow.backends.cudnn, tallow.backends.cuda.matmul
    assert (cudnn.enabled, cudnn.deterministic, cudnn.allow_tf32) == (True, False, True)
    assert not matmul.allow_tf32
    settings(tallow.get_float32_matmul_precision, tallow.set_float32_matmul_precision, "medium")
    assert matmul.allow_tf32
    assert tallow.get_float32_matmul_precision() == "medium"
    with pytest.raises(ValueError, match="got 'low'"):
        tallow.set_float32_matmul_precision("low")


def test_cuda_can_stand_for_the_cpu(run_python):
    script = """import tallow
from tallow import cuda
cuda.set_device(0)
cuda.empty_cache()
start, end = cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)
start.record()
with cuda.device(0), cuda.stream(cuda.Stream()):
    x = tallow.ones(2, device="cuda:1") + cuda.FloatTensor([1, 2])
end.record()
cuda.synchronize()
print(x.tolist(), x.device, cuda.is_available(), start.elapsed_time(end) >= 0)
"""
    done = run_python("-c", script, TALLOW_CUDA_IS_CPU="1")
    assert (done.stdout, done.stderr) == ("[2.0, 3.0] cpu False True\n", "")

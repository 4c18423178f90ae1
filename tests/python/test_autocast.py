"""Autocast as a mode of the thread. tests/parity holds each operator's dtype to PyTorch's."""

import copy
import gc
import pickle
import threading
import weakref

import pytest

import tallow
import tallow.nn.functional as F
from arrays import assert_close
from tallow import amp, autocast, bfloat16, float16, float32, nn
from tallow.autograd import Function
from tallow.autograd.graph import saved_tensors_hooks
from tallow.utils.checkpoint import checkpoint

pytestmark = pytest.mark.filterwarnings("error")
over_dtypes = pytest.mark.parametrize("dtype", [bfloat16, float16])


def product_dtype():
    return (tallow.ones(2, 2) @ tallow.ones(2, 2)).dtype


def network():
    tallow.manual_seed(0)
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Tanh(), nn.Flatten(), nn.Linear(8 * 36, 5)
    return nn.Sequential(*layers), tallow.randn(4, 3, 8, 8)


def gradients_of(model):
    return tallow.cat([p.grad.flatten() for p in model.parameters()])


def cast_of(weight):
    """The node of the cast that a product uses."""
    return (weight @ tallow.ones(2, 2)).grad_fn.next_functions[0][0]


@pytest.fixture
def cuda_is_cpu(monkeypatch):
    monkeypatch.setattr(tallow._types, "cuda_is_cpu", True)


@over_dtypes
def test_a_float32_model_runs_in_half_precision_and_gets_float32_gradients(dtype):
    (model, x), labels = network(), tallow.arange(4)
    exact = copy.deepcopy(model)
    with autocast("cpu", dtype):
        scores = model(x)
        loss = F.cross_entropy(scores, labels)
    loss.backward()
    F.cross_entropy(exact(x), labels).backward()
    assert (scores.dtype, loss.dtype) == (dtype, float32)
    assert {p.grad.dtype for p in model.parameters()} == {model[1].running_var.dtype} == {float32}
    tolerance = 4 * tallow.finfo(dtype).eps
    assert_close(gradients_of(model), gradients_of(exact), tolerance=tolerance)


@over_dtypes
def test_the_result_is_that_of_casting_by_hand(dtype):
    conv, x = nn.Conv2d(2, 3, 3), tallow.randn(1, 2, 5, 5)
    expected = F.conv2d(x.to(dtype), conv.weight.to(dtype), conv.bias.to(dtype))
    with autocast("cpu", dtype):
        assert tallow.equal(conv(x), expected) and tallow.equal(conv(x.to(dtype)), expected)


def test_only_the_half_copies_are_saved():
    (model, x), saved = network(), []
    with autocast("cpu"), saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        model(x)
    assert {t.dtype for t in saved if t.numel() > 8} == {bfloat16}


def test_what_is_never_cast():
    x = tallow.ones(2, 2)
    with autocast("cpu"):
        assert (x.double() @ x.double()).dtype == tallow.float64
        assert (x.long() @ x.long()).dtype == tallow.int64
        third = x / 3
        assert tallow.equal(tallow.mm(third, x, out=tallow.empty(2, 2)), 2 * third)
        assert tallow.equal(tallow.zeros(2, 2).addmm_(third, x), 2 * third)
        assert tallow.mm(x, x, out=None).dtype == bfloat16


def test_a_result_keeps_the_mode_of_its_call_wherever_it_is_read():
    model, x = network()
    layers = model[:3].eval()
    with tallow.no_grad():
        exact, read_inside = layers(x).tolist(), layers(x)
        with autocast("cpu"):
            assert read_inside.tolist() == exact
            mixed, read_outside = layers(x).tolist(), layers(x)
    assert read_outside.tolist() == mixed != exact


def test_blocks_nest_and_restore_after_an_exception():
    outer = autocast("cpu")
    with outer:
        with autocast("cpu", enabled=False):
            assert product_dtype() == float32 and not tallow.is_autocast_enabled("cpu")
            with outer:
                assert product_dtype() == bfloat16
            assert product_dtype() == float32
        with pytest.raises(KeyError), autocast("cpu", float16, cache_enabled=False):
            with autocast("cpu"):
                assert product_dtype() == float16 and not tallow.is_autocast_cache_enabled()
            raise KeyError
        assert product_dtype() == bfloat16 and tallow.is_autocast_cache_enabled()
    assert product_dtype() == float32 and tallow.get_autocast_dtype("cpu") == bfloat16


def test_it_decorates_and_has_older_names():
    assert autocast("cpu", float16)(product_dtype)() == float16
    assert tallow.cpu.amp.autocast()(product_dtype)() == bfloat16
    assert tallow.cuda.amp.autocast(enabled=False)(product_dtype)() == float32
    assert product_dtype() == float32


def test_each_thread_has_its_own_mode():
    block, seen, inside, done = autocast("cpu", float16), [], threading.Event(), threading.Event()

    def work():
        seen.append(product_dtype())
        with block:
            inside.set()
            done.wait(60)
            seen.append(product_dtype())
        seen.append(product_dtype())

    thread = threading.Thread(target=work)
    with autocast("cpu"):
        with block:
            thread.start()
            inside.wait(60)
        assert product_dtype() == bfloat16
        done.set()
        thread.join()
    assert seen == [float32, float16, float32]


def test_the_functions_that_set_the_mode_directly():
    try:
        tallow.set_autocast_cpu_dtype(float16)
        assert product_dtype() == float32 and tallow.get_autocast_cpu_dtype() == float16
        tallow.set_autocast_cpu_enabled(True)
        assert product_dtype() == float16 and tallow.is_autocast_cpu_enabled()
        assert not tallow.is_autocast_enabled() and tallow.get_autocast_gpu_dtype() == float16
        tallow.set_autocast_enabled(True)
        assert tallow.is_autocast_enabled() and tallow.is_autocast_enabled("cuda")
        assert (tallow.autocast_increment_nesting(), tallow.autocast_decrement_nesting()) == (1, 0)
    finally:
        tallow.set_autocast_enabled("cpu", False)
        tallow.set_autocast_enabled(False)
        tallow.set_autocast_dtype("cpu", bfloat16)
    assert product_dtype() == float32


def test_bad_arguments_are_refused_or_disable_it():
    with pytest.raises(ValueError, match="a name such as 'cpu'"):
        autocast(tallow.device("cpu"))
    with pytest.raises(RuntimeError, match="no autocast for 'gpu'"):
        autocast("gpu")
    with pytest.raises(TypeError, match="floating point"):
        tallow.set_autocast_dtype("cpu", tallow.int8)
    with pytest.raises(TypeError, match="decorates a function"):
        autocast("cpu")(tallow.ones(1))
    with pytest.warns(UserWarning, match="takes bfloat16 or float16"), autocast("cpu", float32):
        assert not tallow.is_autocast_enabled("cpu")
    with autocast("cpu", "not used", enabled=False), autocast("mps"):
        assert product_dtype() == float32
    assert amp.is_autocast_available("cuda") and not amp.is_autocast_available("meta")


def test_for_a_gpu_that_is_not_there_it_warns_and_is_off(monkeypatch):
    monkeypatch.setattr(tallow.cuda, "is_available", lambda: False)
    with pytest.warns(UserWarning, match="there is no GPU"), autocast("cuda"):
        assert product_dtype() == float32 and not tallow.is_autocast_enabled("cuda")


def test_a_gpu_program_on_the_cpu_follows_the_rules_for_gpus(cuda_is_cpu):
    half = tallow.full((2,), 0.5, dtype=float16)
    with autocast("cuda"):
        assert (product_dtype(), half.sum().dtype) == (float16, float32)
        assert half.sum(dtype=float16).dtype == float16
        with pytest.raises(RuntimeError, match="use binary_cross_entropy_with_logits"):
            F.binary_cross_entropy(half, half)


def test_a_gpu_program_on_the_cpu_may_name_the_device_of_its_tensors(cuda_is_cpu):
    kind = tallow.ones(1, device="cuda").device.type
    with autocast("cuda"):
        assert tallow.is_autocast_enabled(kind) and tallow.get_autocast_dtype(kind) == float16
        with autocast(kind, enabled=False):
            assert product_dtype() == float32 and not tallow.is_autocast_enabled(kind)
        with autocast(kind):
            assert product_dtype() == float16
        assert product_dtype() == float16
    assert product_dtype() == float32 and tallow.get_autocast_dtype(kind) == bfloat16


def test_a_weight_is_cast_once_in_the_outermost_block():
    weight = tallow.ones(2, 2, requires_grad=True)
    with autocast("cpu"):
        first = cast_of(weight)
        with autocast("cpu", enabled=False), autocast("cpu"):
            assert cast_of(weight) is first
        assert cast_of(weight) is first
        tallow.clear_autocast_cache()
        second = cast_of(weight)
        assert second is not first and cast_of(weight) is second
    with autocast("cpu"):
        assert cast_of(weight) is not second
    with autocast("cpu", cache_enabled=False):
        assert cast_of(weight) is not cast_of(weight)


@pytest.mark.parametrize(
    "double",
    [
        lambda weight: weight.detach().mul_(2),
        lambda weight: weight.data.mul_(2),
        lambda weight: weight.detach().numpy().fill(2),
        lambda weight: setattr(weight, "data", 2 * weight.data),
    ],
)
def test_a_cached_cast_is_never_stale(double):
    weight, eye = tallow.ones(2, 2, requires_grad=True), tallow.eye(2)
    with autocast("cpu"):
        assert (weight @ eye).tolist() == [[1, 1]] * 2
        double(weight)
        assert (weight @ eye).tolist() == [[2, 2]] * 2


def test_a_write_to_a_cached_cast_does_not_reach_the_next_use(cuda_is_cpu):
    weight = tallow.ones(2, 2, requires_grad=True)
    with autocast("cuda"):
        tallow.einsum("ij->ji", weight).detach().zero_()
        assert (weight @ tallow.eye(2)).tolist() == [[1, 1]] * 2


@pytest.mark.parametrize("without_history", [tallow.no_grad, tallow.inference_mode])
def test_a_whole_training_loop_may_run_in_one_block(without_history):
    def train(around_loop, around_step):
        model, x = network()
        sgd = tallow.optim.SGD(model.parameters(), 0.1)
        with autocast("cpu", enabled=around_loop):
            for _ in range(3):
                with autocast("cpu", enabled=around_loop or around_step):
                    with without_history():
                        model[0](x)
                    losses = model(x).float().square().mean(), model(x).float().mean()
                for loss in losses:
                    loss.backward()
                sgd.step()
        return gradients_of(model)

    assert tallow.equal(train(True, False), train(False, True))


def test_the_cache_lets_go_of_leaves_that_are_no_longer_used():
    class Marker:
        pass

    markers = []
    with autocast("cpu"):
        for _ in range(100):
            leaf = tallow.ones(2, 2, requires_grad=True)
            leaf.marker = Marker()
            markers.append(weakref.ref(leaf.marker))
            cast_of(leaf)
        del leaf
        gc.collect()
        assert sum(marker() is not None for marker in markers) < 20
    gc.collect()
    assert not any(marker() for marker in markers)


def test_derivatives_of_any_order_ignore_the_mode():
    def penalty_gradients(differentiates_inside):
        model, x = network()
        y = model(x.requires_grad_()).square().sum()
        with autocast("cpu", enabled=differentiates_inside):
            (slope,) = tallow.autograd.grad(y, x, create_graph=True)
            slope.square().sum().backward()
        return gradients_of(model)

    assert tallow.equal(penalty_gradients(True), penalty_gradients(False))


def test_a_gradient_penalty_reaches_the_float32_weights():
    def penalty_gradients(is_mixed):
        model, x = network()
        with autocast("cpu", float16, is_mixed):
            y = model(x.requires_grad_()).float().square().sum()
        (slope,) = tallow.autograd.grad(y, x, create_graph=True)
        slope.square().sum().backward()
        return gradients_of(model)

    assert_close(penalty_gradients(True), penalty_gradients(False), tolerance=1e-2)


@pytest.mark.parametrize("use_reentrant", [True, False])
@pytest.mark.parametrize("forward_is_mixed", [True, False])
def test_checkpoint_replays_the_mode_of_its_forward_pass(use_reentrant, forward_is_mixed):
    def gradients(run, backward_is_mixed):
        model, x = network()
        with autocast("cpu", float16, forward_is_mixed):
            loss = run(model, x.requires_grad_()).float().square().sum()
        with autocast("cpu", enabled=backward_is_mixed):
            loss.backward()
            assert tallow.is_autocast_enabled("cpu") == backward_is_mixed
        return gradients_of(model)

    def checkpointed(model, x):
        return checkpoint(model, x, use_reentrant=use_reentrant)

    expected = gradients(nn.Module.__call__, False)
    assert tallow.equal(gradients(checkpointed, False), expected)
    assert tallow.equal(gradients(checkpointed, True), expected)


@pytest.mark.parametrize(
    ("cast_inputs", "expected"),
    [(None, [bfloat16, float16, bfloat16, float16]), (float32, [float32] * 4)],
)
def test_a_custom_function_keeps_its_mode_for_backward(cast_inputs, expected):
    seen = []

    class Double(Function):
        @staticmethod
        @amp.custom_fwd(device_type="cpu", cast_inputs=cast_inputs)
        def forward(ctx, x, others):
            seen.extend([x.dtype, product_dtype(), others["half"][0].dtype])
            assert others["index"].dtype == tallow.int64
            return 2 * x

        @staticmethod
        @amp.custom_bwd(device_type="cpu")
        def backward(ctx, grad):
            seen.append(product_dtype())
            return 2 * grad, None

    x = tallow.ones(2, dtype=bfloat16, requires_grad=True)
    others = {"half": [x.detach()], "index": tallow.arange(2)}
    with autocast("cpu", float16):
        y = Double.apply(x, others)
    y.sum().backward()
    assert seen == expected and x.grad.tolist() == [2, 2]
    assert Double.apply(x, others).dtype == bfloat16


def test_a_pickled_block_keeps_its_settings():
    with pickle.loads(pickle.dumps(autocast("cpu", float16, cache_enabled=False))):
        assert product_dtype() == float16 and not tallow.is_autocast_cache_enabled()


def test_a_block_that_the_first_release_pickled_loads_and_stays_off():
    blocks = pickle.loads(
        b"(lp0\nccopy_reg\n_reconstructor\np1\n(ctallow.amp\nautocast\np2\nc__builtin__"
        b"\nobject\np3\nNtp4\nRp5\n(dp6\nVdevice\np7\nVcpu\np8\nsVfast_dtype\np9\nctallow\nfl"
        b"oat16\np10\nsbag1\n(ctallow.cuda.amp\nautocast\np11\ng3\nNtp12\nRp13\n(dp14\ng7\n"
        b"Vcuda\np15\nsg9\ng10\nsba."
    )
    assert [(block.device, block.fast_dtype) for block in blocks] == [
        ("cpu", float16),
        ("cuda", float16),
    ]
    with blocks[0], blocks[1]:
        assert product_dtype() == float32

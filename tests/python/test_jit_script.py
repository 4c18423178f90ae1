"""jit.script, and the built-in functions that it and a trace replace."""

import builtins
import functools
import io
import math
import pickle
import sys
import threading
import warnings

import numpy as np
import pytest

import tallow
from jit_models import Net, assert_alike, image, reloaded, saved
from tallow import jit, nn
from tallow._capture import TraceError
from tallow.testing import assert_close

pytestmark = pytest.mark.filterwarnings("error")


class Branching(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.utils.parametrizations.weight_norm(nn.Linear(3, 3))

    def forward(self, x, mask=None, scale=2.0):
        assert x.dim() == 2, "needs a matrix"
        if mask is not None:
            x = x * mask
        total = tallow.zeros(3)
        total += self.layer(x).sum(0) + tallow.randn(3)
        if x.sum() > 0 and isinstance(x, tallow.Tensor):
            return total * int(x.size(0) * 0.5) * scale
        return total / max(len(x), 3) - math.sqrt(float(x.shape[1]))


def test_a_script_keeps_every_path():
    model = Branching()
    assert jit.script(model) is model
    loaded = reloaded(model)
    for x in (tallow.ones(5, 3), -tallow.ones(2, 3), -tallow.ones(7, 3)):
        assert_alike(loaded, model, x)
        assert_alike(loaded, model, x, -x, scale=3)
    with pytest.raises(RuntimeError, match="needs a matrix"):
        loaded(tallow.ones(3))


def by_class(x, size=(2,)):
    scale = 2 if type(x) is tallow.Tensor and jit.isinstance(x, tallow.Tensor) else 3
    return x * scale + (type(scale) is int) + len(np.zeros(2, dtype=float).dtype.name)


def by_identity(x, mask: tallow.Tensor | None, negates=False):
    return -x if negates is True else x + (mask is None)


def in_autocast(x):
    with tallow.autocast("cpu"):
        return x @ x.t()


def test_a_script_takes_the_paths_that_python_does():
    x = tallow.randn(2, 3)
    for function, *args in [
        (by_class, x),
        (by_identity, x, None),
        (by_identity, x, x, True),
        (in_autocast, x),
        (lambda x: 100**x + x ** x.size(0), x),
        (lambda x: x + hasattr(x, "meta") + isinstance(x.shape, tallow.Size), x),
        (lambda x: x + (x.device.type == "cpu") + x.dtype.is_floating_point, x),
    ]:
        assert_alike(reloaded(function), function, *args)
    with pytest.raises(AssertionError, match="`size` is None"):
        reloaded(by_class)(x, None)


def by_pattern(x):
    match x:
        case [first, *_]:
            return first
        case tallow.Tensor(ndim=2):
            x = x * 2
    match x.size(0), x.size(0) / 2:
        case int(n), float():
            return x * n
    return x


@functools.singledispatch
def dispatched(x):
    return x


dispatched.register(tallow.Tensor, lambda x: -x)
is_plain_tensor = eval("lambda x: type(x) == Tensor", {"Tensor": tallow.Tensor})  # another file's


@pytest.mark.parametrize(
    "function",
    [
        by_pattern,
        lambda x: dispatched(x),
        lambda x: x + is_plain_tensor(x),
        lambda x: x + callable(x) + 2 * callable(x.size(0)),
        lambda x: x + (type(x.shape) is tallow.Size) + 2 * (type(x.size()[1:]) is tallow.Size),
        lambda x: x + (x.__class__ is tallow.Tensor) + 2 * (x.size(0).__class__ is int),
        lambda x: (
            x + isinstance(tallow.split(x, 1), tallow.Size) + 2 * isinstance(x.ndim > 1, bool)
        ),
        lambda x: x + isinstance(x.dtype, tallow.dtype) + 2 * isinstance(x.ndim / 2, float),
        lambda x: x + hasattr(x.size(0), "__len__") + 2 * hasattr(x.size(0), "shape"),
        lambda x: x + hasattr(x, "node") + 2 * hasattr(x, "__call__"),  # noqa: B004
        lambda x, scale=2.0: x + isinstance(scale, float),
    ],
)
def test_a_script_sees_the_classes_that_python_does(function):
    assert_alike(reloaded(function), function, tallow.randn(2, 3))


def test_a_script_knows_its_parameters():
    class Asking(nn.Linear):
        def forward(self, x):
            return x + isinstance(self.weight, nn.Parameter) + 2 * (self.bias is not None)

    model = Asking(1, 1)
    assert_alike(reloaded(jit.script(model)), model, tallow.ones(1))


def masked(batch):
    mask = batch["mask"]
    return batch["x"] if mask is None else batch["x"] * 2


def test_a_script_checks_what_is_told_it():
    x = tallow.ones(2)
    for function, fitting, other in [
        (masked, [{"x": x, "mask": x}], [{"x": x, "mask": None}]),
        (lambda pair: pair[0] + (pair[1] is None), [(x, x)], [(x, None)]),
        (lambda a, b: (lambda xs: a + (xs[0] is xs[-1]))([a, b]), [x, x + 1], [x, x]),
        (lambda a, b: a + (id(a) == id(b)), [x, x + 1], [x, x]),
        (lambda a, b: a + (a is b), [x, x + 1], [x, x]),
    ]:
        loaded = reloaded(function)
        assert_alike(loaded, function, *fitting)
        with pytest.raises(AssertionError, match="expects `is` to be false") as caught:
            loaded(*other)
        assert "test_jit_script.py" in caught.value.__notes__[0]


@pytest.mark.parametrize("draw", [lambda g: g.random(), lambda g: tallow.from_numpy(g.random(2))])
def test_a_script_warns_of_a_private_generator(draw):
    generator = np.random.default_rng(0)
    quiet = warnings.catch_warnings(action="ignore", category=UserWarning)
    with pytest.warns(jit.TracerWarning, match="from call to call") as caught, quiet:
        jit.save(lambda x: x + draw(generator), io.BytesIO())
    assert caught[0].filename == __file__


def by_subclass(x):
    match x:
        case nn.Parameter():
            return -x
    return x


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + isinstance(x, nn.Parameter),
        lambda x: x + (type(x) is nn.Parameter),
        lambda x: x + (x.__class__ is nn.Parameter),
        by_subclass,
    ],
)
def test_a_script_that_asked_about_subclasses_refuses_one(function):
    loaded = reloaded(function)
    assert_alike(loaded, function, tallow.ones(2))
    with pytest.raises(AssertionError, match="a plain Tensor"):
        loaded(nn.Parameter(tallow.ones(2)))


def test_a_script_that_matched_any_tensor_takes_a_subclass():
    assert_alike(reloaded(by_pattern), by_pattern, nn.Parameter(tallow.ones(2, 3)))


def test_a_script_with_too_many_paths_is_refused_early():
    runs = []

    def function(x):
        runs.append(x)
        for limit in range(40):
            x = x + 1 if x.size(0) > limit else x
        return x

    with pytest.raises(TraceError, match=r"(?s)too many paths.*> limit"):
        jit.save(function, io.BytesIO())
    assert len(runs) < 12


def test_a_script_leaves_other_trace_functions_in_step():
    depths, in_thread = [0], []

    def debugger(frame, event, arg):
        depths.append(depths[-1] + {"call": 1, "return": -1}.get(event, 0))
        return debugger

    def function(x):
        thread = threading.Thread(target=lambda: in_thread.append(sys.gettrace()))
        thread.start()
        thread.join()
        return x

    outer = sys.gettrace()
    sys.settrace(debugger)
    try:
        saved(function)
        restored = sys.gettrace()
    finally:
        sys.settrace(outer)
    assert restored is debugger and depths[-1] == 0 < max(depths)
    assert in_thread and not any(hasattr(each, "__self__") for each in in_thread)


def test_a_script_counts_what_it_unpacks():
    def function(x):
        rows, _ = x.shape
        return x * rows

    with pytest.raises(AssertionError, match="expected 2 values"):
        reloaded(function)(tallow.ones(2, 3, 4))


def test_a_script_warns_of_is_in_code_without_source():
    quiet = warnings.catch_warnings(action="ignore", category=UserWarning)
    with pytest.warns(jit.TracerWarning, match="Without its source"), quiet:
        jit.save(eval("lambda a, b: a + (a is b)"), io.BytesIO())


def by_dtype(x):
    dtype = x.dtype
    return x + (dtype is tallow.float32)


def by_shape(x):
    match x.shape:
        case (_, _):
            return x
    return -x


def shrinking(x):
    while x.size(0) > 4:
        x = x[::2]
    return x


def replacing(x):
    x.data = x * 2
    return x


def forgiving(x):
    try:
        return x * len(range(x.size(0)))
    except TypeError:
        return x


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        (by_dtype, "compare the dtype with =="),
        (by_shape, r"(?s)`match` on a sequence.*match x.shape"),
        (shrinking, r"(?s)count is not fixed.*while x.size"),
        (replacing, "cannot set .data"),
        (forgiving, r"(?s)integer.*range"),
        (lambda x: x + ((x.ndim > 1) is True), "compare the bool with =="),
        (lambda x: x + ("cpu" in str(x.device)), "text only for a message"),
        (lambda x: x + isinstance(x, tallow.FloatTensor), "such as FloatTensor"),
        (lambda x: x + (x.dtype is tallow.float32), "compare the dtype with =="),
        (lambda x: x + (x.dtype in {tallow.float32}), "a set or a dict"),
        (lambda x: x + {2: 1}.get(x.size(0), 0), "a set or a dict"),
        (lambda x: x + x.nbytes, "cannot read .nbytes"),
    ],
)
def test_what_a_script_cannot_follow_is_refused(function, complaint):
    with pytest.raises(TraceError, match=complaint):
        jit.save(function, io.BytesIO())


def test_a_script_keeps_no_grad():
    def function(x):
        with tallow.no_grad():
            frozen = x * 3
        return (frozen + x).sum()

    x = tallow.ones(1, requires_grad=True)
    with tallow.no_grad():
        loaded = reloaded(function)
    loaded(x).backward()
    assert x.grad.item() == 1


def test_a_script_runs_the_outermost_modules_hooks():
    model = nn.Sequential(nn.Linear(3, 3))
    model.register_forward_pre_hook(lambda module, args: args[0] + 1)
    model.register_forward_hook(lambda module, args, result: result * 2)
    assert_alike(reloaded(jit.script(model)), model, tallow.randn(2, 3))


def test_a_script_has_both_modes():
    model = Net()
    loaded = reloaded(jit.script(model))
    for mode in (True, False, True):
        assert_alike(loaded.train(mode), model.train(mode), image(4))
    assert_close(loaded.state_dict(), model.state_dict())


def test_a_model_that_is_scripted_for_evaluation_is_saved_so():
    model = Net()
    script = jit.script(model.eval())
    model.train()
    loaded = reloaded(script)
    assert model.training and model.features[1].training
    assert_alike(loaded, model.eval(), image(4))


def test_a_script_of_a_function_or_of_one_layer(tmp_path):
    @jit.script
    def function(x, y):
        return tallow.where(x > y, x, y).max(0).values

    with pytest.warns(UserWarning, match="not TorchScript"):
        function.save(tmp_path / "f.pt")
    assert_alike(jit.load(tmp_path / "f.pt"), function, *tallow.randn(2, 4, 3))
    layer = jit.script(nn.MultiheadAttention(4, 2))
    assert_alike(reloaded(layer), layer, *tallow.randn(3, 5, 2, 4))
    layer = jit.script(nn.Transformer(4, 2, 1, 1, 6).eval())
    assert_alike(reloaded(layer), layer, *tallow.randn(2, 5, 2, 4))


def test_a_script_with_a_loop_needs_an_example():
    class Loop(nn.Module):
        def forward(self, x):
            return sum(x[:, i] for i in range(x.size(1)))

    with pytest.raises(TraceError, match=r"(?s)range\(x.size\(1\)\).*example_inputs"):
        jit.script(Loop()).save_to_buffer()
    model = jit.script(Loop(), example_inputs=[(tallow.ones(2, 3),)])
    assert_alike(reloaded(model), model, tallow.randn(4, 3))


def test_scripting_leaves_a_model_as_it_was():
    class Remembering(nn.Module):
        def forward(self, x):
            self.last = x
            self.all.append(x)
            return x

    model = jit.script(Remembering())
    model.all = []
    with pytest.raises(TraceError, match="sets its attribute 'last'"):
        model.save_to_buffer()
    assert model.all == [] and not hasattr(model, "last") and not hasattr(nn.ReLU(), "save")
    assert isinstance.__module__ == "builtins" and "int" not in globals()
    assert hasattr(pickle.loads(pickle.dumps(jit.script(nn.ReLU()))), "save")


# Built-in functions

BUILT_IN = {
    name: getattr(builtins, name) for name in ("len", "min", "max", "isinstance", "callable")
}
CAPTURES = [lambda f: jit.trace(f, tallow.ones(2), check_trace=False), saved]


@pytest.mark.parametrize("capture", CAPTURES)
def test_a_built_in_that_is_taken_during_a_trace_passes_for_the_real_one(capture):
    kept = {}

    def interrupted(x):
        kept.update({name: getattr(builtins, name) for name in BUILT_IN})
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        capture(interrupted)
    assert all(getattr(builtins, name) is plain for name, plain in BUILT_IN.items())
    assert kept == BUILT_IN and not jit.is_tracing()
    assert pickle.loads(pickle.dumps(kept))["max"] is max
    holder = type("Holder", (), kept)()
    assert (holder.max(1, 2), holder.len("abc"), holder.min.__name__) == (2, 3, "min")


def test_a_trace_and_a_script_on_two_threads_leave_the_built_ins_alone():
    is_scripting, has_traced = threading.Event(), threading.Event()

    def scripted(x):
        is_scripting.set()
        has_traced.wait(10)
        return x

    def traced(x):
        thread.start()
        is_scripting.wait(0.2)  # which it must not be yet
        return x

    thread = threading.Thread(target=saved, args=(scripted,))
    CAPTURES[0](traced)
    has_traced.set()
    thread.join()
    assert is_scripting.is_set()
    assert all(getattr(builtins, name) is plain for name, plain in BUILT_IN.items())

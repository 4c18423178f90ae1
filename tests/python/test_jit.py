"""jit.trace, jit.script, and the files that they save."""

import builtins
import collections
import copy
import functools
import io
import json
import logging
import math
import pickle
import sys
import threading
import warnings
import zipfile

import numpy as np
import pytest

import tallow
from operators import ROWS
from operators.row import Holds
from tallow import jit, nn, safetensors
from tallow._capture import TraceError
from tallow._files import FormatError
from tallow.jit import _files
from tallow.nn import functional as F
from tallow.testing import assert_close

pytestmark = pytest.mark.filterwarnings("error")

Found = collections.namedtuple("Found", "scores best")


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(True)
        )
        self.head, self.twin = nn.Linear(4, 4), nn.Linear(4, 4)
        self.twin.weight, self.head.type = self.head.weight, "a label"
        self.offset = tallow.tensor([1.0, 2, 3, 4])

    def forward(self, x):
        y = self.features(x) * 2
        y[:, :3] += x
        batch, channels, height, width = y.shape
        y = F.interpolate(y, (height // 2, math.ceil(width / 3))).view(batch, channels, -1).mean(2)
        scores = self.twin(F.dropout(self.head(y), 0.5, self.training)) + self.offset
        return {"found": Found(scores * tallow.tensor(2.0), scores.argmax(1)), "batch": batch}

    @jit.export
    def embed(self, x):
        return self.features(x).sum((2, 3))


def image(batch=2, height=6, width=6):
    return tallow.randn(batch, 3, height, width)


def saved(module, **options):
    with pytest.warns(UserWarning, match="not TorchScript") as caught:
        contents = jit.ScriptModule.save_to_buffer(module, **options)
    assert caught[0].filename == __file__
    return contents


def reloaded(module):
    return jit.load(io.BytesIO(saved(module)))


def assert_alike(ours, theirs, *args, **kwargs):
    results = []
    for each in (ours, theirs):
        tallow.manual_seed(0)
        results.append(each(*copy.deepcopy(args), **kwargs))
    assert_close(*results)


@pytest.mark.parametrize("convert", [lambda m: jit.trace(m, image()), jit.script])
def test_a_saved_module_runs_at_other_sizes_with_the_same_state(convert, tmp_path):
    model = Net().eval()
    with pytest.warns(UserWarning, match="not TorchScript"):
        convert(model).save(tmp_path / "m.pt", _extra_files={"note": "größe", "empty": b""})
    extra = {"note": "", "empty": "", "absent": "kept"}
    loaded = jit.load(tmp_path / "m.pt", "cpu", extra)
    assert extra == {"note": "größe".encode(), "empty": b"", "absent": "kept"}
    assert_alike(loaded, model, image(5, 9, 14))
    assert loaded(x=image(5))["found"].best.shape == (5,)
    assert_close(loaded.state_dict(), model.state_dict())
    assert loaded.twin.weight is loaded.head.weight and not loaded.training
    assert isinstance(loaded, jit.ScriptModule) and isinstance(loaded.features[0], nn.Conv2d)
    assert_alike(reloaded(copy.deepcopy(loaded).double()), model.double(), image().double())


def test_defaults_for_old_pickles_do_not_hide_the_members_of_a_saved_layer():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.attention = nn.MultiheadAttention(4, 2, kdim=3, vdim=3)
            self.encoder = nn.TransformerEncoderLayer(4, 2, 6, activation=nn.Tanh())

        def forward(self, x):
            return self.encoder(self.attention(x, x[..., :3], x[..., :3])[0])

    model, x = Model().eval(), tallow.randn(5, 2, 4)
    for module in (jit.script(model), jit.trace(model, x)):
        loaded = reloaded(module)
        assert_alike(loaded, model, x)
        assert_alike(loaded.encoder, model.encoder, x)


def test_a_trace_shares_state_and_trains_like_the_model():
    model, x = Net(), image(4)
    traced, twin = jit.trace(model, image()), copy.deepcopy(model)
    for each in (traced, twin):
        tallow.manual_seed(0)
        each(x)["found"].scores.square().sum().backward()
    assert_close([p.grad for p in model.parameters()], [p.grad for p in twin.parameters()])
    assert_close(model.state_dict(), twin.state_dict())
    assert "conv2d(input=%x, weight=self.features.0.weight" in traced.code


def test_every_operator_is_replayed():
    refused = set()
    for row in ROWS:
        dtype = row.dtypes[0]

        def tensors(row=row, dtype=dtype):
            return [each.detach() for each in row.tensors(tallow, dtype)]

        if not row.data or isinstance(row.expected, Holds):
            continue
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                traced = jit.trace(
                    lambda *xs, row=row: row.run(tallow, xs), tensors(), check_trace=False
                )
                traced = jit.load(io.BytesIO(traced.save_to_buffer()))
        except TraceError as error:
            refused.add(str(error).split("\n")[0].removeprefix("a trace cannot hold "))
            continue
        tallow.manual_seed(0)
        assert_close(traced(*tensors()), row.run(tallow, tensors()), equal_nan=True, msg=row.id)
    reasons = ("_step", "unscale_", "NumPy computes", "that has elements")
    assert all(reason.endswith(reasons) for reason in refused), refused


def test_writes_to_inputs_and_to_state_are_kept():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", tallow.zeros(2))

        def forward(self, x):
            self.total[1:] += x.sum()
            x.t()[0] = self.total[1]
            return self.total * 1

    model = Counter()
    traced = reloaded(jit.trace(model, tallow.ones(1, 2)))
    ours, theirs = tallow.ones(3, 2), tallow.ones(3, 2)
    for _ in range(2):
        assert_close((traced(ours), ours, traced.total), (model(theirs), theirs, model.total))


@pytest.mark.parametrize(
    ("function", "shape", "complaint"),
    [
        (lambda x: x / int(x.size(0)), (5, 3), "5 == 2 would be true"),
        (lambda x: x if x.size(1) > 2 else -x, (2, 1), "1 > 2 would be true"),
        (lambda x: sum(x), (5, 3), "gives 5 tensors"),
        (lambda x: x if x.dim() == 2 else -x, (3,), "has 1 dimensions"),
        (lambda x: x if x.ndim == 2 else -x, (3,), "has 1 dimensions"),
    ],
)
def test_a_trace_refuses_sizes_that_it_does_not_hold_for(function, shape, complaint):
    traced = reloaded(jit.trace(function, tallow.randn(2, 3)))
    assert_alike(traced, function, tallow.randn(2, 3))
    with pytest.raises(TraceError, match=complaint) as caught:
        traced(tallow.randn(shape))
    assert "test_jit.py" in "".join([str(caught.value), *getattr(caught.value, "__notes__", ())])


def key_of(x):
    label = "x".join(str(n) for n in x.shape)
    return label


TABLE = {"2": 5, "2x3": 5, "(2, 3)": 5}
STEERED_BY_TEXT = [
    lambda x: x * TABLE.get(str(x.size(0)), 1),
    lambda x: x * TABLE.get(f"{x.size(0)}x{x.size(1):d}", 1),
    lambda x: x * TABLE.get("%s" % x.size(0), 1),  # noqa: UP031
    lambda x: x * TABLE.get("x".join(map(format, x.shape)), 1),
    lambda x: x * eval(repr(x.size(0))),
    lambda x: x * ("2" in str(x.shape)),
]


@pytest.mark.parametrize("function", [*STEERED_BY_TEXT, lambda x: x * TABLE.get(key_of(x), 1)])
def test_a_size_that_becomes_text_names_the_line(function):
    line = function.__code__.co_firstlineno
    line = line if function in STEERED_BY_TEXT else key_of.__code__.co_firstlineno + 1
    with pytest.warns(jit.TracerWarning, match="turned into text") as caught:
        jit.trace(function, tallow.ones(2, 3))
    assert (caught[0].filename, caught[0].lineno) == (__file__, line)
    with pytest.raises(TraceError, match=f"test_jit.py., line {line}"):
        jit.save(function, io.BytesIO())


def described(x):
    return f"{x.shape} of {x.dtype}"


def shape_check(holds, message):
    if not holds:
        raise ValueError(message)


def talkative(x):
    shape_check(x.size(1) == 3, f"got {x.shape}")
    print("input:", x.shape, described(x), x.is_contiguous())
    message = f"{x.size(0):4d} rows, {x.size(1) / 3:.2f} triples"
    message += f" of {x.size(1)}"
    logging.getLogger("model").warning("%s: %s", message.strip(), x.shape)
    sys.stdout.write("{} ".format(x.size(0)) + str(x.size(1)))  # noqa: UP032
    tallow._assert(x.size(1) == 3, f"got {x.size(1)} columns")
    if jit.is_tracing():
        print("%d rows" % x.size(0), "x".join(str(n) for n in x.shape))  # noqa: UP031
    return x + 1


def test_a_size_that_only_goes_to_a_message_is_not_baked_in(capsys, caplog):
    traced = jit.trace(talkative, tallow.ones(2, 3), check_trace=False)
    assert "Size([2, 3])" in capsys.readouterr().out and "2 rows, 1.00" in caplog.text
    for module in traced, reloaded(talkative):
        assert_alike(module, talkative, tallow.randn(3, 5).double().t())


WITHOUT_SOURCE = """
def function(x, mask=None):
    assert x.size(1) == 3, f"got {x.shape}"
    if x.size(0) > 9:
        raise ValueError("got {}".format(x.shape))
    print("input:", x.shape)
    logging.getLogger("model").debug(
        f"{x.size(0)} rows"
    )
    if mask is not None or logging.root is None:
        x = x * mask
    return x + 1
"""


def test_messages_and_tests_for_none_need_no_source():
    names = {"logging": logging, "TABLE": TABLE, "__name__": "typed_in"}
    exec(compile(WITHOUT_SOURCE, "<typed in>", "exec"), names)
    function = names["function"]
    for module in jit.trace(function, tallow.ones(2, 3)), reloaded(function):
        assert_alike(module, function, tallow.randn(5, 3))
    for statement in "x *= TABLE[str(n)]", "x.mul_(TABLE[str(n)] + bool(logging.debug))":
        text = f"def function(x):\n n = x.size(0)\n {statement}\n print(n)\n return x"
        exec(compile(text, "<typed in>", "exec"), names)
        with pytest.warns(jit.TracerWarning, match="turned into text"):
            jit.trace(names["function"], tallow.ones(2, 3))
    text = "lambda xs: (lambda mask: xs[0] + (mask is None))(xs[1])"
    loaded, x = reloaded(eval(compile(text, "<typed in>", "eval"))), tallow.ones(1)
    assert loaded([x, x]).item() == 1
    with pytest.raises(AssertionError, match="expects `is` to be false"):
        loaded([x, None])


def after_write(make):
    def function(x):
        x = x + 1
        made = make(x)
        made.mul_(2)
        return x

    return function


def before_write(x):
    y = x.sin()
    flat = y.t().flatten()
    y.zero_()
    return flat


def view_if_possible(x):
    try:
        return (lambda: x.view(-1))()
    except RuntimeError:
        return -x


TRANSPOSED, ROW = tallow.randn(3, 2).t(), tallow.randn(1, 3)


@pytest.mark.parametrize(
    ("function", "other", "complaint"),
    [
        (lambda x: x if x.is_contiguous() else -x, TRANSPOSED, r"is_contiguous\(\) being True"),
        (lambda x: x if x.t().is_contiguous() else -x, ROW, r"is_contiguous\(\) being False"),
        (lambda x: x * x.stride(1), TRANSPOSED, r"stride\(\) being 1"),
        (lambda x: x * x.stride()[0], tallow.ones(2, 4), r"stride\(\) being \(3, 1\)"),
        (lambda x: x + x.storage_offset(), tallow.ones(3, 3)[1:], r"offset\(\) being 0"),
        (lambda x: x.as_strided([2], [1]) * 1, TRANSPOSED, r"is_contiguous\(\) being True"),
        (after_write(lambda x: x.t().reshape(-1)), ROW, r"reshape\(\) giving a copy"),
        (after_write(lambda x: x.t().contiguous()[0]), ROW, r"contiguous\(\) giving a copy"),
        (after_write(lambda x: x.flatten()), TRANSPOSED, r"flatten\(\) giving a view"),
        (after_write(lambda x: x[:, :2].ravel()), ROW, r"ravel\(\) giving a copy"),
        (after_write(lambda x: x.float()), ROW.double(), r"to\(\) giving a view"),
        (after_write(lambda x: x.to(tallow.float64)), ROW.double(), r"to\(\) giving a copy"),
        (after_write(lambda x: x.sum_to_size(1, 3)), ROW, r"size\(\) giving a copy"),
        (view_if_possible, TRANSPOSED, r"view\(\) being possible"),
        (before_write, ROW, r"flatten\(\) giving a copy"),
        (lambda x: x.reshape(-1).zero_(), TRANSPOSED, r"reshape\(\) giving a view"),
    ],
)
def test_a_trace_refuses_layouts_that_it_does_not_hold_for(function, other, complaint):
    traced = reloaded(jit.trace(function, tallow.randn(2, 3)))
    assert_alike(traced, function, tallow.randn(5, 3))
    with pytest.raises(TraceError, match=complaint) as caught:
        traced(other)
    assert "test_jit.py" in caught.value.__notes__[0]


def test_an_error_that_the_model_caught_in_the_trace_warns():
    with pytest.warns(jit.TracerWarning, match="caught an operator's error") as caught:
        jit.trace(view_if_possible, TRANSPOSED)
    assert caught[0].lineno == view_if_possible.__code__.co_firstlineno + 2


def test_layouts_and_writes_that_cannot_matter_are_free():
    def function(x):
        if not x.is_contiguous():
            x = x.contiguous()
        y = x.sin().t()
        z = y.reshape(-1).relu_().view(y.shape)
        part = x.cos()[:, 1:].mul_(2)
        return z, part * part.stride(0)

    traced = reloaded(jit.trace(function, tallow.randn(2, 3)))
    for other in TRANSPOSED, ROW:
        assert_alike(traced, function, other)


def test_a_trace_warns_of_another_dtype_if_python_looked_at_it():
    def function(x):
        return x / 255 if x.dtype == tallow.uint8 else x

    traced = reloaded(jit.trace(function, tallow.ones(2)))
    with pytest.warns(jit.TracerWarning, match="is now tallow.uint8") as caught:
        traced(tallow.ones(2).byte())
    assert caught[0].lineno == function.__code__.co_firstlineno + 1
    traced = jit.trace(lambda x: x if x.is_floating_point() else x / 255, tallow.ones(2))
    assert traced(tallow.ones(2).double()).tolist() == [1, 1]
    with pytest.warns(jit.TracerWarning, match="is now tallow.uint8"):
        traced(tallow.ones(2).byte())


def test_a_trace_that_writes_to_an_input_refuses_one_that_overlaps():
    def function(x, y):
        return x.mul_(2) + y

    traced, both = jit.trace(function, (tallow.ones(2), tallow.ones(2))), tallow.ones(3, 2)
    assert traced(both[:, 0], both[:, 1]).tolist() == [3, 3, 3]
    with pytest.raises(TraceError, match="`x`, which shares memory with `y`"):
        traced(both[0], both[:2, 1])


def test_arguments_of_a_trace():
    def function(pair, scale, *, shift):
        return pair["a"] * scale - pair["b"][0] + shift

    x = tallow.randn(3)
    given = {"shift": x, "scale": 2, "pair": {"a": x, "b": [x]}}
    traced = reloaded(jit.trace(function, example_kwarg_inputs=given))
    assert_alike(traced, function, {"b": [x + 1], "a": tallow.randn(2, 3)}, 2, shift=x.sin())
    with pytest.raises(TraceError, match="`scale` differs"):
        traced(**given | {"scale": 3})
    with pytest.raises(TypeError, match=r"takes \(pair, scale, shift\)"):
        traced(x)
    with pytest.raises(TypeError, match="cannot look inside a object"):
        jit.trace(lambda x: object(), x)


def test_several_methods():
    model, x = Net().eval(), image()
    for module in (jit.trace_module(model, {"forward": x, "embed": x}), jit.script(model)):
        assert_alike(reloaded(module).embed, model.embed, image(3, 4, 5))


def test_the_check_warns_of_another_path():
    def function(x):
        return x if x.sum() > 0 else -x

    with pytest.warns(jit.TracerWarning) as caught:
        jit.trace(function, tallow.ones(2), check_inputs=[(-tallow.ones(2),)])
    assert ["read into Python" in str(each.message) for each in caught] == [True, False]


def test_a_custom_backward_is_never_replaced_by_another():
    class Reversed(tallow.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.view_as(x))
        backward = staticmethod(lambda ctx, grad: -grad)

    x = tallow.ones(2, requires_grad=True)
    result = jit.trace(lambda x: Reversed.apply(x) * 2, x)(x)
    assert result.tolist() == [2, 2]
    with pytest.raises(TraceError, match="Reversed.backward"):
        result.sum().backward()


def with_frozen_part(x):
    with tallow.no_grad():
        frozen = x * 3
        with tallow.enable_grad():
            thawed = x * x
    return frozen * x + thawed + tallow.no_grad()(tallow.exp)(x) * x


def rounded_in_place(x):
    y = x * 3
    row = y[0]
    with tallow.set_grad_enabled(False):
        y[:, 1:].round_()
        half = row / 2
    return y * y + row * half


def clamped_through_data(x):
    y = x * 3
    y.data.clamp_(-1, 1)
    y.detach()[0] *= 2
    return y * y


def checkpointed(x):
    return tallow.utils.checkpoint.checkpoint(tallow.sin, x * 2, use_reentrant=True) * x


@pytest.mark.parametrize("mode", [tallow.enable_grad, tallow.no_grad])
@pytest.mark.parametrize(
    "function", [with_frozen_part, rounded_in_place, clamped_through_data, checkpointed]
)
def test_a_trace_stops_the_gradients_that_the_model_does(function, mode):
    with mode(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*checkpoint")
        traced = reloaded(jit.trace(function, tallow.randn(2, 3, requires_grad=True)))
    x = tallow.randn(4, 5, requires_grad=True)
    results = []
    for each in (traced, function):
        x.grad, y = None, each(x)
        y.sum().backward()
        results.append((y, x.grad))
    assert_close(*results)


def test_a_traced_weight_that_is_clipped_under_no_grad_still_trains():
    class Clipped(nn.Linear):
        def forward(self, x):
            with tallow.no_grad():
                self.weight.clamp_(-0.1, 0.1)
            return super().forward(x)

    model = Clipped(2, 1)
    traced = jit.trace(model, tallow.ones(1, 2))
    nn.init.ones_(model.weight)
    traced(tallow.ones(3, 2)).sum().backward()
    assert_close(
        (model.weight, model.weight.grad), tuple(tallow.tensor([[[0.1] * 2], [[3.0] * 2]]))
    )


def test_autocast_is_part_of_a_trace():
    layer = nn.Linear(3, 3)
    function = tallow.autocast("cpu")(lambda x: layer(x))
    assert (
        reloaded(jit.trace(function, tallow.randn(2, 3)))(tallow.randn(4, 3)).dtype
        == tallow.bfloat16
    )


def test_is_tracing():
    seen = []
    jit.trace(lambda x: seen.append(jit.is_tracing()) or x, tallow.ones(1))
    assert seen == [True, False] and not jit.is_tracing()


# Scripts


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
        assert "test_jit.py" in caught.value.__notes__[0]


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


# Files


def edited(contents, edit, **changes):
    """With a right checksum."""
    tensors = safetensors.read_tensors(io.BytesIO(contents))
    metadata = safetensors._read_header(io.BytesIO(contents))["__metadata__"]
    text = edit(metadata["module"])
    assert changes or text != metadata["module"]
    metadata |= {"module": text, "crc32": _files._checksum(text, tensors)} | changes
    return safetensors._serialized(tensors, metadata)


def archive(*names):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as file:
        for name in names:
            file.writestr(f"model/{name}", "")
    return stream.getvalue()


def test_other_files_and_damaged_ones_get_a_clear_message():
    traced, script = saved(jit.trace(Net().eval(), image())), saved(jit.script(Net()))
    for contents, complaint in [
        (archive("data.pkl", "constants.pkl"), "it is TorchScript"),
        (archive("data.pkl"), "it is a checkpoint"),
        (safetensors._serialized({"x": tallow.ones(1)}, None), "only tensors"),
        (b"", "it is empty"),
        (traced[:-5], "truncated"),
        (traced[:-5] + b"12345", "checksum"),
        (traced.replace(b"conv2d", b"conv3d"), "checksum"),
        (edited(traced, str, version="2"), "version '2'"),
        (edited(traced, lambda text: text[:-9]), "damaged"),
        (edited(traced, lambda text: "[" * 10**5), "damaged"),
        (edited(traced, lambda text: text.replace('puts":1', 'puts":65536')), "too many outputs"),
        (edited(traced, lambda text: text.replace('"conv2d"', '"load_module"')), "no operator"),
        (edited(traced, lambda text: text.replace('{"value":0}', '{"value":900}')), "damaged"),
        (edited(traced, lambda text: text.replace('["features.0.w', '["__class__.w')), "damaged"),
        (edited(traced, lambda text: text.replace('"Conv2d","s', '"DataParallel","s')), "damaged"),
        (edited(script, lambda text: text.replace("F.dropout", "tallow.load")), "no function"),
        (edited(script, lambda text: text.replace("Tensor.view", "Tensor.apply_")), "no function"),
    ]:
        with pytest.raises(FormatError, match=complaint):
            jit.load(io.BytesIO(contents))


def test_a_script_reads_only_a_tensors_plain_attributes():
    contents = edited(saved(jit.script(Net())), lambda text: text.replace('"shape"', '"__class__"'))
    with pytest.raises(TypeError, match="cannot read .__class__"):
        jit.load(io.BytesIO(contents))(image())


def test_any_item_of_the_description_may_be_wrong():
    contents = saved(jit.trace(nn.Sequential(nn.Linear(2, 2)), tallow.ones(1, 2)))
    whole = json.loads(safetensors._read_header(io.BytesIO(contents))["__metadata__"]["module"])

    def variants(tree):
        yield from (x for x in (None, -7, "x", [], {"value": 99}) if x != tree)
        for key in (
            tree if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ()
        ):
            for variant in variants(tree[key]):
                twin = copy.copy(tree)
                twin[key] = variant
                yield twin

    refusals = 0
    for variant in variants(whole):
        try:
            jit.load(io.BytesIO(edited(contents, lambda _, x=variant: json.dumps(x))))
        except FormatError:
            refusals += 1
    assert refusals > 200

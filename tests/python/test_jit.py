"""jit.trace, and what its modules have in common with scripts."""

import copy
import io
import logging
import sys
import warnings

import pytest

import tallow
from jit_models import Net, assert_alike, image, reloaded
from operators import ROWS
from operators.row import Holds
from tallow import jit, nn
from tallow._capture import TraceError
from tallow.testing import assert_close

pytestmark = pytest.mark.filterwarnings("error")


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

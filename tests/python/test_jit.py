"""jit.trace, jit.script, and the files that they save."""

import builtins
import collections
import copy
import io
import json
import math
import pickle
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


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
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

BUILT_IN = {name: getattr(builtins, name) for name in ("len", "min", "max", "isinstance")}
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

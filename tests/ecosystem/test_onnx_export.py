"""onnx.export: its arguments, its files, and that a trace never lies."""

import concurrent.futures
import dataclasses
import io
import linecache
import logging
import math
import os
import random
import re
import warnings

import numpy as np
import onnx
import pytest
from exporting import assert_exports, assert_runs_alike, session_of

import tallow
from tallow import nn
from tallow.export import Dim
from tallow.jit import TracerWarning
from tallow.nn import functional as F
from tallow.onnx import OnnxExporterError, TrainingMode, export

pytestmark = pytest.mark.filterwarnings("error")

IMAGE, OTHERS = (2, 4, 8, 6), [(3, 4, 12, 10), (1, 4, 7, 9)]


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def classifier():
    tallow.manual_seed(0)
    layers = [nn.Conv2d(4, 64, 3), nn.BatchNorm2d(64), nn.ReLU(inplace=True), nn.Dropout()]
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 5))
    model(tallow.randn(IMAGE))
    return model.eval()


def shape_of(info):
    return [dim.dim_param or dim.dim_value for dim in info.type.tensor_type.shape.dim]


def blamed_lines(error):
    places = re.findall(r'File "(.*)", line (\d+)', str(error))
    return [linecache.getline(file, int(line)) for file, line in places]


def test_a_plain_network_gives_plain_nodes_and_its_own_names():
    graph = assert_exports(classifier(), IMAGE, *OTHERS).graph
    kinds = "Conv BatchNormalization Relu GlobalAveragePool Flatten Gemm"
    assert [node.op_type for node in graph.node] == kinds.split()
    assert graph.node[0].name == "/0/Conv"
    assert {x.name for x in graph.initializer} == set(classifier().state_dict()) - {
        "1.num_batches_tracked"
    }
    assert shape_of(graph.output[0]) == [shape_of(graph.input[0])[0], 5]


# Sizes


def same_padding(x):
    pads = [max((math.ceil(n / 2) - 1) * 2 + 3 - n, 0) for n in x.shape[-2:]]
    return F.max_pool2d(F.pad(x, [n for p in pads[::-1] for n in (p // 2, p - p // 2)]), 3, 2)


def shuffle(x):
    batch, channels, height, width = x.size()
    groups = x.view(batch, 2, int(channels) // 2, height, width)
    return groups.transpose(1, 2).contiguous().view(batch, -1, height, width)


def grid(x):
    rows, columns = tallow.meshgrid(*map(tallow.arange, x.shape[2:]), indexing="ij")
    return x + rows / x.size(2) - columns * x.size(3) ** -0.5 + x.new_full((x.size(3),), x.size(2))


def write_views(x):
    y = x.clone()
    early = y[:, 1]
    y[:, :2, 1:-1] *= 2
    y.transpose(2, 3)[:, 3].add_(1).relu_()
    y.view(len(y), -1)[:, ::3] = -1
    y.chunk(2, 1)[1].sigmoid_()
    y.detach()[y > 1] = 0.5
    y.data[-1, :, :, -1] = early[0, :, 0]
    return y, early


def write_input(x):
    flat = x.flatten(1)
    x.unsqueeze_(0).mul_(2)
    return flat + 0


def write_out(x):
    y, z = tallow.zeros_like(x), tallow.empty(0)
    tallow.exp(x[:, 0], out=y[:, 1])
    tallow.var(x, 1, out=z)
    return y, z


def filled_by_numpy(x):
    scale, array = tallow.zeros(4), np.ones(4, "f4")
    scale.numpy()[1] = 3
    shared = tallow.from_numpy(array)
    x = x * shared[:, None, None]
    array[2] = 5
    return x + (scale + shared)[:, None, None]


def on_a_thread(x):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: x.sin().view(x.size(0), -1)).result() + 1


def talkative(x):
    message = f"got {x.shape}, or {x.numel():,} elements"
    print(message, "of which %d are rows" % x.size(2))  # noqa: UP031
    logging.getLogger("model").warning("%d images", x.size(0))
    return x if x.is_contiguous() else x.contiguous()


def write_to_a_copy(x):
    y = x.sin().transpose(0, 1)
    y.flatten(0, 1).zero_()
    return y


class Swish(tallow.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * x.sigmoid(), x


FOLLOWED = {
    "size": lambda x: x.view(x.size(0), -1),
    "len": lambda x: x.reshape(len(x), -1) / x.numel(),
    "int or float": lambda x: x * min(x.size(0), 2.5) + min(1, 9 / x.size(2)),
    "whole float": lambda x: x[:, :, : max(2, x.size(0) * 0.25)],
    "rounded": lambda x: x * math.floor(max(1, x.size(2) * 0.12)) + x.size(2) / 3 // 1,
    "float remainder": lambda x: x * (x.size(2) // 0.1) + -x.size(3) % 2.5 + x.size(3) // -0.7,
    "halves": lambda x: x[:, :, : x.size(2) // 2, -(-x.size(3) // 2) :],
    "clamped slice": lambda x: x[:, :, :8].mean(2) * x[:, :, :8].size(2),
    "shape": lambda x: F.interpolate(F.max_pool2d(x, 2), x.shape[-2:], mode="bilinear"),
    "nearest": lambda x: F.interpolate(x[:, :, 1:], size=[2 * n + 1 for n in x.shape[2:]]),
    "scales": lambda x: [F.interpolate(x, None, 0.7, mode) for mode in ("nearest", "bicubic")],
    "whole kernel": lambda x: F.avg_pool2d(x, x.size()[2:]) + F.max_pool2d(x, x.shape[2:]),
    "adaptive": lambda x: (F.adaptive_avg_pool2d(x, (3, 7)), F.adaptive_max_pool2d(x, 2, True)),
    "ceil_mode": lambda x: [
        pool(x, 2, 2, 1, ceil_mode=True) for pool in (F.max_pool2d, F.avg_pool2d)
    ],
    "sizes as a tensor": lambda x: (tallow.tensor(x.shape[2:]), tallow.tensor([x.size(0), 0.5])),
    "size as a result": lambda x: (x, x.size(2) - 10, (x.size(2) - 10) // 3, x.size(3) / 4),
    "top": lambda x: x.flatten(2).topk(min(50, x.size(2) * x.size(3)))[0],
    "mask": lambda x: x[x[:, 0, 0, 0] > 0].flatten(1),
    "tensor as a size": lambda x: x[:, : (x > 0).sum() % 3 + 1],
    "group norm": nn.GroupNorm(2, 4),
    "attention": lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True),
    "harmless test": lambda x: x + 1 if x.numel() > 0 and x.size(0) != 2 else 1 + x,
    "squeeze, then reshape": lambda x: x.mean((2, 3), True).squeeze().reshape(-1, 4),
    "tensor as a count": lambda x: x * tallow.arange((x > 0).sum()).size(0),
    "function": lambda x: sum(Swish.apply(x + 1)),
    "subclass": lambda x: nn.Parameter(x + 1).as_subclass(tallow.Tensor) * tallow.tensor(x),
} | {
    f.__name__: f
    for f in (
        same_padding,
        shuffle,
        grid,
        write_views,
        write_input,
        write_out,
        filled_by_numpy,
        on_a_thread,
        talkative,
    )
}


@pytest.mark.parametrize("name", FOLLOWED)
def test_the_file_follows_the_model_to_other_sizes(name):
    assert_exports(FOLLOWED[name], IMAGE, *OTHERS)


BAKED = {
    "int": lambda x: x / int(x.size(2)),
    "range": lambda x: sum(x[i] for i in range(x.size(0))),
    "iteration": lambda x: tallow.stack([image.sum() for image in x]),
    "math": lambda x: x * math.sqrt(x.size(3)),
    "numpy": lambda x: x * np.sqrt(x.size(3)),
    "list": lambda x: tallow.cat([x] * x.size(0)),
    "branch": lambda x: x * 2 if x.size(2) % 2 else x,
    "far branch": lambda x: x * 2 if x.size(2) > 500 else x,
    "table": lambda x: x * {8: 2}.get(x.size(2), 3),
    "str": lambda x: x * {"8": 2}.get(str(x.size(2)), 3),
    "f-string": lambda x: x * {"16x6": 2}.get(f"{x.size(2)}x{x.size(3)}", 3),
    "eval": lambda x: x * eval(repr(x.size(3))),
    "layout": lambda x: x * 2 if x.transpose(0, 1).is_contiguous() else x,
    "far layout": lambda x: x * 2 if x[:, :, :100].is_contiguous() else x,
    "offset": lambda x: x + x[:, 1].storage_offset(),
    "fraction": lambda x: x * 2 ** (x.size(0) - 2),
    "bound": lambda x: x.long() * min(x.size(0), 2.5),
    "literal": lambda x: x.view(2, 4, 48),
    "assertion": lambda x: x if x.size(3) == 6 else x.view(7, 7, 7, 7),
    "kernel": lambda x: F.avg_pool2d(x, x.size(2) // 2),
    "stride": lambda x: x * x.stride(1),
    "squeeze": lambda x: x.mean((2, 3), True).squeeze(),
    "squeeze one": lambda x: x.squeeze(0),
    "multiple": lambda x: F.interpolate(x, math.ceil(int(x.size(2)) / 32) * 32),
    "both": lambda x: x * 2 if x.size(2) > 40 and x.size(3) > 100 else x,
    "smaller": lambda x: x * 2 if min(x.shape[2:]) > 100 else x,
    "two sizes": lambda x: x * 2 if x.size(3) > 30 * x.size(2) + 200 else x,
    "residue": lambda x: x * 2 if x.size(2) % 11 == 3 else x,
    "features": lambda x: x * 2 if F.max_pool2d(x, 4).flatten(2).size(2) > 90 else x,
    "made": lambda x: x * 2 if (x + tallow.arange(x.size(3))).relu().erf().numel() > 9e3 else x,
    "pieces": lambda x: tallow.stack([part.mean(0) for part in x.split(64)]),
}


@pytest.mark.parametrize("name", BAKED)
def test_a_baked_size_is_an_error_that_names_the_line_and_the_module(name, tmp_path):
    model = nn.Sequential(nn.ReLU(), nn.Sequential(Calls(BAKED[name])))
    with pytest.raises(OnnxExporterError, match=r"module '1.0' \(Calls\)") as caught:
        export(model, tallow.randn(IMAGE), tmp_path / "m.onnx", dynamic_axes={"input": [0, 2, 3]})
    assert f'"{name}": lambda' in blamed_lines(caught.value)[0]
    assert not os.listdir(tmp_path)
    assert_exports(model, IMAGE)


def test_a_write_to_a_copy_that_is_a_view_at_size_1():
    with pytest.raises(OnnxExporterError, match="n=1 is declared possible") as caught:
        export(write_to_a_copy, tallow.randn(IMAGE), dynamic_axes={"x": {0: "n"}})
    assert "y.flatten(0, 1)" in blamed_lines(caught.value)[0]
    assert_exports(write_to_a_copy, IMAGE, (3, 4, 8, 6), dynamic_shapes=({0: Dim("n", min=2)},))


def test_the_layout_of_the_example_must_not_matter():
    def by_layout(x):
        return x if x.is_contiguous() else -x

    x = tallow.randn(IMAGE).contiguous(memory_format=tallow.channels_last)
    with pytest.raises(OnnxExporterError, match="layout of the example") as caught:
        export(by_layout, x)
    assert "x.is_contiguous()" in blamed_lines(caught.value)[0]
    assert export(lambda x: x * 2 if x.is_contiguous() else x + x, x)(x)[0].equal(x * 2)


def test_an_error_that_the_model_catches_is_another_path():
    def pool_if_possible(x):
        try:
            return F.avg_pool2d(x, 4)
        except RuntimeError:
            return x

    with pytest.raises(OnnxExporterError, match="height=1 is declared possible"):
        export(pool_if_possible, tallow.randn(IMAGE), dynamic_axes={"x": {2: "height"}})


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        (lambda x: x * 2 if int(x.size(2)) == 777 else x, "dynamic size is read into Python"),
        (lambda x: x * 2 if str(x.size(2)) == "777" else x, "dynamic size is read into Python"),
        (lambda x: x * 2 if x.size(2) > 10**6 else x, "too large to try"),
    ],
)
def test_a_size_that_cannot_be_shown_harmless_warns(function, complaint):
    with pytest.warns(TracerWarning, match=complaint) as caught:
        export(function, tallow.randn(IMAGE), dynamic_axes={"x": [2]})
    assert (caught[0].filename, caught[0].lineno) == (__file__, function.__code__.co_firstlineno)


def test_trying_other_sizes_leaves_no_sign():
    class Remembering(nn.Module):
        def __init__(self):
            super().__init__()
            self.calls, self.widths, self.ramps = 0, [], {}
            self.total = tallow.zeros(())
            self.register_buffer("last", tallow.zeros(0))

        def forward(self, x):
            self.calls, self.last = self.calls + 1, x
            self.widths.append(x.size(3))
            self.ramps[self.calls] = random.random(), np.random.rand(), tallow.rand(1).item()
            if not tallow.jit.is_tracing():
                self.total += 1
            return x + 1

    def after(**options):
        model = Remembering()
        for seed in (random.seed, np.random.seed, tallow.manual_seed):
            seed(0)
        with warnings.catch_warnings(action="ignore", category=TracerWarning):
            export(model, tallow.ones(IMAGE), **options)
        draws = random.random(), np.random.rand(), tallow.rand(1).item()
        return model.calls, model.widths, model.ramps, model.last.shape, model.total.item(), draws

    assert after(dynamic_axes={"x": [0, 3]}) == after()


def test_bounds_and_multiples_rule_sizes_out():
    shapes = ({2: 2 * Dim("half", max=250)},)
    for name in ("branch", "far branch"):
        proto = assert_exports(BAKED[name], IMAGE, (2, 4, 30, 6), dynamic_shapes=shapes)
        assert shape_of(proto.graph.input[0]) == [2, 4, "2*half", 6]


def test_an_automatic_axis_is_dynamic_if_it_can_be():
    shapes = {"input": [Dim.AUTO, Dim.AUTO, Dim.STATIC, Dim.DYNAMIC]}
    proto = assert_exports(classifier(), IMAGE, (3, 4, 8, 9), dynamic_shapes=shapes)
    assert shape_of(proto.graph.input[0]) == ["x_0", 4, 8, "x_3"]


def test_a_cache_that_is_keyed_by_shape():
    class Cached(nn.Module):
        shape = None

        def forward(self, x):
            if self.shape != x.shape:
                self.shape, self.ramp = x.shape, tallow.arange(x.size(3))
            return x + self.ramp

    model = Cached()
    assert_exports(model, IMAGE, *OTHERS)
    assert {type(size) for size in model.shape} == {int}
    model(tallow.randn(IMAGE))
    assert_exports(model, IMAGE, (5, 4, 8, 6))
    model(tallow.randn(IMAGE))
    with pytest.raises(OnnxExporterError) as caught:
        assert_exports(model, IMAGE, *OTHERS)
    assert "self.shape != x.shape" in blamed_lines(caught.value)[0]


# Ways around the graph


def made_on_a_thread(x):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return x + pool.submit(tallow.randn, 6).result()


class InNumpy(tallow.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return tallow.from_numpy(np.tanh(x.numpy()))


READS = {
    "item": lambda x: x * x.max().item(),
    "truth": lambda x: x if x.sum() > 0 else -x,
    "tolist": lambda x: x + tallow.tensor(x.tolist()),
    "numpy": lambda x: x + tallow.from_numpy(np.sort(x.numpy())),
    "array": lambda x: x + np.exp(x),
    "dlpack": lambda x: x + float(np.from_dlpack(x).sum()),
    "address": lambda x: x + x.data_ptr() % 2,
    "count": lambda x: x * int(len(x[x > 0])),
    "function": InNumpy.apply,
    "thread": made_on_a_thread,
}


@pytest.mark.parametrize("name", READS)
def test_a_value_read_into_python_warns(name):
    with pytest.warns(TracerWarning, match=r"module '0' \(Calls\)") as caught:
        export(nn.Sequential(Calls(READS[name])), tallow.randn(IMAGE))
    assert caught[0].filename == __file__


def gradient(x):
    with tallow.enable_grad():
        return tallow.autograd.grad(x.requires_grad_().sin().sum(), x)


REFUSED = {
    "erfinv: it has no ONNX form": lambda x: x.erfinv(),
    "which NumPy computes": lambda x: tallow.linalg.svd(x)[1],
    "Fourier transform": lambda x: tallow.fft.rfft2(x).real,
    "a complex operator": lambda x: (x * 1j).abs(),
    "a backward pass": gradient,
    "needs opset_version=16": lambda x: F.grid_sample(x, x[..., :2], align_corners=False),
    "name the dimensions": lambda x: (x.flatten() > 0).nonzero().squeeze(),
    "shares its memory": lambda x: tallow.from_numpy(x.numpy()) + 1,
}


@pytest.mark.parametrize("complaint", REFUSED)
def test_what_has_no_form_is_an_error_that_names_the_line_and_the_module(complaint):
    model = nn.Sequential(nn.ReLU(), Calls(REFUSED[complaint]))
    quiet = warnings.catch_warnings(action="ignore", category=TracerWarning)
    with quiet, pytest.raises(OnnxExporterError, match=complaint) as caught:
        export(model, tallow.randn(IMAGE), opset_version=13)
    assert f'File "{__file__}"' in str(caught.value) and "module '1' (Calls)" in str(caught.value)
    assert len is __builtins__["len"] and len.__module__ == "builtins"


def test_what_does_not_depend_on_the_inputs_needs_no_form():
    layer = nn.utils.parametrizations.weight_norm(nn.Linear(6, 6))

    def forward(x):
        x.erfinv()
        return layer(x) @ tallow.linalg.svd(layer.weight.erfinv().nan_to_num())[0].abs()

    model = Calls(forward)
    model.layer = layer
    assert_exports(model, IMAGE, (3, 4, 5, 6))


def test_noise_stays_random():
    session = session_of(export(lambda x: x + tallow.randn(4000), tallow.zeros(1)).model_proto)
    first, second = (session.run(None, {"x": np.zeros(1, "f4")})[0] for _ in range(2))
    assert 0.9 < first.std() < 1.1 and abs(np.corrcoef(first, second)[0, 1]) < 0.1


@pytest.mark.parametrize("draw", [random.random, np.random.rand])
def test_noise_from_outside_warns(draw):
    with pytest.warns(TracerWarning, match="random generator") as caught:
        export(lambda x: x + draw(), tallow.zeros(1))
    assert caught[0].filename == __file__


def test_noise_from_a_private_generator_warns():
    generator = np.random.default_rng(0)
    with pytest.warns(TracerWarning, match="other results in each call") as caught:
        export(lambda x: x + generator.random(), tallow.zeros(1))
    assert caught[0].filename == __file__


def test_state_that_changes_warns():
    model = Calls(lambda x: x * model.count.add_(1))
    model.register_buffer("count", tallow.ones(()))
    with pytest.warns(TracerWarning, match="changes .'count'"):
        assert export(model, tallow.ones(1))(tallow.ones(1))[0].item() == 2


@pytest.mark.parametrize("start", [0, tallow.zeros(1), nn.Buffer(tallow.zeros(1))])
@pytest.mark.parametrize("axes", [{}, {"x": [0]}])
def test_an_attribute_that_carries_state_warns(start, axes):
    def forward(x):
        model.total = model.total + 1
        return x * model.total

    model = Calls(forward)
    model.total = start
    with pytest.warns(TracerWarning, match="changes .'total'"):
        export(model, tallow.ones(2), dynamic_axes=axes)


def test_ties_go_to_the_lower_index_everywhere():
    def select(x):
        scores, corners = x[0].round(), x[1:3].t().round() * 2
        boxes = tallow.cat([corners, corners + 3], 1)
        tops = [scores.topk(k, largest=up)[1] for k in (1, 5, 300) for up in (True, False)]
        return *tops, scores.argsort(descending=True), tallow._C._nms(boxes, scores, 0.1)

    assert_exports(select, (3, 400), (3, 9000))


# Arguments


@dataclasses.dataclass
class Pair:
    left: tallow.Tensor
    right: tallow.Tensor


def nested(pair, images, scale=1.0, *, bias=None):
    total = pair.left + pair.right
    return {"total": total, "more": (images["a"][0] * scale + bias, None, total)}, pair.left


def nested_arguments(batch):
    x = tallow.randn(batch, 3)
    return (Pair(x, x + 1), {"a": [x + 2]}, 2.0), {"bias": tallow.randn(3)}


def test_nested_inputs_and_outputs_and_keywords():
    args, kwargs = nested_arguments(2)
    batch = {0: Dim("batch")}
    shapes = {"pair": [batch, batch], "images": {"a": [batch]}, "scale": None, "bias": None}
    program = export(nested, args, kwargs=kwargs, dynamic_shapes=shapes, output_names=["sum"])
    graph = program.model_proto.graph
    assert [x.name for x in graph.input] == ["pair_0", "pair_1", "images_a_0", "bias"]
    assert [x.name for x in graph.output] == ["sum", "output_1", "output_2", "output_3"]
    args, kwargs = nested_arguments(5)
    assert_runs_alike(session_of(program.model_proto), nested, *args, **kwargs)
    assert program(*args, **kwargs)[3].equal(args[0].left)


def test_the_older_exporters_conventions():
    x, stream = tallow.randn(2, 3), io.BytesIO()
    axes = {"a": {0: "n"}, "b": {0: "m"}, "y": {0: "rows"}}
    names = {"input_names": ["a", "unused", "b"], "output_names": ["y"], "dynamic_axes": axes}
    export(lambda a, u, b=None: a - 2 * b, (x, x, {"b": x}), stream, dynamo=False, **names)
    proto = onnx.load_from_string(stream.getvalue())
    assert shape_of(proto.graph.output[0]) == ["rows", 3]
    assert_runs_alike(session_of(proto), lambda a, b: a - 2 * b, *tallow.randn(2, 4, 3))


def test_modes_are_restored_and_the_model_is_not_trained():
    model = classifier().train()
    model[3].eval()
    state, random_state = [x.clone() for x in model.state_dict().values()], tallow.get_rng_state()
    x = tallow.ones(IMAGE).cumsum(3).sin()
    for mode in (TrainingMode.EVAL, TrainingMode.TRAINING, TrainingMode.PRESERVE):
        program = export(model, x, training=mode, dynamic_axes={"input": [0]})
        assert [each.training for each in model] == [True] * 3 + [False] + [True] * 3
        assert all(map(tallow.equal, state, model.state_dict().values()))
        assert mode is TrainingMode.TRAINING or tallow.get_rng_state().equal(random_state)
        random_state = tallow.get_rng_state()
    assert_runs_alike(session_of(program.model_proto), model, x)


@pytest.mark.parametrize("opset", range(13, onnx.defs.onnx_opset_version() + 1))
def test_every_opset(opset):
    layers = [nn.Hardswish(), nn.GELU(), nn.LayerNorm(6), nn.Upsample(scale_factor=2), classifier()]
    model = nn.Sequential(*layers, Calls(lambda x: x.mean(1) + x.amax(1))).eval()
    proto = export(model, tallow.randn(IMAGE), opset_version=opset).model_proto
    assert proto.opset_import[0].version == opset
    x = tallow.randn(IMAGE)
    if opset <= 25:
        assert_runs_alike(session_of(proto), model, x)
    else:  # which ONNX Runtime may not know yet
        from onnx.reference import ReferenceEvaluator

        [found] = ReferenceEvaluator(proto).run(None, {"input": x.numpy()})
        np.testing.assert_allclose(found, model(x).detach().numpy(), atol=1e-5)


@pytest.mark.parametrize(
    ("options", "error", "complaint"),
    [
        ({"opset_version": 999}, ValueError, "not 13 to"),
        ({"opset_version": 12}, UserWarning, "writing opset 13"),
        ({"input_names": "x"}, TypeError, "list of names"),
        ({"input_names": ["a", "b"]}, ValueError, "there are 1 inputs"),
        ({"input_names": ["a"], "output_names": ["a"]}, ValueError, "must all differ"),
        ({"dynamic_axes": {"x": [4]}}, ValueError, "no axis 4"),
        ({"dynamic_axes": {"y": [0]}}, UserWarning, "dynamic_axes names"),
        ({"dynamic_axes": {"x": {2: "n", 3: "n"}}}, ValueError, "both 8 and 6"),
        ({"dynamic_shapes": ({0: Dim("n", min=3)},)}, ValueError, "has size 2"),
        ({"dynamic_shapes": ({0: 5},)}, ValueError, "says 5"),
        ({"dynamic_shapes": {"y": None}}, ValueError, "does not match"),
        ({"opset": 17}, TypeError, "no argument 'opset'"),
    ],
)
def test_bad_arguments(options, error, complaint):
    with pytest.raises(error, match=complaint):
        export(lambda x: x + 1, tallow.randn(IMAGE), **options)


def test_weights_as_inputs():
    model, x = nn.Linear(3, 2), tallow.randn(1, 3)
    for options, count in ({"export_params": False}, 0), ({"keep_initializers_as_inputs": True}, 2):
        graph = export(model, x, **options).model_proto.graph
        assert [each.name for each in graph.input] == ["input", "weight", "bias"]
        assert len(graph.initializer) == count


def test_external_data(tmp_path):
    model, x = classifier(), tallow.randn(IMAGE)
    program = export(model, x, tmp_path / "apart.onnx", external_data=True)
    program.save(tmp_path / "whole.onnx")
    sizes = {path.name: path.stat().st_size for path in tmp_path.iterdir()}
    assert len(sizes) == 3 and sizes["apart.onnx"] < sizes["apart.onnx.data"] < sizes["whole.onnx"]
    for name in ("apart.onnx", "whole.onnx"):
        assert_runs_alike(session_of(str(tmp_path / name)), model, x)


def test_a_model_is_never_paired_with_other_weights(tmp_path):
    path, x = tmp_path / "m.onnx", tallow.randn(1, 600)
    first = nn.Linear(600, 2)
    export(first, x, path, external_data=True)
    path.rename(tmp_path / "best.onnx")
    export(nn.Linear(600, 2), x, path, external_data=True)
    path.chmod(0o600)
    for model in nn.Linear(600, 2), nn.Linear(600, 2):
        half_read = onnx.load(path, load_external_data=False)
        export(model, x, path, external_data=True)
        assert_runs_alike(session_of(str(path)), model, x)
        with pytest.raises(onnx.checker.ValidationError):
            onnx.load_external_data_for_model(half_read, str(tmp_path))
    [data] = tmp_path.glob("m.onnx.*.data")
    assert data.stat().st_mode & 0o777 == 0o600
    export(model, x, path)
    assert sorted(os.listdir(tmp_path)) == ["best.onnx", "m.onnx", "m.onnx.data"]
    assert_runs_alike(session_of(str(tmp_path / "best.onnx")), first, x)


@pytest.mark.parametrize("step", ["fsync", "replace"])
@pytest.mark.parametrize("successes", [0, 1])
def test_a_failed_save_leaves_the_old_files(tmp_path, monkeypatch, step, successes):
    path, x = tmp_path / "m.onnx", tallow.randn(1, 600)
    export(nn.Linear(600, 2), x, path, external_data=True)
    before = {each: each.read_bytes() for each in tmp_path.iterdir()}

    left = [getattr(os, step)] * successes

    def fail(*args):
        if not left:
            raise OSError("the disk is full")
        left.pop()(*args)

    monkeypatch.setattr(os, step, fail)
    with pytest.raises(OSError, match="disk is full"):
        export(nn.Linear(600, 3), x, path, external_data=True)
    assert {each: each.read_bytes() for each in tmp_path.iterdir()} == before


def test_half_precision():
    model, x = classifier().half(), tallow.randn(IMAGE).half()
    assert_runs_alike(session_of(export(model, x).model_proto), model, x, tolerance=2e-2)


def test_a_loaded_module_can_be_exported():
    model = classifier()
    for module in tallow.jit.trace(model, tallow.randn(IMAGE)), tallow.jit.script(model):
        with pytest.warns(UserWarning, match="not TorchScript"):
            loaded = tallow.jit.load(io.BytesIO(module.save_to_buffer()))
        assert_exports(loaded, IMAGE, *OTHERS)


def test_the_older_exporter_takes_named_numbers_as_inputs():
    x = tallow.randn(3)
    program = export(lambda x, scale: x * scale, (x, 2.0), input_names=["x", "scale"], dynamo=False)
    assert program(x, tallow.tensor(5.0))[0].equal(x * 5)


@pytest.mark.parametrize("kind", ["LSTM", "GRU", "RNN"])
def test_recurrent_layers_and_cells_with_a_state(kind):
    def state(x):
        return (x.sin(), x.cos()) if kind == "LSTM" else x.sin()

    def forward(x):
        first = model.cell(x[0], state(x[1]))
        return first, model.cell(x[2], first), model.layers(x, state(x[:2])), model.layers(x[:, 0])

    model = Calls(forward)
    model.cell, model.layers = getattr(nn, f"{kind}Cell")(4, 4), getattr(nn, kind)(4, 4, 2)
    assert_exports(model, (3, 2, 4), (5, 3, 4), dynamic_shapes=({0: Dim("t", min=3), 1: "n"},))

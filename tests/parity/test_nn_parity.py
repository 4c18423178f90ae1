"""Layers and optimisers beside PyTorch's: signatures, printing, state, results and gradients."""

import inspect
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import tallow

IMAGE, MATRIX = (2, 4, 6, 5), (3, 4)


def for_each_rank(name, *args, **options):
    return [(name.format(r), args, options, [(2, 4, 6, 5, 7)[: 2 + r]]) for r in (1, 2, 3)]


def on(inputs, name, *args, **options):
    return [(name, args, options, inputs)]


CLASSES, PROBABILITIES = np.array([3, 0, 1]), np.linspace(0.1, 0.9, 12).reshape(MATRIX)
WEIGHTS = np.arange(1.0, 5.0)
MAXIMA = (np.ones((1, 1, 1, 1, 2)), np.array([[[[[1, 2]]]]]))

LAYERS = [
    *for_each_rank("Conv{}d", 4, 6, 3, 2, 1, 2, 2, False),
    *for_each_rank("Conv{}d", 4, 2, 2, padding="same", dilation=3, padding_mode="reflect"),
    *for_each_rank("Conv{}d", 4, 2, 3, padding=2, padding_mode="circular"),
    *for_each_rank("ConvTranspose{}d", 4, 6, 3, 2, 1, 1, 2, True, 2),
    *for_each_rank("BatchNorm{}d", 4),
    *for_each_rank("BatchNorm{}d", 4, 0.1, None, False),
    *for_each_rank("BatchNorm{}d", 4, track_running_stats=False, bias=False),
    *for_each_rank("InstanceNorm{}d", 4),
    *for_each_rank("InstanceNorm{}d", 4, 0.1, 0.3, True, True),
    *on([IMAGE[1:]], "InstanceNorm2d", 4, affine=True),
    *for_each_rank("MaxPool{}d", 2),
    *for_each_rank("MaxPool{}d", 3, 2, 1, 2, True, True),
    *for_each_rank("AvgPool{}d", 3, 2, 1, True, False),
    *on([IMAGE], "AvgPool2d", (2, 3), divisor_override=5),
    *for_each_rank("AdaptiveAvgPool{}d", 4),
    *for_each_rank("AdaptiveMaxPool{}d", 4, True),
    *on([IMAGE], "AdaptiveAvgPool2d", (None, 2)),
    *on([x[0, 0] for x in MAXIMA], "MaxUnpool1d", 2),
    *on([x[0] for x in MAXIMA], "MaxUnpool2d", 2, 1),
    *on(MAXIMA, "MaxUnpool3d", (1, 2, 2)),
    *for_each_rank("ConstantPad{}d", 1, 3.5),
    *for_each_rank("ZeroPad{}d", 2),
    *for_each_rank("ReflectionPad{}d", 2),
    *for_each_rank("ReplicationPad{}d", 2),
    *for_each_rank("CircularPad{}d", 2),
    *for_each_rank("Dropout{}d", 1.0),
    *on([IMAGE], "Dropout", 1.0),
    *on([IMAGE], "GroupNorm", 2, 4, 0.1),
    *on([IMAGE], "LayerNorm", (6, 5), 0.1),
    *on([IMAGE], "LayerNorm", 5, bias=False),
    *on([IMAGE], "Linear", 5, 3),
    *on([IMAGE], "Identity", "anything"),
    *on([IMAGE], "Flatten"),
    *on([IMAGE], "Unflatten", 2, (3, 2)),
    *on([IMAGE], "Upsample", (7, 3), mode="bilinear"),
    *on([IMAGE], "UpsamplingNearest2d", scale_factor=(2, 1.5)),
    *on([IMAGE], "UpsamplingBilinear2d", scale_factor=2),
    *on([IMAGE], "PixelShuffle", 2),
    *on([(1, 2, 4, 6)], "PixelUnshuffle", 2),
    *on([IMAGE], "Unfold", 2, 3, 1, 2),
    *on([(2, 8, 6)], "Fold", (4, 5), 2, 2, 0, 1),
    *on([CLASSES], "Embedding", 5, 3, 1, 0.5),
    *[
        row
        for name in ("ReLU", "ReLU6", "SiLU", "Hardsigmoid", "Hardswish")
        for row in on([IMAGE], name, True)
    ],
    *[
        row
        for name in ("ReLU", "Sigmoid", "LogSigmoid", "Tanh", "GELU")
        for row in on([IMAGE], name)
    ],
    *on([IMAGE], "LeakyReLU", 0.2, True),
    *on([IMAGE], "ELU", 0.5),
    *on([IMAGE], "Hardtanh", -0.5, 2.0),
    *on([IMAGE], "GELU", "tanh"),
    *on([IMAGE], "Softplus", 2.0, 3.0),
    *on([IMAGE], "Softmax", 2),
    *on([IMAGE], "Softmax"),
    *on([IMAGE[1:]], "LogSoftmax"),
    *on([IMAGE], "LogSoftmax", -1),
    *on([MATRIX, MATRIX], "L1Loss", reduction="sum"),
    *on([MATRIX, MATRIX], "MSELoss", False),
    *on([MATRIX, MATRIX], "SmoothL1Loss", None, False, beta=2.0),
    *on([MATRIX, MATRIX], "HuberLoss", "none", 2.0),
    *on([PROBABILITIES, PROBABILITIES**2], "BCELoss", WEIGHTS),
    *on([MATRIX, PROBABILITIES], "BCEWithLogitsLoss", WEIGHTS, pos_weight=WEIGHTS**2),
    *on([MATRIX, CLASSES], "NLLLoss", WEIGHTS, ignore_index=0),
    *on([MATRIX, CLASSES], "CrossEntropyLoss", WEIGHTS, None, 0, None, "sum", 0.1),
]


def noise(shape, seed=0):
    return np.asarray(np.random.default_rng(seed).standard_normal(tuple(shape)))


def observe(framework, name, args, options, inputs):
    """What can be seen of a layer over two calls in training and one in evaluation."""

    def converted(value):
        return framework.tensor(value) if isinstance(value, np.ndarray) else value

    options = {key: converted(value) for key, value in options.items()}
    layer = getattr(framework.nn, name)(*map(converted, args), **options).double()
    for parameter in layer.parameters():
        parameter.data = converted(noise(parameter.shape))
    seen = {}
    for call in range(3):
        arrays = [
            3 * noise(x, 2 * call + i) if isinstance(x, tuple) else x for i, x in enumerate(inputs)
        ]
        first, *rest = map(converted, arrays)
        first.requires_grad_(first.is_floating_point())
        result = layer.train(call < 2)(first.clone(), *rest)
        output, *others = result if isinstance(result, tuple) else [result]
        output.backward(converted(noise(output.shape)))
        tensors = [output, *others, first.grad, *(p.grad for p in layer.parameters())]
        for key, tensor in [*enumerate(tensors), *layer.state_dict().items()]:
            if tensor is not None:
                seen[call, key] = tensor.detach().numpy().copy()
    return repr(layer), seen


@pytest.mark.filterwarnings("ignore:size_average and reduce", "ignore:Implicit dimension")
@pytest.mark.parametrize("row", LAYERS, ids=lambda row: row[0])
def test_a_layer_agrees_with_pytorch(row):
    (text, ours), (expected_text, theirs) = observe(tallow, *row), observe(torch, *row)
    assert text == expected_text and list(ours) == list(theirs)
    # PyTorch rounds Hardsigmoid's slope of 1/6 to float32, even for float64.
    rtol = 2**-24 if row[0] == "Hardsigmoid" else 1e-9
    for key, expected in theirs.items():
        np.testing.assert_allclose(ours[key], expected, rtol, 1e-11, err_msg=str(key), strict=True)


def classes_of(package):
    return {name for name, value in vars(package).items() if inspect.isclass(value)}


def test_every_layer_has_a_row():
    containers = {"Module", "ModuleDict", "ModuleList", "Parameter", "Sequential"}
    assert classes_of(tallow.nn) - containers == {row[0] for row in LAYERS}


def parameters_of(function):
    return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]


@pytest.mark.parametrize("name", sorted({row[0] for row in LAYERS}))
def test_a_layer_takes_pytorchs_arguments(name):
    ours, theirs = (parameters_of(getattr(f.nn, name).__init__) for f in (tallow, torch))
    # PyTorch's Hardtanh still accepts two deprecated names, and its bare Module anything.
    theirs = [p for p in theirs if p[0] not in ("min_value", "max_value")]
    assert ours == theirs or getattr(torch.nn, name).__init__ is torch.nn.Module.__init__


def train(framework, name, options, state=None):
    weight = framework.nn.Parameter(framework.tensor(noise(MATRIX)))
    optimizer = getattr(framework.optim, name)([weight], lr=0.05, **options)
    if state:
        optimizer.load_state_dict(state)
    for _ in range(5):
        optimizer.zero_grad()
        weight.sin().sum().backward()
        optimizer.step()
    return optimizer, weight.detach().numpy()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {}),
        ("SGD", {"momentum": 0.9, "dampening": 0.2, "maximize": True}),
        ("SGD", {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
        ("Adam", {"weight_decay": 0.1, "amsgrad": True, "betas": (0.8, 0.5)}),
        ("AdamW", {"maximize": True}),
    ],
)
def test_an_optimizer_agrees_with_pytorch_and_resumes_from_its_state(name, options):
    (ours, weight), (theirs, expected) = (train(f, name, options) for f in (tallow, torch))
    np.testing.assert_allclose(weight, expected, 1e-12)
    assert repr(ours) == repr(theirs)
    saved = theirs.state_dict()
    state = {
        i: {k: tallow.tensor(v.numpy()) for k, v in s.items()} for i, s in saved["state"].items()
    }
    _, resumed = train(tallow, name, {}, {**saved, "state": state})
    np.testing.assert_allclose(resumed, train(torch, name, {}, saved)[1], 1e-12)


def test_the_benchmark_finds_agreement_and_prints_its_table():
    script = Path(__file__).parents[2] / "bench/compare.py"
    command = [sys.executable, script, "tiny_ops", "--rounds=1", "--turn-seconds=0"]
    table = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert [line.split()[1] for line in table.splitlines()[2:]] == ["tiny_ops", "geometric"]

"""The older backward hook gets the gradients of a layer's last node, so that must be PyTorch's."""

import numpy as np
import pytest
import torch
from layer_rows import LAYERS as EVERY_LAYER
from test_pickled_objects import converted, layer_of, noise

import tallow

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")

IMAGES, ROWS = (2, 4, 6, 6), (2, 4)
LAYERS = [
    ("Linear(4, 5)", ROWS),
    ("Linear(4, 5, bias=False)", ROWS),
    ("Linear(4, 5)", (3, *ROWS)),
    ("Linear(4, 5)", (4,)),
    ("Conv1d(4, 3, 3)", IMAGES[:3]),
    ("Conv2d(4, 3, 3)", IMAGES),
    ("Conv2d(4, 3, 3)", IMAGES[1:]),
    ("Conv2d(4, 2, 3, groups=2, bias=False)", IMAGES),
    ("Conv2d(4, 3, 3, padding=1, padding_mode='reflect')", IMAGES),
    ("Conv3d(4, 3, 2)", (*IMAGES, 3)),
    ("ConvTranspose1d(4, 3, 3, 2)", IMAGES[:3]),
    ("ConvTranspose2d(4, 3, 3)", IMAGES),
    ("ConvTranspose3d(4, 3, 2, bias=False)", (*IMAGES, 3)),
    ("BatchNorm1d(4)", (5, 4)),
    ("BatchNorm2d(4).eval()", IMAGES),
    ("BatchNorm2d(4, affine=False)", IMAGES),
    ("GroupNorm(2, 4)", IMAGES),
    ("LayerNorm(6)", IMAGES),
    ("LayerNorm((6, 6), bias=False)", IMAGES),
    ("RMSNorm(6)", IMAGES),
    ("PReLU(4)", IMAGES),
    ("Threshold(0.1, 2.0)", IMAGES),
    ("Threshold(0.1, 2.0, inplace=True)", IMAGES),
    ("Upsample(scale_factor=2)", IMAGES),
    *((f"{name}()", IMAGES) for name in ["GELU", "GLU", "Sigmoid", "Tanh", "Softplus", "Flatten"]),
    *((f"{name}()", IMAGES) for name in ["Hardshrink", "Softshrink", "LogSigmoid", "Softmax2d"]),
    *((f"{name}(2)", IMAGES) for name in ["MaxPool2d", "AvgPool2d", "AdaptiveAvgPool2d"]),
    *(
        (f"{name}(inplace={inplace})", IMAGES)
        for name in [
            "ReLU",
            "ReLU6",
            "LeakyReLU",
            "ELU",
            "SELU",
            "CELU",
            "SiLU",
            "Mish",
            "Hardswish",
        ]
        for inplace in (False, True)
    ),
    *((f"{name}Loss()", ROWS, ROWS) for name in ["MSE", "L1", "SmoothL1", "Huber"]),
    ("BCEWithLogitsLoss()", ROWS, ROWS),
    ("InstanceNorm2d(4, affine=True)", IMAGES),
    ("PairwiseDistance()", ROWS, ROWS),
    ("MaxPool1d(2)", IMAGES[:3]),
]


def slots(T, source, shapes, dtype):
    """What the hook gets, and which edges of the last node lead somewhere."""
    rng, seen = np.random.default_rng(0), []

    def random(shape):
        return T.tensor(rng.standard_normal(tuple(shape))).to(getattr(T, dtype))

    layer = eval(f"nn.{source}", {"nn": T.nn}).to(getattr(T, dtype))
    for parameter in layer.parameters():
        parameter.data = random(parameter.shape)
    layer.register_backward_hook(lambda module, grad_input, grad_output: seen.extend(grad_input))
    inputs = [random(shape).requires_grad_() * 1 for shape in shapes]
    output = layer(*inputs or [T.tensor([[1, 2, 1]])])
    output.backward(random(output.shape))
    edges = [node is not None for node, _ in output.grad_fn.next_functions]
    return [None if grad is None else grad.double().numpy() for grad in seen], edges


@pytest.mark.parametrize("row", [*LAYERS, ("Embedding(3, 4, padding_idx=2)",)], ids=str)
def test_the_hook_gets_the_same_gradients_in_the_same_slots(row):
    (ours, our_edges), (theirs, edges) = (
        slots(T, row[0], row[1:], "float64") for T in (tallow, torch)
    )
    assert our_edges == edges and [grad is not None for grad in ours] == edges
    for mine, other in zip(ours, theirs, strict=True):
        if other is not None:
            np.testing.assert_allclose(mine, other, rtol=1e-9, atol=1e-12, strict=True)


# PyTorch composes these from steps that cancel, overflow or copy, where tallow's steps do not.
COMPOSED_OTHERWISE = ("Softsign", "Tanhshrink", "LPPool", "CircularPad")
# So it does these, with the options that EVERY_LAYER gives them. LAYERS has their usual forms.
COMPOSED_OTHERWISE += ("RMSNorm", "PairwiseDistance")
# Its last node here is a piece of a time step, where tallow has one node for the whole layer.
COMPOSED_OTHERWISE += ("RNN", "LSTM", "GRUCell")


def seen_by_hook(T, name, args, options, inputs, training):
    layer, seen = layer_of(T, name, args, options).train(training), []
    first, *rest = (noise(T, x) if isinstance(x, tuple) else converted(T, x) for x in inputs)
    first = first.log_softmax(-1) if name == "CTCLoss" else first
    rest = [
        x.flip(0) if isinstance(given, tuple) else x
        for x, given in zip(rest, inputs[1:], strict=True)
    ]
    if name.startswith("Lazy"):
        layer(first)
    for parameter in layer.parameters():
        parameter.data = noise(T, parameter.shape)
    layer.register_backward_hook(lambda module, *grads: seen.extend(grads))
    result = layer(first.requires_grad_() * 1 if first.is_floating_point() else first, *rest)
    output = result[0] if isinstance(result, tuple) else result
    output.backward(noise(T, output.shape))
    return [[None if grad is None else grad.numpy() for grad in grads] for grads in seen]


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(
    "row",
    [row for row in EVERY_LAYER if not row[0].startswith(COMPOSED_OTHERWISE)],
    ids=lambda row: row[0],
)
def test_every_layer_and_loss_has_the_same_slots(row, training):
    ours, theirs = (seen_by_hook(T, *row, training) for T in (tallow, torch))
    for mine, other in zip(ours, theirs, strict=True):
        assert [grad is None for grad in mine] == [grad is None for grad in other]
        for a, b in zip(mine, other, strict=True):
            if b is not None:
                np.testing.assert_allclose(a, b, rtol=1e-7, atol=1e-11, strict=True)


@pytest.mark.parametrize(
    "call",
    [
        *("T.where(x > 0, x, y)", "T.where(x > 0, x, 0)", "x.where(x > 0, y)", "x.lerp(y, 0.5)"),
        *(
            "x.masked_fill(x > 0, 1)",
            "x.masked_fill(x > 0, y[0])",
            "x ** 2",
            "x ** 3",
            "x.square()",
        ),
        *("(x * 1).masked_fill_(x > 0, 1)", "x.clamp(min=0)", "x.clamp_max(0)"),
    ],
)
def test_a_node_has_no_edge_for_a_mask_or_a_constant(call):
    def seen(T):
        x, y = (T.tensor(values, requires_grad=True) for values in ([1.0, -2.0], [3.0, 4.0]))
        result, grads = eval(call, {"T": T, "x": x, "y": y}), []
        result.grad_fn.register_hook(lambda grad_input, _: grads.extend(grad_input))
        result.backward(T.tensor([5.0, 7.0]))
        return [None if grad is None else grad.tolist() for grad in grads]

    assert seen(tallow) == seen(torch)


# In half precision, these end with a cast or a kernel of their own.
WIDENED = ("RMSNorm", "L1Loss", "PairwiseDistance")


@pytest.mark.parametrize("row", [row for row in LAYERS if not row[0].startswith(WIDENED)], ids=str)
def test_half_precision_has_the_same_slots(row):
    ours, theirs = (slots(T, row[0], row[1:], "bfloat16")[0] for T in (tallow, torch))
    assert [np.shape(grad) for grad in ours] == [np.shape(grad) for grad in theirs]


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("mm", [(2, 3), (3, 4)]),
        ("bmm", [(5, 2, 3), (5, 3, 4)]),
        ("addmm", [(4,), (2, 3), (3, 4)]),
        ("baddbmm", [(4,), (5, 2, 3), (5, 3, 4)]),
    ],
)
def test_a_product_is_one_node_with_an_edge_for_each_argument(name, shapes):
    def described(T):
        operands = [T.ones(shape, requires_grad=True) for shape in shapes]
        node = getattr(T, name)(*operands).grad_fn
        return node.name(), [tuple(leaf.variable.shape) for leaf, _ in node.next_functions]

    assert described(tallow) == described(torch)

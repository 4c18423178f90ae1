"""The failures that tallow was made to end: odd gradients, odd weights, and a text network."""

import numpy as np
import pytest

import tallow
import tallow.nn.functional as F
from arrays import LAYOUTS, assert_close, leaf_of, normal, tensor_of
from convolutions import Expected, check_convolution
from normalisation import batch_norm
from operators.convolution import conv, plan
from tallow import nn

pytestmark = pytest.mark.usefixtures("guarded")
on_either_backend = pytest.mark.usefixtures("either_backend")


def with_parameters(layer, weight, bias):
    layer.load_state_dict(
        {"weight": tensor_of(tallow, weight), "bias": tensor_of(tallow, bias)}, strict=False
    )
    return layer


class HandsBack(tallow.autograd.Function):
    """Sends a gradient of its own choosing."""

    @staticmethod
    def forward(ctx, x, chosen):
        ctx.chosen = chosen
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return ctx.chosen, None


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("layout", ["row_major", "channels_last"])
@pytest.mark.parametrize("grad_layout", [*LAYOUTS, "expanded"])
def test_batch_norm_takes_any_gradient_from_a_custom_backward(grad_layout, layout, training):
    for shape in ((4, 3, 6, 5), (1, 3, 6, 5), (4, 3, 1, 1)):
        x, g, weight, bias = normal(0, shape, shape, 3, 3)
        if grad_layout == "expanded":
            chosen = tensor_of(tallow, g[:, :1, :1]).expand(shape)
            g = np.broadcast_to(g[:, :1, :1], shape)
        else:
            chosen = tensor_of(tallow, g, grad_layout)
        norm = with_parameters(nn.BatchNorm2d(3), weight, bias).train(training)
        leaves = leaf_of(tallow, x, layout), norm.weight, norm.bias
        HandsBack.apply(norm(leaves[0]), chosen).sum().backward()
        _, *expected = batch_norm(x, weight, bias, g, None if training else ([0], [1]))
        for leaf, right in zip(leaves, expected, strict=True):
            assert_close(leaf.grad, right, str(shape))


@on_either_backend
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("x_shape", "w_shape"), [((1, 1, 3), (1, 1, 2)), ((2, 3, 12), (5, 3, 3))])
def test_a_weight_may_be_an_expanded_view(x_shape, w_shape, dtype):
    passes = plan(x_shape, w_shape, stride=2, dilation=2)
    x, stored = normal(1, x_shape, (w_shape[0], 1, 1), dtype=dtype)
    w = np.broadcast_to(stored, w_shape)
    leaves = leaf_of(tallow, x), leaf_of(tallow, stored)
    y = F.conv1d(leaves[0], leaves[1].expand(w_shape), stride=2, dilation=2)
    (g,) = normal(2, y.shape, dtype=dtype)
    y.backward(tensor_of(tallow, g))
    assert_close(y, passes.forward(x, w))
    assert_close(leaves[0].grad, passes.input_gradient(g, w))
    assert_close(leaves[1].grad, passes.weight_gradient(x, g).sum((1, 2), keepdims=True))


TRANSPOSED = [
    ((1, 3, 6), (3, 4, 3), {"stride": 2, "padding": 1, "output_padding": 1, "dilation": 2}),
    ((2, 4, 7), (4, 3, 3), {"stride": 3, "padding": 1, "output_padding": 1, "groups": 2}),
    ((1, 3, 7, 6), (3, 4, 3, 3), {"stride": (3, 2), "output_padding": 1, "dilation": 2}),
    ((1, 2, 5, 4), (2, 2, 3, 2), {"groups": 2}),
    ((1, 2, 4, 4, 5), (2, 3, 2, 2, 3), {}),
    ((1, 2, 4, 4, 5), (2, 3, 2, 2, 3), {"dilation": 2}),
    ((2, 4, 3, 2, 2), (4, 1, 2, 3, 2), {"stride": (1, 2, 2), "dilation": (2, 2, 1), "groups": 2}),
]


@on_either_backend
@pytest.mark.parametrize(("x_shape", "w_shape", "options"), TRANSPOSED)
def test_second_derivatives_of_transposed_convolution(x_shape, w_shape, options):
    check_convolution(x_shape, w_shape, transposed=True, **options)


@on_either_backend
@pytest.mark.parametrize(("x_shape", "w_shape", "options"), TRANSPOSED)
def test_plain_sums_send_expanded_gradients_through_both_backward_passes(x_shape, w_shape, options):
    case = Expected(x_shape, w_shape, transposed=True, **options)
    function = getattr(F, case.name)
    x, w = (leaf_of(tallow, a) for a in case.operands[:2])
    dx, dw = tallow.autograd.grad(function(x, w, **options).sum(), (x, w), create_graph=True)
    actual = tallow.autograd.grad(dx.sum() + dw.sum(), (x, w))

    # The sum is bilinear, so these are its first derivatives where both operands are all ones.
    ones = [tallow.ones_like(t, requires_grad=True) for t in (x, w)]
    y = function(*ones, **options)
    for got, right in zip(actual, tallow.autograd.grad(y, ones, tallow.ones_like(y)), strict=True):
        assert_close(got, right, tolerance=0)


@on_either_backend
@pytest.mark.parametrize(("width", "batch"), [*((width, 5) for width in range(13, 18)), (16, 300)])
def test_a_text_network_whose_kernels_span_the_embedding(width, batch):
    (x,) = normal(width, (batch, 1, 25, width))
    sentences, dx = leaf_of(tallow, x), 0
    for height in range(1, 9):
        w, b = (a / 30 for a in normal(height, (64, 1, height, width), 64))
        layer = with_parameters(nn.Conv2d(1, 64, (height, width)), w, b)
        hidden = layer(sentences).squeeze(3).tanh()
        pooled, where = F.max_pool1d(hidden, hidden.size(2), return_indices=True)
        pooled.sum().backward()

        passes, h = plan(x.shape, w.shape), np.tanh(conv(x, w, b))
        assert_close(pooled, h.max(2))
        # Rounding may choose either of two near maxima, so the gradient follows tallow's choice.
        chosen = where.numpy()[..., None]
        assert_close(pooled, np.take_along_axis(h, chosen, 2)[..., 0])
        g = (np.arange(h.shape[2])[:, None] == chosen) * (1 - h * h)
        assert_close(layer.weight.grad, passes.weight_gradient(x, g))
        assert_close(layer.bias.grad, g.sum((0, 2, 3)))
        dx = dx + passes.input_gradient(g, w)
    assert_close(sentences.grad, dx)


@on_either_backend
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_conv1d_with_a_two_dimensional_kernel_is_the_two_dimensional_convolution():
    case = Expected((6, 1, 25, 16), (64, 1, 8, 16))
    x, w, b, g = case.operands
    layer = with_parameters(nn.Conv1d(1, 64, (8, 16)), w, b)
    y = layer(tensor_of(tallow, x))
    y.backward(tensor_of(tallow, g))
    assert_close(y, case.output)
    assert_close(layer.weight.grad, case.first[1])

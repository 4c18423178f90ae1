"""Convolutions whose kernels span an embedding, as in networks for text."""

import numpy as np
import pytest

import tallow
import tallow.nn.functional as F
from arrays import assert_close, leaf_of, normal, tensor_of, with_parameters
from convolutions import Expected
from operators.convolution import conv, plan
from tallow import nn

pytestmark = pytest.mark.usefixtures("guarded")


@pytest.mark.usefixtures("either_backend")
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


@pytest.mark.usefixtures("either_backend")
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_conv1d_with_a_two_dimensional_kernel_is_the_two_dimensional_convolution():
    case = Expected((6, 1, 25, 16), (64, 1, 8, 16))
    x, w, b, g = case.operands
    layer = with_parameters(nn.Conv1d(1, 64, (8, 16)), w, b)
    y = layer(tensor_of(tallow, x))
    y.backward(tensor_of(tallow, g))
    assert_close(y, case.output)
    assert_close(layer.weight.grad, case.first[1])

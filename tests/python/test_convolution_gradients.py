"""Gradients of convolution: expanded operands, and second derivatives of the transposed form."""

import numpy as np
import pytest

import tallow
import tallow.nn.functional as F
from arrays import assert_close, leaf_of, normal, tensor_of
from convolutions import Expected, check_convolution
from operators.convolution import plan

pytestmark = pytest.mark.usefixtures("guarded")


@pytest.mark.usefixtures("either_backend")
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


@pytest.mark.usefixtures("either_backend")
@pytest.mark.parametrize(("x_shape", "w_shape", "options"), TRANSPOSED)
def test_second_derivatives_of_transposed_convolution(x_shape, w_shape, options):
    check_convolution(x_shape, w_shape, transposed=True, **options)


@pytest.mark.usefixtures("either_backend")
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

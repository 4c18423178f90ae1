"""The operators of norm.h, beyond their rows in the operator table."""

import numpy as np
import pytest

import tallow
import tallow.nn.functional as F
from arrays import LAYOUTS, assert_close, leaf_of, normal, tensor_of, with_parameters
from normalisation import batch_norm
from tallow import nn

pytestmark = pytest.mark.usefixtures("guarded")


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


def test_updating_running_statistics_counts_as_a_write_that_backward_survives():
    mean, variance, x = tallow.zeros(3), tallow.ones(3), tallow.ones(3, requires_grad=True)
    loss, version = (x * variance).sum(), variance._version
    F.batch_norm(tallow.randn(4, 3), mean, variance, training=True)
    loss.backward()
    assert variance._version == version + 1 and x.grad.tolist() == [1, 1, 1] != variance.tolist()


def test_running_statistics_that_cannot_be_written_leave_both_alone():
    mean = tallow.zeros(3)
    with pytest.raises(RuntimeError):
        F.batch_norm(tallow.randn(4, 3), mean, tallow.ones(1).expand(3), training=True)
    assert mean.tolist() == [0, 0, 0]


def test_in_evaluation_a_nan_stays_in_its_own_place():
    x = tallow.ones(2, 3, 20)
    x[0, 1, 7] = float("nan")
    y = F.batch_norm(x.requires_grad_(), tallow.zeros(3), tallow.full((3,), 4.0), eps=0.0)
    y.sum().backward()
    assert_close(y, x / 2)
    assert_close(x.grad, np.full(x.shape, 0.5))


def test_group_norm_takes_an_empty_batch_but_no_empty_samples():
    assert tallow.group_norm(tallow.zeros(0, 2, 3), 1).shape == (0, 2, 3)
    for shape in (2, 0, 3), (2, 2, 0):
        with pytest.raises(RuntimeError, match="only its batch"):
            tallow.group_norm(tallow.zeros(shape), 1)

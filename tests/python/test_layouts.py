"""Results depend on a tensor's values, never on how they lie in memory."""

import itertools

import numpy as np
import pytest

import tallow
import tallow.nn.functional as F
from arrays import LAYOUTS, assert_close, leaf_of, normal, tensor_of
from normalisation import batch_norm

pytestmark = pytest.mark.usefixtures("guarded")
every_layout = pytest.mark.parametrize("layout", LAYOUTS)


@every_layout
@pytest.mark.parametrize("mode", ["training", "evaluation", "plain"])
def test_batch_norm(layout, mode):
    x, g, weight, bias, mean, spread = normal(0, *[(4, 3, 6, 5)] * 2, *[3] * 4)
    running = (mean, spread**2 + 0.5) if mode == "evaluation" else None
    if mode == "plain":
        weight, bias = np.ones(3), np.zeros(3)
    leaves = [leaf_of(tallow, a, layout) for a in (x, weight, bias)[: 1 if mode == "plain" else 3]]
    statistics = [tensor_of(tallow, a, layout) for a in running] if running else [None, None]
    y = F.batch_norm(leaves[0], *statistics, *leaves[1:], training=not running)
    y.backward(tensor_of(tallow, g))
    expected = batch_norm(x, weight, bias, g, running)
    for actual, right in zip([y, *(leaf.grad for leaf in leaves)], expected, strict=False):
        assert_close(actual, right)


@pytest.mark.parametrize("strides", list(itertools.product([1, 12, 60], repeat=2)), ids=str)
def test_the_strides_of_dimensions_of_size_one_mean_nothing(strides):
    x, g = normal(1, (5, 12, 1, 1), (5, 12, 1, 1))

    def strided(array, stride):
        view = np.lib.stride_tricks.as_strided(array, strides=(48, 4, 4 * stride, 4 * stride))
        return tallow.from_numpy(view)

    leaf = strided(x, strides[0]).requires_grad_()
    y = F.group_norm(leaf, 3)
    y.backward(strided(g, strides[1]))
    as_channels = (1, 15, 4)
    output, dx, _, _ = batch_norm(x.reshape(as_channels), [1], [0], g.reshape(as_channels))
    assert_close(y, output.reshape(x.shape))
    assert_close(leaf.grad, dx.reshape(x.shape))


@every_layout
@pytest.mark.parametrize("counts_padding", [True, False])
def test_padded_average_pooling_of_channels_last(layout, counts_padding):
    def averaging(size, kernel, stride):
        starts = np.arange(-1, size + 2 - kernel, stride)[:, None]
        inside = (np.arange(size) >= starts) & (np.arange(size) < starts + kernel)
        return inside / (kernel if counts_padding else inside.sum(1, keepdims=True))

    down, along = averaging(4, 2, 1), averaging(7, 3, 2)
    x, g = normal(2, (2, 3, 4, 7), (2, 3, 5, 4))
    leaf = leaf_of(tallow, x, "channels_last")
    y = F.avg_pool2d(leaf, (2, 3), (1, 2), 1, count_include_pad=counts_padding)
    assert_close(y, down @ x @ along.T)
    for grad, values in [
        (tensor_of(tallow, g, layout), g),
        (tallow.ones(()).expand(g.shape), g**0),
    ]:
        (dx,) = tallow.autograd.grad(y, leaf, grad, retain_graph=True)
        assert_close(dx, down.T @ values @ along)


@every_layout
@pytest.mark.parametrize("dim", range(4))
def test_cat_of_mixed_layouts(layout, dim):
    parts = normal(3, *[(2, 3, 1, 4)] * 3)
    layouts = ("channels_last", layout, "channels_last")
    leaves = [leaf_of(tallow, *pair) for pair in zip(parts, layouts, strict=True)]
    y = tallow.cat(leaves, dim)
    assert_close(y, np.concatenate(parts, dim), tolerance=0)
    (g,) = normal(4, y.shape)
    y.backward(tensor_of(tallow, g, "channels_last"))
    for leaf, share in zip(leaves, np.split(g, 3, dim), strict=True):
        assert_close(leaf.grad, share, tolerance=0)


@every_layout
def test_index_put_adds_broadcast_values_once_for_each_repeat(layout):
    x, values, g = normal(5, (5, 2, 3), 3, (5, 2, 3))
    counts = np.array([0, 3, 0, 0, 1])[:, None, None]
    leaves = leaf_of(tallow, x, layout), leaf_of(tallow, values, layout)
    y = leaves[0].index_put((tallow.tensor([[1, 4], [1, 1]]),), leaves[1], accumulate=True)
    y.backward(tensor_of(tallow, g))
    assert_close(y, x + counts * values)
    assert_close(leaves[0].grad, g)
    assert_close(leaves[1].grad, (counts * g).sum((0, 1)))


@every_layout
def test_adam_updates_a_parameter_where_it_lies(layout):
    start, *grads = normal(6, *[(3, 4, 2, 2)] * 4)
    memory = tensor_of(tallow, start, layout)
    parameter = tallow.nn.Parameter(memory)
    optimiser = tallow.optim.Adam([parameter], lr=0.1)
    expected = start.astype("f8")
    for count in range(1, 4):
        parameter.grad = tensor_of(tallow, grads[count - 1])
        optimiser.step()
        ages = np.arange(count)[::-1]
        mean = np.average(grads[:count], 0, 0.9**ages)
        square = np.average(np.square(grads[:count]), 0, 0.999**ages)
        expected -= 0.1 * mean / (np.sqrt(square) + 1e-8)
    assert_close(memory, expected)


def test_a_write_to_an_expanded_tensor_is_refused_and_changes_nothing():
    row = tallow.tensor([1.0, 2.0])
    with pytest.raises(RuntimeError):
        row.expand(3, 2).mul_(2)
    assert (row.expand(3, 2) * 2).tolist() == [[2, 4]] * 3


@every_layout
@pytest.mark.parametrize("width", [3, 16, 17, 70])
def test_an_operand_that_overlaps_the_target_is_read_as_it_was(layout, width):
    (x,) = normal(7, (2, width))
    target = tensor_of(tallow, x, layout)
    target -= target[:, :1]
    assert_close(target, x - x[:, :1], tolerance=0)


def test_one_picture_is_row_major_after_a_convolution():
    pixels = tallow.from_numpy(np.zeros((6, 8, 3), np.uint8))
    batch = pixels.permute(2, 0, 1).unsqueeze(0).float() / 255
    assert batch.stride() == (3, 1, 24, 3)
    features = F.max_pool2d(F.conv2d(batch, tallow.ones(4, 3, 3, 3)).relu(), 2)
    assert features.view(1, -1).shape == (1, 24)


def test_dimensions_of_size_one_have_pytorchs_strides():
    assert tallow.ones(2, 3).expand(1, 2, 3).stride() == (6, 3, 1)
    assert tallow.from_numpy(np.ones((1, 4), "f4").T).stride() == (1, 4)
    assert tallow.ones(1, 4).t().clone().stride() == (1, 4)

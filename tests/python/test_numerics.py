"""Accuracy in float32, where NaN and Inf may travel, and numbers that must be refused."""

import itertools

import numpy as np
import pytest

import tallow
import tallow.nn.functional as F
from arrays import assert_close, leaf_of, normal, tensor_of
from normalisation import batch_norm

both_layouts = pytest.mark.parametrize("layout", ["row_major", "channels_last"])


@both_layouts
def test_batch_norm_finds_a_small_spread_around_a_large_mean(layout):
    noise, g = normal(0, *[(4, 3, 8, 8)] * 2)
    x = noise / 10 + np.float32([-100, 30, 100])[:, None, None]
    norm, leaf = tallow.nn.BatchNorm2d(3, momentum=1.0, affine=False), leaf_of(tallow, x, layout)
    y = norm(leaf)
    y.backward(tensor_of(tallow, g))
    output, dx, _, _ = batch_norm(x, [1], [0], g)
    assert_close(y, output, tolerance=1e-3)
    assert_close(leaf.grad, dx, tolerance=1e-3)
    assert_close(norm.running_var, x.var((0, 2, 3), "f8", ddof=1), tolerance=1e-3)


@both_layouts
@pytest.mark.parametrize("level", [1, 1e2, 1e4, 1e7])
def test_batch_norm_takes_any_constant_channel_to_zero(layout, level):
    x = np.tile(normal(1, (5, 1, 1))[0] * np.float32(level), (2, 1, 10, 10))
    y = F.batch_norm(tensor_of(tallow, x, layout), None, None, training=True)
    assert y.abs().max().item() < 1e-2


@pytest.mark.parametrize("training", [True, False])
def test_batch_norm_refuses_a_vector_of_the_wrong_length(training):
    for position, length in itertools.product(range(4), (0, 3, 9)):
        vectors = [tallow.ones(8) for _ in range(4)]
        vectors[position] = tallow.ones(length)
        with pytest.raises(RuntimeError, match=str(length)):
            F.batch_norm(tallow.ones(6, 8), *vectors, training)


def test_batch_norm_cannot_train_on_one_value_for_each_channel():
    norm, (x,) = tallow.nn.BatchNorm2d(3), normal(2, (1, 3, 1, 1))
    with pytest.raises(ValueError):
        norm(tensor_of(tallow, x))
    assert_close(norm.eval()(tensor_of(tallow, x)), x / np.sqrt(1 + 1e-5))


@both_layouts
@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_a_nan_anywhere_in_a_window_is_its_maximum(layout, requires_grad, rank):
    (x,) = normal(3, (2**rank, 19) + (4,) * rank)
    for image, corner in zip(x, itertools.product((0, 1), repeat=rank), strict=True):
        image[(slice(0, None, 3), *corner)] = np.nan
    expected = x.reshape(x.shape[:2] + (2, 2) * rank).max(tuple(range(3, 2 * rank + 2, 2)))
    y = getattr(F, f"max_pool{rank}d")(tensor_of(tallow, x, layout, requires_grad), 2)
    assert_close(y, expected, tolerance=0)


@pytest.mark.parametrize("level", [1.0, 1e4, 1e8, -1e30])
def test_equal_logits_of_any_size_cost_the_log_of_their_count(level):
    logits = tallow.full((2, 5), level, requires_grad=True)
    loss = F.cross_entropy(logits, tallow.tensor([4, 0]))
    loss.backward()
    assert_close(loss, np.log(5))
    assert_close(logits.grad, (1 / 5 - np.eye(5)[[4, 0]]) / 2)


@pytest.mark.parametrize("dim", [1, 2])
def test_masked_classes_leave_the_others_and_the_gradients_finite(dim):
    x, g = (a.swapaxes(1, dim) for a in normal(4, *[(2, 21, 3)] * 2))
    x *= 40
    x.swapaxes(1, dim)[0, ::2] = x.swapaxes(1, dim)[1, :19] = -np.inf
    leaf = leaf_of(tallow, x)
    y = F.log_softmax(leaf, dim)
    y.backward(tensor_of(tallow, g))
    expected = x - np.logaddexp.reduce(x.astype("f8"), dim, keepdims=True)
    assert_close(y, expected)
    assert_close(leaf.grad, g - np.exp(expected) * g.sum(dim, keepdims=True))


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_a_class_out_of_range_is_refused_unless_it_is_the_ignored_one(reduction):
    x = -tallow.ones(3, 2)
    for target in (-1, -99, 2):
        with pytest.raises(IndexError, match=str(target)):
            F.nll_loss(x, tallow.tensor([1, 0, target]), reduction=reduction)
    loss = F.nll_loss(x, tallow.tensor([1, 0, -100]), reduction=reduction)
    assert loss.tolist() == {"none": [1, 1, 0], "mean": 1, "sum": 2}[reduction]


def test_a_mean_of_millions_is_accurate_along_the_outer_axis():
    pixels = np.random.default_rng(5).choice(np.float32([0.47, 0.48, 0.5]), (2_000_000, 3))
    expected, x = pixels.mean(0, "f8"), tallow.from_numpy(pixels)
    assert_close(x.mean(0), expected, tolerance=1e-5)
    assert_close(x[:, 2].mean(), expected[2], tolerance=1e-5)


def test_a_norm_of_millions_is_accurate():
    x = np.random.default_rng(6).standard_normal(8_000_000, np.float32) / 1000
    assert_close(tallow.from_numpy(x).norm(), np.linalg.norm(x.astype("f8")), tolerance=1e-5)


@pytest.mark.parametrize(
    ("function", "derivative"),
    [
        (lambda x: 2.1**x, lambda x: 2.1**x * np.log(2.1)),
        (lambda x: x**2.1, lambda x: 2.1 * x**1.1),
        (lambda x: x.lerp(3 * x, 0.7), lambda x: 2.4 + 0 * x),
        (lambda x: 0.3 / x + x / 0.3, lambda x: -0.3 / x**2 + 1 / 0.3),
    ],
)
def test_a_plain_number_keeps_its_precision_in_a_float64_gradient(function, derivative):
    x = np.linspace(0.5, 2, 5)
    leaf = leaf_of(tallow, x)
    function(leaf).sum().backward()
    assert_close(leaf.grad, derivative(x), tolerance=1e-14)


@pytest.mark.parametrize("dtype", [tallow.float32, tallow.float64])
@pytest.mark.parametrize("name", ["silu", "gelu", "hardswish"])
def test_gated_activations_reach_their_limits_at_infinity(name, dtype):
    x = tallow.tensor([-np.inf, np.inf], dtype=dtype, requires_grad=True)
    y = getattr(F, name)(x)
    y.backward(tallow.ones_like(y))
    assert y.tolist() == [0, np.inf]
    assert x.grad.tolist() == [0, 1]


def test_sums_beyond_the_range_of_float32_are_right():
    assert tallow.tensor([3e30, 4e30]).norm().item() == pytest.approx(5e30)
    assert tallow.tensor([3e-30, 4e-30]).norm().item() == pytest.approx(5e-30, rel=1e-6, abs=0)
    assert tallow.full((100,), 3e38).mean().item() == pytest.approx(3e38)


def test_a_norm_of_vast_values_has_the_gradient_of_the_same_values_scaled():
    def gradient(scale):
        x = (tallow.linspace(-1, 2, 96).reshape(2, 3, 16).square() * scale).requires_grad_()
        F.group_norm(x, 1, eps=0).sin().sum().backward()
        return x.grad * scale

    assert tallow.allclose(gradient(3e30), gradient(1.0), atol=1e-5)


def test_lerp_reaches_ends_that_are_too_far_apart_to_subtract():
    start, end = tallow.tensor([1, 1, np.inf, -3e38]), tallow.tensor([np.inf, np.inf, np.inf, 3e38])
    assert start.lerp(end, tallow.tensor([0, 0.7, 0.5, 0.5])).tolist() == [1, np.inf, np.inf, 0]

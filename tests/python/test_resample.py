"""The operators of resample.h, beyond their rows in the operator table."""

import numpy as np
import pytest

import tallow
from arrays import assert_close, leaf_of, normal
from tallow.nn import functional as F


def test_bytes_are_resized_without_wrapping_around():
    edge = tallow.tensor([[[[0, 0, 255, 255]]]], dtype=tallow.uint8)
    exact = F.interpolate(edge.double(), (1, 9), mode="bicubic")
    assert exact.min() < -1 and exact.max() > 256
    assert_close(F.interpolate(edge, (1, 9), mode="bicubic"), exact.round().clamp(0, 255))


def test_a_point_outside_the_input_reads_zero_even_beside_an_infinity():
    grid = tallow.tensor([[[[-3.0, -3.0], [1e30, 0.0]]]])
    assert F.grid_sample(tallow.full((1, 1, 2, 2), np.inf), grid).tolist() == [[[[0, 0]]]]


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize(("dtype", "far"), [("f4", 3e38), ("f8", 1.7e308), ("f4", np.inf)])
def test_a_point_far_outside_reads_zero_or_the_border(mode, create_graph, dtype, far):
    x = leaf_of(tallow, np.arange(1, 16, dtype=dtype).reshape(1, 1, 3, 5))
    grid = leaf_of(tallow, np.array([[[[far, -far], [-far, 0]]]], dtype))
    for padding, expected in (("zeros", [0, 0]), ("border", [5, 6])):
        y = F.grid_sample(x, grid, mode, padding)
        assert_close(y.flatten(), expected)
        dx, dgrid = tallow.autograd.grad(y.sum(), (x, grid), create_graph=create_graph)
        assert_close((dx * x).sum(), sum(expected))
        assert dgrid.isfinite().all()


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_nearest_resizing_by_a_whole_factor_gives_equal_blocks(mode):
    x = tallow.arange(10.0).view(1, 1, 10)
    for factor in range(1, 200):
        expected = x.repeat_interleave(factor, 2)
        assert F.interpolate(x, 10 * factor, mode=mode).equal(expected)
        assert F.interpolate(x, scale_factor=factor, mode=mode).equal(expected)
        assert F.interpolate(expected, 10, mode=mode).equal(x)


def test_a_grid_computed_from_the_input_has_the_same_gradient_while_recording():
    x = leaf_of(tallow, normal(3, (2, 2, 5, 4), dtype="f8")[0])
    loss = F.grid_sample(x, x.permute(0, 2, 3, 1) / 2).square().sum()
    (recorded,) = tallow.autograd.grad(loss, x, create_graph=True)
    assert_close(recorded, tallow.autograd.grad(loss, x)[0])

"""What norms, pooling, resampling and regions promise beyond their rows in the operator table."""

from pathlib import Path

import numpy as np
import pytest

import tallow
from arrays import assert_close, leaf_of, normal, tensor_of
from tallow.nn import functional as F
from tallow.vision import ops

BOXES = [[0, 0.5, 1, 4, 5], [1, 2, 0, 5, 3.5]]

IMAGE_OPERATORS = {
    "batch_norm": lambda x: F.batch_norm(x, None, None, training=True),
    "instance_norm": F.instance_norm,
    "group_norm": lambda x: F.group_norm(x, 2),
    "max_pool2d": lambda x: F.max_pool2d(x, 3, 2, 1),
    "max_unpool2d": lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2),
    "avg_pool2d": lambda x: F.avg_pool2d(x, 2),
    "adaptive_avg_pool2d": lambda x: F.adaptive_avg_pool2d(x, 4),
    "adaptive_max_pool2d": lambda x: F.adaptive_max_pool2d(x, 4),
    "interpolate": lambda x: F.interpolate(x, 9, mode="bicubic"),
    "pad": lambda x: F.pad(x, (1, 2, -1, 2), "reflect"),
    "pixel_shuffle": lambda x: F.pixel_shuffle(x, 2),
    "pixel_unshuffle": lambda x: F.pixel_unshuffle(x, 2),
    "grid_sample": lambda x: F.grid_sample(x, tallow.zeros(2, 3, 3, 2)),
    "roi_align": lambda x: ops.roi_align(x, tallow.tensor(BOXES), 2),
    "roi_pool": lambda x: ops.roi_pool(x, tallow.tensor(BOXES), 2),
}
ROW_MAJOR = {"instance_norm", "grid_sample", "roi_align", "roi_pool"}


@pytest.mark.parametrize("name", IMAGE_OPERATORS)
@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("layout", ["row_major", "channels_last"])
def test_the_gradient_and_most_results_keep_the_format_of_the_input(name, create_graph, layout):
    kept = tallow.channels_last if layout == "channels_last" else tallow.contiguous_format
    x = leaf_of(tallow, normal(0, (2, 8, 6, 6))[0], layout)
    y = IMAGE_OPERATORS[name](x)
    assert y.is_contiguous(memory_format=tallow.contiguous_format if name in ROW_MAJOR else kept)
    for grad_layout in ("row_major", "channels_last"):
        grad = tensor_of(tallow, np.ones(y.shape, "f4"), grad_layout)
        (dx,) = tallow.autograd.grad(y, x, grad, retain_graph=True, create_graph=create_graph)
        assert dx.is_contiguous(memory_format=kept)


@pytest.mark.parametrize("name", IMAGE_OPERATORS)
def test_the_result_may_be_overwritten_before_backward(name):
    x = leaf_of(tallow, normal(1, (2, 8, 6, 6))[0])
    expected, actual = (
        tallow.autograd.grad(relu(IMAGE_OPERATORS[name](x)).square().sum(), x)[0]
        for relu in (tallow.relu, tallow.relu_)
    )
    assert_close(actual, expected, tolerance=0)


def test_a_gradient_that_the_caller_holds_is_not_overwritten():
    x, grad = normal(2, (4, 3, 5, 5), (4, 3, 5, 5))
    held = tensor_of(tallow, grad)
    F.batch_norm(leaf_of(tallow, x), None, None, training=True).backward(held)
    assert_close(held, grad, tolerance=0)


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


def test_a_window_that_meets_only_padding_has_no_maximum():
    x = tallow.ones(1, 2, 1, requires_grad=True)
    y, indices = F.max_pool1d(x, 2, 1, 1, 2, return_indices=True)
    grad = tallow.ones_like(y, requires_grad=True)
    (dx,) = tallow.autograd.grad(y, x, grad, create_graph=True)
    assert y.flatten().tolist() == [-np.inf] * 2
    assert indices.flatten().tolist() == [-1] * 2
    assert not dx.any()
    assert not tallow.autograd.grad(dx.sum(), grad)[0].any()


def test_the_maximum_of_a_plane_too_large_for_short_indices_gets_the_gradient():
    x = tallow.arange(40_000.0).view(1, 200, 200).requires_grad_()
    F.max_pool2d(x, 200).sum().backward()
    assert x.grad.nonzero().tolist() == [[0, 199, 199]]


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


def test_the_padding_row_of_an_embedding_gets_no_gradient():
    weight = tallow.ones(4, 2, requires_grad=True)
    F.embedding(tallow.tensor([3, 1, 1, 3]), weight, padding_idx=-1).sum().backward()
    assert weight.grad[:, 0].tolist() == [0, 2, 0, 0]


def test_max_norm_shrinks_only_the_long_rows_that_are_used():
    weight = tallow.tensor([[3.0, 4.0], [6.0, 8.0], [0.3, 0.4]], requires_grad=True)
    F.embedding(tallow.tensor([0, 2, 0]), weight, max_norm=1.0)
    assert_close(weight, [[0.6, 0.8], [6, 8], [0.3, 0.4]])


def test_a_vast_box_costs_no_more_than_the_image_under_it():
    boxes = tallow.tensor([[0, -1e9, -1e9, 1e9, 1e9]], dtype=tallow.float64)
    y = ops.roi_align(tallow.ones(1, 1, 4, 4, dtype=tallow.float64), boxes, 1)
    assert_close(y, [[[[(5 / 2e9) ** 2]]]])


def test_region_layers_pass_their_options_on():
    x, boxes = tallow.randn(2, 3, 6, 6), tallow.tensor(BOXES)
    assert_close(ops.RoIAlign(3, 0.5, 2, True)(x, boxes), ops.roi_align(x, boxes, 3, 0.5, 2, True))
    assert_close(ops.RoIPool(3, 0.5)(x, boxes), ops.roi_pool(x, boxes, 3, 0.5))


def test_the_feature_pyramid_example_learns(run_python):
    example = Path(__file__).resolve().parents[2] / "examples" / "feature_pyramid.py"
    finished = run_python(str(example))
    assert finished.returncode == 0, finished.stderr
    assert float(finished.stdout.splitlines()[-1].removeprefix("test accuracy: ")) > 0.9

"""What all the operators on images promise about memory formats and writes in place."""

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
FORMATS = {"row_major": tallow.contiguous_format, "channels_last": tallow.channels_last}


def gradient_format(name, layout, grad_layout):
    """The exceptions are PyTorch's."""
    if name.endswith("shuffle"):
        return FORMATS[grad_layout]
    return FORMATS["row_major" if name == "interpolate" else layout]


@pytest.mark.parametrize("name", IMAGE_OPERATORS)
@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("layout", ["row_major", "channels_last"])
def test_the_gradient_and_most_results_keep_the_format_of_the_input(name, create_graph, layout):
    kept = FORMATS[layout]
    x = leaf_of(tallow, normal(0, (2, 8, 6, 6))[0], layout)
    y = IMAGE_OPERATORS[name](x)
    assert y.is_contiguous(memory_format=tallow.contiguous_format if name in ROW_MAJOR else kept)
    for grad_layout in ("row_major", "channels_last"):
        grad = tensor_of(tallow, np.ones(y.shape, "f4"), grad_layout)
        (dx,) = tallow.autograd.grad(y, x, grad, retain_graph=True, create_graph=create_graph)
        assert dx.is_contiguous(memory_format=gradient_format(name, layout, grad_layout))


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

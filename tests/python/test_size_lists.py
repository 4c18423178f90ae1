"""Lists and arrays of integers as arguments."""

import numpy as np
import pytest

import tallow
import tallow.nn.functional as F


def test_lists_that_are_not_shapes_may_be_long():
    x = tallow.arange(40)
    assert x.roll([1] * 20, [0] * 20).tolist() == x.roll(20).tolist()
    for pieces in (x.split([1] * 40), x.tensor_split([*range(1, 40)]), x.hsplit([*range(1, 40)])):
        assert tallow.cat(pieces).tolist() == x.tolist() and len(pieces) == 40
    assert tallow.block_diag(*x).diagonal().tolist() == x.tolist()
    assert tallow.einsum(",".join("i" * 20), *[tallow.ones(3)] * 20).item() == 3


@pytest.mark.parametrize(
    "call",
    [
        F.max_pool2d,
        F.avg_pool2d,
        F.adaptive_avg_pool2d,
        F.adaptive_max_pool2d,
        F.interpolate,
        F.pad,
        lambda x, size: F.interpolate(x, scale_factor=size),
        lambda x, size: tallow.nn.AdaptiveAvgPool2d(size)(x),
        lambda x, size: F.fractional_max_pool2d(x, 1, size),
        lambda x, size: x.new_zeros(size),
        lambda x, size: x.tensor_split(size, 2)[1],
    ],
)
def test_an_array_stands_for_a_list_of_sizes(call):
    x = tallow.ones(1, 2, 6, 6)
    assert call(x, np.array([2, 3])).tolist() == call(x, (2, 3)).tolist()


def test_an_array_of_sizes_must_hold_integers():
    assert tallow.zeros(np.array(2), np.array(3)).shape == (2, 3)
    for size in (np.array([2.0]), np.array([[2]]), np.array(["2"]), np.array(2.0)):
        with pytest.raises(TypeError, match="must be an int"):
            tallow.zeros(size)

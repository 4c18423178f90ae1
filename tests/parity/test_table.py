"""The rows of the operator table, on both frameworks."""

import numpy as np
import pytest
import torch

import tallow
from arrays import DENSE_LAYOUTS, assert_close, dtype_of
from operators import REFUSALS, ROWS
from operators.row import Holds, gradients

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def over(rows, *aspects):
    """The rows that claim to be like PyTorch in these aspects."""
    rows = [row for row in rows if not row.differences.keys() & {"everything", *aspects}]
    return pytest.mark.parametrize("row", rows, ids=lambda row: row.id)


def is_random(row):
    return isinstance(row.expected, Holds)


DIFFERENTIABLE = [
    row
    for row in ROWS
    if "float64" in row.dtypes and not is_random(row) and any(d.is_differentiable for d in row.data)
]


def on_both(function):
    """Pairs of tallow's and PyTorch's results."""
    return zip(function(tallow), function(torch), strict=True)


@over(ROWS)
def test_values_and_dtypes(row):
    # PyTorch rounds half precision after each step, where it has the kernel at all.
    for dtype in (dtype for dtype in row.dtypes if dtype not in ("float16", "bfloat16")):
        for ours, theirs in on_both(lambda T, dtype=dtype: row.run(T, row.tensors(T, dtype))):
            assert (dtype_of(ours), tuple(ours.shape)) == (dtype_of(theirs), tuple(theirs.shape))
            if not is_random(row):
                assert_close(ours, theirs, dtype, scale=0.1)


@over(DIFFERENTIABLE, "gradients")
def test_gradients(row):
    def first(T):
        tensors = row.tensors(T, "float64")
        return gradients(T, row.run(T, tensors), tensors)

    for ours, theirs in on_both(first):
        assert_close(ours, theirs, scale=1)


@over(DIFFERENTIABLE, "gradients", "second_order")
def test_second_derivatives(row):
    def second(T):
        tensors = row.tensors(T, "float64")
        first = gradients(T, row.run(T, tensors), tensors, create_graph=True)
        return gradients(T, [sum((g * g).sum() for g in first)], tensors)

    for ours, theirs in on_both(second):
        assert_close(ours, theirs, tolerance=1e-9, scale=1)


# tallow follows PyTorch 2.14, which changed the gradient at a bound of clamp and at a tie of fmax.
CHANGED_TIES = ("ties_before_2_14",) if torch.__version__ < "2.14" else ()


@over(DIFFERENTIABLE, "gradients", "ties", *CHANGED_TIES)
def test_gradients_at_kinks_and_ties(row):
    """Whole numbers land on the kinks, where the choice of gradient is a convention."""
    arrays = [
        np.asarray(np.rint(array)) if data.is_differentiable else array
        for data, array in zip(row.data, row.arrays("float64"), strict=True)
    ]

    def first(T):
        tensors = row.tensors(T, "float64", arrays)
        return gradients(T, row.run(T, tensors), tensors)

    for ours, theirs in on_both(first):
        assert_close(ours, theirs, tolerance=1e-9, scale=1)


@over([row for row in ROWS if row.data], "strides")
def test_result_strides(row):
    for layout in DENSE_LAYOUTS:
        layouts = [layout] * len(row.data)

        def run(T, layouts=layouts):
            return row.run(T, row.tensors(T, row.dtypes[0], layouts=layouts))

        try:
            expected = run(torch)
        except RuntimeError:  # a few of PyTorch's operators cannot take every layout
            assert layout != "row_major"
            continue
        for ours, theirs in zip(run(tallow), expected, strict=True):
            assert ours.stride() == theirs.stride() or not ours.numel(), layout


@over(REFUSALS)
def test_exception_types(row):
    with pytest.raises(row.expected):
        row.run(torch, [tensor.detach() for tensor in row.tensors(torch, "float32")])

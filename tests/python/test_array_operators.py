"""Python's operators between tensors and NumPy's arrays."""

import operator

import numpy as np
import pytest

import tallow


class Tagged(tallow.Tensor):
    pass


@pytest.mark.parametrize("name", ["eq", "ne", "lt", "le", "gt", "ge"])
@pytest.mark.parametrize("array", [np.array([2, 1, 0])[::-1], np.array(1.0), np.ones((2, 1), "u1")])
def test_comparisons_are_elementwise_in_both_orders(name, array):
    compare, values = getattr(operator, name), np.array([0.0, 2.0, 1.0])
    plain = tallow.tensor(values, requires_grad=True)
    for x in (plain, plain.as_subclass(Tagged)):
        assert type(compare(x, array)) is type(x) and compare(x, array).dtype == tallow.bool
        assert compare(x, array).tolist() == compare(values, array).tolist()
        assert compare(array, x).tolist() == compare(array, values).tolist()


def test_a_comparison_that_cannot_be_made_is_an_error():
    with pytest.raises(RuntimeError, match="broadcast"):
        _ = tallow.ones(3) == np.ones(2)
    with pytest.raises(TypeError, match="no dtype"):
        _ = tallow.ones(1) == np.array(["a"])


@pytest.mark.parametrize(
    ("ours", "theirs", "result"),
    [("float32", "f4", "float32"), ("float32", "f8", "float64"), ("int64", "u1", "float32")],
)
def test_an_array_may_be_divided_by_a_tensor(ours, theirs, result):
    quotient = np.array([1, 3], theirs) / tallow.tensor([2, 4], dtype=getattr(tallow, ours))
    assert quotient.dtype == getattr(tallow, result) and quotient.tolist() == [0.5, 0.75]


def test_arithmetic_with_an_array_does_not_drop_a_gradient():
    x, array = tallow.ones(2, requires_grad=True), np.ones(2)
    for operands in ((x, array), (array, x)):
        with pytest.raises(RuntimeError, match="requires grad"):
            operator.truediv(*operands)

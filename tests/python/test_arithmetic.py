"""The operators of arithmetic.h, beyond their rows in the operator table."""

import pytest

import tallow
from arrays import leaf


def test_alpha_leaves_bools_as_bools():
    x, other = tallow.tensor([True, False, False]), tallow.tensor([False, True, False])
    assert x.add(other, alpha=2).dtype == tallow.bool
    assert x.add_(other, alpha=2).tolist() == [True, True, False]


def test_lerp_refuses_bools_before_backward_would():
    ends = tallow.tensor([True]), tallow.tensor([False])
    with pytest.raises(RuntimeError, match="input is bool"):
        tallow.lerp(*ends, tallow.ones(1, requires_grad=True))


def test_lerp_has_gradients_for_a_weight_of_bools():
    start, end = leaf([1, 2]), leaf([5, 7])
    tallow.lerp(start, end, tallow.tensor([True, False])).sum().backward()
    assert (start.grad.tolist(), end.grad.tolist()) == ([0, 1], [1, 0])

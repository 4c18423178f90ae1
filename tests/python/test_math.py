"""The operators of math.h, beyond their rows in the operator table."""

import pytest

import tallow
from arrays import leaf


def test_logit_with_bounds_that_cross():
    odds = tallow.logit(tallow.tensor([0.0, 0.5, 0.7], dtype=tallow.float64), 0.6).exp()
    assert odds.tolist() == pytest.approx([3 / 2, 3 / 2, 2 / 3])


def test_atan2_of_bools_has_a_gradient_for_the_other_operand():
    other = leaf([1, 1])
    tallow.atan2(tallow.tensor([True, False]), other).sum().backward()
    assert other.grad.tolist() == pytest.approx([-0.5, 0])

"""The operators of math.h, beyond their rows in the operator table."""

import pytest

import tallow


def test_logit_with_bounds_that_cross():
    odds = tallow.logit(tallow.tensor([0.0, 0.5, 0.7], dtype=tallow.float64), 0.6).exp()
    assert odds.tolist() == pytest.approx([3 / 2, 3 / 2, 2 / 3])

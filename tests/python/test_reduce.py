"""The operators of reduce.h, beyond their rows in the operator table."""

import tallow


def test_the_zero_norm_counts_nan():
    assert tallow.tensor([0.0, float("nan"), -2.0]).norm(0).item() == 2

"""The operators of create.h, beyond their rows in the operator table."""

import tallow


def test_a_range_of_int64_counts_its_steps_before_truncating():
    def steps(*bounds):
        return tallow.arange(*bounds, dtype=tallow.int64).tolist()

    assert steps(2.5) == [0, 1, 2]
    assert steps(0.0, -8.000001, -4.0) == [0, -4, -8]
    assert steps(-1.5, 2) == [-1, 0, 1, 2]
    assert steps(2**53 + 1, 2**53 + 3, 1.0) == [2**53 + 1, 2**53 + 2]

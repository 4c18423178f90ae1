"""Fusion on the GPU's kernels."""

import pytest

from fusion_programs import assert_fusion_does_not_show


@pytest.mark.parametrize("first", range(0, 120, 40))
def test_random_programs_with_observers_see_the_same_bits(first):
    assert_fusion_does_not_show(range(first, first + 40), "cuda")

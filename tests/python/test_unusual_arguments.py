"""Unusual arguments to the core operators."""

import pytest

import tallow


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ((0, 5), "dimension 1 with size 3"),
        ((None, ..., 4), "dimension 2 with size 4"),
        ((0, True, tallow.tensor(5)), "dimension 1 with size 3"),
        ((0, None, None, slice(None), [7]), "dimension 2 of size 4"),
        ((0, tallow.tensor([True, False])), r"sizes \[3\] that it covers from dimension 1"),
    ],
)
def test_an_index_error_numbers_dimensions_as_the_indexed_tensor_does(key, words):
    x = tallow.zeros(2, 3, 4)
    with pytest.raises(IndexError, match=words):
        x[key]
    with pytest.raises(IndexError, match=words):
        x[key] = 1


@pytest.mark.parametrize(
    "choose",
    [
        lambda x: tallow.where(x > 1, 300, x),
        lambda x: tallow.where(x > 1, x, 300),
        lambda x: x.clamp(min=300),
        lambda x: x.clamp(max=-300),
        lambda x: x.clamp_(300, 400),
    ],
)
def test_a_chosen_number_must_fit_the_dtype(choose):
    x = tallow.tensor([1, 2], dtype=tallow.int8)
    with pytest.raises(RuntimeError, match="300 cannot be converted to int8"):
        choose(x)
    assert x.tolist() == [1, 2]


def test_a_bound_that_no_element_can_meet_may_exceed_the_dtype():
    assert tallow.tensor([1, 2], dtype=tallow.int8).clamp(-300, 300).tolist() == [1, 2]


def test_alpha_leaves_bools_as_bools():
    x, other = tallow.tensor([True, False, False]), tallow.tensor([False, True, False])
    assert x.add(other, alpha=2).dtype == tallow.bool
    assert x.add_(other, alpha=2).tolist() == [True, True, False]


def test_the_zero_norm_counts_nan():
    assert tallow.tensor([0.0, float("nan"), -2.0]).norm(0).item() == 2


def test_lerp_refuses_bools_before_backward_would():
    ends = tallow.tensor([True]), tallow.tensor([False])
    with pytest.raises(RuntimeError, match="input is bool"):
        tallow.lerp(*ends, tallow.ones(1, requires_grad=True))

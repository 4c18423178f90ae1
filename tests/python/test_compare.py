"""The operators of compare.h, beyond their rows in the operator table."""

import pytest

import tallow
from arrays import leaf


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


@pytest.mark.parametrize("name", ["clamp", "clamp_"])
def test_the_gradient_at_a_bound(name):
    x, low, high = leaf([0, 1, 2, 3, 4]), leaf([1] * 5), leaf([3] * 5)

    def gradients(*bounds):
        y = getattr(x.clone(), name)(*bounds).sum()
        wanted = [x, *filter(tallow.is_tensor, bounds)]
        return [grad.tolist() for grad in tallow.autograd.grad(y, wanted)]

    assert gradients(1, 3) == [[0, 0, 1, 0, 0]]
    assert gradients(1) == [[0, 0, 1, 1, 1]]
    assert gradients(None, high) == [[1, 1, 1, 0.5, 0], [0, 0, 0, 0.5, 1]]
    assert gradients(low, high) == [[0, 0.5, 1, 0.5, 0], [1, 0.5, 0, 0, 0], [0, 0, 0, 0.5, 1]]
    assert gradients(low, leaf([1] * 5)) == [[0, 1, 0, 0, 0], [1, 0, 0, 0, 0], [0, 0, 1, 1, 1]]

"""What PyTorch's samples leave out of the operators that are composed in Python."""

import weakref

import numpy as np
import pytest
import torch
from derivatives import assert_agree, normal

import tallow

X = normal(3, 5)
FUNCTIONS = {
    "cov": lambda T, x: (
        T.cov(x, fweights=T.arange(5), aweights=x[0].detach().exp(), correction=2),
        x[0].cov(),
        x.corrcoef(),
    ),
    "tuples": lambda T, x: (
        T.cartesian_prod(x[0], x[1, :2], x[2, :3]),
        *(T.combinations(x[0], r, again) for r in (1, 3, 6) for again in (False, True)),
    ),
    "gradient": lambda T, x: (
        *T.gradient(x, spacing=[0.5, 2.0], edge_order=2),
        *T.gradient(x, spacing=[x[0].exp().cumsum(0)], dim=-1, edge_order=2),
    ),
    "mode": lambda T, x: (*(x + x.round().detach() - x.detach()).mode(0, True), *T.mode(x[0, 0])),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_and_two_orders_of_gradient(name):
    assert_agree(FUNCTIONS[name], X)


def test_integers():
    def results(T, n):
        return *n.mode(), *(n > 3).mode(0), *T.unravel_index(n * 9, (2, 3, 7)), *T.gradient(n)

    assert_agree(results, np.array([[4, 1, 4, 1, 0], [2, 2, 3, 3, 3]]), orders=0)


@pytest.mark.parametrize("pair", [(1, 2), (2, 1.0), (1.5, 1)])
def test_sym_min_and_sym_max(pair):
    ours, theirs = (repr((T.sym_min(*pair), T.sym_max(*pair))) for T in (tallow, torch))
    assert ours == theirs


@pytest.mark.parametrize("T", [tallow, torch])
def test_swap_tensors(T):
    a, b = T.nn.Parameter(T.ones(2)), T.tensor([1j, 2, 3])
    a.grad, a.label = T.full((2,), 5.0), "first"
    T.utils.swap_tensors(a, b)
    assert type(a) is T.Tensor and a.tolist() == [1j, 2, 3] and not hasattr(a, "label")
    assert type(b) is T.nn.Parameter and b.label == "first" and b[:1]._base is b
    b.sum().backward()
    assert b.grad.tolist() == [6, 6] and a.grad is None
    reference = weakref.ref(a)
    with pytest.raises(RuntimeError, match="weak"):
        T.utils.swap_tensors(a, b)
    assert reference() is a and a.is_complex()

"""The operators of pool.h, beyond their rows in the operator table."""

import numpy as np

import tallow
from tallow.nn import functional as F


def test_a_window_that_meets_only_padding_has_no_maximum():
    x = tallow.ones(1, 2, 1, requires_grad=True)
    y, indices = F.max_pool1d(x, 2, 1, 1, 2, return_indices=True)
    grad = tallow.ones_like(y, requires_grad=True)
    (dx,) = tallow.autograd.grad(y, x, grad, create_graph=True)
    assert y.flatten().tolist() == [-np.inf] * 2
    assert indices.flatten().tolist() == [-1] * 2
    assert not dx.any()
    assert not tallow.autograd.grad(dx.sum(), grad)[0].any()


def test_the_maximum_of_a_plane_too_large_for_short_indices_gets_the_gradient():
    x = tallow.arange(40_000.0).view(1, 200, 200).requires_grad_()
    F.max_pool2d(x, 200).sum().backward()
    assert x.grad.nonzero().tolist() == [[0, 199, 199]]

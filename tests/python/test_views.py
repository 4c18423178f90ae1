"""The operators of views.h, beyond their rows in the operator table."""

import pytest

import tallow


def test_the_conjugate_transpose_of_real_matrices_is_their_transpose():
    x = tallow.arange(24).view(2, 3, 4)
    assert x.mH.tolist() == x.adjoint().tolist() == tallow.adjoint(x).tolist() == x.mT.tolist()
    assert x[0].H.tolist() == x[0].T.tolist()
    for wrong in (x, x[0, 0]):
        with pytest.raises(RuntimeError, match="matrix"):
            _ = wrong.H


def test_broadcast_tensors_returns_a_tensor_that_has_the_shape():
    x, row = tallow.ones(2, 3), tallow.ones(3)
    same, expanded = tallow.broadcast_tensors(x, row)
    assert same is x and expanded.stride() == (0, 1)


def test_a_shape_hashes_as_its_tuple():
    x = tallow.ones(2, 3)
    assert {hash(size) for size in (x.shape, x.size(), tallow.Size([2, 3]))} == {hash((2, 3))}
    found = x.max(0)
    assert hash(found) == hash((found.values, found.indices))


def test_flip_is_one_node_whose_gradient_is_flipped_back():
    x = tallow.zeros(2, 3, requires_grad=True)
    flipped = x.flip(0, 1)
    assert flipped.grad_fn.name() == "FlipBackward0"
    assert flipped.grad_fn.next_functions[0][0].variable is x
    flipped.backward(tallow.arange(6.0).view(2, 3))
    assert x.grad.tolist() == [[5, 4, 3], [2, 1, 0]]

"""The operators of index.h, beyond their rows in the operator table."""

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


def test_gather_has_only_dense_gradients():
    x, index = tallow.tensor([4.0, 5.0]), tallow.tensor([1])
    assert x.gather(0, index, sparse_grad=False).tolist() == [5]
    with pytest.raises(TypeError, match="no sparse tensors"):
        tallow.gather(x, 0, index, sparse_grad=True)

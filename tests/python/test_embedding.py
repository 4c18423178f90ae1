"""The operators of embedding.h, beyond their rows in the operator table."""

import tallow
from arrays import assert_close
from tallow.nn import functional as F


def test_the_padding_row_of_an_embedding_gets_no_gradient():
    weight = tallow.ones(4, 2, requires_grad=True)
    F.embedding(tallow.tensor([3, 1, 1, 3]), weight, padding_idx=-1).sum().backward()
    assert weight.grad[:, 0].tolist() == [0, 2, 0, 0]


def test_max_norm_shrinks_only_the_long_rows_that_are_used():
    weight = tallow.tensor([[3.0, 4.0], [6.0, 8.0], [0.3, 0.4]], requires_grad=True)
    F.embedding(tallow.tensor([0, 2, 0]), weight, max_norm=1.0)
    assert_close(weight, [[0.6, 0.8], [6, 8], [0.3, 0.4]])

"""Diagonals, triangles, rolls and repeats."""

import numpy as np

from .row import below, given, real, refuses, row

X, MATRIX, VECTOR = real(2, 3, 4), real(3, 5), real(3)
row("diag", np.diag, VECTOR, -2).integers()
row("diag", np.diag, MATRIX, 1)
row("diagflat", np.diagflat, real(2, 2), 1)
row("tril", np.tril, X, -1).integers()
row("triu", np.triu, MATRIX, 2).integers()
refuses(RuntimeError, "diag", X).saying("must be a vector or a matrix")
refuses(RuntimeError, "tril", VECTOR).saying("must be a matrix")
refuses(RuntimeError, "Tensor.fill_diagonal_", X, 1.0).saying("more dimensions of one size")


def filled_diagonal(x, value, wrap):
    y = x.copy()
    np.fill_diagonal(y, value, wrap)
    return y


for data, wrap in ((real(7, 2), True), (real(7, 2), False), (real(3, 3, 3), False)):
    row("fill_diagonal_", filled_diagonal, data, 1.5, wrap).via(
        lambda T, x, *args: x.clone().fill_diagonal_(*args)
    ).covers("Tensor.fill_diagonal_")

row("fliplr", np.fliplr, X)
row("flipud", np.flipud, X)
row("rot90", np.rot90, X)
for turns in (-1, 2, 4):
    row("rot90", np.rot90, X, turns, (2, 1))
row("roll", np.roll, X, 5).integers()
row("roll", np.roll, X, (-1, 6), (1, -1))
row("tile", np.tile, X, (2, 3))
row("repeat_interleave", np.repeat, X, 2).integers()
row("repeat_interleave", np.repeat, X, 3, 1)
row("repeat_interleave", np.repeat, X, given([0, 2, 0, 3]), -1)
row("repeat_interleave", lambda n: np.repeat(range(3), n), given([2, 0, 1])).only("int64")
row("F.one_hot", lambda i, n: np.eye(n, dtype=int)[i], below(4, 2, 3), 5).only("int64")
row("F.one_hot", lambda i: np.eye(3, dtype=int)[i], given([2, 0])).only("int64")
refuses(RuntimeError, "fliplr", VECTOR).saying("needs 2 or more dimensions")
refuses(RuntimeError, "rot90", X, 1, (0, 0)).saying("name dimension 0 twice")
refuses(RuntimeError, "roll", X, (1, 2), 0).saying("one shift for each dimension")
refuses(RuntimeError, "repeat_interleave", X, -1).saying("repeats holds -1")
refuses(RuntimeError, "repeat_interleave", X, given([1, 2]), 1).saying("must hold one count, or 3")
refuses(RuntimeError, "repeat_interleave", X, given([1, 2]), 0, output_size=4).saying(
    "the repeats add up to 3"
)
refuses(RuntimeError, "F.one_hot", given([3]), 3).saying("holds the class 3")
refuses(RuntimeError, "F.one_hot", given([-1])).saying("holds the class -1")


def block_diag(*blocks):
    blocks = [np.atleast_2d(block) for block in blocks]
    return np.block(
        [[a if a is b else np.zeros((len(a), b.shape[1]), a.dtype) for b in blocks] for a in blocks]
    )


row("block_diag", block_diag, MATRIX, VECTOR, real(), real(2, 0)).covers("_block_diag").integers()
refuses(RuntimeError, "block_diag", MATRIX, X).saying("at most 2 dimensions")

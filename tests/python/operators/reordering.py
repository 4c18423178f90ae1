"""Diagonals, triangles, rolls, repeats, and joins of tensors that differ in their dimensions."""

import numpy as np

from .row import below, given, real, refuses, row

X, MATRIX, VECTOR = real(2, 3, 4), real(3, 5), real(3)

row("ravel", np.ravel, X)
row("diagonal", np.diagonal, X, 1, 1, 2).integers()
row("diagonal", np.diagonal, X, -1, 2, 0)
row("diag", np.diag, VECTOR, -2).integers()
row("diag", np.diag, MATRIX, 1)
row("diagflat", np.diagflat, real(2, 2), 1)
row("diag_embed", lambda x, *_: np.stack([np.diag(v, 1) for v in x], 1), MATRIX, 1, 0, 2)
row("tril", np.tril, X, -1).integers()
row("triu", np.triu, MATRIX, 2).integers()
row("tril_indices", lambda *_: np.stack(np.tril_indices(3, 1, 5)), 3, 5, 1).only("int64")
row("triu_indices", lambda *_: np.stack(np.triu_indices(4, -1, 3)), 4, 3, -1).only("int64")
refuses(RuntimeError, "diagonal", X, 0, 1, -2)
refuses(RuntimeError, "diag", X)
refuses(RuntimeError, "tril", VECTOR)
refuses(RuntimeError, "Tensor.fill_diagonal_", X, 1.0)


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
refuses(RuntimeError, "fliplr", VECTOR)
refuses(RuntimeError, "rot90", X, 1, (0, 0))
refuses(RuntimeError, "roll", X, (1, 2), 0)
refuses(RuntimeError, "repeat_interleave", X, -1)
refuses(RuntimeError, "repeat_interleave", X, given([1, 2]), 1)
refuses(RuntimeError, "repeat_interleave", X, given([1, 2]), 0, output_size=4)
refuses(RuntimeError, "F.one_hot", given([3]), 3)
refuses(RuntimeError, "F.one_hot", given([-1]))

row("hstack", np.hstack, [VECTOR, real()])
row("hstack", np.hstack, [MATRIX, real(3, 1)])
row("vstack", np.vstack, [MATRIX, real(5)])
row("dstack", np.dstack, [MATRIX, real(3, 5, 2)])
row("column_stack", np.column_stack, [MATRIX, VECTOR])
row("atleast_1d", np.atleast_1d, real()).covers("_atleast_1d")
row("atleast_2d", np.atleast_2d, real(), VECTOR, X).covers("_atleast_2d")
row("atleast_3d", np.atleast_3d, VECTOR, MATRIX).covers("_atleast_3d")
row("broadcast_tensors", np.broadcast_arrays, X, real(3, 1), real()).covers("_broadcast_tensors")
for indexing in ("ij", "xy"):
    row("meshgrid", np.meshgrid, VECTOR, real(2), real(4), indexing=indexing).covers("_meshgrid")
row("tensor_split", np.array_split, MATRIX, 3, 1).covers("_split_evenly")
row("tensor_split", np.array_split, MATRIX, [3, 1, 9], -1).covers("_split_at")
row("tensor_split", lambda x, indices, dim: np.split(x, indices, dim), X, indices=(-1,), dim=-2)
row("hsplit", np.hsplit, X, 3)
row("vsplit", np.vsplit, X, [1])
row("dsplit", np.dsplit, X, 2)
refuses(RuntimeError, "hstack", [])
refuses(RuntimeError, "broadcast_tensors", X, MATRIX)
refuses(RuntimeError, "meshgrid", MATRIX, VECTOR, indexing="ij")
refuses(RuntimeError, "meshgrid", VECTOR, indexing="yx")
refuses(RuntimeError, "tensor_split", X, 0)
refuses(RuntimeError, "hsplit", X, 2)


def block_diag(*blocks):
    blocks = [np.atleast_2d(block) for block in blocks]
    return np.block(
        [[a if a is b else np.zeros((len(a), b.shape[1]), a.dtype) for b in blocks] for a in blocks]
    )


row("block_diag", block_diag, MATRIX, VECTOR, real(), real(2, 0)).covers("_block_diag").integers()
refuses(RuntimeError, "block_diag", MATRIX, X)

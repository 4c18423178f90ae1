"""Diagonal views, and splits and joins of tensors that differ in their dimensions."""

import numpy as np

from .row import real, refuses, row

X, MATRIX, VECTOR = real(2, 3, 4), real(3, 5), real(3)

row("ravel", np.ravel, X)
row("diagonal", np.diagonal, X, 1, 1, 2).integers()
row("diagonal", np.diagonal, X, -1, 2, 0)
row("diag_embed", lambda x, *_: np.stack([np.diag(v, 1) for v in x], 1), MATRIX, 1, 0, 2)
row("tril_indices", lambda *_: np.stack(np.tril_indices(3, 1, 5)), 3, 5, 1).only("int64")
row("triu_indices", lambda *_: np.stack(np.triu_indices(4, -1, 3)), 4, 3, -1).only("int64")
refuses(RuntimeError, "diagonal", X, 0, 1, -2).saying("both name dimension 1")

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
refuses(RuntimeError, "hstack", []).saying("needs at least one tensor")
refuses(RuntimeError, "broadcast_tensors", X, MATRIX).saying("does not broadcast with [2, 3, 4]")
refuses(RuntimeError, "meshgrid", MATRIX, VECTOR, indexing="ij").saying("at most one dimension")
refuses(RuntimeError, "meshgrid", VECTOR, indexing="yx").saying("indexing is 'yx'")
refuses(RuntimeError, "tensor_split", X, 0).saying("got 0 sections")
refuses(RuntimeError, "hsplit", X, 2).saying("does not divide into 2 sections")

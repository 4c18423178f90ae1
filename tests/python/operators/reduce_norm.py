"""Norms of vectors."""

import numpy as np

from .row import given, real, refuses, row


def vector_norm(x, ord=2, dim=None, keepdim=False):
    return np.linalg.vector_norm(x, ord=ord, axis=dim, keepdims=keepdim)


X = real(3, 4, 5)
row("linalg.vector_norm", vector_norm, X)
row("linalg.vector_norm", vector_norm, X, -1.5, (0, 2), True)
row("dist", lambda x, y, p: vector_norm(x - y, p), X, real(5), 1.5)
row(
    "renorm",
    lambda x, p, dim, top: x * np.minimum(1, top / (vector_norm(x, p, (0, 2), True) + 1e-7)),
    X,
    2,
    1,
    3.7,
)
refuses(RuntimeError, "linalg.vector_norm", real(0), np.inf).saying(
    "no elements to take the inf-norm of"
)
refuses(RuntimeError, "linalg.vector_norm", given([1, 2])).saying("input is int64")
refuses(RuntimeError, "renorm", X, 0, 1, 1.0).saying("p = 0")

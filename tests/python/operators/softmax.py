"""Softmax and its logarithm."""

import numpy as np

from .row import given, real, refuses, row

X, LOGITS = real(3, 4, 37), real(6, 5)


def log_softmax(x, dim):
    return x - np.logaddexp.reduce(x, dim, keepdims=True)


for dim in (0, 1, -1):
    row("softmax", lambda x, dim: np.exp(log_softmax(x, dim)), X, dim)
    row("log_softmax", log_softmax, X, dim)
row("log_softmax", log_softmax, given([[-np.inf, 1000.0, 1001.0], [0.0, -np.inf, -np.inf]]), 1)
refuses(IndexError, "softmax", X, 3).saying("dimension 3 is out of range")
refuses(RuntimeError, "softmax", given([1, 2]), 0).saying("input is int64")

"""Runs a function in both libraries, and compares its results and two orders of gradient."""

import numpy as np
import torch

import tallow


def normal(*shape, seed=0, dtype=np.float64):
    values = np.random.default_rng([seed, *shape]).standard_normal((*shape, 2))
    return np.array(values @ [1, 1j] if np.dtype(dtype).kind == "c" else values[..., 0], dtype)


def _loss(T, results):
    """Real, and not linear, so that the second order is not zero."""
    parts = [T.view_as_real(y.resolve_conj()) if y.is_complex() else y for y in results]
    weights = [T.tensor(normal(*y.shape, seed=i + 1)).to(y.dtype) for i, y in enumerate(parts)]
    return sum((y * w).sin().sum() for y, w in zip(parts, weights, strict=True))


def outcome(T, function, arrays, orders):
    inputs = [T.tensor(array).requires_grad_(orders > 0) for array in arrays]
    results = function(T, *inputs)
    found = results = list(results) if isinstance(results, tuple | list) else [results]
    for _ in range(orders):
        loss = _loss(T, [y for y in results if y.requires_grad])
        results = T.autograd.grad(loss, inputs, create_graph=True, materialize_grads=True)
        found = [*found, *results]
    return [y.numpy(force=True) for y in found]


def assert_agree(function, *arrays, orders=2):
    """`function` takes the library, and a tensor for each array."""
    ours, theirs = (outcome(T, function, arrays, orders) for T in (tallow, torch))
    assert [(y.dtype, y.shape) for y in ours] == [(y.dtype, y.shape) for y in theirs]
    for i, (a, b) in enumerate(zip(ours, theirs, strict=True)):
        is_single = any(x.dtype in (np.float32, np.complex64) for x in (b, *arrays))
        size = np.abs(b[np.isfinite(b)]).max(initial=1) if b.dtype.kind in "fc" else 0
        np.testing.assert_allclose(a, b, 0, size * (1e-4 if is_single else 1e-8), err_msg=f"{i}")

"""The first and second derivatives of random programs, held to finite differences."""

import numpy as np
import pytest

import tallow
from programs import random_program, run

STEP = 1e-6


def loss_of(lines, a, b, seed):
    """Weighs some of the variables, with weights in layouts that their gradients inherit."""
    rng = np.random.default_rng(seed)
    loss = (a.sin().sum() + b.sin().sum()) * 1e-3
    for value in run(lines, a, b).values():
        if rng.random() < 0.5:
            weights = rng.uniform(-1, 1, value.shape[::-1]).T.copy(order=rng.choice(["C", "F"]))
            loss = loss + (tallow.from_numpy(weights) * value).sum()
    return loss


def slope_along(directions, loss, leaves, create_graph):
    grads = tallow.autograd.grad(loss, leaves, create_graph=create_graph)
    return sum((g * tallow.from_numpy(d)).sum() for g, d in zip(grads, directions, strict=True))


def check_program(seed, length=16):
    rng = np.random.default_rng(seed)
    start, first, second = (
        [rng.uniform(-1, 1, (2, 3, 4)), rng.uniform(-1, 1, (3, 4)).T] for _ in range(3)
    )

    def leaves_at(step, directions):
        moved = (x + step * d for x, d in zip(start, directions, strict=True))
        return [tallow.from_numpy(x).requires_grad_() for x in moved]

    def value(step):
        with tallow.no_grad():
            return loss_of(lines, *leaves_at(step, first), seed).item()

    def slope(step):
        leaves = leaves_at(step, second)
        return slope_along(first, loss_of(lines, *leaves, seed), leaves, False).item()

    def difference(function):
        return pytest.approx((function(STEP) - function(-STEP)) / (2 * STEP), rel=1e-5, abs=1e-5)

    lines = random_program(seed, *leaves_at(0, first), length)
    listing = "\n".join(lines)
    try:
        assert slope(0) == difference(value), listing
    except RuntimeError as error:
        assert "modified by an inplace operation" in str(error), listing

    # With every saved tensor copied, no write can spoil one, and each program has a gradient.
    with tallow.autograd.graph.saved_tensors_hooks(tallow.clone, lambda saved: saved):
        assert slope(0) == difference(value), listing
        leaves = leaves_at(0, second)
        recorded = slope_along(first, loss_of(lines, *leaves, seed), leaves, True)
        assert slope_along(second, recorded, leaves, False).item() == difference(slope), listing


@pytest.mark.parametrize("batch", range(4))
def test_random_views_and_writes_have_true_derivatives(batch):
    for seed in range(batch * 50, batch * 50 + 50):
        check_program(seed)

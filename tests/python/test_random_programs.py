"""Random programs: values held to NumPy's, and derivatives to finite differences.

For a longer search, set TALLOW_TEST_PROGRAMS to the number of programs for each test, and
TALLOW_TEST_SEED to a number for other programs.
"""

import os

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

import numpy_model
import programs
import tallow
from numpy_model import Model

LENGTH = 14
STEP = 1e-6
START, FIRST, SECOND = (
    [rng.uniform(-1, 1, (2, 3, 4)), rng.uniform(-1, 1, (3, 4)).T]
    for rng in np.random.default_rng(0).spawn(3)
)


def search(count):
    settings = hypothesis.settings(
        max_examples=int(os.environ.get("TALLOW_TEST_PROGRAMS", count)),
        database=None,
        deadline=None,
        suppress_health_check=[hypothesis.HealthCheck.too_slow],
    )
    seeded = hypothesis.seed(int(os.environ.get("TALLOW_TEST_SEED", 0)))
    return lambda test: seeded(settings(hypothesis.given(st.data())(test)))


def leaves_at(step, directions, requires_grad=True):
    moved = (x + step * d for x, d in zip(START, directions, strict=True))
    a, b = (tallow.from_numpy(x).requires_grad_(requires_grad) for x in moved)
    return {"a": a, "b": b}


def run_on_numpy(line, models):
    """The variables after the line, or None if it is invalid."""
    models = dict(models)
    try:
        exec(line, vars(numpy_model), models)
    except (ValueError, IndexError):
        return None
    return models


def sharing(variables, name):
    arrays = {key: np.asarray(value) for key, value in variables.items()}
    return {key for key in arrays if np.shares_memory(arrays[key], arrays[name])}


@search(200)
def test_views_and_writes_give_what_numpy_does(data):
    tensors = programs.run(programs.OPENING, leaves_at(0, FIRST, requires_grad=False))
    models = {name: Model.laid_out(t.numpy(), t.stride()) for name, t in tensors.items()}
    for _ in range(LENGTH):
        line = data.draw(programs.lines(tensors))
        expected = run_on_numpy(line, models)
        if expected is None:
            with pytest.raises((RuntimeError, IndexError)):
                programs.run([line], tensors)
        else:
            tensors = programs.run([line], tensors)
            for name in expected.keys() - models.keys():
                assert sharing(tensors, name) == sharing(expected, name)
                # Whether a later reshape is a view depends on the layout of a new result.
                if tensors[name]._base is None:
                    expected[name] = Model.laid_out(expected[name], tensors[name].stride())
            models = expected
        for name, tensor in tensors.items():
            wanted = np.asarray(models[name])
            assert tensor.shape == wanted.shape, name
            assert np.allclose(tensor.numpy(), wanted, rtol=1e-9, atol=1e-11), name


def differentiable_program(data):
    """Keeps the lines that run."""
    kept = list(programs.OPENING)
    tensors = programs.run(kept, leaves_at(0, FIRST))
    for _ in range(LENGTH):
        lines = [data.draw(programs.lines(tensors)), *data.draw(programs.watchers([*tensors][-1]))]
        try:
            tensors = programs.run(lines, tensors)
            kept += lines
        except (RuntimeError, IndexError):
            tensors = programs.run(kept, leaves_at(0, FIRST))
    return kept


def loss_of(lines, leaves, seed):
    """Weighs some of the variables, with weights in layouts that their gradients inherit."""
    rng = np.random.default_rng(seed)
    loss = sum(leaf.sin().sum() for leaf in leaves.values()) * 1e-3
    for value in programs.run(lines, leaves).values():
        if rng.random() < 0.5:
            weights = rng.uniform(-1, 1, value.shape[::-1]).T.copy(order=rng.choice(["C", "F"]))
            loss = loss + (tallow.from_numpy(weights) * value).sum()
    return loss


def slope_along(directions, loss, leaves, create_graph=False):
    grads = tallow.autograd.grad(loss, [*leaves.values()], create_graph=create_graph)
    return sum((g * tallow.from_numpy(d)).sum() for g, d in zip(grads, directions, strict=True))


def difference(function):
    return pytest.approx((function(STEP) - function(-STEP)) / (2 * STEP), rel=1e-5, abs=1e-5)


@search(200)
def test_views_and_writes_have_true_derivatives(data):
    lines, seed = differentiable_program(data), data.draw(st.integers(0, 999))

    def value(step):
        with tallow.no_grad():
            return loss_of(lines, leaves_at(step, FIRST), seed).item()

    def slope(step):
        leaves = leaves_at(step, SECOND)
        return slope_along(FIRST, loss_of(lines, leaves, seed), leaves).item()

    try:
        assert slope(0) == difference(value)
    except RuntimeError as error:
        assert "modified by an inplace operation" in str(error)

    # With every saved tensor copied, no write can spoil one, and each program has a gradient.
    with tallow.autograd.graph.saved_tensors_hooks(tallow.clone, lambda saved: saved):
        assert slope(0) == difference(value)
        leaves = leaves_at(0, SECOND)
        recorded = slope_along(FIRST, loss_of(lines, leaves, seed), leaves, create_graph=True)
        assert slope_along(SECOND, recorded, leaves).item() == difference(slope)

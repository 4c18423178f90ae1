"""Random sizes and options for the operators on images, where the edge cases are in the geometry.

tallow must agree with PyTorch on values and gradients, and must take whatever PyTorch takes.
"""

import random

import numpy as np
import pytest
import torch

import tallow
from arrays import DENSE_LAYOUTS, assert_close, leaf_of, tensor_of


def some(rng, count, low, high):
    return tuple(rng.randint(low, high) for _ in range(count))


def flag(rng):
    return rng.random() < 0.5


def image(rng, rank, channels=None):
    return rng.randint(1, 2), channels or rng.choice([1, 3, 10]), *some(rng, rank, 1, 9)


def max_pool(rng):
    n = rng.randint(1, 3)
    options = some(rng, n, 1, 4), some(rng, n, 1, 3), some(rng, n, 0, 1), some(rng, n, 1, 2)
    # PyTorch's indices are arbitrary for a window that meets only padding.
    shape = (2, 3, *some(rng, n, 2, 9))
    return f"max_pool{n}d", [shape], (*options, flag(rng), True)


def avg_pool(rng):
    n = rng.randint(1, 3)
    options = some(rng, n, 1, 5), some(rng, n, 1, 3), some(rng, n, 0, 2), flag(rng), flag(rng)
    return f"avg_pool{n}d", [image(rng, n)], options + (rng.choice([None, 3]),) * (n > 1)


def adaptive_pool(rng):
    n = rng.randint(1, 3)
    return f"adaptive_{rng.choice(['avg', 'max'])}_pool{n}d", [image(rng, n)], (some(rng, n, 1, 9),)


def interpolate(rng):
    n = rng.randint(1, 3)
    smooth = [["linear"], ["bilinear", "bicubic"], ["trilinear"]][n - 1]
    mode = rng.choice(["nearest", "nearest-exact", "area", *smooth, *smooth])
    shape = (2, 3, *some(rng, n, 4, 12))
    scales = tuple(rng.choice([0.5, 0.7, 1.0, 1.25, 1.4, 1.5, 2.0, 3.0]) for _ in range(n))
    # PyTorch's antialiasing is wrong for a result one pixel wide.
    sizes = (some(rng, n, 2, 20), None) if flag(rng) else (None, scales)
    aligns = flag(rng) if mode in smooth else None
    recomputes = None if sizes[0] else flag(rng)
    antialiases = n == 2 and mode in smooth and flag(rng)
    return "interpolate", [shape], (*sizes, mode, aligns, recomputes, antialiases)


def pad(rng):
    n, mode = rng.randint(1, 3), rng.choice(["constant", "reflect", "replicate", "circular"])
    return "pad", [(2, 3, *some(rng, n, 5, 8))], (some(rng, 2 * n, -1, 4), mode)


def unfold(rng):
    options = some(rng, 2, 1, 4), some(rng, 2, 1, 2), some(rng, 2, 0, 3), some(rng, 2, 1, 3)
    return "unfold", [image(rng, 2)], options


def grid_sample(rng):
    n = rng.randint(2, 3)
    shape = image(rng, n)
    mode = rng.choice(["bilinear", "nearest", "bicubic"][: 5 - n])
    options = mode, rng.choice(["zeros", "border", "reflection"]), flag(rng)
    return "grid_sample", [shape, (shape[0], *some(rng, n, 1, 4), n)], options


def affine_grid(rng):
    n = rng.randint(2, 3)
    return "affine_grid", [(2, n, n + 1)], ((2, 3, *some(rng, n, 2, 5)), flag(rng))


def group_norm(rng):
    groups = rng.randint(1, 4)
    return "group_norm", [(*image(rng, rng.randint(0, 2), groups * 5), 3)], (groups,)


def outcome(T, name, arrays, layout, options):
    inputs = [leaf_of(T, array, layout) for array in arrays]
    results = getattr(T.nn.functional, name)(*inputs, *options)
    results = list(results) if isinstance(results, tuple) else [results]
    grad = np.random.default_rng(0).standard_normal(tuple(results[0].shape))
    return results + list(T.autograd.grad(results[0], inputs, tensor_of(T, grad)))


@pytest.mark.parametrize(
    "draw",
    [
        max_pool,
        avg_pool,
        adaptive_pool,
        interpolate,
        pad,
        unfold,
        grid_sample,
        affine_grid,
        group_norm,
    ],
)
def test_random_geometry_agrees(draw):
    compared = 0
    for seed in range(300):
        rng = random.Random(seed)
        name, shapes, options = draw(rng)
        arrays = [np.random.default_rng(seed).standard_normal(shape) for shape in shapes]
        try:
            expected = outcome(torch, name, arrays, "row_major", options)
        except RuntimeError:
            continue
        actual = outcome(tallow, name, arrays, rng.choice(DENSE_LAYOUTS), options)
        for i, (a, e) in enumerate(zip(actual, expected, strict=True)):
            assert_close(a, e, f"{name}{shapes, options}: result or gradient {i}", scale=1)
        compared += 1
    assert compared > 75


@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_resized_bytes_are_the_same(mode, antialias):
    rng = np.random.default_rng(0)
    for turn in range(300):
        shape = (*rng.integers(1, 5, 2), *rng.integers(1, 300 if turn % 10 == 0 else 40, 2))
        pixels = rng.integers(0, 256, shape, np.uint8)
        options = {"mode": mode, "antialias": antialias, "align_corners": turn % 4 == 0}
        if turn % 3:
            options["size"] = rng.integers(1, 60, 2).tolist()
        else:
            options["scale_factor"] = [max(rng.uniform(0.2, 2), 1.01 / n) for n in shape[2:]]
        ours, theirs = (
            T.nn.functional.interpolate(tensor_of(T, pixels, DENSE_LAYOUTS[turn % 2]), **options)
            for T in (tallow, torch)
        )
        assert_close(ours, theirs, f"{shape} with {options}", tolerance=0)

"""Seeded random convolutions, to second order, through every algorithm and instruction set.

TALLOW_TEST_CONVOLUTIONS is the number of cases, and TALLOW_TEST_SEED the seed of the first. A
failure names its seed, which repeats it.
"""

import os

import numpy as np
import pytest

import tallow
from arrays import LAYOUTS
from convolutions import FILTERS, IMAGES, Expected

COUNT = int(os.environ.get("TALLOW_TEST_CONVOLUTIONS", 200))
FIRST = int(os.environ.get("TALLOW_TEST_SEED", 0))
BATCH = 25


def draw_geometry(rng):
    """Leans towards what the specialised algorithms accept, and the edges of their tiles."""

    def pick(*choices, size=None):
        return rng.choice(choices, size).tolist()

    style = pick("any", "any", "square", "pointwise", "depthwise", "narrow")
    rank = pick(1, 2, 2, 2, 3)
    kernel = np.array(pick(1, 2, 3, 3, 4, 5, *(7, 11)[: 3 - rank], size=rank))
    stride = np.array(pick(1, 1, 2, 2, 3, 4, size=rank))
    dilation = np.array(pick(1, 1, 1, 2, 3, size=rank))
    padding = np.array(pick(0, 0, 1, 1, 2, 3, 5, size=rank))
    groups = pick(1, 1, 1, 2, 3)
    inputs, outputs = pick(1, 2, 3, 4, 7, 8, 9, 16, 17, *(24, 33)[: 3 - rank], size=2)
    if style == "square":
        kernel[:], stride[:], dilation[:], padding[:] = 3, 1, 1, pick(0, 1, 1, 2)
    elif style == "pointwise":
        kernel[:], stride[:], padding[:] = 1, pick(1, 1, 2), 0
    elif style == "depthwise":
        groups, inputs, outputs = pick(2, 5, 8, 16, 19), 1, pick(1, 1, 2, 3)
    elif style == "narrow":
        groups, inputs = 1, pick(1, 2, 3, 4)
    if style in ("depthwise", "narrow") and pick(True, False):
        kernel[:], stride[:], dilation[:] = pick(3, 3, 5), pick(1, 2), 1
        padding[:] = kernel // 2

    reach = (kernel - 1) * dilation + 1
    size = np.maximum(reach - 2 * padding, 1) + rng.integers(0, (40, 14, 4)[rank - 1], rank)
    options = {"stride": stride, "padding": padding, "dilation": dilation}
    channels = inputs
    if transposed := pick(True, False, False):
        channels, size = outputs, (size + 2 * padding - reach) // stride + 1
        least = np.maximum(0, 1 - ((size - 1) * stride + reach - 2 * padding))
        options["output_padding"] = rng.integers(least, np.maximum(stride, dilation))
    options = {name: tuple(values.tolist()) for name, values in options.items()}
    x_shape = (pick(1, 1, 2, 3, 5), groups * channels, *size.tolist())
    w_shape = (groups * outputs, inputs, *kernel.tolist())
    return x_shape, w_shape, options | {"groups": groups, "transposed": transposed}


def draw_layouts(rng):
    if rng.random() < 0.5:
        return (str(rng.choice(LAYOUTS[:2])),) * 4
    return tuple(rng.choice(LAYOUTS, 4).tolist())


@pytest.mark.usefixtures("guarded")
@pytest.mark.parametrize("start", range(FIRST, FIRST + COUNT, BATCH))
def test_random_convolutions_match_the_reference(start, settings):
    backends, cpu = tallow.backends, tallow.backends.cpu
    settings(cpu.get_isa, cpu.set_isa, cpu.get_isa())
    settings(backends.get_conv_algorithm, backends.set_conv_algorithm, "")
    settings(tallow.get_num_threads, tallow.set_num_threads, 1)

    for seed in range(start, min(start + BATCH, FIRST + COUNT)):
        rng = np.random.default_rng(seed)
        x_shape, w_shape, options = draw_geometry(rng)
        images = rng.choice(list(IMAGES)) if seed % 2 else "even"
        filters = rng.choice(list(FILTERS)) if seed % 3 == 1 else "dense"
        expected = Expected(x_shape, w_shape, seed=seed, images=images, filters=filters, **options)
        # float16 has too little range for the uneven images and filters.
        half = "float16" if (images, filters) == ("even", "dense") and seed % 4 else "bfloat16"
        rounded = Expected(
            x_shape, w_shape, seed=seed, images=images, filters=filters, half=half, **options
        )
        tallow.set_num_threads(int(rng.integers(1, 4)))
        # AddressSanitizer cannot see a read that lands in a fence, so some cases go without.
        backends.set_guard(seed % 4 != 0)
        seen = set()
        for isa in cpu.available_isas().split():
            cpu.set_isa(isa)
            # These two are the same code under every instruction set.
            names = set(backends.available_conv_algorithms().split()) - seen
            seen |= {"reference", "onednn"}
            for name in sorted(names):
                backends.set_conv_algorithm(name)
                for dtype in ("float32", "float64"):
                    expected.check(dtype, draw_layouts(rng), f"seed {seed}, {isa}, {name}")
                rounded.check_half(half, draw_layouts(rng), f"seed {seed}, {isa}, {name}")

"""Convolutions and matrix products: what the module hands to cuDNN and cuBLAS."""

import itertools
import os

import numpy as np
import pytest

import tallow
import tallow.nn.functional as F
from arrays import LAYOUTS, arrange, assert_close, normal
from convolutions import Expected, check_convolution
from gpu import IS_REAL, figure, on_gpu
from test_convolution_random import draw_geometry, draw_layouts

COUNT = int(os.environ.get("TALLOW_TEST_CONVOLUTIONS", 1000 if IS_REAL else 100))
FIRST = int(os.environ.get("TALLOW_TEST_SEED", 0))
BATCH = 20

pytestmark = pytest.mark.usefixtures("gpu_is_the_default")
cudnn = tallow.backends.cudnn


@pytest.mark.parametrize("start", range(FIRST, FIRST + COUNT, BATCH))
def test_cudnn_plans_every_random_convolution_in_all_three_passes(start):
    runs = figure("cudnn_runs")
    for seed in range(start, min(start + BATCH, FIRST + COUNT)):
        rng = np.random.default_rng(seed)
        x_shape, w_shape, options = draw_geometry(rng)
        expected = Expected(x_shape, w_shape, seed=seed, **options)
        refusals = figure("cudnn_refusals")
        cudnn.deterministic = seed % 3 == 0
        expected.check(("float32", "float64")[seed % 2], draw_layouts(rng), f"seed {seed}")
        assert figure("cudnn_refusals") == refusals, f"seed {seed}: {expected.label}"
    assert figure("cudnn_runs") > runs


@pytest.mark.parametrize("start", range(FIRST, FIRST + COUNT // 5, BATCH))
def test_without_cudnn_tallows_own_kernels_serve(start):
    cudnn.enabled = False
    runs = figure("cudnn_runs")
    for seed in range(start, start + BATCH):
        rng = np.random.default_rng(seed)
        x_shape, w_shape, options = draw_geometry(rng)
        expected = Expected(x_shape, w_shape, seed=seed, **options)
        expected.check("float32", draw_layouts(rng), f"seed {seed}")
    assert figure("cudnn_runs") == runs


@pytest.mark.usefixtures("either_backend")
@pytest.mark.parametrize(
    ("x_shape", "w_shape", "options"),
    [
        ((2, 3, 4, 4), (3, 2, 2, 2), {"transposed": True, "dilation": 3, "output_padding": 2}),
        ((1, 2, 3), (2, 2, 1), {"padding": 7, "stride": 5}),
        ((1, 1, 1, 1), (1, 1, 1, 1), {}),
    ],
)
def test_geometry_at_the_edge_of_what_cudnn_can_say(x_shape, w_shape, options):
    check_convolution(x_shape, w_shape, **options)


@pytest.mark.usefixtures("either_backend")
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_uneven_padding_odd_addresses_and_empty_batches():
    x, w = normal(0, (2, 3, 6, 7), (4, 3, 2, 4))
    shifted = on_gpu(np.concatenate([[0], x.ravel()]).astype("f4"))[1:].view(x.shape)
    expected = F.conv2d(shifted.cpu(), on_gpu(w).cpu(), padding="same")
    assert_close(F.conv2d(shifted, on_gpu(w), padding="same"), expected)
    assert F.conv2d(shifted[:0], on_gpu(w)).shape == (0, 4, 5, 4)


def test_a_plan_is_made_once_for_each_problem_and_setting():
    x, w = (on_gpu(a) for a in normal(0, (3, 5, 9, 11), (7, 5, 3, 3)))
    expected = F.conv2d(x.cpu(), w.cpu())
    for setting in ({}, {"benchmark": True}, {"deterministic": True}, {"allow_tf32": True}):
        with cudnn.flags(**{"enabled": True, "allow_tf32": False} | setting):
            first = F.conv2d(x, w)
            plans = figure("cudnn_plans")
            assert tallow.equal(F.conv2d(x, w), first)
            assert figure("cudnn_plans") == plans
        assert_close(first, expected, tolerance=2e-3 if "allow_tf32" in setting else None)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("sizes", [(4, 5, 3), (1, 5, 3), (4, 1, 3), (4, 5, 1), (1, 1, 1)])
def test_matrix_products_take_any_strides(sizes, dtype):
    m, k, n = sizes
    for left, right in (((), ()), ((2, 3), (2, 3)), ((2, 1), (3,)), ((3,), ())):
        a, b = normal(0, (*left, m, k), (*right, k, n), dtype=dtype)
        for one, other in itertools.product(LAYOUTS, repeat=2):
            product = on_gpu(arrange(a, one)) @ on_gpu(arrange(b, other))
            assert_close(product, a @ b, f"{a.shape} {one} by {b.shape} {other}", scale=1)
    a, b, bias = normal(1, (m, 1), (n, k), n, dtype=dtype)
    actual = F.linear(on_gpu(a).expand(m, k), on_gpu(b), on_gpu(bias))
    assert_close(actual, a.repeat(k, 1) @ b.T + bias, scale=1)

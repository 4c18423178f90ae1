"""Every row of the operator table, held to the CPU's results and gradients."""

import math

import pytest

import gpu
import tallow
from arrays import LAYOUTS
from operators import ROWS
from operators.row import Holds
from test_operators import assert_all_close, outcome, over

# Only the special kernel has no GPU form.
pytestmark = pytest.mark.filterwarnings("error:(?!.*the special kernel).*runs on the CPU")


class OnGPU:
    """tallow, as a framework whose from_numpy() keeps the layout and lands on the GPU."""

    bfloat16 = tallow.bfloat16
    from_numpy = staticmethod(gpu.on_gpu)


@over(ROWS)
def test_the_gpu_agrees_with_the_cpu(row):
    for dtype in row.dtypes:
        expected = outcome(row, row.tensors(tallow, dtype))
        actual = outcome(row, row.tensors(tallow, dtype, device="cuda"))
        assert_all_close(actual, expected, dtype)
        if row.data and not row.function:
            assert all(result.device == tallow.device("cuda:0") for result in actual)


@over([row for row in ROWS if row.data and not isinstance(row.expected, Holds)])
def test_arguments_may_have_any_layout(row):
    dtype = row.dtypes[0]
    expected = outcome(row, row.tensors(tallow, dtype))
    for layout in LAYOUTS[1:]:
        tensors = row.tensors(OnGPU, dtype, layouts=[layout] * len(row.data), device="cuda")
        assert_all_close(outcome(row, tensors), expected, layout)


@pytest.mark.parametrize("repeats", [1, 10_000])
@pytest.mark.parametrize("scale", [1e-320, 1e-200, 4e-155, 1, 6e145, 1e200, math.inf, math.nan])
def test_a_float64_norm_survives_squares_that_overflow_or_vanish(scale, repeats):
    x = tallow.tensor([3 * scale, -4 * scale], dtype=tallow.float64, device="cuda").repeat(repeats)
    expected = 5 * scale * math.sqrt(repeats)
    assert x.norm().item() == pytest.approx(expected, rel=1e-13, abs=0, nan_ok=True)


@pytest.mark.parametrize("dtype", [tallow.float32, tallow.float64])
@pytest.mark.parametrize("exponent", [0.5, -0.5, 1, -1, 2, -2, 3])
def test_common_powers_are_exact(exponent, dtype):
    bases = [float(root * root) for root in range(1, 16)]
    powers = tallow.tensor(bases, dtype=dtype, device="cuda") ** exponent
    exact = [math.sqrt(base) ** abs(2 * exponent) for base in bases]
    expected = tallow.tensor(exact, dtype=dtype)
    assert powers.tolist() == (expected if exponent > 0 else 1 / expected).tolist()
    edges = tallow.tensor([0.0, -0.0, -4.0, math.inf, -math.inf, math.nan], dtype=dtype)
    assert repr((edges.cuda() ** exponent).tolist()) == repr((edges**exponent).tolist())

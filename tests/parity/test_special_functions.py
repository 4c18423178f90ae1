"""Special functions in their tails and to high orders, against mpmath, which PyTorch installs."""

import mpmath
import numpy as np
import pytest

import tallow
from tallow import special


@pytest.fixture(autouse=True)
def many_digits():
    with mpmath.workdps(100):
        yield


def derivative(function, point, orders):
    """Of the given order in each argument."""
    inputs = [tallow.tensor(x, dtype=tallow.float64, requires_grad=True) for x in point]
    value = function(*inputs)
    for x, order in zip(inputs, orders, strict=True):
        for _ in range(order):
            (value,) = tallow.autograd.grad(value, x, create_graph=True)
    return value.item()


def near(expected, digits):
    return pytest.approx(float(expected), rel=10.0**-digits, abs=0)


def lower(a, x):
    return mpmath.gammainc(a, 0, x, regularized=True)


def upper(a, x):
    return mpmath.gammainc(a, x, mpmath.inf, regularized=True)


UNARY = {
    "gammaln": (lambda x: mpmath.log(abs(mpmath.gamma(x))), [1e-5, 0.3, 7.5, 1e6, -0.3, -7000.25]),
    "i0": (lambda x: mpmath.besseli(0, x), [0.1, -3, 24.9, 25.1, 45, 700]),
    "i1e": (lambda x: mpmath.besseli(1, x) * mpmath.exp(-abs(x)), [0.1, -3, 9]),
    "erfcx": (lambda x: mpmath.erfc(x) * mpmath.exp(x * x), [-20, -1, 0.5, 3]),
    "log_ndtr": (lambda x: mpmath.log(mpmath.ncdf(x)), [-4, -1.4, 0, 6]),
    "ndtr": (mpmath.ncdf, [-30, 0.3]),
    "entr": (lambda x: -x * mpmath.log(x), [1e-3, 4]),
}


@pytest.mark.parametrize("name", UNARY)
def test_four_orders(name):
    reference, points = UNARY[name]
    for x in map(float, points):
        for order, expected in enumerate(mpmath.diffs(reference, x, 4)):
            assert derivative(getattr(special, name), [x], [order]) == near(expected, 12 - order)


def test_far_tails():
    for x in (24.9, 25.1, 1e3, 1e8):
        assert derivative(special.erfcx, [x], [0]) == near(UNARY["erfcx"][0](mpmath.mpf(x)), 14)
        assert derivative(special.log_ndtr, [-x], [0]) == near(mpmath.log(mpmath.ncdf(-x)), 14)
        assert derivative(special.i1e, [x], [0]) == near(UNARY["i1e"][0](x), 14)
    for p in (1e-300, 1e-20, 0.049, 0.051, 0.4):
        assert p == near(mpmath.ncdf(derivative(special.ndtri, [p], [0])), 12)
    for s, q in [(1.001, 0.5), (2, 1e200), (30.5, 100), (200, 1.5), (3, -1e9 - 0.25)]:
        expected = mpmath.zeta(s, q) if q > 0 else mpmath.zeta(s, 0.75) - mpmath.zeta(s, 0.25)
        assert derivative(special.zeta, [float(s), float(q)], [0, 0]) == near(expected, 12)


@pytest.mark.parametrize("a", [1e-3, 0.5, 1.0, 4.0, 30.5, 100.0, 100.5, 3000.0])
def test_both_tails_of_the_gamma_distribution_with_mixed_derivatives(a):
    for x in (a / 2, a + 0.99, a + 1.01, a + 3 + 6 * a**0.5):
        ours, reference = (tallow.igamma, lower) if x < a + 1 else (tallow.igammac, upper)
        for orders in [(0, 0), (1, 0), (0, 1), (3, 0), (2, 1)]:
            expected = (
                mpmath.diff(reference, (a, x), orders, h=1e-10) if any(orders) else reference(a, x)
            )
            assert derivative(ours, [a, x], orders) == near(expected, 11 - sum(orders))


def test_a_huge_shape_is_a_normal_distribution():
    a, z = tallow.tensor(1e24, dtype=tallow.float64), tallow.arange(-4.0, 5.0).double()
    x = a + z * a.sqrt()
    assert np.allclose(tallow.igamma(a, x), special.ndtr((x - a) / a.sqrt()), rtol=1e-9, atol=0)

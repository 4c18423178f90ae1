"""Special functions. tests/parity/test_special_functions.py follows them into their tails."""

import math
from statistics import NormalDist

import numpy as np

from .row import between, given, positive, real, refuses, row

POLE, TRIGAMMA = "whole numbers are poles", "its trigamma has only nine digits"
X, WIDE = real(2, 3, 5), between(-40, 40, 2, 9)
# Halfway between two poles, where a narrow dtype's gradient keeps its digits.
NEGATIVE = between(-2.7, -2.3, 7)
TERMS = np.arange(1000)


def each(function):
    return np.vectorize(lambda *values: function(*map(float, values)), otypes=[float])


@each
def digamma(x):
    far = x + len(TERMS)
    return np.log(far) - 1 / (2 * far) - 1 / (12 * far * far) - (1 / (x + TERMS)).sum()


@each
def zeta(s, q):
    far = q + len(TERMS)
    return ((q + TERMS) ** -s).sum() + far**-s * (far / (s - 1) + 0.5 + s / (12 * far))


def polygamma(n, x):
    return (-1) ** (n + 1) * float(math.factorial(n)) * zeta(n + 1, x) if n else digamma(x)


@each
def lower(a, x):
    return np.exp((a + TERMS) * np.log(x) - x - lgamma(a + TERMS + 1)).sum()


@each
def scaled_bessel(n, x):
    angles = 2 * np.pi * TERMS / len(TERMS)
    return (np.exp(x * np.cos(angles) - abs(x)) * np.cos(n * angles)).mean()


@each
def erfcx(x):
    t = np.exp(3 - TERMS / 20)
    return (t * np.exp(-t * t - 2 * x * t)).sum() / 10 / np.sqrt(np.pi)


def listed(*results):
    return lambda *args: np.array(results)


lgamma = np.vectorize(math.lgamma, otypes=[float])
for name, function, unlike in [
    ("lgamma", lgamma, {"second_order": TRIGAMMA}),
    ("digamma", digamma, {"gradients": TRIGAMMA}),
]:
    row(name, function, between(0.6, 30, 2, 3, 19)).integers().unlike_pytorch(**unlike)
    row(name, function, NEGATIVE).unlike_pytorch(ties=POLE, **unlike)
    row(name, function, given([1e-30, 1e-3, 1.4616, 1e30])).only("float32", "float64")
EDGES = given([-np.inf, -2.0, -0.0, 0.0, np.inf, np.nan])
row("lgamma", listed(np.inf, np.inf, np.inf, np.inf, np.inf, np.nan), EDGES)
row("digamma", listed(np.nan, np.nan, np.inf, -np.inf, np.inf, np.nan), EDGES)


def of_order(x, n):
    return polygamma(n, x)


row("Tensor.polygamma", of_order, positive(2, 9).constant(), 0)
row("Tensor.polygamma", of_order, positive(2, 9), 1).unlike_pytorch(everything=TRIGAMMA)
row("Tensor.polygamma", of_order, between(0.6, 30, 2, 9), 2).integers()
row("Tensor.polygamma", of_order, NEGATIVE, 3).unlike_pytorch(ties=POLE)
row("Tensor.polygamma", of_order, given([30.0, 100.0]), 40).only(
    "float32", "float64"
).unlike_pytorch(everything="the factorial overflows in float32")
row("polygamma", polygamma, 3, positive(5)).via(lambda T, n, x: T.special.polygamma(n, x))
refuses(RuntimeError, "special.polygamma", -1, X).saying("got n=-1")
row("special.zeta", zeta, between(1.5, 9, 3, 1).constant(), positive(5)).integers()
row(
    "special.zeta",
    listed(np.inf, np.nan, np.inf, np.nan),
    given([1.0, 0.5, 2.0, 2.5]),
    given([1.0, 1.0, -3.0, -0.5]),
)


def mvlgamma(x, p):
    return p * (p - 1) / 4 * np.log(np.pi) + sum(lgamma(x - k / 2) for k in range(p))


row("mvlgamma", mvlgamma, between(2, 9, 2, 3, 5), 3).integers().unlike_pytorch(
    second_order=TRIGAMMA
)
refuses(RuntimeError, "mvlgamma", X, 0).saying("got p=0")

for name, function in {"igamma": lower, "igammac": lambda a, x: 1 - lower(a, x)}.items():
    row(name, function, between(0.6, 9, 3, 5).constant(), between(0.6, 12, 5))
    for shapes, points in [((0.3, 9), (0.1, 12)), ((90, 130), (90, 130))]:
        row(name, function, between(*shapes, 3, 5), between(*points, 5)).unlike_pytorch(
            everything="it has no gradient for the shape, and nine digits if that is large"
        )
row(
    "igamma",
    listed(np.nan, np.nan, np.nan, 1, 0, 0, 1, np.nan),
    given([-1.0, 1, 0, 0, 2, np.inf, 2, np.inf]),
    given([1.0, -1, 0, 3, 0, 2, np.inf, np.inf]),
)

for n in (0, 1):
    name = "special.i1" if n else "i0"
    bessel = each(lambda x, n=n: scaled_bessel(n, x) * np.exp(abs(x)))
    row(name, bessel, X).integers()
    row(name, bessel, given([-60.0, -24.0, 0.0, 26.0])).only("float32", "float64")
    row(f"special.i{n}e", lambda x, n=n: scaled_bessel(n, x), WIDE).integers()

ndtr, ndtri = each(lambda x: math.erfc(-x / 2**0.5) / 2), each(NormalDist().inv_cdf)
row("special.erfcx", erfcx, between(-1, 40, 2, 9))
row("special.ndtr", ndtr, X).integers()
row("special.log_ndtr", lambda x: np.log(ndtr(x)), between(-30, 5, 4, 9))
row("special.ndtri", ndtri, between(0.02, 0.98, 4, 9)).unlike_pytorch(ties=POLE)
row("special.ndtri", ndtri, given([1e-12, 0.049, 1 - 2**-20])).only("float32", "float64")
row("special.ndtri", listed(np.nan, -np.inf, np.inf, np.nan), given([-0.1, 0, 1, 1.1]))

row("special.entr", lambda x: -x * np.log(x.astype("f8")), positive(2, 3, 5)).integers()
row("special.entr", listed(-np.inf, 0, np.nan), given([-1.0, 0, np.nan]))
row("special.xlog1py", lambda x, y: x * np.log1p(y.astype("f8")), X, positive(5)).integers()
row("special.xlog1py", listed(0, 0, 0.0, np.nan), given([0.0]), given([-1, -2, np.inf, np.nan]))

"""Elementary and special functions, and rounding."""

import math
from statistics import NormalDist

import numpy as np

from .row import EXTREMES, Data, between, given, of_reals, positive, real, refuses, row

# Long enough for whole vectors and a remainder.
X, POSITIVE = real(2, 3, 37), positive(2, 3, 37)
erf = np.vectorize(math.erf, otypes=[float])
for name in ("sign", "floor", "ceil", "round", "trunc"):
    row(name, lambda x, name=name: getattr(np, name)(x).astype(x.dtype), X).integers()
row("round", np.rint, given([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5]))

for name in ("exp", "expm1", "sin", "cos"):
    row(name, of_reals(getattr(np, name)), X).integers()
for name in ("sqrt", "log", "log1p", "log2", "log10"):
    row(name, of_reals(getattr(np, name)), POSITIVE).integers()
row("rsqrt", of_reals(lambda x: x**-0.5), POSITIVE).integers()
row("erf", erf, X).integers()
refuses(RuntimeError, "Tensor.exp_", given([1, 2])).saying("in place to int64")

for name, function in {"sqrt": np.sqrt, "log": np.log, "log1p": np.log1p, "erf": erf}.items():
    row(name, function, EXTREMES)

UNIT = between(-0.9, 0.9, 3, 37)
POLE = "whole numbers are poles"


for name in ("sinh", "cosh", "arcsinh", "arctan", "exp2", "deg2rad", "rad2deg"):
    row(name, of_reals(getattr(np, name)), X).integers()
for name in ("tan", "arcsin", "arccos", "arctanh"):
    row(name, getattr(np, name), UNIT)
row("sinc", of_reals(np.sinc), X).integers().unlike_pytorch(ties="its second order at 0 is NaN")
row("sinc", np.sinc, Data(lambda rng: np.array([0, 1e-9, -1e-3, 0.25, 1]))).unlike_pytorch(
    gradients="they cancel near 0, where its second order is NaN"
)
row("acosh", np.arccosh, between(1.6, 9, 3, 37))
row("erfc", np.vectorize(math.erfc, otypes=[float]), X).integers()
erfinv = np.vectorize(lambda x: np.sign(x) * -NormalDist().inv_cdf((1 - abs(x)) / 2) / 2**0.5)
row("erfinv", erfinv, UNIT).unlike_pytorch(ties=POLE)
row("erfinv", erfinv, given([1 - 2**-24, 2**-20 - 1])).only("float32", "float64")
row(
    "erfinv",
    lambda x: np.array([-np.inf, 0, np.inf, np.nan, np.nan]),
    given([-1.0, 0.0, 1.0, 2.0, np.nan]),
)


def logit(x, eps=0.0):
    x = np.clip(x, eps, 1 - eps)
    return np.log(x / (1 - x))


row("logit", logit, between(0.1, 0.9, 3, 37)).unlike_pytorch(ties=POLE)
row("logit", logit, X, 0.125)
row("frac", lambda x: np.modf(x)[0], X)
for decimals in (1, -1):
    row("round", np.round, between(-99, 99, 3, 37), decimals=decimals).only("float32", "float64")
for decimals, expected in [(400, [0, 0.25]), (-400, [0.0, 0.0])]:
    row(
        "round", lambda x, decimals, y=expected: np.array(y), given([0.0, 0.25]), decimals=decimals
    ).unlike_pytorch(everything="it gives NaN where the power of ten overflows")
refuses(RuntimeError, "frac", given([1, 2])).saying("input is int64")

row("atan2", of_reals(np.arctan2), X, real(3, 1)).integers().unlike_pytorch(
    ties="NaN at the origin"
)
row("hypot", np.hypot, X, real(37)).unlike_pytorch(ties="NaN at the origin")
row("hypot", np.hypot, given([3e30, np.inf]), given([4e30, np.nan])).only("float32")
row("logaddexp", np.logaddexp, X, real(3, 1))
row(
    "logaddexp",
    np.logaddexp,
    given([[-np.inf], [np.inf], [1000.0], [np.nan]]),
    given([-np.inf, np.inf, 1000.0]),
)
row("xlogy", of_reals(lambda x, y: x * np.log(y)), X, POSITIVE).integers().unlike_pytorch(ties=POLE)
row(
    "xlogy",
    lambda x, y: np.array([0, 0, 0, np.nan]),
    given([0.0]),
    given([0.0, -1.0, np.inf, np.nan]),
)

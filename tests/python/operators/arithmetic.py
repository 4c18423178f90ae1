"""Sums, products, quotients and powers."""

import operator

import numpy as np

from .row import EXTREMES, given, of_reals, positive, real, refuses, row

# Long enough for whole vectors and a remainder.
X, POSITIVE = real(2, 3, 37), positive(2, 3, 37)


for name, function in {"add": np.add, "sub": np.subtract, "mul": np.multiply}.items():
    row(name, function, X, X).integers()
    row(name, function, X, real(3, 1))
    row(name, function, real(3, 1), real(2, 1, 5))
    row(name, function, X, real())
    row(name, function, X, 3).integers()
    row(name, function, X, 0.1)
    row(f"Tensor.__r{name}__", lambda x, a, f=function: f(a, x), X, 2.5)
    refuses(RuntimeError, name, real(2, 3), real(2)).saying("do not broadcast")
    refuses(TypeError, name, real(2, 3), "text").saying("'other' must be a Tensor or a number")
row("add", lambda x, y, alpha: x + alpha * y, X, real(37), alpha=3).integers()
row("sub", lambda x, y, alpha: x - alpha * y, X, real(37), alpha=0.3)
refuses(RuntimeError, "Tensor.add_", real(3), real(2, 3)).saying(
    "cannot be written in place to [3]"
)
refuses(RuntimeError, "Tensor.add_", given([1, 2]), 0.5).saying("in place to int64")
refuses(RuntimeError, "add", given([1, 2]), given([1, 2]), alpha=0.5).saying("alpha is float64")
MASK = given([True, False])
refuses(RuntimeError, "sub", MASK, MASK).saying("is not defined for bool")
refuses(RuntimeError, "sub", MASK, 1).saying("is not defined for bool")
refuses(RuntimeError, "sub", real(2), True).saying("is not defined for bool")
refuses(RuntimeError, "sub", real(2), MASK, alpha=2).saying("is not defined for bool")
refuses(RuntimeError, "Tensor.sub_", real(2), MASK).saying("is not defined for bool")
refuses(RuntimeError, "Tensor.__rsub__", MASK, 1).saying("is not defined for bool", by="sub")

row("div", np.true_divide, X, positive(3, 37)).integers()
row("div", np.true_divide, X, 0.3)
row("Tensor.__rtruediv__", lambda x, a: a / x, POSITIVE, 0.3)
DIVISORS = given([[0.75], [-1.25], [2.0]])
row("div", lambda x, y, rounding_mode: x // y, X, DIVISORS, rounding_mode="floor").integers()
row(
    "div",
    lambda x, y, rounding_mode: np.trunc(x / y).astype(x.dtype),
    X,
    DIVISORS,
    rounding_mode="trunc",
).integers()
row("floor_divide", np.floor_divide, X, DIVISORS).integers().unlike_pytorch(
    gradients="it has none there, though div with rounding has"
)
row("Tensor.__rfloordiv__", lambda x, a: a // x, DIVISORS, 7).integers()
row("remainder", np.remainder, X, DIVISORS).integers()
row("remainder", np.remainder, X, positive(37))
row("Tensor.__rmod__", lambda x, a: a % x, DIVISORS, 7).integers()
refuses(RuntimeError, "div", real(3), real(3), rounding_mode="up").saying('rounding_mode is "up"')
refuses(RuntimeError, "floor_divide", given([1, 2]), given([1, 0])).saying("holds a zero")
refuses(RuntimeError, "remainder", given([1, 2]), 0).saying("holds a zero")
refuses(RuntimeError, "Tensor.div_", given([1, 2]), 2).saying("in place to int64")

row("pow", np.power, POSITIVE, real(37))
for exponent in (0, 1, 2, 3):
    row("pow", np.power, X, exponent).integers()
for exponent in (0.5, -0.5, -1, -2, 1.7):
    row("pow", np.power, POSITIVE, exponent)
row("Tensor.__rpow__", lambda x, a: a**x, X, 2.1)
refuses(RuntimeError, "pow", given([1, 2]), -1).saying("negative integer power")

row("lerp", lambda x, y, w: x + w * (y - x), X, X, real(37))
row("lerp", lambda x, y, w: x + w * (y - x), X, real(3, 1), 0.7)
row("addcmul", lambda x, y, z, value: x + value * y * z, X, X, real(37), value=0.3)
row("addcdiv", lambda x, y, z, value: x + value * y / z, X, real(3, 1), POSITIVE, value=-2.0)
refuses(RuntimeError, "lerp", real(3), real(4), 0.5).saying("do not broadcast")
refuses(RuntimeError, "addcmul", real(3), real(3), real(2)).saying("do not broadcast")
refuses(RuntimeError, "addcdiv", given([1]), given([1]), given([1])).saying(
    "is not defined for int64"
)

for name, function in {"neg": operator.neg, "abs": np.abs, "square": np.square}.items():
    row(name, function, X).integers()
refuses(RuntimeError, "neg", given([True])).saying("is not defined for bool")
row("reciprocal", of_reals(np.reciprocal), POSITIVE).integers()
row("abs", np.abs, EXTREMES)
row("reciprocal", np.reciprocal, EXTREMES)

row("resolve_conj", np.conj, X).integers()
row("copysign", of_reals(np.copysign), X, real(37)).integers()

row("fmod", np.fmod, X, given([[0.75], [-1.25], [2.0]])).integers()
row("fmod", np.fmod, X, positive(37))
refuses(RuntimeError, "fmod", given([1, 2]), 0).saying("holds a zero")
row("rsub", lambda x, y, alpha: y - alpha * x, X, real(37), alpha=2).integers()
row("addcmul", lambda x, y, z, value: x + value * y * z, X, X, real(37), value=3).only(
    "int64", "int8"
)

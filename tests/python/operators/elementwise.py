"""Arithmetic, elementary functions and activations."""

import math
import operator

import numpy as np

from .row import between, given, positive, real, refuses, row

# Long enough for whole vectors and a remainder.
X, POSITIVE = real(2, 3, 37), positive(2, 3, 37)
erf = np.vectorize(math.erf, otypes=[float])


def sigmoid(x):
    return 1 / (1 + np.exp(-1.0 * x))


def of_reals(function):
    return lambda x: function(x.astype("f8"))


for name, function in {"add": np.add, "sub": np.subtract, "mul": np.multiply}.items():
    row(name, function, X, X).integers()
    row(name, function, X, real(3, 1))
    row(name, function, real(3, 1), real(2, 1, 5))
    row(name, function, X, real())
    row(name, function, X, 3).integers()
    row(name, function, X, 0.1)
    row(f"Tensor.__r{name}__", lambda x, a, f=function: f(a, x), X, 2.5)
    refuses(RuntimeError, name, real(2, 3), real(2))
    refuses(TypeError, name, real(2, 3), "text")
row("add", lambda x, y, alpha: x + alpha * y, X, real(37), alpha=3).integers()
row("sub", lambda x, y, alpha: x - alpha * y, X, real(37), alpha=0.3)
refuses(RuntimeError, "Tensor.add_", real(3), real(2, 3))
refuses(RuntimeError, "Tensor.add_", given([1, 2]), 0.5)
refuses(RuntimeError, "add", given([1, 2]), given([1, 2]), alpha=0.5)
MASK = given([True, False])
refuses(RuntimeError, "sub", MASK, MASK)
refuses(RuntimeError, "sub", MASK, 1)
refuses(RuntimeError, "sub", real(2), True)
refuses(RuntimeError, "sub", real(2), MASK, alpha=2)
refuses(RuntimeError, "Tensor.sub_", real(2), MASK)
refuses(RuntimeError, "Tensor.__rsub__", MASK, 1)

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
refuses(RuntimeError, "div", real(3), real(3), rounding_mode="up")
refuses(RuntimeError, "floor_divide", given([1, 2]), given([1, 0]))
refuses(RuntimeError, "remainder", given([1, 2]), 0)
refuses(RuntimeError, "Tensor.div_", given([1, 2]), 2)

row("pow", np.power, POSITIVE, real(37))
for exponent in (0, 1, 2, 3):
    row("pow", np.power, X, exponent).integers()
for exponent in (0.5, -0.5, -1, -2, 1.7):
    row("pow", np.power, POSITIVE, exponent)
row("Tensor.__rpow__", lambda x, a: a**x, X, 2.1)
refuses(RuntimeError, "pow", given([1, 2]), -1)

row("lerp", lambda x, y, w: x + w * (y - x), X, X, real(37))
row("lerp", lambda x, y, w: x + w * (y - x), X, real(3, 1), 0.7)
row("addcmul", lambda x, y, z, value: x + value * y * z, X, X, real(37), value=0.3)
row("addcdiv", lambda x, y, z, value: x + value * y / z, X, real(3, 1), POSITIVE, value=-2.0)
refuses(RuntimeError, "lerp", real(3), real(4), 0.5)
refuses(RuntimeError, "addcmul", real(3), real(3), real(2))
refuses(RuntimeError, "addcdiv", given([1]), given([1]), given([1]))

for name, function in {
    "neg": operator.neg,
    "abs": np.abs,
    "square": np.square,
    "sign": np.sign,
    "floor": np.floor,
    "ceil": np.ceil,
    "round": np.rint,
    "trunc": np.trunc,
    "relu": lambda x: np.maximum(x, 0),
}.items():
    row(name, lambda x, f=function: f(x).astype(x.dtype), X).integers()
row("round", np.rint, given([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5]))
refuses(RuntimeError, "neg", given([True]))

for name in ("exp", "expm1", "sin", "cos", "tanh"):
    row(name, of_reals(getattr(np, name)), X).integers()
for name in ("sqrt", "log", "log1p", "log2", "log10", "reciprocal"):
    row(name, of_reals(getattr(np, name)), POSITIVE).integers()
row("rsqrt", of_reals(lambda x: x**-0.5), POSITIVE).integers()
row("erf", erf, X).integers()
row("sigmoid", sigmoid, X).integers()
refuses(RuntimeError, "Tensor.exp_", given([1, 2]))

EXTREMES = given([-np.inf, -1e4, -100.0, -1.0, -0.0, 0.0, 1.0, 100.0, 1e4, np.inf, np.nan])
for name, function in {
    "tanh": np.tanh,
    "sigmoid": sigmoid,
    "sqrt": np.sqrt,
    "log": np.log,
    "log1p": np.log1p,
    "erf": erf,
    "abs": np.abs,
    "reciprocal": np.reciprocal,
    "relu": lambda x: np.maximum(x, 0),
}.items():
    row(name, function, EXTREMES)


def hardsigmoid(x):
    return np.clip(x / 6 + 0.5, 0, 1)


def gelu(x, approximate="none"):
    if approximate == "tanh":
        return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    return x * (1 + erf(x / math.sqrt(2))) / 2


def softplus(x, beta=1.0, threshold=20.0):
    return np.where(beta * x > threshold, x, np.logaddexp(0, beta * x) / beta)


WIDE = between(-8, 8, 2, 3, 37)
row("F.leaky_relu", lambda x, slope: np.where(x > 0, x, slope * x), X, 0.2)
row("F.hardtanh", np.clip, X, -0.5, 0.75)
row("F.relu6", lambda x: np.clip(x, 0, 6), WIDE)
row("F.elu", lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x)), X, 1.3)
row("F.silu", lambda x: x * sigmoid(x), WIDE)
row("F.hardsigmoid", hardsigmoid, WIDE).unlike_pytorch(
    gradients="its slope is a sixth in float32, whatever the dtype"
)
row("F.hardswish", lambda x: x * hardsigmoid(x), WIDE)
row("F.gelu", gelu, WIDE)
row("F.gelu", gelu, WIDE, approximate="tanh")
row("F.softplus", softplus, WIDE)
row("F.softplus", softplus, WIDE, 2.0, 3.0)
row("F.logsigmoid", lambda x: -np.logaddexp(0, -x), between(-40, 40, 3, 37))
refuses(RuntimeError, "F.gelu", X, approximate="roughly")
refuses(RuntimeError, "F.gelu", given([1, 2]))
refuses(RuntimeError, "F.elu", given([1, 2]))
refuses(ValueError, "F.hardtanh", X, 1.0, -1.0)

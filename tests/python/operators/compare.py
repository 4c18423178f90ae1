"""Comparisons, logic and choice."""

import operator

import numpy as np

from .row import between, given, mask, real, refuses, row

X = real(2, 3, 37)
SPECIAL = given([[np.nan, np.inf, -np.inf, 0.0, 1.0, -1.0]] * 2)
COLUMN = given([[np.nan], [1.0]])

for name in ("eq", "ne", "lt", "le", "gt", "ge"):
    row(name, getattr(operator, name), X, real(37)).integers()
    row(name, getattr(operator, name), SPECIAL, COLUMN)
    row(name, getattr(operator, name), X, 1).integers()
refuses(RuntimeError, "eq", real(3), real(2)).saying("do not broadcast")

for name in ("isnan", "isinf", "isfinite", "logical_not"):
    row(name, getattr(np, name), SPECIAL)
for name in ("logical_and", "logical_or", "logical_xor"):
    row(name, getattr(np, name), mask(3, 37), mask(37))
    row(name, getattr(np, name), SPECIAL, given([[0.0], [2.0]]))

for word in ("and", "or", "xor"):
    function = getattr(np, f"bitwise_{word}")
    row(f"bitwise_{word}", function, X, real(37)).only("int32", "int64", "int8", "uint8")
    row(f"bitwise_{word}", function, mask(3, 37), mask(3, 1))
    row(f"Tensor.__r{word}__", function, X, 5).only("int64")
    refuses(RuntimeError, f"bitwise_{word}", X, X).saying("is not defined for float32")
row("bitwise_not", np.invert, X).only("int32", "int64", "int8", "uint8")
row("bitwise_not", np.invert, mask(3, 37))
refuses(RuntimeError, "bitwise_not", X).saying("is not defined for float32")

for name in ("maximum", "minimum"):
    row(name, getattr(np, name), X, real(3, 1)).only("float32", "float64", "int32")
    row(name, getattr(np, name), SPECIAL, COLUMN)


PASSED = "in a tie the whole gradient went to the input"


def clamp(x, min=None, max=None):
    return np.clip(x, min, max)


row("clamp", clamp, X, -1, 2).integers().unlike_pytorch(ties_before_2_14=PASSED)
row("clamp", clamp, X, max=0.3)
row("clamp", clamp, SPECIAL, -0.5, 0.5)
row("clamp", clamp, X, between(-1, -0.1, 37), between(0.1, 1, 3, 1)).unlike_pytorch(
    ties_before_2_14=PASSED
)
row("clamp", clamp, X, 1.0, -1.0)
row("clamp_min", np.maximum, X, 0.2)
row("clamp_max", np.minimum, X, 0.2)
refuses(RuntimeError, "clamp", X).saying("at least one of min and max")

row("where", np.where, mask(3, 37), X, real(37)).integers()
row("where", np.where, mask(3, 1), X, 2.5)
row("Tensor.where", lambda x, condition, y: np.where(condition, x, y), X, mask(37), X)
refuses(RuntimeError, "where", X, X, X).saying("the condition is float32")
refuses(RuntimeError, "where", mask(2), X, X).saying("do not broadcast")

row("masked_fill", lambda x, m, v: np.where(m, v, x), X, mask(3, 37), -2).integers()
row("masked_fill", lambda x, m, v: np.where(m, v, x), X, mask(37), real())
refuses(RuntimeError, "masked_fill", X, X, 1.0).saying("the mask is float32")
refuses(RuntimeError, "masked_fill", X, mask(37), real(37)).saying("must have no dimensions")
refuses(RuntimeError, "Tensor.masked_fill_", real(3), mask(2, 3), 1.0).saying(
    "cannot be written in place to [3]"
)

row("isclose", np.isclose, X, X, 0.5, 0.25).only("float32", "float64")
row("isclose", np.isclose, SPECIAL, SPECIAL)
row("isclose", np.isclose, SPECIAL, COLUMN, equal_nan=True)
refuses(RuntimeError, "isclose", X, X, -1.0).saying("neither may be negative")

for name in ("isposinf", "isneginf"):
    row(name, getattr(np, name), SPECIAL)
row("signbit", np.signbit, given([-np.inf, -1.0, -0.0, 0.0, 2.0]))
for name in ("fmax", "fmin"):
    row(name, getattr(np, name), X, real(3, 1)).only("float32", "float64", "int32").unlike_pytorch(
        ties_before_2_14=PASSED
    )
    row(name, getattr(np, name), SPECIAL, COLUMN)
row("nan_to_num", np.nan_to_num, X).integers()
row("nan_to_num", lambda x, *by: np.nan_to_num(x, True, *by), SPECIAL, 2.0, 3.0, -4.0)

COUNTS = given([[0], [3], [7]], "int8")
for side in ("left", "right"):
    shift = getattr(np, f"{side}_shift")
    row(f"bitwise_{side}_shift", shift, X, COUNTS).only("int8", "int32", "int64")
    row(f"bitwise_{side}_shift", shift, given([-5, 5]), 64)
    row(f"Tensor.__r{side[0]}shift__", lambda x, a, f=shift: f(a, x), given([0, 3, 7]), -300)
    refuses(RuntimeError, f"bitwise_{side}_shift", X, 1).saying("is not defined for float32")

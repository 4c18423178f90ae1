"""Elementary functions of complex numbers. Branches are cut along the negative real axis."""

from __future__ import annotations

import math

from tallow._C import Tensor
from tallow._C import _functions as real
from tallow._complex import fused
from tallow._complex.arithmetic import mul, result_type
from tallow._complex.forms import Form, family, form
from tallow._complex.pairs import Operand, is_complex, join, parts
from tallow._creation import tensor


@form("abs absolute __abs__")
def absolute(input: Tensor) -> Tensor:
    if fused.can_take(input) and is_complex(input):
        size: Tensor = fused.ComplexAbs.apply(input)
        return size
    return real.hypot(*parts(input))


@form("abs_ absolute_")
def absolute_in_place(input: Tensor) -> Tensor:
    raise RuntimeError("abs_: the result is real, so it cannot replace a complex tensor")


@form("angle")
def angle(input: Tensor) -> Tensor:
    a, b = parts(input)
    return real.atan2(b, a)


@form("sgn")
def sgn(input: Tensor) -> Tensor:
    size = absolute(input)
    return input / size.masked_fill(size == 0, math.inf)


@form("exp")
def exp(input: Tensor) -> Tensor:
    a, b = parts(input)
    size = a.exp()
    return join(size * b.cos(), size * b.sin())


@form("exp2")
def exp2(input: Tensor) -> Tensor:
    return exp(input * math.log(2))


@form("expm1")
def expm1(input: Tensor) -> Tensor:
    a, b = parts(input)
    return join(a.expm1() * b.cos() - 2 * (b / 2).sin().square(), a.exp() * b.sin())


@family("log log2 log10")
def log(function: Form, input: Tensor) -> Tensor:
    base = {"log": math.e, "log2": 2, "log10": 10}[function.__name__]
    return join(function(absolute(input)), angle(input) / math.log(base))


@form("log1p")
def log1p(input: Tensor) -> Tensor:
    is_small = absolute(input.detach()) < 0.5
    a, b = parts(input.where(is_small, 0))
    size = (a * (2 + a) + b * b).log1p() / 2
    return join(size.where(is_small, absolute(input + 1).log()), angle(input + 1))


@form("sqrt")
def sqrt(input: Tensor) -> Tensor:
    """The larger part comes from a sum without cancellation, and the other from a quotient."""
    a, b = parts(input)
    is_right, sign = a >= 0, real.ones_like(b).copysign(b.detach())
    larger = (absolute(input) / 2 + a.where(is_right, -a) / 2).sqrt()
    smaller = b / (2 * larger).masked_fill(larger == 0, 1)
    return join(larger.where(is_right, smaller * sign), smaller.where(is_right, larger * sign))


@form("rsqrt")
def rsqrt(input: Tensor) -> Tensor:
    return sqrt(input).reciprocal()


def _whole_power(base: Tensor, count: int) -> Tensor:
    power = base if count > 1 else base.clone()
    for digit in f"{count:b}"[1:]:
        power = power.square() * base if digit == "1" else power.square()
    return power


@form("pow __pow__")
def power(input: Operand, exponent: Operand) -> Tensor:
    dtype = result_type(input, exponent)
    base = (
        input.to(dtype) if isinstance(input, Tensor) else tensor(input, dtype=dtype, device="cpu")
    )
    if not isinstance(exponent, Tensor) and not is_complex(exponent):
        if exponent == 0:
            return base.masked_fill(tensor(True, device=base.device), 1)
        if exponent == 0.5:
            return sqrt(base)
        if abs(exponent) <= 64 and exponent == int(exponent):
            return _whole_power(base if exponent > 0 else base.reciprocal(), abs(int(exponent)))
    # The logarithm of zero is kept out of a power that is 0 or 1, and of its gradient.
    is_zero = (base == 0) & ((parts(exponent)[0] > 0) | (exponent == 0))
    general = exp(mul(base.where(~is_zero, 1).log(), exponent))
    return general.where(~(is_zero & (exponent != 0)), 0)


@form("__rpow__")
def reflected_power(input: Operand, other: Operand) -> Tensor:
    return power(other, input)


@form("sin")
def sin(input: Tensor) -> Tensor:
    a, b = parts(input)
    return join(a.sin() * b.cosh(), a.cos() * b.sinh())


@form("cos")
def cos(input: Tensor) -> Tensor:
    a, b = parts(input)
    return join(a.cos() * b.cosh(), -a.sin() * b.sinh())


@form("sinh")
def sinh(input: Tensor) -> Tensor:
    a, b = parts(input)
    return join(a.sinh() * b.cos(), a.cosh() * b.sin())


@form("cosh")
def cosh(input: Tensor) -> Tensor:
    a, b = parts(input)
    return join(a.cosh() * b.cos(), a.sinh() * b.sin())


@form("tanh")
def tanh(input: Tensor) -> Tensor:
    """By the addition formula, whose terms do not overflow."""
    a, b = parts(input)
    t, cosine, sine = a.tanh(), b.cos(), b.sin()
    return join(t * cosine, sine) / join(cosine, t * sine)


@form("tan")
def tan(input: Tensor) -> Tensor:
    return mul(tanh(mul(input, 1j)), -1j)


@form("sigmoid")
def sigmoid(input: Tensor) -> Tensor:
    """The exponential is taken on the side where it cannot overflow."""
    is_right = parts(input)[0] >= 0
    small = exp((-input).where(is_right, input))
    return small.where(~is_right, 1) / (small + 1)

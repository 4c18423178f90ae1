"""Complex sums, products, quotients and comparisons."""

from __future__ import annotations

from typing import Any

from tallow import _C, _types
from tallow._C import Tensor
from tallow._C import _functions as real
from tallow._complex import fused
from tallow._complex.forms import Form, family, form
from tallow._complex.pairs import Operand, as_dtype, is_complex, join, parts, skeleton, wrap
from tallow._creation import tensor


@form("promote_types")
def promote_types(type1: Any, type2: Any) -> _types.dtype:
    types = (as_dtype(each) for each in (type1, type2))
    first, second = (each.to_real() if isinstance(each, _types.dtype) else each for each in types)
    return real.promote_types(first, second).to_complex()


@form("result_type")
def result_type(tensor: Operand, other: Operand) -> _types.dtype:
    first, second = (skeleton(x) if isinstance(x, Tensor) else parts(x)[0] for x in (tensor, other))
    return real.result_type(first, second).to_complex()


def _are_alike(a: Operand, b: Operand) -> bool:
    """Whether their pairs can stand for them, in an operator that treats both parts alike."""
    if not (isinstance(a, Tensor) and isinstance(b, Tensor)):
        return False
    return a.dtype is b.dtype and a.dtype.is_complex and a.shape == b.shape and a.device == b.device


def _is_real_number(value: Operand) -> bool:
    return not isinstance(value, Tensor) and not is_complex(value)


@family("add __add__ sub subtract __sub__")
def add_or_sub(
    function: Form, input: Operand, other: Operand, last: Any = None, *, alpha: complex = 1
) -> Tensor:
    if last is not None:  # the older order, with alpha in the middle
        alpha, other = other, last
    other = other if alpha == 1 else other * alpha
    operator = real.add if "add" in function.__name__ else real.sub
    if _are_alike(input, other):
        return wrap(operator(_C._pairs_of(input), _C._pairs_of(other)))
    (a, b), (c, d) = (parts(_without_bool(x)) for x in (input, other))
    if _is_real_number(b) and _is_real_number(d):
        return join(operator(a, c), b + d if operator is real.add else b - d)
    return join(operator(a, c), operator(b, d))


def _without_bool(value: Operand) -> Operand:
    """Which cannot be subtracted."""
    if isinstance(value, Tensor):
        return value.byte() if value.dtype is _types.bool_ else value
    return int(value) if isinstance(value, bool) else value


@form("__radd__")
def radd(input: Operand, other: Operand) -> Tensor:
    return real.add(other, input)


@form("rsub __rsub__")
def rsub(input: Operand, other: Operand, *, alpha: complex = 1) -> Tensor:
    return add_or_sub(real.sub, other, input, alpha=alpha)


@form("neg negative __neg__")
def neg(input: Tensor) -> Tensor:
    return wrap(-_C._pairs_of(input))


@form("conj conj_physical")
def conj(input: Tensor) -> Tensor:
    a, b = parts(input)
    return join(a, -b)


@form("mul multiply __mul__ __rmul__")
def mul(input: Operand, other: Operand) -> Tensor:
    if not is_complex(input):
        input, other = other, input
    if isinstance(input, Tensor) and _is_real_number(other):
        return wrap(_C._pairs_of(input) * other)
    for factors in ((input, other), (other, input)):
        if fused.can_multiply(*factors):
            product: Tensor = fused.ComplexMul.apply(*factors)
            return product
    (a, b), (c, d) = parts(input), parts(other)
    if not is_complex(other):
        return join(real.mul(a, c), real.mul(b, c))
    return join(real.mul(a, c) - b * d, real.mul(a, d) + b * c)


@form("div divide true_divide __truediv__")
def div(input: Operand, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode is not None:
        raise NotImplementedError("div: a complex quotient cannot be rounded")
    if isinstance(input, Tensor) and _is_real_number(other):
        return wrap(_C._pairs_of(input) / other)
    if not is_complex(other):
        a, b = parts(input)
        return join(real.div(a, other), real.div(b, other))
    if not isinstance(other, Tensor):
        other = tensor(other, dtype=result_type(input, other), device="cpu")
    # Scaled, so that the squares neither overflow nor underflow.
    (a, b), (c, d) = parts(input), parts(other.to(result_type(input, other)))
    scale = real.maximum(c.detach().abs(), d.detach().abs())
    is_zero = scale == 0
    divisor = scale.masked_fill(is_zero, 1)
    c, d = (c / divisor).masked_fill(is_zero, 1), d / divisor
    size = (c * c + d * d) * scale
    return join((a * c + b * d) / size, (b * c - a * d) / size)


@form("__rtruediv__")
def rdiv(input: Operand, other: Operand) -> Tensor:
    return div(other, input)


@form("reciprocal")
def reciprocal(input: Tensor) -> Tensor:
    return div(1, input)


@form("square")
def square(input: Tensor) -> Tensor:
    a, b = parts(input)
    return join((a + b) * (a - b), a * b * 2)


@family("addcmul addcdiv")
def add_combined(function: Form, input: Tensor, *args: Any, **kwargs: Any) -> Any:
    def combine(tensor1: Tensor, tensor2: Tensor, *, value: complex = 1) -> Any:
        combined = tensor1 * tensor2 if function.__name__ == "addcmul" else tensor1 / tensor2
        return input + mul(combined, value) if is_complex(value) else input + combined * value.real

    return combine(*args[1:], value=args[0]) if len(args) == 3 else combine(*args, **kwargs)


@form("lerp")
def lerp(input: Tensor, end: Tensor, weight: Operand) -> Any:
    return input + (end - input) * weight


@family("eq __eq__ ne not_equal __ne__")
def compare(function: Form, input: Operand, other: Operand) -> Tensor:
    dtype = result_type(input, other)
    (a, b), (c, d) = (parts(x.to(dtype) if isinstance(x, Tensor) else x) for x in (input, other))
    is_equal = real.eq(a, c) & real.eq(b, d)
    return is_equal if function.__name__.strip("_") == "eq" else ~is_equal


@family("isnan isinf isfinite")
def classify(function: Form, input: Tensor) -> Any:
    a, b = map(function, parts(input))
    return a & b if function.__name__ == "isfinite" else a | b


@form("isreal")
def isreal(input: Tensor) -> Any:
    return parts(input)[1] == 0


@form("isclose")
def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    if input.dtype is not other.dtype or rtol < 0 or atol < 0:
        raise RuntimeError(
            f"isclose: got {input.dtype._name}, {other.dtype._name}, rtol={rtol} and atol={atol}, "
            "but needs one dtype and no negative tolerance"
        )
    gap = (input - other).abs()
    is_close = (input == other) | (gap.isfinite() & (gap <= atol + rtol * other.abs()))
    return is_close | (input.isnan() & other.isnan()) if equal_nan else is_close


@family("logical_not logical_and logical_or logical_xor any all count_nonzero _nonzero argwhere")
def on_truth(function: Form, *args: Any, **kwargs: Any) -> Any:
    if not _C._holds_complex([*args, *kwargs.values()]):
        raise TypeError(f"{function.__name__}: takes no complex number or dtype")
    truths = {key: x != 0 if _C._holds_complex(x) else x for key, x in kwargs.items()}
    return function(*(x != 0 if _C._holds_complex(x) else x for x in args), **truths)

"""Arithmetic, comparisons, activations and random numbers."""

import math
from typing import Any

import tallow
from tallow import Tensor, where
from tallow.nn import functional as F
from tallow.onnx._formulas.common import FORMULAS, Formula, as_operand, call, formula, opset, real

FORMULAS |= {
    "add_scaled": lambda input, other, alpha: input + other * alpha,
    "sub_scaled": lambda input, other, alpha: input - other * alpha,
    "square": lambda input: input * input,
    "rsqrt": lambda input: input.sqrt().reciprocal(),
    "lerp": lambda input, end, weight: input + weight * (end - input),
    "addcmul": lambda input, tensor1, tensor2, value: input + value * tensor1 * tensor2,
    "addcdiv": lambda input, tensor1, tensor2, value: input + value * tensor1 / tensor2,
    "exp2": lambda input: 2.0 ** real(input),
    "log2": lambda input: input.log() / math.log(2),
    "log10": lambda input: input.log() / math.log(10),
    "erfc": lambda input: 1 - input.erf(),
    "sinc": lambda input: where(input == 0, 1.0, (math.pi * input).sin() / (math.pi * input)),
    "deg2rad": lambda input: input * (math.pi / 180),
    "rad2deg": lambda input: input * (180 / math.pi),
    "xlogy": lambda input, other: where((input == 0) & (other == other), 0.0, input * _log(other)),
    "bitwise_left_shift": lambda input, other: (
        input * 2**other if _is_small(other) else NotImplemented
    ),
    "bitwise_right_shift": lambda input, other: (
        input // 2**other if _is_small(other) else NotImplemented
    ),
    "trunc": lambda input: where(input < 0, input.ceil(), input.floor()),
    "frac": lambda input: input - input.trunc(),
    "signbit": lambda input: (input < 0) | (input.reciprocal() < 0),
    "ne": lambda input, other: ~(input == other),
    "isposinf": lambda input: input == math.inf,
    "isneginf": lambda input: input == -math.inf,
    "isinf": lambda input: real(input).abs() == math.inf,
    "isfinite": lambda input: real(input).abs() < math.inf,
    "fmax": lambda input, other: where((input > other) | other.isnan(), input, other),
    "fmin": lambda input, other: where((input < other) | other.isnan(), input, other),
    "masked_fill": lambda input, mask, value: where(mask, as_operand(value, input), input),
    "relu6": lambda input: input.clamp(0, 6),
    "hardtanh": lambda input, min_val, max_val: input.clamp(min_val, max_val),
    "silu": lambda input: input * input.sigmoid(),
    "mish": lambda input: input * F.softplus(input).tanh(),
    "logsigmoid": lambda input: -F.softplus(-input),
    "tanhshrink": lambda input: input - input.tanh(),
    "threshold": lambda input, threshold, value: input.masked_fill(input <= threshold, value),
    "hardshrink": lambda input, lambd: input.masked_fill(input.abs() <= lambd, 0),
    "softshrink": lambda input, lambd: input - input.clamp(-lambd, lambd),
    "softmin": lambda input, dim, dtype: (-input.to(dtype)).softmax(dim),
    "custom_function": lambda result, inputs, name: result,
}


def _only_for_reals(otherwise: Formula) -> Formula:
    return lambda input: NotImplemented if input.is_floating_point() else otherwise(input)


formula("floor ceil round")(_only_for_reals(lambda input: input))
formula("relu")(_only_for_reals(lambda input: input.clamp(min=0)))
formula("isnan")(_only_for_reals(lambda input: tallow.zeros_like(input, dtype=tallow.bool)))


def _is_small(bits: Any) -> bool:
    return isinstance(bits, int) and 0 <= bits < 63


def _log(operand: Any) -> Tensor:
    return tallow.as_tensor(operand).log()


@formula("round_decimals")
def _round_decimals(input: Tensor, decimals: int) -> Any:
    if abs(decimals) > 30:
        return NotImplemented
    scale = 10.0 ** abs(decimals)
    return (input * scale).round() / scale if decimals > 0 else (input / scale).round() * scale


@formula("hypot")
def _hypot(input: Tensor, other: Tensor) -> Any:
    """The squares themselves may overflow."""
    long, short = input.abs().maximum(other.abs()), input.abs().minimum(other.abs())
    length = where(long == 0, 0.0, long * (1 + (short / long).square()).sqrt())
    return length.masked_fill(input.isinf() | other.isinf(), math.inf)


@formula("log1p")
def _log1p(input: Tensor) -> Any:
    """The quotient undoes the rounding of 1 + x."""
    rounded = 1.0 + input
    scaled = rounded.log() * (input / (rounded - 1))
    return where((rounded == 1) | (rounded == math.inf), input, scaled)


@formula("expm1")
def _expm1(input: Tensor) -> Any:
    half = (input / 2).tanh()
    return where(input.abs() < 0.5, 2 * half / (1 - half), input.exp() - 1)


@formula("logit")
def _logit(input: Tensor, eps: float | None) -> Tensor:
    input = input if eps is None else input.clamp(eps, 1 - eps)
    return (input / (1 - input)).log()


@formula("logaddexp")
def _logaddexp(input: Tensor, other: Tensor) -> Tensor:
    gap = where(input == other, 0.0, (input - other).abs())
    return input.maximum(other) + F.softplus(-gap)


@formula("atan2")
def _atan2(input: Tensor, other: Tensor) -> Any:
    angle = where(input == 0, 0.0, (input / other).atan())
    turn = where(input.signbit(), as_operand(-math.pi, angle), math.pi)
    return where(other.signbit(), angle + turn, angle)


@formula("copysign")
def _copysign(input: Tensor, other: Any) -> Any:
    sign = other if isinstance(other, Tensor) else as_operand(other, real(input))
    return where(sign.signbit(), -input.abs(), input.abs())


@formula("nan_to_num")
def _nan_to_num(input: Tensor, nan: Any, posinf: Any, neginf: Any) -> Tensor:
    if not input.is_floating_point():
        return input
    limit = tallow.finfo(input.dtype).max
    result = input.masked_fill(input == math.inf, limit if posinf is None else posinf)
    result = result.masked_fill(input == -math.inf, -limit if neginf is None else neginf)
    return result.masked_fill(input.isnan(), nan or 0)


@formula("isclose")
def _isclose(input: Tensor, other: Tensor, rtol: float, atol: float, equal_nan: bool) -> Tensor:
    gap = (real(input) - other).abs()
    close = (input == other) | (gap.isfinite() & (gap <= atol + rtol * real(other).abs()))
    return close | (input.isnan() & other.isnan()) if equal_nan else close


@formula("remainder")
def _remainder(input: Any, other: Any) -> Any:
    if not tallow.result_type(input, other).is_floating_point:
        return NotImplemented
    input = input if isinstance(input, Tensor) else as_operand(input, real(other))
    rest = input.fmod(other)
    return where((rest != 0) & ((rest < 0) != (other < 0)), rest + other, rest)


@formula("floor_divide")
def _floor_divide(input: Any, other: Any) -> Any:
    multiple = input - input % other
    if multiple.is_floating_point():
        quotient = input / other
        return where(quotient.isfinite(), (multiple / other).round(), quotient)
    return multiple.div(other, rounding_mode="trunc")


@formula("div_rounded")
def _div_rounded(input: Any, other: Any, rounding_mode: str | None) -> Any:
    if rounding_mode != "trunc":
        return call("floor_divide" if rounding_mode else "div", input=input, other=other)
    is_real = tallow.result_type(input, other).is_floating_point
    return call("div", input=input, other=other).trunc() if is_real else NotImplemented


@formula("where")
def _where(condition: Tensor, input: Any, other: Any) -> Any:
    if tallow.result_type(input, other) is not tallow.bool:
        return NotImplemented
    return (condition & input) | (~condition & other)


def _bitwise(logical: str) -> Formula:
    def choose(**args: Any) -> Any:
        flags: list[Any] = [tallow.as_tensor(each) for each in args.values()]
        if any(each.dtype is not tallow.bool for each in flags):
            return NotImplemented
        return call(logical, **dict(zip(args, flags, strict=True)))

    return choose


for _name in ("and", "or", "xor", "not"):
    formula(f"bitwise_{_name}")(_bitwise(f"logical_{_name}"))


@formula("hardswish")
def _hardswish(input: Tensor) -> Any:
    return input * F.hardsigmoid(input) if opset() < 14 else NotImplemented


@formula("gelu")
def _gelu(input: Tensor, approximate: str) -> Any:
    if opset() >= 20:
        return NotImplemented
    if approximate == "tanh":
        inner = math.sqrt(2 / math.pi) * (input + 0.044715 * input * input * input)
        return input * (inner.tanh() + 1) * 0.5
    return input * ((input / math.sqrt(2)).erf() + 1) * 0.5


@formula("softplus")
def _softplus(input: Tensor, beta: float, threshold: float) -> Any:
    if beta == 1 and threshold >= 20:  # beyond which the two agree
        return NotImplemented
    return where(input * beta > threshold, input, F.softplus(input * beta) / beta)


@formula("glu")
def _glu(input: Tensor, dim: int) -> Tensor:
    values, gates = input.split([input.size(dim) // 2] * 2, dim)
    return values * gates.sigmoid()


@formula("rrelu")
def _rrelu(input: Tensor, lower: float, upper: float, training: bool) -> Any:
    if training:
        return where(input < 0, input * (lower + (upper - lower) * tallow.rand_like(input)), input)
    return F.leaky_relu(input, (lower + upper) / 2)


def _dropout(spatial_rank: int) -> Formula:
    def drop(input: Tensor, p: float, training: bool) -> Any:
        if not training or not p:
            return input
        if p == 1:
            return input * 0
        if not spatial_rank:
            return call("dropout", input=input, p=p, training=True, is_simple=True)
        kept = 2 if spatial_rank == 2 or input.ndim == spatial_rank + 2 else 1
        ones = input.new_ones([*input.shape[:kept], *[1] * (input.ndim - kept)])
        return input * F.dropout(ones, p)

    return drop


for _rank, _name in enumerate(("dropout", "dropout1d", "dropout2d", "dropout3d")):
    formula(_name)(_dropout(_rank))
formula("alpha_dropout feature_alpha_dropout")(
    lambda input, p, training: NotImplemented if training and p else input
)


def _like(draw: Any, input: Tensor, dtype: Any = None) -> Tensor:
    result: Tensor = draw(input.shape, dtype=dtype or input.dtype, device=input.device)
    return result


FORMULAS |= {
    "rand_like": lambda input, dtype, **_: _like(tallow.rand, input, dtype),
    "randn_like": lambda input, dtype, **_: _like(tallow.randn, input, dtype),
    "uniform_": lambda input, a, b, **_: a + (b - a) * tallow.rand_like(input),
    "normal_": lambda input, mean, std, **_: mean + std * tallow.randn_like(input),
    "bernoulli": lambda input, **_: (tallow.rand_like(input) < input).to(input.dtype),
    "normal_sized": lambda mean, std, size, dtype, device, **_: (
        mean + std * tallow.randn(size, dtype=dtype, device=device)
    ),
}


@formula("bernoulli_ bernoulli_like")
def _bernoulli(input: Tensor, p: Any, **_: Any) -> Tensor:
    return (tallow.rand_like(real(input)) < (0.5 if p is None else p)).to(input.dtype)

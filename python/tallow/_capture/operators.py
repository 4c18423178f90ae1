"""What a node may do: call an operator of the binding by its C names, or a built-in.

C names have no aliases or overloads, and never change, so a stored graph can use them.
"""

from __future__ import annotations

import ast
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tallow
from tallow import _C, Tensor
from tallow._capture import TraceError, TracerWarning

Arguments = dict[str, Any]


class Parameter(NamedTuple):
    name: str  # empty if the C function has no use for it
    kind: str
    is_negated: bool  # the binding takes the opposite
    is_optional: bool
    default: Any


class Overload(NamedTuple):
    name: str
    gives_tensors: bool
    parameters: tuple[Parameter, ...]
    run: Callable[..., Any]

    def call(self, args: Arguments) -> Any:
        return self.run(
            *[
                not args[p.name] if p.is_negated and p.name in args else args.get(p.name)
                for p in self.parameters
            ]
        )


def _parameter(text: str) -> Parameter:
    head, _, default = text.partition("=")
    name, _, kind = head.partition(":")
    is_name = kind in ("DTYPE", "FORMAT") and default not in ("", "None")
    value = getattr(tallow, default) if is_name else ast.literal_eval(default or "None")
    return Parameter(name.removeprefix("!"), kind, name.startswith("!"), bool(default), value)


_RUNNERS = _C._operators()
_DESCRIPTIONS: dict[str, list[str]] = {}
for _description in _RUNNERS:
    _DESCRIPTIONS.setdefault(_description.split(";")[1], []).append(_description)


@functools.cache
def described(description: str) -> Overload:
    """`description` is written by tools/generate_binding/tables.py."""
    result, name, *parameters = description.split(";")
    listed = tuple(map(_parameter, parameters))
    return Overload(name, result == "tensors", listed, _RUNNERS[description])


@functools.lru_cache(maxsize=4096)
def overload_for(op: str, names: tuple[str, ...]) -> Overload | None:
    """The shortest that gives tensors, and can be called with just these parameters."""
    overloads = map(described, _DESCRIPTIONS.get(op, ()))
    for each in sorted(overloads, key=lambda each: len(each.parameters)):
        needed = {p.name for p in each.parameters if not p.is_optional}
        if each.gives_tensors and needed <= set(names) <= {p.name for p in each.parameters}:
            return each
    return None


def is_pure(op: str) -> bool:
    """Whether there is such an operator, which gives tensors and does not work in place."""
    overloads = map(described, _DESCRIPTIONS.get(op, ()))
    return not op.endswith("_") and any(each.gives_tensors for each in overloads)


def tensors_in(result: Any) -> list[Tensor]:
    items = result if isinstance(result, tuple | list) else [result]
    return [item for item in items if isinstance(item, Tensor)]


def target_of(args: Arguments) -> Any:
    """What an operator that works in place writes to."""
    return args["input"] if "input" in args else next(iter(args.values()))


def is_random(op: str, args: Arguments) -> bool:
    if "dropout" in op or op == "rrelu":
        return bool(args.get("training"))
    draws = op.rstrip("_") in ("gumbel_softmax", "fractional_max_pool", "rng_state")
    return draws or "generator" in args or bool(args.get("dropout_p") or args.get("dropout"))


# Numbers


def _power(base: float, exponent: float) -> Any:
    if abs(exponent) > 64 and abs(base) > 1 and isinstance(base + exponent, int):
        raise OverflowError(f"{base} ** {exponent} is too large for a size")
    return base**exponent


ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "truediv": operator.truediv,
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "pow": _power,
    "neg": operator.neg,
    "abs": abs,
    "floor": math.floor,
    "ceil": math.ceil,
    "trunc": math.trunc,
    "round": round,
    # Looked up at each call, since a trace replaces these two.
    "min": lambda a, b: min(a, b),
    "max": lambda a, b: max(a, b),
}

COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


class FailedGuard(TraceError):
    """The model would take another path than the one that was traced."""


def _arithmetic(function: str, operands: Sequence[Any]) -> Any:
    if not all(isinstance(operand, int | float) for operand in operands):
        raise TypeError(f"{function}: takes numbers")
    result = ARITHMETIC[function](*operands)
    if type(result) is int and result.bit_length() > 256:
        raise OverflowError(f"{function}: the result is too large for a size")
    return result


def _guard(comparison: str, left: float, right: float, reliance: str = "") -> None:
    sign = COMPARISONS[comparison]
    if not getattr(operator, comparison)(left, right):
        size = f"a size for which {left} {sign} {right} would be true. Trace the model at this size"
        raise FailedGuard(
            f"the trace holds only for inputs like its example: here Python relied on "
            f"{reliance or size}"
        )


LAYOUT_QUERIES = ("is_contiguous", "stride", "storage_offset")


def _has_layout(input: Tensor, query: str, options: Arguments, answer: Any) -> bool:
    if query not in LAYOUT_QUERIES:
        raise ValueError(f"{query!r} is no question about a layout")
    return bool(getattr(Tensor, query)(input, **options) == answer)


def _is_view(input: Tensor, result: Tensor) -> bool:
    """Of an operator that copies only if it must. Meta tensors have no addresses to compare."""
    if not input.numel() or (input.dtype, input.device) != (result.dtype, result.device):
        return False
    try:
        view = Tensor.view(input, result.shape)
    except RuntimeError:
        return False
    strides = zip(result.shape, view.stride(), result.stride(), strict=True)
    return all(size == 1 or a == b for size, a, b in strides)


def _expect_dtype(input: Tensor, dtype: tallow.dtype, is_kind_enough: bool) -> None:
    is_alike = is_kind_enough and input.is_floating_point() == dtype.is_floating_point
    if input.dtype != dtype and not is_alike:
        raise TracerWarning(
            f"Python read this dtype, which was {dtype} in the trace and is now {input.dtype}. "
            "What followed from it is a constant, so the results may be wrong."
        )


def _expect_ndim(input: Tensor, ndim: int) -> None:
    if input.ndim != ndim:
        raise TraceError(f"a tensor has {input.ndim} dimensions, but had {ndim} in the trace")


def _size(input: Tensor, dim: int, ndim: int) -> int:
    _expect_ndim(input, ndim)
    return input.size(dim)


# Tensors


def _index(input: Tensor, key: Sequence[Any]) -> Tensor:
    return Tensor.__getitem__(input, tuple(key))


def _assign(input: Tensor, key: Sequence[Any], values: Tensor | float) -> Tensor:
    result = Tensor.clone(input)
    result[tuple(key)] = values
    return result


def _unrecorded_write(input: Tensor, values: Tensor) -> Tensor:
    """A write under no_grad, or through `.data`, leaves the gradient on its old path."""
    if not (tallow.is_grad_enabled() and input.requires_grad):
        return Tensor.detach(values)
    result = Tensor.clone(input)
    Tensor.detach(result).copy_(Tensor.detach(values))
    return result


def _strided(input: Tensor, size: list[int], stride: list[int], offset: int) -> Tensor:
    """as_strided() over the elements in row-major order, however they lie in memory."""
    dense = Tensor.clone(input, memory_format=tallow.contiguous_format)
    return dense.as_strided(size, stride, offset)


class _LostBackward(tallow.autograd.Function):
    @staticmethod
    def forward(ctx: Any, name: str, result: Tensor, *inputs: Tensor) -> Tensor:
        ctx.name = name
        return result.clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> None:
        raise TraceError(f"a trace does not hold {ctx.name}.backward; train the model itself")


def _custom_function(result: Tensor, inputs: list[Tensor], name: str) -> Any:
    """The gradient of the operators in a Function's forward need not be that of its backward."""
    if tallow.is_grad_enabled() and any(each.requires_grad for each in inputs):
        return _LostBackward.apply(name, result.detach(), *inputs)
    return result.detach()


BUILT_IN: dict[str, Callable[..., Any]] = {
    "arithmetic": _arithmetic,
    "guard": _guard,
    "has_layout": _has_layout,
    "is_view": _is_view,
    "expect_dtype": _expect_dtype,
    "expect_ndim": _expect_ndim,
    "size": _size,
    "item": lambda input: Tensor.item(input),
    "index": _index,
    "assign": _assign,
    "unrecorded_write": _unrecorded_write,
    "strided": _strided,
    "custom_function": _custom_function,
}


def function_for(op: str, names: tuple[str, ...]) -> Callable[[Arguments], Any] | None:
    """What runs a node. An operator that works in place is given a copy."""
    if built_in := BUILT_IN.get(op):
        return lambda args: built_in(**args)
    overload = overload_for(op, names)
    if overload is None or not op.endswith("_"):
        return None if overload is None else overload.call
    first = overload.parameters[0].name
    return lambda args: overload.call(args | {first: Tensor.clone(args[first])})


def run(op: str, args: Arguments) -> Any:
    function = function_for(op, tuple(args))
    assert function, (op, tuple(args))
    return function(args)

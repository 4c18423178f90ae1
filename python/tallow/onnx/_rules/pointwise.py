"""Arithmetic on tensors and on sizes, activations and reductions."""

from typing import Any

import tallow
from tallow._capture.graph import Value
from tallow.onnx._builder import Builder, number_dtype
from tallow.onnx._rules.common import RULES, Rule, rule

_UNARY = """Relu Sigmoid Tanh Selu Softsign Neg Abs Sqrt Reciprocal Exp Log Erf Sin Cos Tan Asin
    Acos Atan Sinh Cosh Asinh Acosh Atanh Sign Floor Ceil Round HardSwish"""
_BINARY = {"add": "Add", "sub": "Sub", "mul": "Mul", "div": "Div", "pow": "Pow"}
_BINARY |= {"maximum": "Max", "minimum": "Min", "remainder": "Mod"}
_COMPARISONS = {"eq": "Equal", "lt": "Less", "le": "LessOrEqual"}
_COMPARISONS |= {"gt": "Greater", "ge": "GreaterOrEqual"}


def _wide(dtype: tallow.dtype) -> tallow.dtype:
    """Few operators take bools or narrow integers, in ONNX or in its runtimes."""
    return dtype if dtype.is_floating_point or dtype.itemsize >= 4 else tallow.int32


def _computed(b: Builder, op_type: str, *operands: Any, **attributes: Any) -> str:
    dtype = _wide(b.dtype)
    result = b.op(op_type, *(b.get(operand, dtype) for operand in operands), **attributes)
    return result if dtype is b.dtype else b.cast(result, b.dtype)


def _direct(op_type: str, **attributes: Any) -> Rule:
    def build(b: Builder, input: Any, other: Any = None, exponent: Any = None, **_: Any) -> str:
        return _computed(b, op_type, input, exponent if other is None else other, **attributes)

    return build


def _comparison(op_type: str) -> Rule:
    def stand_in(operand: Any) -> Any:
        if not isinstance(operand, Value):
            return operand
        return (
            tallow.empty([1] * operand.ndim, dtype=operand.dtype)
            if operand.dtype
            else operand.number
        )

    def build(b: Builder, input: Value, other: Any) -> str:
        dtype = _wide(tallow.result_type(stand_in(input), stand_in(other)))
        return b.op(op_type, b.get(input, dtype), b.get(other, dtype))

    return build


def _logical(op_type: str, opset: int = 13) -> Rule:
    def build(b: Builder, **operands: Any) -> str:
        b.require(opset)
        return b.op(op_type, *b.typed(*operands.values()))

    return build


RULES |= {name.lower(): _direct(name) for name in _UNARY.split()}
RULES |= {name: _direct(op_type) for name, op_type in _BINARY.items()}
RULES |= {name: _comparison(op_type) for name, op_type in _COMPARISONS.items()}
for _name in ("And", "Or", "Xor", "Not"):
    RULES[f"logical_{_name.lower()}"] = _logical(_name)
    RULES[f"bitwise_{_name.lower()}"] = _logical(f"Bitwise{_name}", 18)

RULES |= {
    "fmod": _direct("Mod", fmod=1),
    "div_rounded": _direct("Div"),
    "softplus": _direct("Softplus"),
    "hardsigmoid": _direct("HardSigmoid", alpha=1 / 6, beta=0.5),
    "leaky_relu": lambda b, input, negative_slope: _computed(
        b, "LeakyRelu", input, alpha=float(negative_slope)
    ),
    "elu": lambda b, input, alpha: _computed(b, "Elu", input, alpha=float(alpha)),
    "celu": lambda b, input, alpha: _computed(b, "Celu", input, alpha=float(alpha)),
    "gelu": lambda b, input, approximate: _computed(b, "Gelu", input, approximate=approximate),
    "isnan": lambda b, input: b.op("IsNaN", b.get(input)),
    "to": lambda b, input, **_: b.get(input, b.dtype),
}


@rule("where")
def _where(b: Builder, condition: Value, input: Any, other: Any) -> str:
    dtype = _wide(b.dtype)
    result = b.op("Where", b.get(condition, tallow.bool), b.get(input, dtype), b.get(other, dtype))
    return result if dtype is b.dtype else b.cast(result, b.dtype)


@rule("clamp")
def _clamp(b: Builder, input: Value, min: Any = None, max: Any = None) -> str:
    # Clip takes single numbers, and an absent bound is the largest finite one.
    if not any(bound is None or getattr(bound, "ndim", 0) for bound in (min, max)):
        return _computed(b, "Clip", input, min, max)
    dtype = _wide(b.dtype)
    result = b.get(input, dtype)
    for op_type, bound in (("Max", min), ("Min", max)):
        result = result if bound is None else b.op(op_type, result, b.get(bound, dtype))
    return result if dtype is b.dtype else b.cast(result, b.dtype)


@rule("prelu")
def _prelu(b: Builder, input: Value, weight: Value) -> str:
    shape = b.vector([-1, *[1] * (input.ndim - 2)] if input.ndim else [])
    return b.op("PRelu", *b.typed(input), b.op("Reshape", *b.typed(weight), shape))


def _along_dim(op_type: str) -> Rule:
    def build(b: Builder, input: Value, dim: int, **_: Any) -> str:
        [name] = b.typed(input)
        name = name if input.ndim else b.op("Reshape", name, b.vector([1]))
        if op_type == "CumSum":
            name = b.op(op_type, name, b.constant(dim))
        else:
            name = b.op(op_type, name, axis=dim)
        return name if input.ndim else b.op("Reshape", name, b.vector([]))

    return build


def _reduction(op_type: str) -> Rule:
    def build(
        b: Builder, input: Any = None, x: Any = None, dim: Any = None, keepdim: Any = 0, **_: Any
    ) -> str:
        input, dtype = input or x, _wide(b.dtype)
        axes = [axis % input.ndim for axis in dim] if dim and input.ndim else None
        if axes and (op_type == "ReduceSum" or b.opset >= 18):
            name = b.op(op_type, b.get(input, dtype), b.vector(axes), keepdims=int(keepdim))
        else:
            name = b.op(op_type, b.get(input, dtype), axes=axes, keepdims=int(keepdim))
        return name if dtype is b.dtype else b.cast(name, b.dtype)

    return build


def _position(op_type: str) -> Rule:
    def build(b: Builder, input: Value, dim: int | None, keepdim: bool) -> str:
        name = b.get(input, _wide(input.dtype))
        if dim is not None:
            return b.op(op_type, name, axis=dim, keepdims=int(keepdim))
        found = b.op(op_type, b.op("Reshape", name, b.vector([-1])), axis=0, keepdims=0)
        return b.op("Reshape", found, b.vector(b.result.shape)) if keepdim else found

    return build


RULES |= {
    "softmax": _along_dim("Softmax"),
    "log_softmax": _along_dim("LogSoftmax"),
    "cumsum": _along_dim("CumSum"),
    "sum_over": _reduction("ReduceSum"),
    "mean_over": _reduction("ReduceMean"),
    "prod_over": _reduction("ReduceProd"),
    "amax": _reduction("ReduceMax"),
    "amin": _reduction("ReduceMin"),
    "vector_norm": _reduction("ReduceL2"),
    "argmax": _position("ArgMax"),
    "argmin": _position("ArgMin"),
}


@rule("topk")
def _topk(b: Builder, input: Value, k: Any, dim: int, largest: bool, **_: Any) -> list[str]:
    dtype = _wide(b.dtype)
    inputs = [b.get(input, dtype), b.vector([k])]
    values, indices = b.ops("TopK", inputs, 2, axis=dim, largest=int(largest))
    return [values if dtype is b.dtype else b.cast(values, b.dtype), indices]


# Numbers are tensors with no dimensions, of int64 or float64.


@rule("size")
def _size(b: Builder, input: Value, dim: int, ndim: int) -> str:
    b.non_negative.add(b.result)
    return b.shared("Gather", b.shared("Shape", b.get(input)), b.constant(dim), axis=0)


@rule("item")
def _item(b: Builder, input: Value) -> str:
    [name] = b.typed(input)
    return b.op("Reshape", name, b.vector([])) if input.ndim else name


@rule("arithmetic")
def _arithmetic(b: Builder, function: str, operands: list[Any]) -> str:
    numbers = [x.number if isinstance(x, Value) else x for x in operands]
    signs = [x in b.non_negative if isinstance(x, Value) else x >= 0 for x in operands]
    if all(signs) and function not in ("sub", "neg"):
        b.non_negative.add(b.result)
    dtype = number_dtype(sum(numbers) + b.result.number)
    first, *rest = (b.get(operand, dtype) for operand in operands)
    is_whole = dtype is tallow.int64
    if function == "floordiv" and is_whole:  # Div rounds towards zero
        multiple = first if all(signs) else b.op("Sub", first, b.op("Mod", first, *rest))
        name = b.op("Div", multiple, *rest)
    elif function == "floordiv" or (function == "mod" and not is_whole):
        # From the exact remainder, as Python does it: 8 // 0.1 is 79.
        left = b.op("Mod", first, *rest, fmod=1)
        is_opposite = b.op("Less", b.op("Mul", left, *rest), b.get(0.0, dtype))
        name = b.op("Where", is_opposite, b.op("Add", left, *rest), left)
        if function == "floordiv":
            name = b.op("Round", b.op("Div", b.op("Sub", first, name), *rest))
    elif function == "trunc" or (is_whole and function in ("floor", "ceil", "round")):
        name = first
    else:
        name = b.op("Div" if function == "truediv" else function.capitalize(), first, *rest)
    return name if dtype is b.dtype else b.cast(name, b.dtype)

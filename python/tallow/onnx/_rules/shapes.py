"""Creating, rearranging and indexing tensors."""

from typing import Any

import tallow
from tallow._capture.graph import Value
from tallow.onnx._builder import Builder, Unsupported
from tallow.onnx._rules.common import RULES, Rule, rule

_END = 2**63 - 1
_REDUCTIONS = {"add": "add", "sum": "add", "multiply": "mul", "prod": "mul"}
_REDUCTIONS |= {"amax": "max", "amin": "min"}

RULES |= {
    "flatten": lambda b, input, **_: b.op("Flatten", b.get(input), axis=1),
    "squeeze": lambda b, input, dim: b.op("Squeeze", b.get(input), b.vector(dim)),
    "unsqueeze": lambda b, input, dim: b.op("Unsqueeze", b.get(input), b.vector([dim])),
    "permute": lambda b, input, dims: b.op(
        "Transpose", b.get(input), perm=[dim % input.ndim for dim in dims]
    ),
    "expand": lambda b, input, size: b.op(
        "Expand", b.get(input), b.vector([1 if n == -1 else n for n in size])
    ),
    "full": lambda b, size, fill_value, **_: b.op("Expand", *b.typed(fill_value), b.vector(size)),
    "split_with_sizes": lambda b, input, split_sizes, dim: b.ops(
        "Split", [b.get(input), b.vector(split_sizes)], len(split_sizes), axis=dim
    ),
    "pixel_shuffle": lambda b, input, upscale_factor: b.op(
        "DepthToSpace", b.get(input), blocksize=upscale_factor, mode="CRD"
    ),
    "gather": lambda b, input, dim, index, **_: b.op(
        "GatherElements", b.get(input), b.get(index, tallow.int64), axis=dim
    ),
    "nonzero": lambda b, input: b.op(
        "Transpose", b.op("NonZero", b.get(input, tallow.bool)), perm=[1, 0]
    ),
}


@rule("reshape")
def _reshape(b: Builder, input: Value, shape: list[Any]) -> str:
    # Unless told otherwise, ONNX takes a size of 0 to mean the input's own.
    may_be_empty = any(
        n.is_from_data or not n.number if isinstance(n, Value) else not n for n in shape
    )
    if 0 in b.result.shape and may_be_empty:
        b.require(14, "a size of 0")
    allows_zero = may_be_empty and b.opset >= 14 and -1 not in shape
    return b.op("Reshape", b.get(input), b.vector(shape), allowzero=1 if allows_zero else None)


@rule("repeat")
def _repeat(b: Builder, input: Value, repeats: list[Any]) -> str:
    name = b.get(input)
    if extra := len(repeats) - input.ndim:
        name = b.op("Unsqueeze", name, b.vector(range(extra)))
    return b.op("Tile", name, b.vector(repeats)) if repeats else name


@rule("cat")
def _cat(b: Builder, tensors: list[Value], dim: int) -> str:
    parts = b.typed(*(each for each in tensors if each.ndim == b.result.ndim))
    return b.op("Concat", *parts, axis=dim) if len(parts) > 1 else parts[0]


@rule("flip")
def _flip(b: Builder, input: Value, dims: list[int]) -> str:
    if not dims or not input.ndim:
        return b.get(input)
    back, beyond = b.vector([-1] * len(dims)), b.vector([-_END] * len(dims))
    return b.op("Slice", b.get(input), back, beyond, b.vector(dims), back)


@rule("arange")
def _arange(b: Builder, end: Any, start: Any = 0, step: Any = None, **_: Any) -> str:
    bounds = (start, end, 1 if step is None else step)

    def is_whole(bound: Any) -> bool:
        if isinstance(bound, Value) and bound.dtype:
            return not bound.dtype.is_floating_point
        return isinstance(getattr(bound, "number", bound), int)

    dtype = tallow.int64 if all(map(is_whole, bounds)) else tallow.float64
    names = [b.get(bound, dtype) for bound in bounds]
    for i, bound in enumerate(bounds):
        names[i] = (
            b.op("Reshape", names[i], b.vector([])) if getattr(bound, "ndim", 0) else names[i]
        )
    name = b.op("Range", *names)
    return name if dtype is b.dtype else b.cast(name, b.dtype)


def _random(op_type: str) -> Rule:
    def build(b: Builder, size: list[Any], **_: Any) -> str:
        name = b.op(op_type, b.op("Expand", b.constant(0, tallow.float32), b.vector(size)))
        return name if b.dtype is tallow.float32 else b.cast(name, b.dtype)

    return build


RULES |= {"rand": _random("RandomUniformLike"), "randn": _random("RandomNormalLike")}


@rule("pad")
def _pad(
    b: Builder, input: Value, pad: list[Any], mode: str = "constant", value: Any = None
) -> str:
    amounts = [*pad, *[0] * (2 * input.ndim - len(pad))]
    pads = b.vector([*amounts[-2::-2], *amounts[::-2]])
    fill = b.typed(value) if mode == "constant" and value else []
    return b.op("Pad", b.get(input), pads, *fill, mode="edge" if mode == "replicate" else mode)


def _bounds(axis: int, span: slice) -> tuple[Any, ...]:
    step = span.step or 1
    first, last = (0, _END) if getattr(step, "number", step) > 0 else (-1, -_END)
    start, stop = (
        first if span.start is None else span.start,
        last if span.stop is None else span.stop,
    )
    return start, stop, axis, step


@rule("index")
def _index(b: Builder, input: Value, key: list[Any]) -> str:
    name = b.get(input)
    items = list(enumerate(item for item in key if item is not None))
    if spans := [pair for pair in items if isinstance(pair[1], slice) and pair[1] != slice(None)]:
        columns = [_bounds(axis, span) for axis, span in spans]
        name = b.op("Slice", name, *map(b.vector, zip(*columns, strict=True)))
    for axis, item in reversed(items):
        if not isinstance(item, slice):
            name = b.op("Gather", name, b.get(item, tallow.int64), axis=axis)
    kept = [item for item in key if item is None or isinstance(item, slice)]
    axes = [axis for axis, item in enumerate(kept) if item is None]
    return b.op("Unsqueeze", name, b.vector(axes)) if axes else name


@rule("scatter scatter_add scatter_with scatter_reduce")
def _scatter(b: Builder, input: Value, dim: int, index: Value, src: Value, **options: Any) -> str:
    reduce = options.get("reduce", "add" if b.node.op == "scatter_add" else None)
    if (reduce and reduce not in _REDUCTIONS) or options.get("include_self") is False:
        raise Unsupported("ONNX has no mean, and always includes the input")
    if reduce:
        b.require(18 if reduce in ("amax", "amin") else 16)
    inputs = b.get(input), b.get(index, tallow.int64), b.get(src, b.dtype)
    return b.op("ScatterElements", *inputs, axis=dim, reduction=_REDUCTIONS.get(reduce or ""))

"""Which sizes of a node's results are fixed, or equal to a size that is already known.

A rule gives an item for each dimension: FIXED or any other int, a known size, or None. It never
computes a size. An operator with no rule loses nothing but tidiness: all its sizes may vary.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tallow import _types
from tallow._capture import trees
from tallow._capture.graph import Value
from tallow._capture.operators import Arguments

Dim = int | Value | None
Rule = Callable[[Arguments, int], Sequence[Dim]]  # takes the result's number of dimensions

FIXED = 0
_RULES: dict[str, Rule] = {}
_SIZED_BY_DATA = """nonzero masked_select unique nms bincount repeated_indices lstsq
    pack_padded_sequence pad_packed_sequence"""


def _rule(names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(names.split(), rule))
        return rule

    return register


def _is_mask(item: object) -> bool:
    return isinstance(item, Value) and item.dtype in (_types.bool_, _types.uint8)


def is_sized_by_data(op: str, args: Arguments) -> bool:
    if op == "index":
        return any(_is_mask(item) and item.varies for item in args["key"])
    if op == "repeat_interleave":
        return bool(getattr(args["repeats"], "dtype", None) and args["repeats"].varies)
    if op == "arange":
        return any(each.dtype and each.varies for each in trees.leaves(args, Value))
    if op == "one_hot":
        return bool(args["num_classes"] == -1 and args["input"].varies)
    return op in _SIZED_BY_DATA.split() and any(each.varies for each in trees.leaves(args, Value))


def dims_of(op: str, args: Arguments, ndim: int) -> Sequence[Dim]:
    rule = _RULES.get(op.removesuffix("_"))
    dims = rule(args, ndim) if rule and ndim else ()
    return dims if len(dims) == ndim else [None] * ndim


def _derived(*sources: Any) -> Dim:
    """A size that follows from these."""
    return None if any(not isinstance(each, int) for each in sources) else FIXED


def _has_number(args: Arguments) -> bool:
    return any(each.dtype is None for each in trees.leaves(args, Value))


def _axes(dims: Iterable[int] | int | None, ndim: int) -> list[int]:
    listed = [dims] if isinstance(dims, int) else list(dims or range(ndim))
    return [dim % max(ndim, 1) for dim in listed]


def _broadcast(shapes: Iterable[Sequence[Dim]]) -> list[Dim]:
    shapes = list(shapes)
    result: list[Dim] = []
    for axis in range(-max(map(len, shapes)), 0):
        sizes = {shape[axis] for shape in shapes if len(shape) >= -axis} - {1}
        fixed = [size for size in sizes if isinstance(size, int)]
        result.append(
            fixed[0] if fixed else sizes.pop() if len(sizes) == 1 else None if sizes else 1
        )
    return result


@_rule("""add add_scaled sub sub_scaled mul div div_rounded floor_divide remainder fmod pow copysign
    lerp addcmul addcdiv eq ne lt le gt ge logical_and logical_or logical_xor bitwise_and bitwise_or
    bitwise_xor maximum minimum fmax fmin clamp where masked_fill atan2 hypot logaddexp xlogy
    isclose broadcast_tensors""")
def _elementwise(args: Arguments, ndim: int) -> Sequence[Dim]:
    return _broadcast(each.dims for each in trees.leaves(args, Value))


@_rule("""relu sigmoid tanh leaky_relu hardtanh relu6 elu silu hardsigmoid hardswish gelu softplus
    logsigmoid selu celu mish prelu rrelu threshold hardshrink softshrink tanhshrink softsign neg
    abs square reciprocal sqrt rsqrt exp expm1 log log1p log2 erf sin cos atan sign floor ceil round
    trunc isnan isinf isfinite logical_not bitwise_not nan_to_num softmax log_softmax softmin cumsum
    sort argsort flip roll tril triu clone contiguous detach to to_like copy fill zero assign put
    index_put scatter scatter_add index_add dropout dropout1d dropout2d dropout3d alpha_dropout
    normalize batch_norm counted_batch_norm instance_norm group_norm layer_norm rms_norm
    local_response_norm channel_shuffle empty_like zeros_like ones_like full_like rand_like
    randn_like uniform bernoulli""")
def _like_input(args: Arguments, ndim: int) -> Sequence[Dim]:
    dims: Sequence[Dim] = args["input"].dims
    return dims


_rule("unrecorded_write")(lambda args, ndim: args["values"].dims)
_rule("custom_function")(lambda args, ndim: args["result"].dims)
_rule("view_as reshape_as expand_as")(lambda args, ndim: args["other"].dims)
_rule("gather")(lambda args, ndim: args["index"].dims)
_rule("nonzero")(lambda args, ndim: [None, FIXED])
_rule("linear")(lambda args, ndim: [*args["input"].dims[:-1], *args["weight"].dims[:-1]])
_rule("embedding")(lambda args, ndim: [*args["input"].dims, args["weight"].dims[1]])
_rule("grid_sample")(lambda args, ndim: [*args["input"].dims[:2], *args["grid"].dims[1:-1]])
_rule("t")(lambda args, ndim: args["input"].dims[::-1])
_rule("empty zeros ones full new_empty new_zeros new_ones new_full rand randn")(
    lambda args, ndim: args["size"]
)
_rule("scaled_dot_product_attention")(
    lambda args, ndim: (
        [*args["query"].dims[:-1], args["value"].dims[-1]]
        if args["query"].dims[:-2] == args["key"].dims[:-2] == args["value"].dims[:-2]
        else [*[None] * (ndim - 2), args["query"].dims[-2], args["value"].dims[-1]]
    )
)


def _windowed(args: Arguments, rank: int, *others: Any) -> list[Dim]:
    dims = args["input"].dims
    sizes = [None if _has_number(args) else _derived(dim, *others) for dim in dims[-rank:]]
    return [*dims[:-rank], *sizes]


@_rule("conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d")
def _convolution(args: Arguments, ndim: int) -> Sequence[Dim]:
    weight = args["weight"].dims
    dims = _windowed(args, len(weight) - 2, *weight[2:])
    dims[1 - len(weight)] = _derived(*weight[:2], args["groups"])
    return dims


def _pool(rank: int) -> Rule:
    return lambda args, ndim: _windowed(args, rank)


def _adaptive_pool(rank: int) -> Rule:
    return lambda args, ndim: [*args["input"].dims[:-rank], *(args["output_size"] * rank)[:rank]]


for _rank in (1, 2, 3):
    _rule(f"max_pool{_rank}d max_pool{_rank}d_with_indices avg_pool{_rank}d")(_pool(_rank))
    _rule(f"adaptive_avg_pool{_rank}d adaptive_max_pool{_rank}d")(_adaptive_pool(_rank))


@_rule("interpolate")
def _interpolate(args: Arguments, ndim: int) -> Sequence[Dim]:
    if args.get("size"):
        return [*args["input"].dims[:2], *(args["size"] * ndim)[: ndim - 2]]
    return _windowed(args, ndim - 2)


@_rule("pixel_shuffle pixel_unshuffle")
def _shuffle(args: Arguments, ndim: int) -> Sequence[Dim]:
    return _windowed(args, 3)


@_rule("pad")
def _pad(args: Arguments, ndim: int) -> Sequence[Dim]:
    dims, pad = list(args["input"].dims), args["pad"]
    for i, amounts in enumerate(zip(pad[::2], pad[1::2], strict=True), 1):
        dims[-i] = dims[-i] if amounts == (0, 0) else _derived(dims[-i], *amounts)
    return dims


@_rule("matmul mm bmm")
def _product(args: Arguments, ndim: int) -> Sequence[Dim]:
    left, right = (each.dims for each in trees.leaves(args, Value))
    return [*_broadcast([left[:-2], right[:-2]]), *left[-2:-1], *right[1:][-1:]]


@_rule("""sum_over mean_over prod_over amax amin max min argmax argmin any all var std logsumexp
    vector_norm""")
def _reduction(args: Arguments, ndim: int) -> Sequence[Dim]:
    dims = trees.leaves(args, Value)[0].dims
    if trees.leaves(args.get("dim"), Value):
        return ()
    axes, keeps = _axes(args.get("dim"), len(dims)), args.get("keepdim")
    return [
        1 if axis in axes else dim for axis, dim in enumerate(dims) if keeps or axis not in axes
    ]


def _with(dims: Sequence[Dim], axis: int, *sizes: Dim) -> list[Dim]:
    axis %= max(len(dims), 1)
    return [*dims[:axis], *sizes, *dims[axis + 1 :]]


def _along_dim(names: str, sizes: Callable[[Arguments, Dim], Sequence[Dim]]) -> None:
    """For operators that put `sizes(args, size)` in the place of one dimension."""

    @_rule(names)
    def rule(args: Arguments, ndim: int) -> Sequence[Dim]:
        dims, axis = args["input"].dims, args["dim"]
        return _with(dims, axis, *sizes(args, dims[axis])) if dims and type(axis) is int else ()


_along_dim("select unbind", lambda args, size: [])
_along_dim("narrow", lambda args, size: [args["length"]])
_along_dim("topk", lambda args, size: [args["k"]])
_along_dim("index_select", lambda args, size: args["index"].dims or [1])
_along_dim("chunk split glu", lambda args, size: [None if _has_number(args) else _derived(size)])
_along_dim("split_with_sizes", lambda args, size: [_derived(*args["split_sizes"])])
_along_dim("unflatten", lambda args, size: _inferred([size], args["sizes"]))


def _factors(sizes: Iterable[Any]) -> tuple[int, Counter[Value]]:
    constant, others, pending = 1, Counter[Value](), list(sizes)
    while pending:
        size = pending.pop()
        if not isinstance(size, Value):
            constant *= size
        elif size.node and size.node.op == "arithmetic" and size.node.args["function"] == "mul":
            pending += size.node.args["operands"]
        else:
            others[size] += 1
    return constant, others


def _inferred(old: Sequence[Any], new: Sequence[Any]) -> list[Dim]:
    """`new`, with what is known of the size that -1 stands for."""
    (count, factors), (given, known) = _factors(old), _factors(n for n in new if n != -1)
    left = list((factors - known).elements())
    rest: Dim = None
    if not known - factors:
        rest = FIXED if not left else left[0] if len(left) == 1 and count == given else None
    return [rest if size == -1 else size for size in new]


_rule("reshape")(lambda args, ndim: _inferred(args["input"].dims, args["shape"]))


@_rule("flatten")
def _flatten(args: Arguments, ndim: int) -> Sequence[Dim]:
    dims = args["input"].dims
    if _has_number(args):
        return ()
    first, last = _axes([args["start_dim"], args["end_dim"]], len(dims))
    return [*dims[:first], *_inferred(dims[first : last + 1], [-1]), *dims[last + 1 :]]


@_rule("squeeze")
def _squeeze(args: Arguments, ndim: int) -> Sequence[Dim]:
    """Whether a size that varies is dropped varies too, so it is read afresh."""
    input = args["input"]
    if _has_number(args):
        return ()
    axes = _axes(args["dim"], input.ndim)
    dims = [_derived(dim) if axis in axes else dim for axis, dim in enumerate(input.dims)]
    return [dim for axis, dim in enumerate(dims) if axis not in axes or input.shape[axis] != 1]


def _inserted(dims: Sequence[Dim], axis: Any) -> Sequence[Dim]:
    if not isinstance(axis, int):
        return ()
    axis %= len(dims) + 1
    return [*dims[:axis], FIXED, *dims[axis:]]


_rule("unsqueeze")(lambda args, ndim: _inserted(args["input"].dims, args["dim"]))
_rule("stack")(lambda args, ndim: _inserted(_common(args["tensors"]), args["dim"]))


def _common(tensors: Sequence[Value]) -> list[Dim]:
    """Of sizes that must be equal, a fixed one if there is any."""
    columns = zip(*(each.dims for each in tensors), strict=False)
    return [next((n for n in column if isinstance(n, int)), column[0]) for column in columns]


@_rule("cat")
def _cat(args: Arguments, ndim: int) -> Sequence[Dim]:
    parts = [each for each in args["tensors"] if each.dims != (0,)]
    if _has_number(args) or not parts or any(each.ndim != ndim for each in parts):
        return ()
    return _with(_common(parts), args["dim"], _derived(*(p.dims[args["dim"]] for p in parts)))


@_rule("permute")
def _permute(args: Arguments, ndim: int) -> Sequence[Dim]:
    return () if _has_number(args) else [args["input"].dims[axis] for axis in args["dims"]]


@_rule("transpose")
def _transpose(args: Arguments, ndim: int) -> Sequence[Dim]:
    dims, a, b = args["input"].dims, args["dim0"], args["dim1"]
    return () if _has_number(args) else _with(_with(dims, a, dims[b]), b, dims[a])


@_rule("expand")
def _expand(args: Arguments, ndim: int) -> Sequence[Dim]:
    dims = args["input"].dims
    return [dims[axis] if n == -1 else n for axis, n in enumerate(args["size"], -ndim)]


@_rule("repeat")
def _repeat(args: Arguments, ndim: int) -> Sequence[Dim]:
    dims = [*[1] * ndim, *args["input"].dims][-ndim:]
    pairs = zip(dims, args["repeats"], strict=True)
    return [size if n == 1 else n if size == 1 else _derived(size, n) for size, n in pairs]


@_rule("index")
def _index(args: Arguments, ndim: int) -> Sequence[Dim]:
    dims, key = list(args["input"].dims), args["key"]
    tensors = [item for item in key if isinstance(item, Value) and item.dtype]
    if len(tensors) > 1 or any(isinstance(item, bool) for item in key):
        return ()
    widths = [item.ndim if _is_mask(item) else item not in (None, ...) for item in key]
    skipped = len(dims) - sum(widths)
    result: list[Dim] = []
    for item, width in zip(key, widths, strict=True):
        count = skipped if item is ... else width
        taken, dims = dims[:count], dims[count:]
        if item is None or _is_mask(item):
            result.append(None if item else 1)
        elif item is ... or item == slice(None):
            result += taken
        elif isinstance(item, slice):
            result.append(None if trees.leaves(item, Value) else _derived(*taken))
        elif item in tensors:
            result += item.dims
    return result + dims

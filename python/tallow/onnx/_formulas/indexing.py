"""Subscripts, gathering and scattering."""

import functools
from collections.abc import Sequence
from typing import Any

import tallow
from tallow import Tensor
from tallow.onnx._formulas.common import (
    FORMULAS,
    as_operand,
    call,
    formula,
    is_fixed,
    is_known,
    positions,
    sliced,
)
from tallow.onnx._formulas.shapes import broadcast

ALL = slice(None)


def _is_mask(item: object) -> bool:
    return isinstance(item, Tensor) and item.dtype in (tallow.bool, tallow.uint8)


def _is_all(item: Any) -> bool:
    return isinstance(item, slice) and item.start is item.stop is item.step is None


def _spelled_out(key: Sequence[Any], ndim: int) -> list[Any]:
    """With no `...`, and an item for every dimension."""
    used = sum(x.ndim if _is_mask(x) else x is not None and x is not ... for x in key)
    at = next((i for i, item in enumerate(key) if item is ...), len(key))
    return [*key[:at], *[ALL] * (ndim - used), *(x for x in key[at + 1 :] if x is not ...)]


def _gathered(input: Tensor, key: list[Any]) -> Any:
    """For a key of whole slices and tensors of integers."""
    axes = [axis for axis, item in enumerate(key) if isinstance(item, Tensor)]
    if len(axes) == 1:
        return call("index", input=input, key=key, is_simple=True)
    places: Any = None
    for axis in axes:
        size, item = input.size(axis), key[axis].long()
        wrapped = tallow.where(item < 0, item + size, item)
        places = wrapped if places is None else places * size + wrapped
    first = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
    joined = input.movedim(axes, list(range(first, first + len(axes))))
    return joined.flatten(first, first + len(axes) - 1)[(ALL,) * first + (places,)]


@formula("index")
def _index(input: Tensor, key: list[Any]) -> Any:
    """The rule takes integers, slices and None, or else a single tensor of integers."""
    key = _spelled_out(key, input.ndim)
    if all(map(_is_all, key)):
        return input
    if not any(isinstance(item, Tensor) for item in key):
        return call("index", input=input, key=key, is_simple=True)
    basic: list[Any] = []
    advanced: list[Any] = []
    for item in key:
        if _is_mask(item):
            basic += [ALL] * item.ndim or [None]
            advanced += (item if item.ndim else item[None]).nonzero().unbind(1)
        elif isinstance(item, Tensor):
            basic.append(ALL)
            advanced.append(item)
        else:
            basic.append(item)
            advanced += [] if isinstance(item, int) else [ALL]
    return _gathered(input[tuple(basic)], advanced)


def _spliced(input: Tensor, spans: list[tuple[int, slice]], values: Tensor) -> Tensor:
    if not spans:
        return values
    (dim, span), *inner = spans
    middle, starts_at_0 = sliced(input, dim, span.start, span.stop), span.start is None
    parts = [] if starts_at_0 or is_known(span.start, 0) else [sliced(input, dim, 0, span.start)]
    end = middle.size(dim) + sum(part.size(dim) for part in parts)
    parts.append(_spliced(middle, inner, values))
    if span.stop is not None and not is_known(end, input.size(dim)):
        parts.append(sliced(input, dim, end))
    return tallow.cat(parts, dim)


def _fitted(values: Any, region: Tensor, like: Tensor) -> Tensor:
    values = as_operand(values, like)
    return values[(0,) * (values.ndim - region.ndim)].expand(region.shape)  # type: ignore[no-any-return]


def _places(input: Tensor, key: Sequence[Any]) -> Tensor:
    return positions(input.numel(), input).reshape(input.shape)[tuple(key)]


def _span(item: Any, size: int) -> slice:
    if isinstance(item, slice):
        return item
    start = item if is_fixed(item) and item >= 0 else item % size
    return slice(start, start + 1)


@formula("assign")
def _assign(input: Tensor, key: list[Any], values: Any) -> Tensor:
    key = _spelled_out(key, input.ndim)
    items = [item for item in key if item is not None]
    is_one_number = not isinstance(values, Tensor) or values.ndim == 0
    if items and _is_mask(items[0]) and all(map(_is_all, key[1:])) and is_one_number:
        mask = items[0].bool()[(..., *[None] * (len(key) - 1))]
        return input.masked_fill(mask, values)
    steps = (item.step for item in items if isinstance(item, slice) and item.step is not None)
    if any(isinstance(item, Tensor) for item in items) or not all(is_known(n, 1) for n in steps):
        places = _places(input, key)
        return input.put(places, _fitted(values, places, input))
    spans = [_span(item, size) for item, size in zip(items, input.shape, strict=True)]
    values = _fitted(values, input[tuple(key)], input)
    if any(not isinstance(item, slice) for item in key):
        values = values.reshape(input[tuple(spans)].shape)
    return _spliced(input, [pair for pair in enumerate(spans) if not _is_all(pair[1])], values)


@formula("index_put")
def _index_put(input: Tensor, indices: list[Any], values: Tensor, accumulate: bool) -> Any:
    key = [ALL if item is None else item for item in indices]
    if not accumulate:
        return call("assign", input=input, key=key, values=values)
    places = _places(input, key)
    return input.put(places, _fitted(values, places, input), accumulate=True)


@formula("put")
def _put(input: Tensor, index: Tensor, source: Tensor, accumulate: bool) -> Tensor:
    flat, places = input.reshape(-1), index.reshape(-1)
    places = tallow.where(places < 0, places + flat.size(0), places)
    scatter = flat.scatter_add if accumulate else flat.scatter
    return scatter(0, places, source.reshape(-1)).reshape(input.shape)


def _along(input: Tensor, dim: int, index: Tensor) -> list[Any]:
    return [*[ALL] * (dim % input.ndim), index.reshape(-1)] if input.ndim else []


FORMULAS |= {
    "take": lambda input, index: input.reshape(-1)[index],
    "index_select": lambda input, dim, index: input[tuple(_along(input, dim, index))],
    "masked_select": lambda input, mask: Tensor.__getitem__(*broadcast([input, mask])).reshape(-1),
    "embedding": lambda input, weight, max_norm, **_: (
        weight[input] if max_norm is None else NotImplemented
    ),
    "index_copy": lambda input, dim, index, source: call(
        "assign", input=input, key=_along(input, dim, index), values=source
    ),
    "index_fill": lambda input, dim, index, value: call(
        "assign", input=input, key=_along(input, dim, index), values=value
    ),
    "one_hot": lambda input, num_classes: (
        input[..., None] == positions(input.max() + 1 if num_classes == -1 else num_classes, input)
    ).long(),
    "bucketize": lambda input, boundaries, right, **_: (boundaries.le if right else boundaries.lt)(
        tallow.as_tensor(input)[..., None]
    ).sum(-1),
}


@formula("index_add index_add_scaled")
def _index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, alpha: Any = None) -> Any:
    places = _places(input, _along(input, dim, index))
    return input.put(places, source if alpha is None else source * alpha, accumulate=True)


@formula("take_along_dim")
def _take_along_dim(input: Tensor, indices: Tensor, dim: int | None) -> Tensor:
    if dim is None:
        return input.take(indices).reshape(-1)
    whole = list(broadcast([sliced(input, dim, 0, 1), sliced(indices, dim, 0, 1)])[0].shape)
    whole[dim] = -1
    places = tallow.where(indices < 0, indices + input.size(dim), indices)
    return input.expand(whole).gather(dim, places.expand(whole))


def _scatter(op: str, input: Tensor, dim: int, index: Tensor, src: Any, **options: Any) -> Any:
    """ONNX needs as many values as places."""
    shape, input, index = input.shape, tallow.atleast_1d(input), tallow.atleast_1d(index)
    if not isinstance(src, Tensor) or src.ndim == 0:
        src = as_operand(src, input).expand(index.shape)
    pairs = zip(index.shape, src.shape, strict=True)
    src = src[tuple(ALL if is_known(*pair) else slice(pair[0]) for pair in pairs)]
    result = call(op, input=input, dim=dim, index=index, src=src, **options, is_simple=True)
    return result if shape else result.reshape(())


for _op in ("scatter", "scatter_add", "scatter_with", "scatter_reduce"):
    formula(_op)(functools.partial(_scatter, _op))


@formula("gather")
def _gather(input: Tensor, dim: int, index: Tensor, **_: Any) -> Any:
    if input.ndim and index.ndim:
        return NotImplemented
    return input.reshape(-1).gather(0, index.reshape(-1)).reshape(index.shape)


@formula("nonzero")
def _nonzero(input: Tensor) -> Any:
    return NotImplemented if input.ndim else input.reshape(1).nonzero()[:, :0]

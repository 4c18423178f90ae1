"""Creating tensors, and views and other rearrangements."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import tallow
from tallow import Tensor
from tallow._capture.numbers import example
from tallow.onnx._formulas.common import (
    FORMULAS,
    Dims,
    Formula,
    as_operand,
    axes_of,
    call,
    formula,
    is_fixed,
    is_known,
    positions,
    sliced,
)


def _filled(constant: int | None) -> Formula:
    def fill(
        input: Any = None,
        size: Any = None,
        fill_value: Any = constant,
        dtype: Any = None,
        device: Any = None,
        **_: Any,
    ) -> Tensor:
        dtype = dtype or (tallow.get_default_dtype() if input is None else input.dtype)
        device = device or getattr(input, "device", None)
        size = input.shape if size is None else size
        return tallow.full(size, fill_value, dtype=dtype, device=device)

    return fill


formula("zeros zeros_like new_zeros empty empty_like new_empty zero_")(_filled(0))
formula("ones ones_like new_ones")(_filled(1))
formula("full_like new_full")(_filled(None))

FORMULAS |= {
    "scalar_tensor": lambda s, dtype, device: _filled(None)(None, (), s, dtype, device),
    "fill_": lambda input, value: tallow.full_like(input, value),
    "copy_": lambda input, src, **_: as_operand(src, input).expand(input.shape),
    "to_like": lambda input, other=None, dtype=None, **_: call(
        "to", input=input, dtype=dtype if other is None else other.dtype
    ),
    "to": lambda input, dtype, **_: input if dtype in (None, input.dtype) else NotImplemented,
    "reshape_as": lambda input, other: input.reshape(other.shape),
    "expand_as": lambda input, other: input.expand(other.shape),
    "ravel": lambda input: input.reshape(-1),
    "t": lambda input: input.transpose(0, -1),
    "fliplr": lambda input: input.flip(1),
    "flipud": lambda input: input.flip(0),
    "select": lambda input, dim, index: input[(slice(None),) * (dim % input.ndim) + (index,)],
    "narrow": lambda input, dim, start, length: sliced(sliced(input, dim, start), dim, 0, length),
    "tile": lambda input, dims: input.repeat([*[1] * (input.ndim - len(dims)), *dims]),
    "stack": lambda tensors, dim: tallow.cat([each.unsqueeze(dim) for each in tensors], dim),
    "vstack": lambda tensors: tallow.cat([tallow.atleast_2d(each) for each in tensors]),
    "dstack": lambda tensors: tallow.cat([tallow.atleast_3d(each) for each in tensors], 2),
    "hstack": lambda tensors: tallow.cat(tallow.atleast_1d(tensors), int(tensors[0].ndim > 1)),
    "atleast_1d": lambda input: input if input.ndim else input[None],
    "atleast_2d": lambda input: input[(None,) * (2 - input.ndim)],
    "atleast_3d": lambda input: input if input.ndim > 2 else tallow.atleast_2d(input)[..., None],
}


@formula("linspace")
def _linspace(start: float, end: float, steps: int, dtype: Any, device: Any) -> Tensor:
    counts = tallow.arange(steps, device=device).double()
    return (start + counts * ((end - start) / max(steps - 1, 1))).to(
        dtype or tallow.get_default_dtype()
    )


@formula("eye")
def _eye(n: int, m: int | None, dtype: Any, device: Any) -> Tensor:
    rows, columns = (tallow.arange(count, device=device) for count in (n, n if m is None else m))
    return (rows[:, None] == columns).to(dtype or tallow.get_default_dtype())


def _above_diagonal(input: Tensor) -> Tensor:
    return positions(input.size(-1), input) - positions(input.size(-2), input)[:, None]


FORMULAS |= {
    "tril": lambda input, diagonal: input.masked_fill(_above_diagonal(input) > diagonal, 0),
    "triu": lambda input, diagonal: input.masked_fill(_above_diagonal(input) < diagonal, 0),
}


@formula("flatten")
def _flatten(input: Tensor, start_dim: int, end_dim: int) -> Any:
    if input.ndim == 0:
        return input.reshape(1)
    first, last = axes_of([start_dim, end_dim], input.ndim)
    if first == last:
        return input
    if (first, last) == (1, input.ndim - 1):
        return NotImplemented
    shape = input.shape
    return input.reshape(*shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :])


@formula("unflatten")
def _unflatten(input: Tensor, dim: int, sizes: list[int]) -> Tensor:
    dim %= input.ndim
    return input.reshape(*input.shape[:dim], *sizes, *input.shape[dim + 1 :])


@formula("squeeze")
def _squeeze(input: Tensor, dim: Dims) -> Any:
    """A value has one rank in ONNX, so comparing each size with 1 leaves a guard."""
    axes = [] if dim == [] else [d for d in axes_of(dim, input.ndim) if input.size(d) == 1]
    if not axes:
        return input
    return NotImplemented if dim == axes else input.squeeze(axes)


@formula("transpose")
def _transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    order = list(range(input.ndim))
    if order:
        order[dim0], order[dim1] = order[dim1], order[dim0]
    return input.permute(order)


@formula("permute")
def _permute(input: Tensor, dims: list[int]) -> Any:
    return input if axes_of(dims, input.ndim) == list(range(input.ndim)) else NotImplemented


@formula("movedim")
def _movedim(input: Tensor, source: list[int], destination: list[int]) -> Tensor:
    if not source:
        return input
    moved = dict(zip(axes_of(destination, input.ndim), axes_of(source, input.ndim), strict=True))
    others = (axis for axis in range(input.ndim) if axis not in moved.values())
    return input.permute([moved[i] if i in moved else next(others) for i in range(input.ndim)])


@formula("expand")
def _expand(input: Tensor, size: list[int]) -> Any:
    is_same = len(size) == input.ndim and all(map(is_known, size, input.shape))
    return input if is_same else NotImplemented


@formula("broadcast_tensors")
def broadcast(tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
    whole = functools.reduce(tallow.logical_or, map(tallow.zeros_like, tensors))
    return tuple(each.expand(whole.shape) for each in tensors)


@formula("meshgrid")
def _meshgrid(tensors: list[Tensor], indexing: str | None) -> tuple[Tensor, ...]:
    places = list(range(len(tensors)))
    if indexing == "xy":
        places[:2] = places[1::-1]
    shape = [tensors[place].numel() for place in places]
    return tuple(
        each.reshape([-1 if axis == place else 1 for axis in range(len(shape))]).expand(shape)
        for each, place in zip(tensors, places, strict=True)
    )


def _pieces(input: Tensor, dim: int, length: int) -> tuple[Tensor, ...]:
    """As many as in the trace. The check of dynamic sizes sees whether that count can change."""
    size = input.size(dim)
    count = max(-(-example(size) // max(example(length), 1)), 1)
    return input.split([length] * (count - 1) + [size - length * (count - 1)], dim)


@formula("chunk")
def _chunk(input: Tensor, chunks: int, dim: int) -> tuple[Tensor, ...]:
    if is_known(input.size(dim), 0):
        return (input,) * chunks
    return _pieces(input, dim, (input.size(dim) + (chunks - 1)) // chunks)


FORMULAS |= {
    "split": lambda input, split_size, dim: _pieces(input, dim, split_size),
    "unbind": lambda input, dim: tuple(input.select(dim, i) for i in range(input.size(dim))),
    "split_at": lambda input, indices, dim: tuple(
        sliced(input, dim, *ends) for ends in itertools.pairwise([0, *indices, None])
    ),
    "split_evenly": lambda input, sections, dim: input.split(
        [(input.size(dim) + (sections - 1 - i)) // sections for i in range(sections)], dim
    ),
}


@formula("roll")
def _roll(input: Tensor, shifts: list[int], dims: Dims) -> Tensor:
    if not dims:
        return input.reshape(-1).roll(shifts, 0).reshape(input.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        cut = -shift % max(input.size(dim), 1)
        input = tallow.cat([sliced(input, dim, cut), sliced(input, dim, 0, cut)], dim)
    return input


@formula("rot90")
def _rot90(input: Tensor, k: int, dims: Dims) -> Tensor:
    first, second = dims or (0, 1)
    for _ in range(k % 4):
        input = input.flip(second).transpose(first, second)
    return input


@formula("repeat_interleave")
def _repeat_interleave(input: Tensor, repeats: Any, dim: int | None, **_: Any) -> Any:
    if isinstance(repeats, Tensor):
        return NotImplemented
    input, dim = (input.reshape(-1), 0) if dim is None else (input, dim)
    return input.index_select(dim, positions(input.size(dim) * repeats, input) // repeats)


@formula("channel_shuffle")
def _channel_shuffle(input: Tensor, groups: int) -> Tensor:
    return input.unflatten(1, (groups, input.size(1) // groups)).transpose(1, 2).flatten(1, 2)


@formula("pixel_shuffle")
def _pixel_shuffle(input: Tensor, upscale_factor: int) -> Any:
    if input.ndim == 4 and input.is_floating_point():
        return NotImplemented
    *batch, channels, height, width = input.shape
    n = upscale_factor
    blocks = input.reshape(-1, channels // n**2, n, n, height, width).permute(0, 1, 4, 2, 5, 3)
    return blocks.reshape(*batch, channels // n**2, height * n, width * n)


@formula("pixel_unshuffle")
def _pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    *batch, channels, height, width = input.shape
    n = downscale_factor
    blocks = input.reshape(-1, channels, height // n, n, width // n, n).permute(0, 1, 3, 5, 2, 4)
    return blocks.reshape(*batch, channels * n * n, height // n, width // n)


@formula("pad")
def _pad(input: Tensor, pad: list[int], mode: str = "constant", **_: Any) -> Any:
    if is_fixed(*pad) and not any(pad):
        return input
    crops = any(is_fixed(amount) and amount < 0 for amount in pad)
    if mode == "constant" or not (crops or mode == "circular"):
        return NotImplemented
    for i, (before, after) in enumerate(zip(pad[::2], pad[1::2], strict=True), 1):
        size = input.size(-i)
        places = positions(size + before + after, input) - before
        if mode == "circular":  # which wraps what cropping leaves
            first = max(-before, 0)
            places = (places - first) % (size - first - max(-after, 0)) + first
        elif mode == "reflect":
            places = size - 1 - (size - 1 - places.abs()).abs()
        input = input.index_select(-i, places.clamp(0, size - 1))
    return input


@formula("windows")
def windows(input: Tensor, dimension: int, size: int, step: int, dilation: int = 1) -> Any:
    if input.ndim == 0:
        return input.reshape(1)[:size]
    dim = dimension % input.ndim
    count = (input.size(dim) - (size - 1) * dilation - 1) // step + 1
    places = positions(count, input)[:, None] * step + positions(size, input) * dilation
    return input[(slice(None),) * dim + (places,)].movedim(dim + 1, -1)


@formula("diagonal")
def _diagonal(input: Tensor, offset: int, dim1: int, dim2: int) -> Tensor:
    square = input.movedim((dim1, dim2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    places = positions(min(square.shape[-2:]), input)
    return square[..., places, places]


@formula("diag")
def _diag(input: Tensor, diagonal: int) -> Tensor:
    return input.diagonal(diagonal) if input.ndim == 2 else input.diag_embed(diagonal)


@formula("diag_embed")
def _diag_embed(input: Tensor, offset: int, dim1: int, dim2: int) -> Tensor:
    columns = tallow.nn.functional.pad(input, (max(offset, 0), max(-offset, 0)))
    square = columns.unsqueeze(-2).expand(*input.shape[:-1], columns.size(-1), -1)
    return square.masked_fill(_above_diagonal(square) != offset, 0).movedim((-2, -1), (dim1, dim2))


@formula("strided")
def _strided(input: Tensor, size: list[int], stride: list[int], offset: int) -> Tensor:
    places = tallow.full((), offset, dtype=tallow.int64, device=input.device)
    for count, step in zip(size, stride, strict=True):
        places = places[..., None] + positions(count, input) * step
    return input.take(places)

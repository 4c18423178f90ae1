"""Pooling and resizing."""

import functools
import math
import struct
from typing import Any

import tallow
from tallow import Tensor
from tallow.nn import functional as F
from tallow.onnx._formulas.common import call, each, formula, is_fixed, is_known, positions

_SCALES = ("depth_scale", "height_scale", "width_scale")


def batched(op: str, rank: int, /, input: Tensor, **options: Any) -> Any:
    """ONNX's layers need a dimension for the batch."""
    if input.ndim == rank + 2:
        return NotImplemented
    result = call(op, input=input[None], **options)
    return result[0] if isinstance(result, Tensor) else tuple(part[0] for part in result)


def _pool(op: str, rank: int, /, input: Tensor, **options: Any) -> Any:
    if input.ndim < rank + 2:
        return batched(op, rank, input, **options)
    kernel = each(options["kernel_size"], rank)
    if divisor := options.get("divisor_override"):
        if options["ceil_mode"]:
            return NotImplemented
        plain: dict[str, Any] = options | {"divisor_override": None, "excludes_padding": False}
        return call(op, input=input, **plain) * (math.prod(kernel) / divisor)
    is_plain = not any(options["padding"]) and set(options.get("dilation", [1])) == {1}
    is_whole = not is_fixed(*kernel) and all(map(is_known, kernel, input.shape[2:]))
    if is_plain and is_whole and "indices" not in op:
        return call(f"adaptive_{op}", input=input, output_size=[1])[0 if "max" in op else ...]
    return NotImplemented


def _windows(input: Tensor, dim: int, count: int) -> tuple[Tensor, Tensor]:
    """For each of `count` windows, its places, padded with its last one, and which are its own."""
    size, steps = input.size(dim), positions(count, input)[:, None]
    starts, ends = steps * size // count, ((steps + 1) * size + (count - 1)) // count
    places = starts + positions((size + (count - 1)) // count + 1, input)
    return places.minimum(ends - 1), places < ends


def _even_kernel(input: Tensor, sizes: list[int]) -> list[int] | None:
    pairs = list(zip(input.shape[2:], sizes, strict=True))
    is_even = all(is_fixed(*pair) and pair[1] and pair[0] % pair[1] == 0 for pair in pairs)
    return [old // new for old, new in pairs] if is_even else None


def _adaptive_average(rank: int, input: Tensor, output_size: list[int]) -> Any:
    sizes = each(output_size, rank)
    if input.ndim < rank + 2 or all(is_known(size, 1) for size in sizes):
        return batched(f"adaptive_avg_pool{rank}d", rank, input, output_size=sizes)
    if kernel := _even_kernel(input, sizes):
        return getattr(F, f"avg_pool{rank}d")(input, kernel) if max(kernel) > 1 else input
    for dim, count in enumerate(sizes, 2):
        if not is_known(count, input.size(dim)):
            places, is_own = _windows(input, dim, count)
            picked = input.movedim(dim, -1)[..., places].masked_fill(~is_own, 0)
            input = (picked.sum(-1) / is_own.sum(-1)).movedim(-1, dim)
    return input


def _adaptive_maximum(rank: int, input: Tensor, output_size: list[int]) -> Any:
    sizes = each(output_size, rank)
    if input.ndim < rank + 2:
        return batched(f"adaptive_max_pool{rank}d", rank, input, output_size=sizes)
    if all(is_known(size, 1) for size in sizes):
        peaks = input.amax(list(range(2, input.ndim)), keepdim=True)
        return peaks, input.flatten(2).argmax(2)[(..., *[None] * rank)]
    found = positions(math.prod(input.shape[2:]), input).reshape(input.shape[2:]).expand_as(input)
    for dim, count in reversed(list(enumerate(sizes, 2))):
        places, _ = _windows(input, dim, count)
        peaks, best = input.movedim(dim, -1)[..., places].max(-1, keepdim=True)
        found = found.movedim(dim, -1)[..., places].gather(-1, best)[..., 0].movedim(-1, dim)
        input = peaks[..., 0].movedim(-1, dim)
    return input, found


def _unpool(rank: int, input: Tensor, indices: Tensor, output_size: Any, **window: Any) -> Tensor:
    kernel, padding = each(window["kernel_size"], rank), each(window["padding"], rank)
    axes = zip(
        input.shape[-rank:], kernel, each(window["stride"] or kernel, rank), padding, strict=True
    )
    sizes = output_size[-rank:] if output_size else [(n - 1) * s - 2 * p + k for n, k, s, p in axes]
    blank = input.new_zeros(*input.shape[:-rank], math.prod(sizes))
    return blank.scatter(-1, indices.flatten(-rank), input.flatten(-rank)).unflatten(-1, sizes)


def _lp_pool(rank: int, input: Tensor, norm_type: float, kernel_size: Any, **window: Any) -> Any:
    if math.isinf(norm_type):
        return NotImplemented
    means = getattr(F, f"avg_pool{rank}d")(input**norm_type, kernel_size, **window)
    return (means.relu() * math.prod(each(kernel_size, rank))) ** (1 / norm_type)


for _rank in (1, 2, 3):
    for _op in (f"max_pool{_rank}d", f"max_pool{_rank}d_with_indices", f"avg_pool{_rank}d"):
        formula(_op)(functools.partial(_pool, _op, _rank))
    formula(f"adaptive_avg_pool{_rank}d")(functools.partial(_adaptive_average, _rank))
    formula(f"adaptive_max_pool{_rank}d")(functools.partial(_adaptive_maximum, _rank))
    formula(f"max_unpool{_rank}d")(functools.partial(_unpool, _rank))
    formula(f"lp_pool{_rank}d")(functools.partial(_lp_pool, _rank))


def _single(number: float) -> float:
    rounded: float = struct.unpack("f", struct.pack("f", number))[0]
    return rounded


def _nearest_places(input: Tensor, old: int, new: int, scale: Any, mode: str) -> Tensor:
    if is_fixed(old, new, scale):
        line = positions(old, input).float()[None, None]
        return F.interpolate(line, None if scale else new, scale, mode)[0, 0].long()
    step = 1 / scale if scale else old / new
    centres = positions(new, input).float() + (0.5 if mode == "nearest-exact" else 0)
    return (centres * step).long().clamp(max=old - 1)


def _resize_is_exact(input: Tensor, old: int, new: int, scale: Any, mode: str) -> bool:
    """ONNX divides by a scale where tallow multiplies by its inverse, and may find a neighbour."""
    if scale and is_fixed(scale) and (scale == int(scale) or math.log2(scale).is_integer()):
        return True
    if not is_fixed(old, new, scale):
        return False
    ratio = _single(scale or new / old)
    offset = 0.5 if mode == "nearest-exact" else 0
    theirs = [min(int(_single((i + offset) / ratio)), old - 1) for i in range(new)]
    is_same_size = not scale or int(_single(old * ratio)) == new
    return is_same_size and bool(_nearest_places(input, old, new, scale, mode).tolist() == theirs)


@formula("interpolate")
def _interpolate(input: Tensor, size: Any, scale_factor: Any, mode: str, **options: Any) -> Any:
    """The rule takes sizes, or a scale for each axis."""
    olds, rank = input.shape[2:], input.ndim - 2
    given = [options.pop(name) for name in _SCALES][-rank:]
    scales = [scale_factor if scale is None else scale for scale in given]
    news = (
        each(size, rank) if size else [math.floor(n * s) for n, s in zip(olds, scales, strict=True)]
    )
    if mode == "area":
        return call(f"adaptive_avg_pool{rank}d", input=input, output_size=news)
    is_whole = not size and is_fixed(*scales) and all(scale == int(scale) for scale in scales)
    if options.pop("recompute_scale_factor") or options["align_corners"] or size:
        scales = scales if is_whole else [None] * rank
    axes = list(zip(olds, news, scales, strict=True))
    if mode.startswith("nearest") and not all(_resize_is_exact(input, *a, mode) for a in axes):
        for dim, axis in enumerate(axes, 2):
            input = input.index_select(dim, _nearest_places(input, *axis, mode))
        return input
    if scales[0] is None:
        return call("interpolate", input=input, size=news, mode=mode, **options, is_simple=True)
    if not mode.startswith("nearest"):
        scales = [_giving_size(*axis) for axis in axes]
    options |= dict(zip(_SCALES[-rank:], scales, strict=True))
    return call("interpolate", input=input, mode=mode, **options, is_simple=True)


def _giving_size(old: int, new: int, scale: float) -> float:
    """ONNX finds the size in float32, where a scale such as 0.7 may fall on the other side."""
    if is_fixed(scale) and _single(scale) == scale:
        return scale
    return min(max(scale, new * (1 + 2e-7) / old), (new + 1) * (1 - 2e-7) / old)


@formula("affine_grid")
def _affine_grid(theta: Tensor, size: list[int], align_corners: bool | None) -> Tensor:
    def centres(count: int) -> Tensor:
        steps = positions(count, theta).to(theta.dtype)
        return (2 * steps + 1 - count) / (max(count - 1, 1) if align_corners else count)

    axes = tallow.meshgrid(*map(centres, size[2:]), indexing="ij")
    points = tallow.stack([*reversed(axes), tallow.ones_like(axes[0])], -1)
    return (points.flatten(0, -2) @ theta.transpose(1, 2)).unflatten(1, size[2:])

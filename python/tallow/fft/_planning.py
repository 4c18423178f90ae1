"""From a transform's arguments to one of the three in _transforms."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from tallow import _C, _types
from tallow._C import Tensor
from tallow._C._functions import constant_pad_nd, get_default_dtype
from tallow._errors import refuse
from tallow.fft._transforms import FftC2C, FftC2R, FftR2C, Plan

Ints = int | Sequence[int] | None


def _listed(values: Any) -> list[int]:
    is_many = isinstance(values, Sequence) or getattr(values, "ndim", 0) > 0
    return [*map(operator.index, values if is_many else [values])]


def dims_of(name: str, input: Tensor, dim: Ints) -> list[int]:
    dims = [*range(input.ndim)] if dim is None else _listed(dim)
    if any(not -input.ndim <= each < input.ndim for each in dims):
        raise IndexError(f"{name}: dimensions {dims} are out of range for {list(input.shape)}")
    return [each % input.ndim for each in dims]


def _plan(name: str, input: Tensor, s: Ints, dim: Ints, norm: str | None) -> Plan:
    is_inverse, takes_half = name[0] == "i", name.startswith(("irfft", "hfft"))
    if norm not in (None, "backward", "forward", "ortho"):
        raise RuntimeError(f"{name}: norm is {norm!r}, but must be backward, forward or ortho")
    given = None if s is None else _listed(s)
    if dim is None and given is not None:
        if len(given) > input.ndim:
            raise RuntimeError(f"{name}: got sizes {given} for a tensor {list(input.shape)}")
        dim = range(-len(given), 0)
    dims = dims_of(name, input, dim)
    if len(set(dims)) < len(dims) or (given is not None and len(given) != len(dims)):
        raise RuntimeError(
            f"{name}: got dimensions {dims} and sizes {given}, but needs distinct dimensions, and "
            "a size for each"
        )
    if not dims and not name.startswith(("fft", "ifft")):
        raise RuntimeError(f"{name}: needs at least one dimension")
    sizes = [input.shape[each] for each in dims]
    if takes_half:
        sizes[-1] = 2 * (sizes[-1] - 1)
    if given is not None:
        keeps = -1 if name[-1] in "2n" else None
        sizes = [own if size == keeps else size for own, size in zip(sizes, given, strict=True)]
    if min(sizes, default=1) < 1:
        raise RuntimeError(f"{name}: the signal has sizes {sizes}, but each must be at least 1")
    scaling = 0.5 if norm == "ortho" else float(is_inverse != (norm == "forward"))
    return Plan(tuple(dims), tuple(sizes), scaling)


def _fitted(input: Tensor, dims: Sequence[int], sizes: Sequence[int]) -> Tensor:
    """Cut, or padded with zeros, at the end of each dimension."""
    padding = [0] * (2 * input.ndim)
    for dim, size in zip(dims, sizes, strict=True):
        input = input.narrow(dim, 0, size) if size < input.shape[dim] else input
        padding[-2 * dim - 1] = size - input.shape[dim]
    return constant_pad_nd(input, padding) if any(padding) else input


def transform(name: str, input: Tensor, s: Ints, dim: Ints, norm: str | None, out: Any) -> Tensor:
    """The transform of that name, such as "irfft2"."""
    if not isinstance(input, Tensor):
        refuse(f"{name}: `input`", "a Tensor", input)
    if input.dtype in (_types.float16, _types.bfloat16):
        raise RuntimeError(f"{name}: got {input.dtype._name}; convert it to float32 first")
    if not (input.is_floating_point() or input.is_complex()):
        input = input.to(get_default_dtype())
    kind, plan = name.rstrip("2n"), _plan(name, input, s, dim, norm)
    result: Tensor
    if kind in ("rfft", "ihfft"):
        if input.is_complex():
            raise RuntimeError(f"{name}: got {input.dtype._name}, but needs a real tensor")
        result = FftR2C.apply(_fitted(input, plan.dims, plan.sizes), plan)
        result = result.conj() if kind == "ihfft" else result
    elif kind in ("irfft", "hfft"):
        half = _fitted(input, plan.dims, [*plan.sizes[:-1], plan.sizes[-1] // 2 + 1])
        half = half.to(half.dtype.to_complex())
        result = FftC2R.apply(half.conj() if kind == "hfft" else half, plan)
    else:
        whole = _fitted(input, plan.dims, plan.sizes).to(input.dtype.to_complex())
        result = FftC2C.apply(whole, plan, kind == "ifft") if plan.dims else whole.clone()
    return _C._write_out(name, result, out)

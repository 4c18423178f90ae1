"""Between a complex tensor, its pairs of reals, and its two parts."""

from __future__ import annotations

import numbers
from typing import Any

from tallow import _C, _types
from tallow._C import Tensor
from tallow._C._functions import full_like, get_default_dtype, stack
from tallow._errors import refuse

Operand = Any
"""A tensor or a number, real or complex."""


def is_operand(value: object) -> bool:
    return isinstance(value, Tensor | numbers.Complex)


def is_complex(value: object) -> bool:
    """Of a tensor or a number."""
    if isinstance(value, Tensor):
        return value.dtype.is_complex
    return isinstance(value, numbers.Complex) and not isinstance(value, numbers.Real)


def as_dtype(dtype: Any) -> Any:
    return _types.complex128 if dtype is complex else dtype


def is_complex_dtype(dtype: object) -> bool:
    return isinstance(dtype := as_dtype(dtype), _types.dtype) and dtype.is_complex


def involves_complex(value: object) -> bool:
    return _C._holds_complex(value) or is_complex(value) or is_complex_dtype(value)


def wrap(pairs: Tensor) -> Tensor:
    """Turns a new result into a complex tensor. It is copied if its strides part the pairs."""
    if (found := _C._mark_complex(pairs)) is None:
        return wrap(pairs.clone(memory_format=_types.contiguous_format))
    return found


def parts(value: Operand) -> tuple[Any, Any]:
    """The real and the imaginary part. That of a real tensor is the number 0."""
    if isinstance(value, Tensor):
        real, imag = _C._pairs_of(value).unbind(-1) if value.dtype.is_complex else (value, 0)
        return real, imag
    if not isinstance(value, numbers.Complex):
        refuse("an operand", "a Tensor or a number", value)
    return (float(value.real), float(value.imag)) if is_complex(value) else (value, 0)


def join(real: Tensor, imag: Tensor | float) -> Tensor:
    """real + i imag, with the precision of `real` and its order of dimensions in memory."""
    if not real.is_floating_point():
        real = real.to(get_default_dtype())
    if real.dtype.itemsize < 4:
        real = real.float()
    imag = imag.to(real.dtype) if isinstance(imag, Tensor) else full_like(real, imag)
    if imag.device != real.device and not imag.ndim:
        imag = imag.to(real.device)
    if real.shape != imag.shape:
        real, imag = _C._broadcast_tensors((real, imag))
    strides = real.stride()
    steps = [abs(step) for step, size in zip(strides, real.shape, strict=True) if size > 1]
    if 0 in steps or steps == sorted(steps, reverse=True):
        return wrap(stack((real, imag), -1))
    order = sorted(range(real.ndim), key=lambda dim: -abs(strides[dim]))
    pairs = stack((real.permute(order), imag.permute(order)), -1)
    return wrap(pairs.permute([*map(order.index, range(real.ndim)), real.ndim]))


def laid_out_for(z: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """`z` with the strides of an elementwise function of two real tensors. That may take a copy."""
    if z.stride() == first.stride() == second.stride() and 1 not in z.shape:
        return z
    a, b = (x.new_empty_strided(x.shape, x.stride(), device="meta") for x in (first, second))
    pairs, strides = _C._pairs_of(z), (*(2 * step for step in (a + b).stride()), 1)
    if pairs.stride() == strides:
        return z
    return wrap(pairs.new_empty_strided(pairs.shape, strides).copy_(pairs))


def skeleton(value: Any) -> Any:
    """A real tensor with a complex one's shape, strides and offset, and meaningless values.

    A real operator gives on it the answer about layout, or the error, that the complex one should.
    """
    if not isinstance(value, Tensor) or not value.dtype.is_complex:
        return value
    pairs = _C._call_on_pairs(Tensor.detach, value)
    strides = [-(-stride // 2) for stride in pairs.stride()[:-1]]
    return pairs.as_strided(value.shape, strides, pairs.storage_offset() // 2)

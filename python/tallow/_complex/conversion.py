"""Copies of complex tensors, and their conversion to other dtypes, devices, Python and NumPy."""

from __future__ import annotations

import warnings
from typing import Any

from tallow import _C, _types
from tallow._C import Tensor
from tallow._C._functions import empty_like
from tallow._complex.forms import Form, family, form
from tallow._complex.pairs import Operand, as_dtype, is_complex_dtype, join, parts, skeleton, wrap
from tallow._creation import tensor
from tallow._types import memory_format

_CHANNELS_LAST = (_types.channels_last, _types.channels_last_3d)


def _discard_imaginary(input: Tensor) -> Tensor:
    warnings.warn("Casting complex values to real discards the imaginary part", stacklevel=2)
    return input.real


@form("clone")
def clone(input: Tensor, *, memory_format: memory_format | None = None) -> Tensor:
    if memory_format in _CHANNELS_LAST:
        return empty_like(input, memory_format=memory_format).copy_(input)
    return wrap(_C._pairs_of(input).clone(memory_format=memory_format))


@form("contiguous")
def contiguous(input: Tensor, memory_format: memory_format = _types.contiguous_format) -> Tensor:
    if skeleton(input).is_contiguous(memory_format=memory_format):
        return input
    return clone(input, memory_format=memory_format)


@form("_to")
def convert(
    input: Tensor,
    dtype: Any = None,
    device: Any = None,
    memory_format: memory_format | None = None,
    copy: bool = False,
) -> Tensor:
    dtype = input.dtype if dtype is None else as_dtype(dtype)
    if not is_complex_dtype(dtype):
        values = input != 0 if dtype in (_types.bool_, bool) else _discard_imaginary(input)
        return _C._to(values, dtype, device, memory_format, True)
    if not input.dtype.is_complex:
        return join(_C._to(input, dtype.to_real(), device, memory_format), 0)
    if memory_format not in (None, _types.preserve_format):
        input = contiguous(input, memory_format)
    pairs = _C._pairs_of(input)
    converted = _C._to(pairs, dtype.to_real(), device, None, copy)
    return input if converted is pairs else wrap(converted)


@form("to")
def to(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    def place(
        device: Any = None,
        dtype: Any = None,
        non_blocking: bool = False,
        copy: bool = False,
        *,
        memory_format: memory_format | None = None,
    ) -> Tensor:
        return convert(input, dtype, device, memory_format, copy)

    args = (kwargs.pop("tensor"),) if "tensor" in kwargs else args
    if args and isinstance(args[0], Tensor):
        return place(args[0].device, args[0].dtype, *args[1:], **kwargs)
    is_dtype_first = args and isinstance(args[0], _types.dtype | type)
    return place(None, *args, **kwargs) if is_dtype_first else place(*args, **kwargs)


@form("type_as")
def type_as(input: Tensor, other: Tensor) -> Tensor:
    return convert(input, other.dtype, other.device)


def as_dtype_of(target: Tensor, value: Operand) -> Tensor:
    """A value that is about to be written to `target`."""
    if isinstance(value, Tensor):
        return value.to(target.dtype)
    parts(value)
    return tensor(value, dtype=target.dtype, device="cpu")


@form("copy_")
def copy(input: Tensor, src: Operand, non_blocking: bool = False) -> Tensor:
    values = as_dtype_of(input, src)
    if not input.dtype.is_complex:
        return input.copy_(values, non_blocking)
    skeleton(values).expand(input.shape)
    _C._pairs_of(input).copy_(_C._pairs_of(values), non_blocking)
    return input


@form("fill_")
def fill(input: Tensor, value: Operand) -> Tensor:
    if isinstance(value, Tensor) and value.ndim:
        raise RuntimeError(f"fill_: the value has shape {list(value.shape)}, but needs none")
    if isinstance(value, Tensor) or not input.dtype.is_complex:
        return copy(input, value)
    for place, part in enumerate(parts(value)):
        _C._pairs_of(input).select(-1, place).fill_(part)
    return input


@family("zero_ uniform_ requires_grad_ retain_grad detach_ is_inference is_pinned resolve_conj")
def on_own_pairs(function: Form, input: Tensor, *args: Any, **kwargs: Any) -> Any:
    if function.__name__ == "resolve_conj":
        return input
    return _C._call_on_pairs(function, input, *args, **kwargs)


@family("detach _pin_memory")
def of_own_pairs(function: Form, input: Tensor) -> Tensor:
    found = _C._call_on_pairs(function, input)
    return input if found is input else wrap(found)


@form("_set_")
def set_to(input: Tensor, source: Tensor) -> Any:
    if input.dtype is not source.dtype:
        raise RuntimeError(f"set_: got {source.dtype._name} for a tensor of {input.dtype._name}")
    return _C._call_on_pairs(_C._set_, input, source)


@form("is_floating_point")
def is_floating_point(input: Tensor) -> bool:
    return False


def reinterpret(input: Tensor, dtype: Any) -> Tensor:
    """Tensor.view(dtype)."""
    dtype, plain = as_dtype(dtype), input.detach()
    if dtype is input.dtype:
        return plain
    if input.dtype.is_complex:
        pairs = _C._pairs_of(plain)
        if getattr(dtype, "itemsize", 8) == input.dtype.itemsize:
            return pairs.view(dtype).squeeze(-1)
        if not input.ndim or skeleton(plain).stride(-1) != 1:
            raise RuntimeError("view: a dtype of another size needs a last dimension of stride 1")
        return pairs.flatten(-2).view(dtype)
    if input.dtype.itemsize == dtype.itemsize:
        pairs = plain.unsqueeze(-1).view(dtype.to_real())
    else:
        pairs = plain.view(dtype.to_real()).unflatten(-1, (-1, 2))
    if (view := _C._mark_complex(pairs)) is None:
        raise RuntimeError(f"view: the strides and the offset are not whole {dtype._name} elements")
    return view


@form("item")
def item(input: Tensor) -> complex:
    real, imag = parts(input.detach())
    return complex(real.item(), imag.item())


@family("__float__ __int__")
def to_real_number(function: Form, input: Tensor) -> Any:
    real, imag = parts(input.detach())
    if float(imag):
        raise RuntimeError(f"{input.item()} cannot be converted to a real number")
    return function(real)


@form("tolist")
def tolist(input: Tensor) -> Any:
    def joined(values: Any, depth: int) -> Any:
        return [joined(each, depth - 1) for each in values] if depth else complex(*values)

    return joined(_C._pairs_of(input).tolist(), input.ndim)


@form("numpy")
def numpy(input: Tensor, *, force: bool = False) -> Any:
    pairs = _C._pairs_of(input).numpy(force=force)
    return pairs.view(input.dtype._name)[..., 0]


def write_out(name: str, result: Any, out: Any) -> Any:
    """_C._write_out(), where a result or an `out` is complex."""

    def fitted(value: Tensor, target: Any) -> Tensor:
        if not isinstance(target, Tensor) or value.dtype.is_complex == target.dtype.is_complex:
            return value
        if value.dtype.is_complex:
            raise RuntimeError(f"{name}: the result is complex, but out is {target.dtype._name}")
        return value.to(target.dtype)

    if not isinstance(result, tuple):
        result = fitted(result, out)
    elif isinstance(out, tuple | list) and len(out) == len(result):
        result = type(result)([*map(fitted, result, out)])
    return _C._call_on_pairs(_C._write_out, name, result, out)

"""New complex tensors."""

from __future__ import annotations

import math
from typing import Any

from tallow import _C, _creation, _types
from tallow._C import Tensor
from tallow._C import _functions as real
from tallow._complex.forms import Form, family, form
from tallow._complex.pairs import (
    as_dtype,
    involves_complex,
    is_complex_dtype,
    parts,
    skeleton,
    wrap,
)

_FILLED = ("empty", "zeros", "ones", "full", "rand", "randn")
FACTORIES = {*_FILLED, "empty_strided", "eye", "scalar_tensor", "linspace"}


@form("normal_")
def normal(input: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Any = None) -> Tensor:
    """The two parts share the variance."""
    _C._pairs_of(input).normal_(mean, std * math.sqrt(0.5), generator=generator)
    return input


def _fill(result: Tensor, kind: str, value: Any, generator: Any) -> None:
    if kind == "zeros":
        result.zero_()
    elif kind == "rand":
        result.uniform_(generator=generator)
    elif kind == "randn":
        result.normal_(generator=generator)
    elif kind == "eye":
        result.zero_().diagonal().fill_(1)
    elif kind in ("ones", "full", "scalar_tensor"):
        result.fill_(value)


@family(f"""{" ".join(_FILLED)} {" ".join(f"{kind}_like" for kind in _FILLED)} new_empty new_zeros
    new_ones new_full empty_strided eye scalar_tensor""")
def create(function: Form, *args: Any, **kwargs: Any) -> Tensor:
    """Lays the result out as the real operator would, and then fills it."""
    name = function.__name__
    kind, value = name.removeprefix("new_").removesuffix("_like"), 1
    if kind in ("full", "scalar_tensor"):
        key = "fill_value" if kind == "full" else "s"
        args, value = (args, kwargs.pop(key)) if key in kwargs else (args[:-1], args[-1])
    model = args[0] if kind != name else None
    default = real.get_default_dtype().to_complex() if model is None else model.dtype
    dtype = as_dtype(kwargs.pop("dtype", None) or default)
    options = {key: kwargs.pop(key, None) for key in ("generator", "requires_grad", "pin_memory")}
    args = tuple(map(skeleton, args[:1])) + args[1:]
    if any(map(involves_complex, [*args, *kwargs.values()])):
        raise TypeError(f"{name}: a complex value was given where a real one belongs")

    special: dict[str, Form] = {
        "eye": lambda n, m=None, **rest: real.empty(n, n if m is None else m, **rest),
        "scalar_tensor": lambda **rest: real.empty((), **rest),
        "empty_strided": real.empty_strided,
    }
    allocate: Any = real.empty if model is None else real.empty_like
    allocate = Tensor.new_empty if name.startswith("new_") else special.get(name, allocate)
    result: Tensor = allocate(
        *args, dtype=dtype.to_real() if is_complex_dtype(dtype) else dtype, **kwargs
    )
    if is_complex_dtype(dtype):
        layout = (*result.shape, 2), (*(2 * stride for stride in result.stride()), 1)
        result = wrap(real.empty_strided(*layout, dtype=result.dtype, device=result.device))
    elif kind in ("full", "scalar_tensor"):
        value, imag = parts(value)
        if imag:
            raise RuntimeError(
                f"{name}: a complex value cannot be converted to {result.dtype._name}"
            )
    _fill(result, kind, value, options["generator"])
    result = result.pin_memory() if options["pin_memory"] else result
    return result.requires_grad_() if options["requires_grad"] else result


def from_numbers(values: list[Any], dtype: Any) -> Tensor:
    """One dimension, on the CPU."""
    dtype = as_dtype(dtype or real.get_default_dtype().to_complex())
    if dtype is _types.bool_:
        return _creation.tensor([value != 0 for value in values], dtype=dtype, device="cpu")
    if not is_complex_dtype(dtype):
        raise TypeError(f"tensor: a complex number cannot be converted to {dtype}")
    flat = [float(part) for value in values for part in (value.real, value.imag)]
    pairs = _creation.tensor(flat, dtype=dtype.to_real(), device="cpu")
    return wrap(pairs.view(len(values), 2).detach())


def from_numpy(array: Any) -> Tensor:
    pairs = _creation.from_numpy(array[..., None].view(array.real.dtype))
    if (shared := _C._mark_complex(pairs)) is None:
        raise ValueError(
            f"from_numpy: strides {array.strides} are not whole {array.dtype} elements"
        )
    return shared


def from_storage(
    source: Tensor, dtype: _types.dtype, shape: Any, strides: Any, offset: int
) -> Tensor:
    """_C._from_storage()."""
    doubled = (*(2 * stride for stride in strides), 1)
    return wrap(_C._from_storage(source, dtype.to_real(), (*shape, 2), doubled, 2 * offset))

"""The table of formulas, and what they share."""

from collections.abc import Callable, Sequence
from typing import Any

import tallow
from tallow import _C, Tensor
from tallow._capture import operators
from tallow._capture.numbers import TracedNumber
from tallow._capture.recorder import pausing

Formula = Callable[..., Any]
Dims = Sequence[int] | None

FORMULAS: dict[str, Formula] = {}


def formula(names: str) -> Callable[[Formula], Formula]:
    def register(function: Formula) -> Formula:
        FORMULAS.update(dict.fromkeys(names.split(), function))
        return function

    return register


def opset() -> int:
    version: int = _C._active_tracer().opset
    return version


def call(op: str, *, is_simple: bool = False, **args: Any) -> Any:
    """An operator by its C names, or a built-in. With `is_simple`, it goes to its rule."""
    decomposer = _C._active_tracer()
    with pausing():
        return decomposer.apply(op, args, lambda: operators.run(op, args), is_simple)


def is_fixed(*sizes: Any) -> bool:
    return not any(isinstance(size, TracedNumber) for size in sizes)


def is_known(a: Any, b: Any) -> bool:
    """Whether two sizes are equal for every input. It requires nothing of them."""
    if is_fixed(a, b):
        return bool(a == b)
    return not is_fixed(a) and not is_fixed(b) and a._value is b._value


def axes_of(dims: Dims | int, ndim: int) -> list[int]:
    listed = [dims] if isinstance(dims, int) else list(dims or range(ndim))
    return [int(dim) % ndim for dim in listed] if ndim else []


def sliced(tensor: Tensor, dim: int, start: Any, stop: Any = None, step: Any = None) -> Tensor:
    return tensor[(slice(None),) * (dim % tensor.ndim) + (slice(start, stop, step),)]


def as_operand(value: Tensor | float, like: Tensor) -> Tensor:
    if isinstance(value, Tensor):
        return value.to(like.dtype)
    return tallow.full((), value, dtype=like.dtype, device=like.device)


def positions(count: int, like: Tensor) -> Tensor:
    return tallow.arange(count, device=like.device)


def real(tensor: Tensor) -> Tensor:
    return tensor if tensor.is_floating_point() else tensor.to(tallow.get_default_dtype())


def each(values: Sequence[Any], rank: int) -> list[Any]:
    """One for each spatial axis, from one for all."""
    return list(values) * rank if len(values) == 1 else list(values)

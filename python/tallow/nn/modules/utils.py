"""What the layers share: options for each axis, new parameters and printing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tallow
from tallow.nn.parameter import Parameter

__all__ = ["consume_prefix_in_state_dict_if_present"]

Sizes = int | Sequence[int]
Device = tallow.device | str | None
DType = tallow.dtype | None


def per_axis(value: Any, rank: int) -> tuple[Any, ...]:
    """Repeats a single value. A sequence stays as long as it is."""
    return tuple(value) if isinstance(value, Iterable) else (value,) * rank


def _single(value: Any) -> tuple[Any, ...]:
    return per_axis(value, 1)


def _pair(value: Any) -> tuple[Any, ...]:
    return per_axis(value, 2)


def _triple(value: Any) -> tuple[Any, ...]:
    return per_axis(value, 3)


def new_parameter(shape: Sequence[int], device: Device, dtype: DType) -> Parameter:
    """The layer's `reset_parameters` gives it its values."""
    return Parameter(tallow.empty(shape, device=device, dtype=dtype))


def settings(module: object, *names: str) -> str:
    return ", ".join(f"{name}={getattr(module, name)}" for name in names)


def _ntuple(n: int, name: str = "parse") -> Callable[[Any], tuple[Any, ...]]:
    return lambda value: per_axis(value, n)


def _quadruple(value: Any) -> tuple[Any, ...]:
    return per_axis(value, 4)


def _reverse_repeat_tuple(t: Sequence[int], n: int) -> tuple[int, ...]:
    return tuple(value for value in reversed(t) for _ in range(n))


def consume_prefix_in_state_dict_if_present(state_dict: dict[str, Any], prefix: str) -> None:
    """Strips a prefix, such as DataParallel's "module.", from the keys that have it, in place."""
    for key in [key for key in state_dict if key.startswith(prefix)]:
        state_dict[key.removeprefix(prefix)] = state_dict.pop(key)
    metadata = getattr(state_dict, "_metadata", {})
    for path in [path for path in metadata if path and f"{path}.".startswith(prefix)]:
        metadata[path[len(prefix) :]] = metadata.pop(path)

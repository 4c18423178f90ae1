"""Autocast, switched off: operators compute in the dtypes of their inputs.

A program written for it runs as it does in PyTorch with `enabled=False`.
"""

import contextlib
import warnings
from collections.abc import Callable
from typing import Any

from tallow import _types

__all__ = ["autocast", "custom_bwd", "custom_fwd", "is_autocast_available"]


def is_autocast_available(device_type: str) -> bool:
    """False, for every device."""
    return False


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """False, inside `autocast` too."""
    return False


def get_autocast_dtype(device_type: str) -> _types.dtype:
    """The dtype that `autocast` takes for its default."""
    return _types.bfloat16 if device_type == "cpu" else _types.float16


class autocast(contextlib.ContextDecorator):
    """A block or decorator in which nothing is cast. Asking for casts gives a warning."""

    def __init__(
        self,
        device_type: str,
        dtype: _types.dtype | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        if not isinstance(device_type, str):
            raise ValueError(f"autocast: device_type is a name such as 'cpu', not {device_type!r}")
        self.device = device_type
        self.fast_dtype = dtype or get_autocast_dtype(device_type)
        if enabled and self.fast_dtype != _types.float32:
            warnings.warn(
                "tallow lacks mixed precision, so autocast is disabled: "
                "operators keep the dtypes of their inputs",
                stacklevel=2,
            )

    def __enter__(self) -> "autocast":
        return self

    def __exit__(self, *exception: object) -> None:
        pass


def custom_fwd(
    fwd: Callable[..., Any] | None = None,
    *,
    device_type: str = "cuda",
    cast_inputs: _types.dtype | None = None,
) -> Callable[..., Any]:
    """Decorates a Function's forward. `cast_inputs` applies only under an enabled autocast."""
    return custom_fwd if fwd is None else fwd


def custom_bwd(
    bwd: Callable[..., Any] | None = None, *, device_type: str = "cuda"
) -> Callable[..., Any]:
    """Decorates a Function's backward, which it leaves unchanged."""
    return custom_bwd if bwd is None else bwd

"""Mixed precision, switched off: operators compute in the dtypes of their inputs.

A program written for it runs as it does in PyTorch with `enabled=False`.
"""

import contextlib
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

from tallow import _types

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd", "is_autocast_available"]

Outputs = TypeVar("Outputs")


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


class GradScaler:
    """A scaler whose scale is always 1, since no gradient is computed in half precision."""

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        self._growth_factor = growth_factor
        self._backoff_factor = backoff_factor
        self._growth_interval = growth_interval

    def scale(self, outputs: Outputs) -> Outputs:
        """`outputs`, unchanged."""
        return outputs

    def unscale_(self, optimizer: object) -> None:
        """Leaves the gradients, which were never scaled, as they are."""

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """Calls `optimizer.step`, whether or not the gradients are finite."""
        return optimizer.step(*args, **kwargs)

    def update(self, new_scale: object = None) -> None:
        """Leaves the scale at 1."""

    def is_enabled(self) -> bool:
        """False."""
        return False

    def get_scale(self) -> float:
        """1.0."""
        return 1.0

    def get_growth_factor(self) -> float:
        """As given to the constructor."""
        return self._growth_factor

    def get_backoff_factor(self) -> float:
        """As given to the constructor."""
        return self._backoff_factor

    def get_growth_interval(self) -> int:
        """As given to the constructor."""
        return self._growth_interval

    def state_dict(self) -> dict[str, Any]:
        """Empty: there is no state."""
        return {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Accepts the state of any scaler, so that a run begun in PyTorch can resume."""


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

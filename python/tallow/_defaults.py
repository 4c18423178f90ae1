"""What new tensors are, and how operators run, unless they are told otherwise."""

from typing import Any

from tallow import _C, _types
from tallow._C._functions import empty, set_default_dtype

_loose_precision = "high"  # the name under which TF32 was last allowed


def get_default_device() -> _types.device:
    """The CPU."""
    return _types.device("cpu")


def set_default_device(device: _types.device | str | int | None) -> None:
    """Accepts the CPU, which is the only default that tallow has."""
    if device is not None and _types.device(device).type != "cpu":
        raise NotImplementedError(
            f"set_default_device: tallow lacks a default device other than the CPU, here {device}; "
            "pass device= or use to()"
        )


def set_default_tensor_type(t: Any) -> None:
    """Sets the default dtype and device from a type such as FloatTensor, or from its name."""
    names_cuda = ".cuda." in t if isinstance(t, str) else getattr(t, "is_cuda", False) is True
    set_default_device("cuda" if names_cuda else "cpu")
    set_default_dtype(empty(0).type(t).dtype)


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Whether results must have the same bits for any number of threads, and on a GPU every run.

    Every operator can comply, so `warn_only` has nothing to warn of.
    """
    _C._set_deterministic(mode)


def set_float32_matmul_precision(precision: str) -> None:
    """Allows TF32 on a GPU for "high" and "medium", and forbids it for "highest"."""
    global _loose_precision
    if precision not in ("highest", "high", "medium"):
        raise ValueError(
            f"set_float32_matmul_precision: got {precision!r}, but takes 'highest', 'high' or "
            "'medium'"
        )
    _loose_precision = "medium" if precision == "medium" else "high"
    _C._set_cuda_switch("matmul_tf32", precision != "highest")


def get_float32_matmul_precision() -> str:
    """One of "highest", "high" and "medium"."""
    return _loose_precision if _C._cuda_switch("matmul_tf32") else "highest"

"""`allow_tf32`: float32 matrix products on a GPU may round their inputs to TF32. Off at first."""

from tallow import _C
from tallow.backends import _switches

allow_tf32: bool
_switches.install(__name__, allow_tf32=_switches.of_cuda("matmul_tf32"))

_loose_precision = "high"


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

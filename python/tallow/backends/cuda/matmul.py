"""`allow_tf32`: float32 matrix products on a GPU may round their inputs to TF32. Off at first."""

from tallow.backends import _switches

allow_tf32: bool
_switches.install(__name__, allow_tf32=_switches.of_cuda("matmul_tf32"))

"""The switches that programs set for cuDNN. Only `benchmark` acts on the CPU.

The others are kept for the programs that set them. The native kernels repeat their results from
run to run whatever `deterministic` says.
"""

from contextlib import AbstractContextManager

from tallow import _C
from tallow._C._backends import has_module
from tallow.backends import _switches

enabled: bool = True
deterministic: bool = False
allow_tf32: bool = True
benchmark: bool
_switches.install(__name__, benchmark=(_C._is_benchmarking, _C._set_benchmark))


def is_available() -> bool:
    """Whether a module that runs cuDNN loads."""
    return has_module("cuda")


def flags(
    enabled: bool = False,
    benchmark: bool = False,
    *,
    deterministic: bool = False,
    allow_tf32: bool = True,
) -> AbstractContextManager[None]:
    """Sets the switches for the length of a `with` block."""
    return _switches.overridden(
        __name__,
        enabled=enabled,
        benchmark=benchmark,
        deterministic=deterministic,
        allow_tf32=allow_tf32,
    )

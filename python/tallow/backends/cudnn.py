"""The switches that programs set for cuDNN. `benchmark` and `deterministic` act on the CPU too.

`deterministic` is the setting of `use_deterministic_algorithms`. `enabled` and `allow_tf32` are
kept for the programs that set them, and change nothing on the CPU.
"""

from contextlib import AbstractContextManager

import tallow
from tallow import _C
from tallow.backends import _switches

enabled: bool = True
allow_tf32: bool = True
benchmark: bool
deterministic: bool
_switches.install(
    __name__,
    benchmark=(_C._is_benchmarking, _C._set_benchmark),
    deterministic=(
        lambda: tallow.are_deterministic_algorithms_enabled(),
        lambda mode: tallow.use_deterministic_algorithms(mode),
    ),
)


def is_available() -> bool:
    """Whether a module that runs cuDNN loads."""
    return tallow.backends.has_module("cuda")


def flags(
    enabled: bool = False,
    benchmark: bool = False,
    *,
    deterministic: bool | None = None,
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

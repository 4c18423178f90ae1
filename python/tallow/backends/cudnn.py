"""The switches of cuDNN, which runs convolutions on a GPU.

`enabled`: without it, tallow's own kernels run.
`benchmark`: the first convolution of each shape times the choices. This acts on the CPU too.
`deterministic`: only what gives the same bits every time may run.
`allow_tf32`: float32 convolutions may round their inputs to TF32.
"""

from contextlib import AbstractContextManager

from tallow import _C
from tallow.backends import _switches

enabled: bool
benchmark: bool
deterministic: bool
allow_tf32: bool
_switches.install(
    __name__,
    enabled=_switches.of_cuda("cudnn"),
    benchmark=(_C._is_benchmarking, _C._set_benchmark),
    deterministic=_switches.of_cuda("cudnn_deterministic"),
    allow_tf32=_switches.of_cuda("cudnn_tf32"),
)


def version() -> int | None:
    """The cuDNN that is loaded, as in 91900 for 9.19.0; None without the CUDA module."""
    return int(_C._module_fact("cuda", "cudnn") or 0) or None


def is_available() -> bool:
    """Whether the module that runs cuDNN loads, with or without a GPU."""
    return version() is not None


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

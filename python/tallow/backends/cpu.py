"""The instruction set of the CPU kernels."""

from tallow._C._backends_cpu import *


def get_cpu_capability() -> str:
    """The instruction set in use under PyTorch's name for it: AVX512, AVX2 or DEFAULT."""
    return get_isa().upper() if get_isa() in ("avx512", "avx2") else "DEFAULT"

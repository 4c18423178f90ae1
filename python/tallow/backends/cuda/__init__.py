"""The CUDA module, and the switch of its matrix products."""

from tallow import _C
from tallow.backends.cuda import matmul as matmul


def is_built() -> bool:
    """Whether the CUDA module loads, with or without a GPU."""
    return bool(_C._module_fact("cuda", "cuda"))

"""tallow.cuda, where `--cpu` shows one GPU: programs that hard-code cuda often check for it too."""

import tallow
from tallow import _types


def device_count() -> int:
    """How many GPUs can be used. Under `--cpu`, the CPU counts as one."""
    return 1 if _types.cuda_is_cpu else tallow.cuda.device_count()


def is_available() -> bool:
    """Whether the device "cuda" can be used."""
    return device_count() > 0

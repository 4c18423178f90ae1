"""The CPU as a device: the memory that tensors hold, and the cache of what they have freed."""

from typing import TYPE_CHECKING

from tallow import _lazy
from tallow._C._cpu import *


def is_available() -> bool:
    """True. This and the next three serve code that takes any kind of device."""
    return True


def device_count() -> int:
    """One."""
    return 1


def set_device(device: object) -> None:
    """Nothing to do."""


def synchronize(device: object = None) -> None:
    """Nothing to do: the CPU has no queue."""


if TYPE_CHECKING:
    from tallow.cpu import amp as amp
else:
    __getattr__, __dir__ = _lazy.loader(__name__)

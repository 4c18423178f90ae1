"""The CPU as a device: the memory that tensors hold, and the cache of what they have freed."""

from typing import TYPE_CHECKING

from tallow import _lazy
from tallow._C._cpu import *

if TYPE_CHECKING:
    from tallow.cpu import amp as amp
else:
    __getattr__, __dir__ = _lazy.loader(__name__)

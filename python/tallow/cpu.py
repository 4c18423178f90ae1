"""The CPU as a device: the memory that tensors hold, and the cache of what they have freed."""

from tallow._C._cpu import *

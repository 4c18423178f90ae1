"""Where PyTorch keeps those of its functions that are written in Python, such as norm."""

import functools

from . import _pickled

__getattr__ = functools.partial(_pickled.look_up, __name__)

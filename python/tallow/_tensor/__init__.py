"""The members of Tensor that are written in Python. Importing a module attaches its members."""

import sys
from typing import Any

from tallow._tensor import basics, conversion, kinds, memory, reductions, shapes, sharing
from tallow._tensor import complex_numbers as complex_numbers
from tallow._tensor import factorisations as factorisations
from tallow._tensor import pickling as pickling
from tallow._tensor import statistics as statistics

# A pickle names a function by its module, and those from tallow 0.1.0 name these.
sys.modules.update(
    {
        "tallow._tensor_convert": conversion,
        "tallow._tensor_kinds": kinds,
        "tallow._tensor_memory": memory,
        "tallow._tensor_reduce": reductions,
        "tallow._tensor_shapes": shapes,
        "tallow._tensor_share": sharing,
    }
)


def __getattr__(name: str) -> Any:
    """Such pickles, and programs that import `torch._tensor`, look here for what is in `basics`."""
    return getattr(basics, name)

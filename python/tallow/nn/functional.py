"""The layers' operators as functions. Most are bound straight from the C headers."""

import tallow
from tallow import Tensor
from tallow._C._nn_functional import *
from tallow.nn._spatial import *


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """max(input, 0)."""
    return tallow.relu_(input) if inplace else tallow.relu(input)

"""The layers' operators as functions. Most are bound straight from the C headers."""

from typing import TYPE_CHECKING

import tallow
from tallow import Tensor, _lazy
from tallow._C._nn_functional import *
from tallow.nn._spatial import *


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """max(input, 0)."""
    return tallow.relu_(input) if inplace else tallow.relu(input)


if not TYPE_CHECKING:
    __getattr__ = _lazy.loader(__name__, {})

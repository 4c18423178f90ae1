"""Special functions, under the names that PyTorch's `special` gives them."""

from typing import TYPE_CHECKING

from tallow import _lazy
from tallow._C._special import *

if not TYPE_CHECKING:
    __getattr__, __dir__ = _lazy.loader(__name__)

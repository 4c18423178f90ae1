"""The names that libraries read from PyTorch's extension."""

import enum

import tallow

from . import _pickled, _stand_in

__getattr__, __dir__ = _stand_in.extend(__name__)

_log_api_usage_once = _get_tracing_state = _stand_in.do_nothing

# The names by which PyTorch's plain pickles know these.
Generator, TensorBase, _VariableFunctionsClass = tallow.Generator, tallow.Tensor, tallow
for _name in ("_linalg", "_nn", "_special"):
    _pickled.add_module(f"{__name__}.{_name}")


class DispatchKey(enum.Flag):
    AutocastCPU = enum.auto()
    AutocastCUDA = enum.auto()
    AutocastXPU = enum.auto()
    AutocastMPS = enum.auto()


DispatchKeySet = DispatchKey

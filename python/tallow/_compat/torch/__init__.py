"""tallow, under PyTorch's name. Only activation and the launcher make this importable.

A module of torch is tallow's module of the same name, the very same object, unless this folder has
a file for it. Those files add what works only under PyTorch's name. All else that PyTorch has is a
placeholder from `_stand_in`.
"""

import tallow
from tallow import __future__ as __future__
from tallow import _types

from ._stand_in import modules as _modules

_types.package_name = __name__
_modules.install()

from . import _checks, _foreach  # noqa: E402
from .torch_version import TorchVersion  # noqa: E402

__version__ = TorchVersion("2.14.1")

globals().update(_checks.FUNCTIONS, **_foreach.FUNCTIONS)


def get_num_interop_threads() -> int:
    """Operators run one after another, on the thread that calls them."""
    return 1


def _shape_as_tensor(input: tallow.Tensor) -> tallow.Tensor:
    return tallow.tensor(input.shape, dtype=tallow.int64)

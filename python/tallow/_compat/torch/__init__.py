"""tallow, under PyTorch's name. Only `tallow run` and `install_as_torch` put this on the path.

A module of torch is tallow's module of the same name, the very same object, unless this folder has
a file for it. Those files add the private and inert names that libraries such as torchvision read.
"""

from collections.abc import Callable

import tallow
from tallow import __future__ as __future__
from tallow import _lacking, _types

from . import _foreach, _stand_in
from .torch_version import TorchVersion

__version__ = TorchVersion("2.14.1")
__getattr__, __dir__ = _stand_in.extend(__name__)

_stand_in.install_finder()
_types.package_name = __name__
globals().update(_foreach.FUNCTIONS)


def _lacking_dtype(name: str) -> object:
    """Libraries keep tables of all of PyTorch's dtypes. No tensor has one of these.

    An operator that refuses an argument names its type, so that name is the explanation.
    """
    path = f"torch.{name}"
    return type(_lacking.explain(path), (), {"__repr__": lambda self: path})()


complex32, complex64, complex128 = map(_lacking_dtype, ["complex32", "complex64", "complex128"])
qint8, quint8, qint32 = map(_lacking_dtype, ["qint8", "quint8", "qint32"])


def get_num_interop_threads() -> int:
    """Operators run one after another, on the thread that calls them."""
    return 1


set_num_interop_threads = _stand_in.do_nothing


def _check(cond: bool, message: Callable[[], str] | None = None) -> None:
    if not cond:
        raise RuntimeError(message() if message else "a condition that must hold is false")


def _sample_dirichlet(input: tallow.Tensor) -> tallow.Tensor:
    from .distributions import Dirichlet

    return Dirichlet(input).sample()


def _shape_as_tensor(input: tallow.Tensor) -> tallow.Tensor:
    return tallow.tensor(input.shape, dtype=tallow.int64)

"""tallow, under PyTorch's name. Only `tallow run` and `install_as_torch` put this on the path.

A module of torch is tallow's module of the same name, the very same object, unless this folder has
a file for it. Those files add the private and inert names that libraries such as torchvision read.
"""

from collections.abc import Callable

import tallow
from tallow import _lacking, _types

from . import _stand_in
from .torch_version import TorchVersion

__version__ = TorchVersion("2.14.1")
__getattr__, __dir__ = _stand_in.extend(__name__)

_stand_in.install_finder()
_types.package_name = __name__


class _LackingDtype:
    """Libraries keep tables of all of PyTorch's dtypes. No tensor has one of these."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return f"torch.{self._name}"

    def __getattr__(self, attribute: str) -> object:
        raise _lacking.LackingAttribute(_lacking.explain(repr(self)))


uint16, uint32, uint64 = map(_LackingDtype, ["uint16", "uint32", "uint64"])
complex32, complex64, complex128 = map(_LackingDtype, ["complex32", "complex64", "complex128"])
qint8, quint8, qint32 = map(_LackingDtype, ["qint8", "quint8", "qint32"])


def _check(cond: bool, message: Callable[[], str] | None = None) -> None:
    if not cond:
        raise RuntimeError(message() if message else "a condition that must hold is false")


def _sample_dirichlet(input: tallow.Tensor) -> tallow.Tensor:
    from .distributions import Dirichlet

    return Dirichlet(input).sample()


def _shape_as_tensor(input: tallow.Tensor) -> tallow.Tensor:
    return tallow.tensor(input.shape, dtype=tallow.int64)

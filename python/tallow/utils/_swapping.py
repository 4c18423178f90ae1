"""Exchanging what two tensor objects stand for."""

import weakref

from tallow._C import Tensor
from tallow._errors import refuse


def swap_tensors(t1: Tensor, t2: Tensor) -> None:
    """Each object takes the other's values, gradient, history, class and attributes."""
    for name, tensor in (("t1", t1), ("t2", t2)):
        if not isinstance(tensor, Tensor):
            refuse(f"swap_tensors: `{name}`", "a Tensor", tensor)
        if weakref.getweakrefcount(tensor):
            raise RuntimeError(
                f"swap_tensors: {name} has a weak reference or a hook, which cannot follow the swap"
            )
    t1.__class__, t2.__class__ = type(t2), type(t1)
    t1._swap_with(t2)
    t1.__dict__, t2.__dict__ = vars(t2), vars(t1)

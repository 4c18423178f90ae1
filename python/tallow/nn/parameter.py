"""Tensors that a module treats as its own to train."""

from collections.abc import Iterable
from typing import Self

import tallow
from tallow import _C, Tensor

__all__ = ["Parameter"]


class Parameter(Tensor):
    """A leaf over the memory of `data`. Assigning it to a module's attribute registers it."""

    # Results of operators are plain tensors.
    __torch_function__ = _C._disabled_torch_function_impl

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        return cls._make_subclass(cls, tallow.empty(0) if data is None else data, requires_grad)

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


def clear_gradients(tensors: Iterable[Tensor], set_to_none: bool) -> None:
    """Drops each gradient, or else zeroes it in place and cuts it off from its history."""
    for tensor in tensors:
        if set_to_none:
            tensor.grad = None
        elif tensor.grad is not None:
            if tensor.grad.requires_grad:
                tensor.grad = tensor.grad.detach()
            tensor.grad.zero_()

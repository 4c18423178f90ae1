"""Tensors that a module treats as its own to train."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Self, TypeGuard

import tallow
from tallow import _C, Tensor

__all__ = ["Buffer", "Parameter", "UninitializedBuffer", "UninitializedParameter", "is_lazy"]


class Parameter(Tensor):
    """A leaf over the memory of `data`. Assigning it to a module's attribute registers it."""

    # Results of operators are plain tensors.
    __torch_function__ = _C._disabled_torch_function_impl

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        if data is not None and not isinstance(data, Tensor):
            raise TypeError(f"Parameter: data is a Tensor, but got {type(data).__name__}")
        return cls._make_subclass(cls, tallow.empty(0) if data is None else data, requires_grad)

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


class _MarkedAsBuffer(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor) and "_is_buffer" in vars(instance)


class Buffer(Tensor, metaclass=_MarkedAsBuffer):
    """Gives a plain tensor that registers as a buffer when assigned to a module's attribute."""

    persistent: bool

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Any:
        data = tallow.empty(0) if data is None else data
        buffer = data.detach().requires_grad_(data.requires_grad)
        vars(buffer).update(_is_buffer=True, persistent=persistent)
        return buffer


# What a module does to its tensors whatever their shapes.
_NEEDING_NO_SHAPE = frozenset(
    {"to", "cpu", "cuda", "type", "half", "bfloat16", "float", "double", "dim", "size", "numel"}
    | {"is_floating_point", "requires_grad_", "__get__", "__set__"}
)


class UninitializedTensorMixin(Tensor):
    """A placeholder that has a dtype and a device, and refuses arithmetic until it has a shape."""

    cls_to_become: type[Tensor]

    def materialize(
        self,
        shape: Sequence[int],
        device: tallow.device | str | None = None,
        dtype: tallow.dtype | None = None,
    ) -> None:
        """Becomes an ordinary tensor of that shape, whose values are left unset."""
        self.data = tallow.empty(shape, device=device or self.device, dtype=dtype or self.dtype)
        self.__class__ = self.cls_to_become  # type: ignore[assignment]

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func.__name__ not in _NEEDING_NO_SHAPE:
            raise ValueError(
                f"{func.__name__}: got an {cls.__name__}, which has no shape yet; "
                "call its lazy module on an input first"
            )
        return _C._disabled_torch_function_impl(func, types, args, kwargs)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        arguments: tuple[Any, ...] = self.requires_grad, self.device, self.dtype
        state = dict(vars(self))
        if state.pop("_is_buffer", False):
            arguments += (state.pop("persistent"),)
        return type(self), arguments, state or None

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        make, arguments, _ = self.__reduce_ex__(0)
        twin = memo[id(self)] = make(*arguments)
        vars(twin).update(vars(self))
        return twin


class UninitializedParameter(UninitializedTensorMixin, Parameter):
    """A parameter whose shape a lazy module will learn from its first input."""

    cls_to_become = Parameter

    def __new__(
        cls,
        requires_grad: bool = True,
        device: tallow.device | str | None = None,
        dtype: tallow.dtype | None = None,
    ) -> Self:
        return cls._make_subclass(cls, tallow.empty(0, device=device, dtype=dtype), requires_grad)


class UninitializedBuffer(UninitializedTensorMixin):
    """A buffer whose shape a lazy module will learn from its first input."""

    cls_to_become = Tensor

    def __new__(
        cls,
        requires_grad: bool = False,
        device: tallow.device | str | None = None,
        dtype: tallow.dtype | None = None,
        persistent: bool = True,
    ) -> Self:
        buffer = cls._make_subclass(cls, tallow.empty(0, device=device, dtype=dtype), requires_grad)
        vars(buffer).update(_is_buffer=True, persistent=persistent)
        return buffer


def is_lazy(param: object) -> TypeGuard[UninitializedTensorMixin]:
    """Whether it is a parameter or a buffer that has no shape yet."""
    return isinstance(param, UninitializedTensorMixin)


def clear_gradients(tensors: Iterable[Tensor], set_to_none: bool) -> None:
    """Drops each gradient, or else zeroes it in place and cuts it off from its history."""
    for tensor in tensors:
        if set_to_none:
            tensor.grad = None
        elif tensor.grad is not None:
            if tensor.grad.requires_grad:
                tensor.grad = tensor.grad.detach()
            tensor.grad.zero_()

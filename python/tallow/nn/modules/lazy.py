"""Layers that learn some of their sizes from their first input."""

from __future__ import annotations

from typing import Any

from tallow import Tensor, no_grad
from tallow.nn._state import own_state
from tallow.nn.modules.module import Module
from tallow.nn.parameter import is_lazy

__all__ = ["LazyModuleMixin"]


# Pickles from tallow 0.1.0 name these two functions, and PyTorch's the methods that call them.
def _take_shapes_from(module: Module, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
    for name, own in own_state(module).items():
        given = state_dict.get(prefix + name)
        if is_lazy(own) and isinstance(given, Tensor) and not is_lazy(given):
            own.materialize(given.shape)


def _initialize(module: LazyModuleMixin, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    with no_grad():
        module.initialize_parameters(*args, **kwargs)
    if module.has_uninitialized_params():
        raise RuntimeError(
            f"{module._get_name()}.initialize_parameters left a tensor without shape"
        )
    for name in ("_initialize_hook", "_load_hook"):
        vars(module).pop(name).remove()
    if module.cls_to_become is not None:
        module.__class__ = module.cls_to_become  # type: ignore[assignment]


class LazyModuleMixin(Module):
    """The first base of a layer that holds uninitialized parameters or buffers.

    They get their shapes from a state dict, or from `initialize_parameters` at the first call. That
    call also makes the layer a `cls_to_become`.
    """

    cls_to_become: type[Module] | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._load_hook = self._register_load_state_dict_pre_hook(self._lazy_load_hook)
        self._initialize_hook = self.register_forward_pre_hook(
            self._infer_parameters, with_kwargs=True
        )

    def _lazy_load_hook(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        _take_shapes_from(self, state_dict, prefix)

    def _infer_parameters(
        self, module: LazyModuleMixin, args: tuple[Any, ...], kwargs: dict[str, Any] | None = None
    ) -> None:
        _initialize(module, args, kwargs or {})

    def initialize_parameters(self, *args: Any, **kwargs: Any) -> None:
        """Gets the arguments of the first call, and materializes what has no shape yet."""
        raise NotImplementedError(f"{self._get_name()} does not define initialize_parameters")

    def has_uninitialized_params(self) -> bool:
        """Whether one of the layer's own tensors has no shape yet."""
        return any(map(is_lazy, [*self._parameters.values(), *self._buffers.values()]))

    def reset_parameters(self) -> None:
        """Waits until the shapes are known."""
        if not self.has_uninitialized_params():
            super().reset_parameters()  # type: ignore[misc]

    def _tl_materialize(self, **shapes: tuple[int, ...]) -> None:
        """Shapes the tensors of those names, and starts their values, unless they were loaded."""
        if self.has_uninitialized_params():
            for name, shape in shapes.items():
                if is_lazy(tensor := getattr(self, name)):
                    tensor.materialize(shape)
            self.reset_parameters()

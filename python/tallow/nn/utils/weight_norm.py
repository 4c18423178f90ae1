"""Weight normalisation by a hook. `parametrizations.weight_norm` is the newer form."""

from typing import Any, TypeVar

import tallow
from tallow import _C, Tensor
from tallow.nn.modules.module import Module
from tallow.nn.parameter import Parameter
from tallow.nn.utils._weight_hook import parameter_to_replace, settle, take_off

__all__ = ["WeightNorm", "remove_weight_norm", "weight_norm"]

M = TypeVar("M", bound=Module)


class WeightNorm:
    """The hook that `weight_norm` adds."""

    def __init__(self, name: str, dim: int | None) -> None:
        self.name, self.dim = name, -1 if dim is None else dim

    def compute_weight(self, module: Module) -> Tensor:
        """The directions, scaled to the lengths."""
        directions, lengths = (getattr(module, self.name + suffix) for suffix in ("_v", "_g"))
        return _C._weight_norm(directions, lengths, self.dim)

    @staticmethod
    def apply(module: Module, name: str, dim: int | None) -> "WeightNorm":
        """Does the work of `weight_norm`, and returns the hook."""
        hook, weight = (
            WeightNorm(name, dim),
            parameter_to_replace(WeightNorm, module, name).detach(),
        )
        lengths = tallow.norm_except_dim(weight, 2, hook.dim)
        delattr(module, name)
        module.register_parameter(name + "_g", Parameter(lengths))
        module.register_parameter(name + "_v", Parameter(weight))
        hook(module, ())
        module.register_forward_pre_hook(hook)
        return hook

    def remove(self, module: Module) -> None:
        """Puts one parameter back. The hook stays on the module."""
        settle(module, self.name, self.compute_weight(module), "_g", "_v")

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self.name, self.compute_weight(module))


def weight_norm(module: M, name: str = "weight", dim: int | None = 0) -> M:
    """Trains a parameter as the lengths `weight_g` and the directions `weight_v` of its slices.

    The slices lie along `dim`. None, or -1, makes the whole tensor one.
    """
    WeightNorm.apply(module, name, dim)
    return module


def remove_weight_norm(module: M, name: str = "weight") -> M:
    """Makes the weight, as it is now, one parameter again."""
    take_off(WeightNorm, module, name)
    return module

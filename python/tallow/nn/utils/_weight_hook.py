"""What the tools share that recompute a weight before each call of its module."""

from typing import Self

from tallow import Tensor
from tallow.nn.modules.module import Module
from tallow.nn.parameter import Parameter, is_lazy


class WeightHook:
    """A forward pre-hook that sets the plain attribute `name`, in place of a parameter."""

    name: str

    @classmethod
    def _key_on(cls, module: Module, name: str) -> int | None:
        hooks = module._forward_pre_hooks.items()
        return next((k for k, hook in hooks if isinstance(hook, cls) and hook.name == name), None)

    @classmethod
    def _parameter_to_replace(cls, module: Module, name: str) -> Parameter:
        if cls._key_on(module, name) is not None:
            raise RuntimeError(f"'{name}' of {module._get_name()} has a {cls.__name__} already")
        parameter = module.get_parameter(name)
        if is_lazy(parameter):
            raise ValueError(f"'{name}' of {module._get_name()} has no shape yet; call it first")
        return parameter

    @classmethod
    def _taken_off(cls, module: Module, name: str) -> Self:
        key = cls._key_on(module, name)
        if key is None:
            raise ValueError(f"'{name}' of {module._get_name()} has no {cls.__name__}")
        hook = module._forward_pre_hooks.pop(key)
        assert isinstance(hook, cls)
        return hook

    def _settle(self, module: Module, weight: Tensor, *suffixes: str) -> None:
        """Makes `weight` a parameter again, and deletes what it was computed from."""
        for suffix in ("", *suffixes):
            delattr(module, self.name + suffix)
        module.register_parameter(self.name, Parameter(weight.detach()))

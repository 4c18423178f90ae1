"""What the tools share that recompute a weight in a forward pre-hook."""

from typing import Any

from tallow import Tensor
from tallow.nn.modules.module import Module
from tallow.nn.parameter import Parameter, is_lazy


def key_of(kind: type, module: Module, name: str, attribute: str = "name") -> int | None:
    """Of the module's hook of that kind whose `attribute` names the weight."""
    for key, hook in module._forward_pre_hooks.items():
        if isinstance(hook, kind) and getattr(hook, attribute) == name:
            return key
    return None


def parameter_to_replace(kind: type, module: Module, name: str) -> Parameter:
    if key_of(kind, module, name) is not None:
        raise RuntimeError(f"'{name}' of {module._get_name()} has a {kind.__name__} already")
    parameter = module.get_parameter(name)
    if is_lazy(parameter):
        raise ValueError(f"'{name}' of {module._get_name()} has no shape yet; call it first")
    return parameter


def take_off(kind: type, module: Module, name: str, attribute: str = "name") -> Any:
    """Has the hook undo its work, and returns it."""
    key = key_of(kind, module, name, attribute)
    if key is None:
        raise ValueError(f"'{name}' of {module._get_name()} has no {kind.__name__}")
    hook: Any = module._forward_pre_hooks[key]
    hook.remove(module)
    del module._forward_pre_hooks[key]
    return hook


def settle(module: Module, name: str, weight: Tensor, *suffixes: str) -> None:
    """Makes `weight` a parameter again, and deletes what it was computed from."""
    for suffix in ("", *suffixes):
        delattr(module, name + suffix)
    module.register_parameter(name, Parameter(weight.detach()))

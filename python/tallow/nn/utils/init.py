"""Making a module whose values are about to be overwritten."""

import inspect
from typing import Any, TypeVar

import tallow
from tallow.nn.modules.module import Module

_M = TypeVar("_M", bound=Module)


def skip_init(module_cls: type[_M], *args: Any, **kwargs: Any) -> _M:
    """A module whose values are unset, and which has used up no random numbers.

    Its constructor must take `device`. That still runs in full, on the CPU, so no time is saved.
    """
    if not issubclass(module_cls, Module):
        raise RuntimeError(f"skip_init: {module_cls.__name__} is not a subclass of Module")
    if "device" not in inspect.signature(module_cls).parameters:
        raise RuntimeError(f"skip_init: {module_cls.__name__} must take an argument `device`")
    with tallow.random.fork_rng():
        module = module_cls(*args, **{**kwargs, "device": "cpu"})
    return module.to_empty(device=kwargs.get("device", "cpu"))

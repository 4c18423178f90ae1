"""Making a module whose values are about to be overwritten."""

import inspect
from typing import Any, TypeVar

from tallow.nn.modules.module import Module

_M = TypeVar("_M", bound=Module)


def skip_init(module_cls: type[_M], *args: Any, **kwargs: Any) -> _M:
    """A module whose values are unset. Its constructor must take `device`, and gets "meta"."""
    if not issubclass(module_cls, Module):
        raise RuntimeError(f"skip_init: {module_cls.__name__} is not a subclass of Module")
    if "device" not in inspect.signature(module_cls).parameters:
        raise RuntimeError(f"skip_init: {module_cls.__name__} must take an argument `device`")
    module = module_cls(*args, **{**kwargs, "device": "meta"})
    return module.to_empty(device=kwargs.get("device", "cpu"))

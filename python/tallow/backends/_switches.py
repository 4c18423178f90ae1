"""Module attributes that read and write a setting in the core."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from types import ModuleType

from tallow import _C

Switch = tuple[Callable[[], bool], Callable[[bool], None]]


def of_cuda(name: str) -> Switch:
    return lambda: _C._cuda_switch(name), lambda mode: _C._set_cuda_switch(name, mode)


def _as_property(name: str, switch: Switch) -> property:
    def write(module: ModuleType, mode: object) -> None:
        if not isinstance(mode, int):
            raise TypeError(f"{module.__name__}.{name} must be a bool, not {type(mode).__name__}")
        switch[1](bool(mode))

    return property(lambda module: switch[0](), write)


def install(module_name: str, **switches: Switch) -> None:
    """Makes each switch, a getter and a setter, an attribute of the module."""
    properties = {name: _as_property(name, switch) for name, switch in switches.items()}
    sys.modules[module_name].__class__ = type("module", (ModuleType,), properties)


@contextlib.contextmanager
def overridden(module_name: str, **modes: bool) -> Iterator[None]:
    """Sets the module's attributes until the block ends."""
    module = sys.modules[module_name]
    with contextlib.ExitStack() as stack:
        for name, mode in modes.items():
            stack.callback(setattr, module, name, getattr(module, name))
            setattr(module, name, mode)
        yield

"""PyTorch's private addresses, which its plain pickles hold and Python's own unpickler looks up."""

import functools
import sys
from types import ModuleType
from typing import Any


def look_up(home: str, name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(f"module {home!r} has no attribute {name!r}")
    from tallow.serialization._names import find

    try:
        return find(home, name)
    except NotImplementedError:
        raise AttributeError(f"tallow lacks {home}.{name}") from None


def add_module(home: str) -> None:
    sys.modules[home] = ModuleType(home)
    vars(sys.modules[home])["__getattr__"] = functools.partial(look_up, home)

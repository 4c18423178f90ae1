"""Loads the parts of a package on first use, which keeps `import tallow` quick."""

import importlib
import sys
from collections.abc import Callable
from typing import Any


def loader(package: str, homes: dict[str, str]) -> Callable[[str], Any]:
    """A module's __getattr__ for its submodules, and for the names that `homes` puts in them."""

    def load(name: str) -> Any:
        path = f"{package}.{homes.get(name, name)}"
        try:
            module = None if name.startswith("__") else importlib.import_module(path)
        except ModuleNotFoundError as error:
            if error.name != path:
                raise
            module = None
        if module is None:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        value = getattr(module, name) if name in homes else module
        setattr(sys.modules[package], name, value)
        return value

    return load

"""Loads the parts of a package on first use, which keeps `import tallow` quick."""

import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from tallow import _lacking


def import_if_present(path: str) -> ModuleType | None:
    """The module, or None if there is none. A failure inside the module is not hidden."""
    try:
        return importlib.import_module(path)
    except ModuleNotFoundError as error:
        if not f"{path}.".startswith(f"{error.name}."):
            raise
        return None


def loader(package: str, homes: dict[str, str]) -> Callable[[str], Any]:
    """A module's __getattr__ for its submodules, and for the names that `homes` puts in them.

    For a name of PyTorch's that tallow lacks, the error says so.
    """

    def load(name: str) -> Any:
        path = f"{package}.{homes.get(name, name)}"
        module = None if name.startswith("__") else import_if_present(path)
        if module is None:
            value = _lacking.look_up(package, name)
        else:
            value = getattr(module, name) if name in homes else module
        setattr(sys.modules[package], name, value)
        return value

    return load

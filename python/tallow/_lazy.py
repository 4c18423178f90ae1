"""Loads the parts of a package on first use, which keeps `import tallow` quick."""

import functools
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


@functools.cache
def _homes(package: str) -> dict[str, str]:
    """For each name that the module imports under `if TYPE_CHECKING:`, where it is from."""
    import ast

    module: Any = sys.modules[package]
    return {
        alias.name: statement.module
        for block in ast.parse(module.__spec__.loader.get_source(package) or "").body
        if isinstance(block, ast.If) and getattr(block.test, "id", "") == "TYPE_CHECKING"
        for statement in block.body
        if isinstance(statement, ast.ImportFrom) and statement.module
        for alias in statement.names
    }


def loader(package: str) -> Callable[[str], Any]:
    """A module's __getattr__, for its submodules and what it imports under `if TYPE_CHECKING:`.

    For a name of PyTorch's that tallow lacks, the error says so.
    """

    def load(name: str) -> Any:
        value: Any
        if name.startswith("__"):
            value = _lacking.look_up(package, name)
        elif submodule := import_if_present(f"{package}.{name}"):
            value = submodule
        elif home := _homes(package).get(name):
            value = getattr(importlib.import_module(home), name)
        else:
            value = _lacking.look_up(package, name)
        setattr(sys.modules[package], name, value)
        return value

    return load

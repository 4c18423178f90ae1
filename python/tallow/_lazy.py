"""Loads the parts of a package on first use, which keeps `import tallow` quick."""

import functools
import importlib
import itertools
import sys
from collections.abc import Callable
from types import CodeType, ModuleType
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
def _homes(code: CodeType) -> dict[str, str]:
    """For each `from home import name` in a module's code, whether it ran or not, the home.

    The code is read rather than the source, which an installation need not have.
    """
    import dis

    homes, home = {}, ""
    for step, following in itertools.pairwise(
        each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"
    ):
        if step.opname == "IMPORT_NAME":
            home = step.argval
        elif step.opname == "IMPORT_FROM" and following.argval == step.argval:
            homes[step.argval] = home
    return homes


def loader(package: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The calling module's __getattr__ and __dir__.

    They add its submodules, and what it imports under `if TYPE_CHECKING:`. For a name of PyTorch's
    that tallow lacks, the error says so.
    """
    module, code = sys.modules[package], sys._getframe(1).f_code

    def list_names() -> list[str]:
        return sorted({*vars(module), *_homes(code)})

    def is_exported(name: str) -> bool:
        """By `import *`: tallow's own names, bar a submodule that would hide a standard module."""
        home = _homes(code).get(name, "tallow")
        hides = name in sys.stdlib_module_names and _homes(code).get(name) == package
        return home.startswith("tallow") and not (hides or name.startswith("_"))

    def load(name: str) -> Any:
        if name == "__all__":
            return list(filter(is_exported, list_names()))
        value: Any
        if name.startswith("__"):
            value = _lacking.look_up(package, name)
        elif submodule := import_if_present(f"{package}.{name}"):
            value = submodule
        elif home := _homes(code).get(name):
            value = getattr(importlib.import_module(home), name)
        else:
            value = _lacking.look_up(package, name)
        setattr(module, name, value)
        return value

    return load, list_names

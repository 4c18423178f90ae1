"""Finds what a name in a module of torch stands for."""

import functools
import importlib
import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from types import FrameType, ModuleType
from typing import Any

from tallow import Tensor, _lacking

from . import answers, callers, index
from .index import Kind

_FOLDER = os.path.dirname(os.path.dirname(__file__))
_ABSENT = object()

# For each module that has been given PyTorch's names, the __getattr__ that it had before.
_own_getattr: dict[str, Callable[[str], Any] | None] = {}
_placeholders: dict[str, Any] = {}


def twin_of(name: str) -> str:
    return "tallow" + name.removeprefix("torch")


def file_for(name: str) -> ModuleSpec | None:
    """The module's file in _compat. A folder without an __init__.py only holds such files."""
    folder = os.path.join(_FOLDER, *name.split(".")[1:-1])
    if not os.path.isdir(folder):
        return None
    spec = PathFinder.find_spec(name, [folder])
    return spec if spec and spec.origin else None


@functools.cache
def has_file(name: str) -> bool:
    return file_for(name) is not None


@functools.cache
def has_twin(name: str) -> bool:
    """Whether tallow has a module of that name. Imports only the packages around it."""
    twin, parent = twin_of(name), name.rpartition(".")[0]
    if twin in sys.modules:
        return True
    if not has_twin(parent):
        return False
    folders = vars(importlib.import_module(twin_of(parent))).get("__path__", [])
    spec = PathFinder.find_spec(twin, folders)
    return twin in sys.modules or bool(spec and spec.origin)


def _own(module: ModuleType, name: str) -> Any:
    """What the module has without the index."""
    try:
        return object.__getattribute__(module, name)
    except AttributeError:
        own_getattr = _own_getattr.get(module.__name__, vars(module).get("__getattr__"))
    try:
        return own_getattr(name) if own_getattr else _ABSENT
    except AttributeError:
        return _ABSENT


def _in_tallow(path: str) -> Any:
    """What tallow or _compat has at that very address."""
    home, _, name = path.rpartition(".")
    value = _ABSENT
    if home == "torch" or has_file(home):
        value = _own(importlib.import_module(home), name)
    if value is _ABSENT and has_twin(home):
        value = _own(importlib.import_module(twin_of(home)), name)
    return value


def _resolve(path: str) -> Any:
    """tallow's object at any of the addresses that PyTorch's has, or else what stands for it."""
    home, _, name = path.rpartition(".")
    if not home.startswith("torch"):
        return getattr(importlib.import_module(home), name)
    entry = index.entry(home, name)
    assert entry is not None
    if entry.kind is Kind.MODULE:
        return importlib.import_module(entry.addresses[0] if entry.addresses else "torch")
    if entry.kind is Kind.ALIAS:
        return _resolve(entry.addresses[0])
    addresses = [path, *entry.addresses]
    for value in map(_in_tallow, addresses):
        if value is not _ABSENT and not isinstance(value, ModuleType):
            return value
    if path not in _placeholders:
        _placeholders.setdefault(path, _stand_for(addresses, entry))
    return _placeholders[path]


def _stand_for(addresses: list[str], entry: index.Entry) -> Any:
    from . import placeholders

    for address in addresses:
        if (answer := answers.answer_for(address, entry.kind)) is not answers.NO_ANSWER:
            return answer
    home, _, name = addresses[0].rpartition(".")
    if home == "torch" and entry.kind is Kind.OPERATOR and callable(getattr(Tensor, name, None)):
        return getattr(Tensor, name)  # such as torch.zero_
    bases = dict.fromkeys(base for base in map(_resolve, entry.bases) if isinstance(base, type))
    return placeholders.for_entry(addresses[0], entry, list(bases))


@functools.cache
def _indexed(home: str, name: str) -> Any:
    from . import placeholders

    path = f"{home}.{name}"
    if f"{home}.".startswith(("torch.ops.", "torch.classes.")):
        return placeholders.make(path, is_operator=True)
    if (entry := index.entry(home, name)) is None:
        return importlib.import_module(path) if path in index.modules() else _ABSENT
    value = _resolve(path)
    if entry.kind is Kind.ALIAS and isinstance(value, placeholders.Placeholder):
        # Each address of a function has its own, so that errors have the program's spelling.
        original = index.entry(*entry.addresses[0].rpartition(".")[::2])
        if original and original.kind in (Kind.FUNCTION, Kind.OPERATOR):
            return placeholders.make(path, is_operator=original.kind is Kind.OPERATOR)
    return value


def _for_caller(home: str, name: str, caller: FrameType) -> Any:
    """hasattr says no to a function or value that would fail, so that programs do without it."""
    from . import placeholders

    path, value = f"{home}.{name}", _indexed(home, name)
    if value is _ABSENT:
        raise AttributeError(f"module {home!r} has no attribute {name!r}")
    if isinstance(value, placeholders.Placeholder) and callers.is_probing(caller):
        raise _lacking.LackingAttribute(placeholders.explain(path))
    return value


def _classes_in(home: str) -> list[str]:
    entries = ((name, index.entry(home, name)) for name in index.exports(home))
    return [name for name, entry in entries if entry and entry.kind is Kind.CLASS]


def complete(module: ModuleType, home: str) -> None:
    """Gives a module what PyTorch's module `home` has besides.

    The module is tallow's own, or a file in _compat, or else empty. Placeholders stay out of the
    dir() of one that works, since libraries register all that they find there.
    """
    if module.__name__ in _own_getattr:
        return
    own_getattr = _own_getattr[module.__name__] = vars(module).get("__getattr__")
    is_tallows = module.__name__ != home
    own_exports = vars(module).pop("__all__", None)
    extends_twin = not is_tallows and has_twin(home)
    indexed: set[str] = set()  # libraries ask for some of these in every forward pass

    def twin() -> ModuleType:
        return importlib.import_module(twin_of(home))

    def list_names() -> list[str]:
        others = dir(twin()) if extends_twin else index.names(home)
        return sorted({*vars(module), *others})

    def list_exports() -> list[str]:
        if not (is_tallows or extends_twin):
            return sorted(
                {*index.exports(home), *(each for each in vars(module) if each[0] != "_")}
            )
        exported = own_exports or _own(twin(), "__all__")
        if exported is _ABSENT:
            exported = [each for each in dir(twin()) if each[0] != "_"]
        return sorted({*exported, *_classes_in(home)})

    def look_up(name: str) -> Any:
        caller, path = sys._getframe(1), f"{home}.{name}"
        if name == "__path__" and index.children(home):
            return []
        if name == "__all__" and not callers.is_tallow(caller):
            return list_exports()
        if name == "__all__" and own_exports:
            return own_exports
        if path == "torch.__config__":
            return importlib.import_module(path)
        if name.startswith("__") or (is_tallows and callers.is_tallow(caller)):
            if own_getattr:
                return own_getattr(name)
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        if name in indexed:
            return _for_caller(home, name, caller)
        if has_file(path):
            return importlib.import_module(path)
        if (value := _in_tallow(path)) is _ABSENT:
            if _indexed(home, name) is not _ABSENT:
                indexed.add(name)
            return _for_caller(home, name, caller)
        if not is_tallows:
            setattr(module, name, value)
        return value

    vars(module)["__getattr__"] = look_up
    if not is_tallows:
        vars(module)["__dir__"] = list_names

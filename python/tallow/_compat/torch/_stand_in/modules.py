"""Imports the modules of torch: from _compat, from tallow, or from the index."""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from tallow import _lacking

from . import index, names


def _home_of(twin: str) -> str | None:
    """The name under which programs get this very module of tallow's, if PyTorch has that name."""
    home = "torch" + twin.removeprefix("tallow")
    is_shared = twin.startswith("tallow.") and home in index.modules() and not names.has_file(home)
    return home if is_shared else None


def _completing(spec: ModuleSpec, home: str) -> ModuleSpec:
    """Has the module completed once its code has run. It keeps its loader, which has its source."""
    loader: Any = spec.loader
    run = loader.exec_module

    def exec_module(module: ModuleType) -> None:
        run(module)
        names.complete(module, home)
        if module.__name__ == home:
            _enter_lacking_children(home)

    loader.exec_module = exec_module
    return spec


def _enter_hidden_children(name: str) -> None:
    """Importing a submodule binds it in its parent, over a function such as nn.utils.weight_norm.

    That does not happen to one that is in sys.modules already.
    """
    twin = names.twin_of(name)
    for loaded, submodule in list(sys.modules.items()):
        if loaded.startswith(f"{twin}.") and (home := _home_of(loaded)):
            sys.modules.setdefault(home, submodule)
            _enter_lacking_children(home)
    _enter_lacking_children(name)


def _enter_lacking_children(name: str) -> None:
    for child in index.children(name):
        path = f"{name}.{child}"
        if index.entry(name, child) and path not in sys.modules and not names.has_twin(path):
            sys.modules[path] = ModuleType(path)
            sys.modules[path].__spec__ = _spec_for(path)
            _fill(sys.modules[path])


def _fill(module: ModuleType) -> None:
    module.__doc__ = _lacking.explain(module.__name__)
    names.complete(module, module.__name__)
    _enter_lacking_children(module.__name__)


def _spec_for(name: str) -> ModuleSpec:
    loader: Any = _Loader()
    return ModuleSpec(name, loader, is_package=bool(index.children(name)))


class _Loader:
    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        if names.has_twin(name):
            sys.modules[name] = importlib.import_module(names.twin_of(name))
            _enter_hidden_children(name)
        else:
            _fill(module)


class Finder:
    """Imports torch.x as tallow.x, so that each class and each setting exists once."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.startswith("tallow.") and (home := _home_of(name)):
            spec = PathFinder.find_spec(name, path)
            return spec and _completing(spec, home)
        if not name.startswith("torch.") or name.startswith(f"{__package__}."):
            return None
        if spec := names.file_for(name):
            return _completing(spec, name)
        if name in index.modules() or names.has_twin(name):
            return _spec_for(name)
        return None


def install() -> None:
    sys.meta_path.insert(0, Finder())
    names.complete(sys.modules["torch"], "torch")
    for name, module in list(sys.modules.items()):
        if home := _home_of(name):
            names.complete(module, home)

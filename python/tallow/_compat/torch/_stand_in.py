"""Resolves the modules of torch, and the names in them, to tallow's."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from tallow import _lacking, _lazy


def twin_of(name: str) -> str:
    return "tallow" + name.removeprefix("torch")


def find_in_this_folder(name: str) -> ModuleSpec | None:
    """A subfolder without an __init__.py only adds modules to a package of tallow's."""
    folder = os.path.join(os.path.dirname(__file__), *name.split(".")[1:-1])
    spec = PathFinder.find_spec(name, [folder])
    return spec if spec and spec.origin else None


class Finder:
    """Imports torch.x as tallow.x, so that each class and each setting exists once."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith("torch."):
            return None
        if spec := find_in_this_folder(name):
            return spec
        try:
            is_present = importlib.util.find_spec(twin_of(name)) is not None
        except ModuleNotFoundError:
            is_present = False
        except ValueError:  # It is loaded, and was made without a spec.
            is_present = True
        if is_present:
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        if _lacking.feature_of(name):
            raise ModuleNotFoundError(_lacking.explain(name), name=name)
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name, twin = module.__name__, twin_of(module.__name__)
        sys.modules[name] = importlib.import_module(twin)
        # Importing a submodule a second time would bind it in its parent again, over a function of
        # the same name such as nn.utils.weight_norm.
        for loaded, submodule in list(sys.modules.items()):
            if loaded.startswith(f"{twin}."):
                sys.modules.setdefault(name + loaded.removeprefix(twin), submodule)


def install_finder() -> None:
    sys.meta_path.insert(0, Finder())


def extend(name: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The __getattr__ and __dir__ by which a module here also has all that its twin has."""
    module, twin = sys.modules[name], _lazy.import_if_present(twin_of(name))

    def list_names() -> list[str]:
        return sorted({*vars(module), *(dir(twin) if twin else ())})

    def look_up(attribute: str) -> Any:
        if attribute == "__all__":
            exported = getattr(twin, "__all__", dir(twin)) if twin else ()
            return sorted(each for each in {*vars(module), *exported} if not each.startswith("_"))
        if attribute.startswith("__"):
            raise AttributeError(f"module {name!r} has no attribute {attribute!r}")
        if find_in_this_folder(f"{name}.{attribute}"):
            return importlib.import_module(f"{name}.{attribute}")
        value = getattr(twin, attribute) if twin else _lacking.look_up(name, attribute)
        setattr(module, attribute, value)
        return value

    return look_up, list_names


def do_nothing(*args: object, **kwargs: object) -> None:
    """Takes a registration that only a compiler, an exporter or PyTorch's dispatcher would use."""


def unchanged(target: Any) -> Any:
    return target


def inert_decorator(*args: object, **kwargs: object) -> Callable[[Any], Any]:
    return unchanged

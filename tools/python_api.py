"""The package's public names, each with its parameters and their defaults."""

import ast
import enum
import importlib
import inspect
import operator
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

# Programs get these from tallow, so how they are constructed is not public.
MADE_BY_TALLOW = {
    *("BackwardFuture", "FunctionCtx", "ProcessContext", "ProcessGroup", "Work"),
    *("dtype", "layout", "memory_format"),
}

# The special methods that a program reaches through syntax or a built-in function.
SPECIAL_METHODS = {
    f"__{prefix}{name}__"
    for name in (*operator.__all__, "and", "or", "len", "iter", "reversed", "enter", "exit")
    + ("bool", "int", "float", "array", "dlpack", "dlpack_device", "torch_function")
    for prefix in ("", "r")
}


def public_modules(package: Path) -> Iterator[ModuleType]:
    yield importlib.import_module(package.name)
    # In a build, the package's folders are links, which rglob() does not follow.
    for entry in sorted(package.iterdir()):
        for source in sorted(entry.rglob("*.py")) if entry.is_dir() else [entry]:
            parts = source.relative_to(package.parent).with_suffix("").parts
            name = ".".join(parts).removesuffix(".__init__")
            if source.suffix == ".py" and "._" not in name and name != package.name:
                yield importlib.import_module(name)


def names_in(module: ModuleType) -> set[str]:
    """Its __all__, or as for a type checker: what it defines, or imports with `*` or `x as x`."""
    if "__all__" in vars(module):
        return set(module.__all__)
    borrowed: set[str] = set()
    exported: set[str] = set()
    for node in ast.walk(ast.parse(inspect.getsource(module))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                name = alias.asname or alias.name.partition(".")[0]
                (exported if alias.asname == alias.name else borrowed).add(name)
    return {name for name in (vars(module).keys() - borrowed) | exported if name[0] != "_"}


def is_ours(value: object) -> bool:
    home = getattr(value, "__objclass__", value)
    return (getattr(home, "__module__", None) or "").startswith("tallow")


class Default(str):
    """A default value as it is recorded, which must not depend on an address or on Python."""

    def __new__(cls, value: Any) -> "Default":
        if type(value) is tuple:
            value = tuple(map(cls, value))
        has_name = inspect.ismodule(value) or inspect.isroutine(value)
        return super().__new__(cls, value.__name__ if has_name else repr(value))

    __repr__ = str.__str__


def parameters_of(function: Any) -> str:
    parameters = [
        each.replace(
            annotation=each.empty,
            default=each.empty if each.default is each.empty else Default(each.default),
        )
        for each in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(parameters))


def constructor_of(cls: type) -> Any:
    """Versions of inspect.signature() choose differently among these three."""
    if cls.__name__ in MADE_BY_TALLOW or issubclass(cls, enum.Enum):
        return None
    if inspect.isfunction(type(cls).__call__):
        return cls.__call__
    members = (vars(base).get(name) for base in cls.__mro__ for name in ("__init__", "__new__"))
    found = next(getattr(each, "__func__", each) for each in members if each)
    return found.__get__(cls) if inspect.isfunction(found) else None


def signatures_of(value: Any) -> list[str]:
    """One for each overload; [""] for what has none, or is not tallow's to keep."""
    if isinstance(value, type):
        constructor = constructor_of(value) if is_ours(value) else None
        return [parameters_of(constructor) if constructor else ""]
    if not inspect.isroutine(value) or not is_ours(value):
        return [""]
    if inspect.isfunction(value) or inspect.ismethod(value):
        return [parameters_of(value)]
    if text := getattr(value, "__text_signature__", None):
        return ["" if value.__name__ in SPECIAL_METHODS else text.replace("$self, /", "self")]
    lines = (value.__doc__ or "").splitlines()
    overloads = [line for line in lines if line.startswith(f"{value.__name__}(")]
    return [line.removeprefix(value.__name__) for line in overloads if line.endswith(")")] or [""]


def members_of(cls: type, public_classes: dict[type, str]) -> Iterator[str]:
    """The public members, less those that another public class gives it with the same signature."""
    bases = [base for base in cls.__mro__[1:] if base in public_classes]
    for name in {name for base in cls.__mro__ if is_ours(base) for name in vars(base)}:
        if (name[0] != "_" or name in SPECIAL_METHODS) and hasattr(cls, name):
            inherited = [signatures_of(getattr(b, name)) for b in bases if hasattr(b, name)]
            if signatures_of(getattr(cls, name)) not in inherited[:1]:
                yield name


def public_objects(package: Path) -> dict[str, Any]:
    """By dotted name, modules aside. A class's members come once, under its shortest name."""
    objects = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in public_modules(package)
        for name in names_in(module)
    }
    classes: dict[type, str] = {}
    for path in sorted(objects, key=lambda path: (path.count("."), path)):
        # A private class may stand in for an optional package, which would change the list.
        if isinstance(objects[path], type) and objects[path].__name__[0] == "_":
            objects[path] = None
        elif isinstance(objects[path], type):
            classes.setdefault(objects[path], path)
    return objects | {
        f"{path}.{name}": getattr(cls, name)
        for cls, path in classes.items()
        for name in members_of(cls, classes)
    }


def python_api(package: Path) -> list[str]:
    lines = [module.__name__ for module in public_modules(package)]
    for path, value in public_objects(package).items():
        lines += [path + signature for signature in signatures_of(value)]
    return lines

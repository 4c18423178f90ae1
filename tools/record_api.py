"""Writes the public names of a build, in C and in Python, to the lists in tests/api."""

import argparse
import ast
import importlib
import inspect
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType


def exported_symbols(library: Path) -> list[str]:
    command = ["nm", "--dynamic", "--defined-only", "--format=just-symbols", str(library)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split()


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
    if hasattr(module, "__all__"):
        return set(module.__all__)
    borrowed: set[str] = set()
    exported: set[str] = set()
    for node in ast.walk(ast.parse(inspect.getsource(module))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                name = alias.asname or alias.name.partition(".")[0]
                (exported if alias.asname == alias.name else borrowed).add(name)
    return {name for name in (vars(module).keys() - borrowed) | exported if name[0] != "_"}


def members_of(cls: type, public_classes: dict[type, str]) -> set[str]:
    """The public members, less those that it inherits from another public class."""
    listed = {b for base in cls.__mro__[1:] if base in public_classes for b in base.__mro__}
    own = [b for b in cls.__mro__ if b.__module__.startswith("tallow") and b not in listed]
    names = {name for base in own for name in vars(base) if name[0] != "_"}
    return {
        name for name in names if hasattr(cls, name) and not any(name in vars(b) for b in listed)
    }


def python_names(package: Path) -> list[str]:
    """A class's members are listed once, under its shortest name."""
    modules = list(public_modules(package))
    objects = {f"{m.__name__}.{name}": getattr(m, name) for m in modules for name in names_in(m)}
    classes: dict[type, str] = {}
    for path in sorted(objects, key=lambda path: (path.count("."), path)):
        # A private class may stand in for an optional package, which would change the list.
        if isinstance(objects[path], type) and objects[path].__name__[0] != "_":
            classes.setdefault(objects[path], path)
    members = [
        f"{path}.{name}" for cls, path in classes.items() for name in members_of(cls, classes)
    ]
    return [*(module.__name__ for module in modules), *objects, *members]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build with both libraries and the package")
    parser.add_argument("lists", type=Path, help="the folder to write into")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    sys.path.insert(0, str(build / "python"))
    lists = {
        "libtallow.txt": exported_symbols(build / "libtallow.so"),
        "libtallow-io.txt": exported_symbols(build / "libtallow-io.so"),
        "python.txt": python_names(build / "python" / "tallow"),
    }
    for file, names in lists.items():
        (arguments.lists / file).write_text("".join(f"{name}\n" for name in sorted(set(names))))


if __name__ == "__main__":
    main()

"""Writes the index of PyTorch's names, from which tallow's stand-in makes its placeholders.

    python tools/index_pytorch.py python/tallow/_compat/torch/_stand_in/index.txt.gz

Run it with the real PyTorch, and with tensorboard, onnx and onnxscript, which some modules import.
It records names and kinds, and no values, code or text.
python/tallow/_compat/torch/_stand_in/index.py describes the format.
"""

import argparse
import contextlib
import gzip
import importlib
import inspect
import pkgutil
import re
import sys
import typing
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

# Tests, examples, programs and bundled copies of other packages.
SKIPPED = re.compile(
    r"\.(__main__|testing\._internal|_vendor|examples?|_examples|serialized_patterns|artifacts"
    r"|_export\.db|utils\.(benchmark\.op_fuzzers|hipify\.\w+|model_dump)|_numpy|_native"
    r"|_inductor\.(codegen|kernel|fx_passes|template_heuristics|autoheuristic|analysis)\.\w+"
    r"|_dynamo\.(polyfills|repro|variables)\.\w+)(\.|$)"
)

# Of the insides of the compilers, only a module's own names and the extension's are recorded.
INTERNAL = re.compile(
    r"torch\.(_dynamo|_inductor|_export|_higher_order_ops|_refs|_prims|_decomp|_lazy"
    r"|_functorch\._\w+|utils\._sympy|onnx\._internal|fx\.passes|ao\.(ns|pruning)"
    r"|distributed\.(tensor\._ops|_shard\.\w+\._ops|_pycute|flight_recorder))\."
)

# Programs take a name from any module that happens to import it. In these trees, that is recorded
# only for classes, public names, and a package's imports.
LARGE = re.compile(
    r"torch\.(_(?!C\b|functorch|jit_internal|utils|tensor\b)|(ao|distributed|export|fx|onnx)\.)"
)

OPERATOR_MODULES = re.compile(
    r"torch(\.(nn\.functional|linalg|special|fft|signal\.windows|sparse|nested|masked|_VF))?"
)
BORROWED_FROM = ("builtins", "collections", "collections.abc", "typing")
PROTOCOLS = ("__init__", "__call__", "__enter__", "__exit__", "__iter__", "__len__", "__getitem__")
UNOFFERED = {"TYPE_CHECKING", "annotations", "log", "logger"}
MOST_MEMBERS = 100  # only the tensor classes have more
PLAIN = (type(None), bool, int, float, str, bytes, tuple, frozenset)


class Address(NamedTuple):
    module: str
    name: str

    def __str__(self) -> str:
        return f"{self.module}.{self.name}"


def import_all(package: ModuleType) -> None:
    for found in pkgutil.iter_modules(vars(package).get("__path__", []), f"{package.__name__}."):
        if not SKIPPED.search(found.name):
            # Some modules need packages that PyTorch does not require.
            with contextlib.suppress(Exception, SystemExit):
                import_all(importlib.import_module(found.name))
            if found.name not in sys.modules:
                sys.modules[found.name] = ModuleType(found.name)


def names_in(module: ModuleType) -> Iterator[tuple[str, Any]]:
    """Some modules wrap another object, and list its names nowhere."""
    if module.__name__ in ("torch.ops", "torch.classes"):  # these have any name
        return
    wrapped = [vars(module)[key] for key in ("m", "vf") if key in vars(module)]
    names = {*vars(module), *dir(module), *(name for each in wrapped for name in dir(each))}
    settings = vars(module).get("_config")
    names.update(exports_of(module))
    if isinstance(settings, dict):
        names.update(key.partition(".")[0] for key in settings)
    if type(module) is not ModuleType:
        names.update(name for name in dir(type(module)) if name[0] != "_")
    for name in sorted(names - UNOFFERED):
        if name.isidentifier() and not name.startswith("__"):
            with contextlib.suppress(Exception):
                yield name, getattr(module, name)


def attribute(value: Any, name: str) -> Any:
    """None for any failure: some of PyTorch's objects answer by starting CUDA."""
    try:
        return getattr(value, name)
    except Exception:
        return None


def exports_of(module: ModuleType) -> list[str]:
    listed = attribute(module, "__all__")
    return list(listed) if isinstance(listed, list | tuple) else []


def home_of(value: Any) -> str:
    home = value.__name__ if inspect.ismodule(value) else attribute(value, "__module__")
    return home if isinstance(home, str) else ""


def is_indexed(module: ModuleType) -> bool:
    name = module.__name__
    return name in sys.modules and name.split(".")[0] == "torch" and not SKIPPED.search(name)


def is_definition(value: Any) -> bool:
    return inspect.isclass(value) or inspect.isroutine(value)


def is_offered(address: Address, value: Any) -> bool:
    """Whether the module means to offer the name, and does not merely use it."""
    module = sys.modules[address.module]
    if home_of(value) == address.module or address.name in exports_of(module):
        return True
    home = home_of(value)
    if inspect.isbuiltin(value) and OPERATOR_MODULES.fullmatch(address.module):
        return True
    if inspect.ismethod(value) and value.__self__ is module:
        return True
    if "__path__" in vars(module):
        return not home or home.startswith(f"{address.module}.") or "._" in home
    return "._" in home and home.endswith(address.module[address.module.rindex(".") :])


def is_recorded(address: Address, value: Any) -> bool:
    if inspect.ismodule(value) and sys.modules.get(str(address)) is value:
        return False
    if inspect.ismodule(value):
        is_small = not (INTERNAL.match(address.module) or LARGE.match(address.module))
        return is_indexed(value) and (is_small or "__path__" in vars(sys.modules[address.module]))
    is_package = "__path__" in vars(sys.modules[address.module])
    is_pytorchs = home_of(value).startswith("torch") or not home_of(value)
    is_own = is_offered(address, value) or not (is_definition(value) or borrowed_address(value))
    if INTERNAL.match(address.module):
        return is_own or (is_package and is_pytorchs) or home_of(value).startswith("torch._C")
    if LARGE.match(address.module):
        is_public = "._" not in address.module and address.name[0] != "_"
        return is_own or (is_pytorchs and (is_package or is_public or inspect.isclass(value)))
    return is_own or is_pytorchs or borrowed_address(value) is not None


def borrowed_address(value: Any) -> Address | None:
    """Where the standard library has it."""
    name = attribute(value, "__name__")
    for module in BORROWED_FROM if isinstance(name, str) and not inspect.ismodule(value) else ():
        if vars(sys.modules[module]).get(name) is value:
            return Address(module, str(name))
    return None


class Index:
    def __init__(self, modules: dict[str, ModuleType]) -> None:
        self.entries = {
            name: {
                key: value
                for key, value in names_in(module)
                if is_recorded(Address(name, key), value)
            }
            for name, module in modules.items()
        }
        self.addresses: dict[int, list[Address]] = defaultdict(list)
        for module, entries in self.entries.items():
            for name, value in entries.items():
                if type(value) not in PLAIN and not inspect.ismodule(value):
                    self.addresses[id(value)].append(Address(module, name))
        for found in self.addresses.values():
            found.sort(key=self.rank)

    def rank(self, address: Address) -> tuple[Any, ...]:
        """The address that a program is likeliest to write comes first."""
        value, path = self.entries[address.module][address.name], str(address)
        is_renamed = attribute(value, "__name__") != address.name
        offered = is_offered(address, value)
        is_around = f"{home_of(value)}.".startswith(f"{address.module}.")
        return (
            not offered,
            "._" in path,
            not is_around,
            path.count("."),
            is_renamed,
            len(path),
            path,
        )

    def bases_of(self, cls: type) -> Iterator[Address]:
        """The nearest ancestors that the index or the built-ins have."""
        for base in cls.__bases__:
            if id(base) in self.addresses and not borrowed_address(base):
                yield self.addresses[id(base)][0]
            elif issubclass(base, BaseException) and base.__module__ == "builtins":
                yield Address("builtins", base.__name__)
            elif base is type:
                yield Address("builtins", "type")
            else:
                yield from self.bases_of(base)

    def fields(self, address: Address, value: Any) -> list[str]:
        def short(addresses: typing.Iterable[Address]) -> str:
            paths = (f"{m}.{n if n != address.name else ''}" for m, n in dict.fromkeys(addresses))
            return ",".join(path.removeprefix("torch") for path in paths)

        if inspect.ismodule(value):
            return ["m", value.__name__.removeprefix("torch")]
        first, *others = self.addresses.get(id(value), [address])
        if (home := borrowed_address(value) or first) != address:
            return ["=", short([home])]
        offers = short(each for each in others if is_offered(each, value))
        if isinstance(value, typing.TypeVar):
            return ["t"]
        if not inspect.isclass(value):
            is_operator = OPERATOR_MODULES.fullmatch(address.module) and address.name[0] != "_"
            is_function = callable(value) and not home_of(value).startswith("typing")
            return ["v" if not is_function else "o" if is_operator else "f", offers]
        if isinstance(choices := attribute(value, "__members__"), Mapping):
            return ["e", offers, "", ",".join(name for name in choices if name.isidentifier())]
        bases = short(self.bases_of(value))
        if issubclass(value, BaseException):
            return ["x", offers, bases]
        members = [name for name in PROTOCOLS if name in vars(value)]
        if getattr(value, "_is_protocol", False):
            members = []
        elif not INTERNAL.match(address.module) and len(vars(value)) <= MOST_MEMBERS:
            members += sorted(
                name for name in vars(value) if name.isidentifier() and name[0] != "_"
            )
        return ["c", offers, bases, ",".join(members)]

    def line(self, module: str) -> str:
        exported = exports_of(sys.modules[module])
        words = (
            ":".join([name + "*" * (name in exported), *self.fields(Address(module, name), value)])
            for name, value in self.entries[module].items()
        )
        return " ".join([module, *(word.rstrip(":") for word in words)])


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes the index of PyTorch's names.")
    parser.add_argument("output", type=Path)
    output = parser.parse_args().output
    torch = importlib.import_module("torch")
    if "tallow" in sys.modules:
        parser.error("this torch is tallow's stand-in; the index is made from the real PyTorch")
    warnings.showwarning = lambda *args, **kwargs: None  # PyTorch sets filters of its own
    import_all(torch)
    modules = {
        name: module
        for name, module in sorted(sys.modules.items())
        if re.fullmatch(r"torch(\.\w+)*", name) and not SKIPPED.search(name)
        if inspect.ismodule(module)
    }
    index = Index(modules)
    heading = f"# The names in PyTorch {torch.__version__}. Written by tools/index_pytorch.py."
    text = "\n".join([heading, *map(index.line, modules), ""])
    output.write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    main()

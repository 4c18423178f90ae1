"""Reads index.txt.gz, which tools/index_pytorch.py writes.

A line is a module and its entries, with spaces between. An entry is
`name:kind:addresses:bases:members`, less the empty fields at its end. A name in the module's
`__all__` ends in `*`. An address leaves out a leading "torch", and its last name if that is the
entry's. An object is described once, at the address that programs are likeliest to write.
"""

import enum
import functools
import os
import zlib
from typing import NamedTuple


class Kind(enum.Enum):
    ALIAS = "="  # described at its one address
    MODULE = "m"  # another module, which its one address names
    CLASS = "c"
    ENUM = "e"
    EXCEPTION = "x"
    FUNCTION = "f"
    OPERATOR = "o"
    TYPE_VARIABLE = "t"
    VALUE = "v"


class Entry(NamedTuple):
    kind: Kind
    addresses: list[str]
    bases: list[str]
    members: list[str]


@functools.cache
def modules() -> dict[str, str]:
    """Each module's line, which is taken apart only when it is needed."""
    with open(os.path.join(os.path.dirname(__file__), "index.txt.gz"), "rb") as file:
        _heading, *lines = zlib.decompress(file.read(), wbits=31).decode().splitlines()
    return dict(line.partition(" ")[::2] for line in lines)


@functools.cache
def _words(module: str) -> dict[str, str]:
    words = modules().get(module, "").split()
    return {word.partition(":")[0].removesuffix("*"): word for word in words}


@functools.cache
def _families() -> dict[str, list[str]]:
    families: dict[str, list[str]] = {}
    for module in modules():
        parent, _, child = module.rpartition(".")
        families.setdefault(parent, []).append(child)
    return families


def children(module: str) -> list[str]:
    return _families().get(module, [])


def names(module: str) -> list[str]:
    return list(_words(module))


def exports(module: str) -> list[str]:
    """What `import *` gives."""
    listed = [name for name, word in _words(module).items() if word[len(name)] == "*"]
    return listed or [name for name in _words(module) if name[0] != "_"]


def entry(module: str, name: str) -> Entry | None:
    if (word := _words(module).get(name)) is None:
        return None

    def spelled_out(field: str) -> list[str]:
        paths = filter(None, field.split(","))
        return ["torch" * (path[0] == ".") + path + name * (path[-1] == ".") for path in paths]

    kind, addresses, bases, members = [*word.split(":"), "", "", ""][1:5]
    listed = members.split(",") if members else []
    return Entry(Kind(kind), spelled_out(addresses), spelled_out(bases), listed)

"""Nested arguments and results."""

import copy
import dataclasses
import functools
from collections.abc import Callable, MutableMapping
from typing import Any

from tallow._C import Size


@functools.lru_cache(maxsize=256)
def _is_leaf(kind: type) -> bool:
    is_container = issubclass(kind, list | tuple | slice | MutableMapping)
    return not is_container and not dataclasses.is_dataclass(kind)


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same containers, with `function` applied to each leaf. A Size becomes a tuple."""
    kind: Any = type(tree)
    if _is_leaf(kind):
        return function(tree)
    if kind is dict:
        return {key: mapped(function, item) for key, item in tree.items()}
    if isinstance(tree, list | tuple):
        items = [mapped(function, item) for item in tree]
        if hasattr(tree, "_fields"):
            return kind(*items)
        return tuple(items) if kind is Size else kind(items)
    if kind is slice:
        return slice(*(function(bound) for bound in (tree.start, tree.stop, tree.step)))
    if isinstance(tree, MutableMapping):
        twin = copy.copy(tree)
        for key, item in tree.items():
            twin[key] = mapped(function, item)
        return twin
    twin = copy.copy(tree)
    for field in dataclasses.fields(tree):
        object.__setattr__(twin, field.name, mapped(function, getattr(tree, field.name)))
    return twin


def leaves(tree: Any, kind: Any = object) -> list[Any]:
    """Those of one class, in order."""
    found: list[Any] = []
    mapped(found.append, tree)
    return [leaf for leaf in found if isinstance(leaf, kind)]


def replaced(tree: Any, kind: type, items: list[Any]) -> Any:
    """With `items` in place of the leaves of one class."""
    remaining = iter(items)
    return mapped(lambda leaf: next(remaining) if isinstance(leaf, kind) else leaf, tree)

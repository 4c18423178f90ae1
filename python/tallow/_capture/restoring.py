"""A check runs the model again, and should leave no sign of that."""

from __future__ import annotations

import collections
import random
import sys
from collections.abc import Container, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import tallow
from tallow import Tensor
from tallow._capture.tracer import state_of
from tallow.nn import Module, Parameter

_CONTAINERS = (dict, list, set, collections.deque)


@contextmanager
def keeping_random_state() -> Iterator[None]:
    with ExitStack() as undo:
        undo.callback(tallow.set_rng_state, tallow.get_rng_state())
        undo.callback(random.setstate, random.getstate())
        if tallow.cuda.is_initialized():
            undo.callback(tallow.cuda.set_rng_state_all, tallow.cuda.get_rng_state_all())
        if numpy := sys.modules.get("numpy.random"):
            undo.callback(numpy.set_state, numpy.get_state(legacy=False))
        yield


def _items(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


@contextmanager
def keeping_attributes(module: Module | None) -> Iterator[None]:
    """Those of its submodules too, and the items of the lists, dicts and sets among them."""
    tables = [vars(each) for each in module.modules()] if module is not None else []
    held = [x for table in tables for x in table.values() if isinstance(x, _CONTAINERS)]
    copies = [(each, _items(each)) for each in (*tables, *held)]
    try:
        yield
    finally:
        for container, old in copies:
            if [*map(id, _items(container))] != [*map(id, old)]:
                _refill(container, old)


def attributes_of(module: Module | None) -> dict[str, list[Any]]:
    """By path, each with its items if it is a container."""
    found: dict[str, list[Any]] = {}
    for path, each in module.named_modules() if module is not None else ():
        members = vars(each) | each._buffers | each._parameters
        for name in members.keys() - {"_buffers", "_parameters"}:
            member = members[name]
            items = _items(member) if isinstance(member, _CONTAINERS) else []
            found[f"{path}.{name}".removeprefix(".")] = [member, *items]
    return found


def changed_since(old: dict[str, list[Any]], module: Module | None) -> list[str]:
    new = attributes_of(module).items()
    return sorted(k for k, items in new if [*map(id, items)] != [*map(id, old.get(k, ()))])


def _refill(container: Any, items: list[Any]) -> None:
    if isinstance(container, dict):  # never empty meanwhile, since another thread may be using it
        old = dict(zip(items, items[len(items) // 2 :], strict=False))
        for key in container.keys() - old.keys():
            del container[key]
        for key, item in old.items():
            container[key] = item
    else:
        container.clear()
        container.update(items) if isinstance(container, set) else container.extend(items)


@contextmanager
def keeping_state(module: Module | None, written: Container[str] = ()) -> Iterator[None]:
    """All of the above, and the contents of its tensors: of parameters, only those `written`."""
    named = state_of(module) if module is not None else ()
    tensors = [x for name, x in named if name in written or not isinstance(x, Parameter)]
    copies = [(each, Tensor.detach(each).clone()) for each in tensors if not each.is_meta]
    try:
        with keeping_attributes(module), keeping_random_state():
            yield
    finally:
        for tensor, copy in copies:
            if (tensor.shape, tensor.dtype) != (copy.shape, copy.dtype):
                tensor.data = copy
            elif not (tensor.eq(copy) | (tensor.isnan() & copy.isnan())).all():
                tensor.data.copy_(copy)

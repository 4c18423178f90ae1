"""A tensor's hooks, and the tables in which programs look at them."""

from __future__ import annotations

import weakref
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

from tallow import _C
from tallow._C import Tensor
from tallow._overrides import attach
from tallow.utils.hooks import CoreHandle, RemovableHandle, check_callable

Hook = Callable[[Tensor], Any]


class _Table(OrderedDict[int, Hook]):
    """The hooks of one kind on one tensor. One that is taken out no longer runs."""

    owner: weakref.ref[Tensor]

    def __reduce__(self) -> tuple[Any, ...]:
        return OrderedDict, (list(self.items()),)


class _Entry:
    """What the core calls. The entries own the table, so it lives just as long as the hooks do."""

    def __init__(self, table: _Table) -> None:
        self.table, self.key = table, -1

    def __call__(self, tensor: Tensor) -> Any:
        hook = self.table.get(self.key)
        return None if hook is None else hook(tensor)


# By the kind of hook and the tensor's weak reference, which outlasts its Python object. The
# tensor's own __dict__ would be copied and pickled.
_tables: weakref.WeakValueDictionary[tuple[int, bool], _Table] = weakref.WeakValueDictionary()


def _table_of(tensor: Tensor, is_after_accumulation: bool) -> _Table | None:
    return _tables.get((id(weakref.ref(tensor)), is_after_accumulation))


def register(tensor: Tensor, hook: Hook, is_after_accumulation: bool) -> RemovableHandle:
    check_callable(hook)
    if (table := _table_of(tensor, is_after_accumulation)) is None:
        table = _Table()
        table.owner = weakref.ref(tensor)
        _tables[id(table.owner), is_after_accumulation] = table
    entry = _Entry(table)
    handle = CoreHandle(_C._register_tensor_hook(tensor, entry, is_after_accumulation), table)
    entry.key = handle.id
    table[handle.id] = hook
    return handle


def _table_attribute(is_after_accumulation: bool) -> property:
    def replace(self: Tensor, hooks: Mapping[int, Hook] | None) -> None:
        wanted = list(hooks.values()) if hooks else []
        if table := _table_of(self, is_after_accumulation):
            table.clear()
        for hook in wanted:
            register(self, hook, is_after_accumulation)

    return property(lambda self: _table_of(self, is_after_accumulation), replace)


attach("_backward_hooks", _table_attribute(False))
attach("_post_accumulate_grad_hooks", _table_attribute(True))

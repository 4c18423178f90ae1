"""Adding hooks, and taking them off again."""

from __future__ import annotations

import itertools
import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, Self

from tallow import _C

__all__ = ["RemovableHandle"]

# Programs look into a module's hooks, so the dicts hold the plain callables. A hook's flags are
# marks under its key in further dicts.
Hooks = dict[int, Callable[..., Any]]
Marks = dict[int, bool]

_keys = itertools.count()


class RemovableHandle:
    """Has a new key `id`, under which to put a hook in `hooks_dict` and marks in `extra_dict`.

    remove() takes them out, as does the end of a `with` block. Dropping the handle does not.
    """

    def __init__(
        self,
        hooks_dict: dict[int, Any],
        *,
        extra_dict: dict[int, Any] | list[dict[int, Any]] | None = None,
    ) -> None:
        extras = [extra_dict] if isinstance(extra_dict, dict) else extra_dict or []
        self._tables = [hooks_dict, *extras]
        # A module that was unpickled brings keys that this process has yet to hand out.
        self.id = next(key for key in _keys if key not in hooks_dict)

    def remove(self) -> None:
        """Takes the hook off, if it is still on."""
        for table in self._tables:
            table.pop(self.id, None)

    def __getstate__(self) -> tuple[Any, ...]:
        """In PyTorch's form, since a lazy module's handles are pickled with it."""
        return self._tables[0], self.id, tuple(self._tables[1:])

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict):  # from tallow 0.1.0
            vars(self).update(state)
            return
        hooks, self.id = state[:2]
        extras = state[2] if len(state) > 2 else None
        tables = [hooks, *([extras] if isinstance(extras, dict) else extras or ())]
        self._tables = [OrderedDict() if table is None else table for table in tables]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def check_callable(hook: object) -> None:
    if not callable(hook):
        raise TypeError(f"a hook must be callable, but got {type(hook).__name__}")


def add_hook(
    hooks: Hooks, hook: Callable[..., Any], *marks: Marks | None, prepend: bool = False
) -> RemovableHandle:
    """Also marks the hook in each of `marks` that is not None."""
    check_callable(hook)
    marked = [table for table in marks if table is not None]
    handle = RemovableHandle(hooks, extra_dict=marked)
    hooks[handle.id] = hook
    for other in list(hooks)[:-1] if prepend else ():
        hooks[other] = hooks.pop(other)
    for table in marked:
        table[handle.id] = True
    return handle


def calls_of(hooks: Hooks) -> list[Callable[..., Any]]:
    """A snapshot, since a hook may add or remove hooks."""
    return list(hooks.values())


class CoreHandle(RemovableHandle):
    """Of a hook that the core keeps. It does not keep alive the `table` that lists the hook."""

    def __init__(self, handle: object, table: Hooks | None = None) -> None:
        super().__init__({})
        self._handle, self._table = handle, None if table is None else weakref.ref(table)

    def remove(self) -> None:
        if self._table and (table := self._table()):
            table.pop(self.id, None)
        _C._remove_hook(self._handle)

    def __reduce__(self) -> tuple[Any, ...]:
        """The hook is not copied with its tensor, so a copy has nothing to remove."""
        return RemovableHandle, (OrderedDict(),)


def add_core_hook(
    register: Callable[[Any, object, bool], object], target: object, hook: object, variant: bool
) -> RemovableHandle:
    """For a hook on a node, which the core keeps."""
    check_callable(hook)
    return CoreHandle(register(target, hook, variant))

"""Taking hooks off again."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tallow import _C

__all__ = ["RemovableHandle"]


class RemovableHandle:
    """Removes its hook by remove(), or at the end of a `with` block. Dropping it does not."""

    def __init__(self, remove: Callable[[], object]) -> None:
        self._remove = remove

    def remove(self) -> None:
        self._remove()

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def handle_for(
    register: Callable[[Any, object, bool], object], target: object, hook: object, variant: bool
) -> RemovableHandle:
    """Adds a hook that the core keeps."""
    if not callable(hook):
        raise TypeError(f"a hook must be callable, but got {type(hook).__name__}")
    handle = register(target, hook, variant)
    return RemovableHandle(lambda: _C._remove_hook(handle))

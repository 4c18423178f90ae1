"""Unpickling that finds a file's tensors and storages, and runs none of its classes."""

from __future__ import annotations

import pickle
from typing import Any

from tallow.serialization._unpickling import GuardedUnpickler


class Opaque:
    """Stands for a global that is not allowed, or its result, and keeps what that was given."""

    def __init__(self, *parts: Any) -> None:
        self.parts = list(parts)


def _has_opaque(values: Any) -> bool:
    return isinstance(values, tuple) and any(isinstance(value, Opaque) for value in values)


class Surveyor(GuardedUnpickler):
    def __init__(self) -> None:
        super().__init__(errors="replace")
        self._added = {}
        self.unopened: dict[str, None] = {}

    def find_global(self, path: str) -> Any:
        try:
            return super().find_global(path)
        except (pickle.UnpicklingError, NotImplementedError):
            self.unopened[path] = None
            return Opaque()

    def call(self, function: Any, arguments: tuple[Any, ...]) -> Any:
        match arguments:
            case (maker, Opaque(), tuple(inner), _):  # a subclass of Tensor
                return self.call(maker, inner)
        if _has_opaque((function, *arguments)):
            return Opaque(*arguments)
        return super().call(function, arguments)

    def instantiate(self, cls: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        return Opaque(*arguments, keywords)

    def set_state(self, target: Any, state: Any) -> None:
        if isinstance(target, Opaque):
            target.parts.append(state)

    def add_items(self, target: Any, kind: type, items: list[Any]) -> None:
        if isinstance(target, Opaque):
            target.parts.append(kind())
            target = target.parts[-1]
        super().add_items(target, kind, items)

    def load_storage(self, fields: Any) -> Any:
        return Opaque() if _has_opaque(fields) else super().load_storage(fields)

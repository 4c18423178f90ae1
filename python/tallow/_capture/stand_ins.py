"""What a trace puts in the place of Python's built-in functions, for as long as it runs."""

from __future__ import annotations

import functools
import inspect
import pkgutil
import threading
import types
from collections.abc import Callable
from typing import Any

# Every kind of trace holds this. Two that overlapped could each put back the other's stand-ins.
only_trace = threading.RLock()


class StandIn(functools.partial[Any]):
    """Passes for the built-in, since other threads and imports may get it, and keep it.

    Its function must do what the built-in does with anything that is not being traced.
    """

    __wrapped__: Any

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return types.BuiltinFunctionType

    def __get__(self, instance: object, owner: object = None) -> StandIn:
        return self

    def __eq__(self, other: object) -> bool:
        return self is other or self.__wrapped__ is other

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (f"builtins:{self.__wrapped__.__name__}",)


def stand_in(plain: Callable[..., Any], function: Callable[..., Any]) -> Any:
    return functools.update_wrapper(StandIn(function), inspect.unwrap(plain), updated=())

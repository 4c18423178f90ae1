"""The compiler's entry points. tallow runs every program eagerly, so they change nothing."""

from collections.abc import Callable
from typing import Any, TypeVar, overload

_Target = TypeVar("_Target", bound=Callable[..., Any])


def _unchanged(target: _Target) -> _Target:
    if not callable(target):
        raise TypeError(f"expected a module or a function, but got {type(target).__name__}")
    return target


@overload
def compile(model: _Target, **options: Any) -> _Target: ...
@overload
def compile(model: None = None, **options: Any) -> Callable[[_Target], _Target]: ...
def compile(model: Any = None, **options: Any) -> Any:
    """`model` itself; without one, a decorator. The options choose only how PyTorch compiles."""
    return _unchanged if model is None else _unchanged(model)


def disable(fn: Any = None, recursive: bool = True, *, reason: str | None = None) -> Any:
    """`fn` itself; without one, a decorator."""
    return compile(fn)


def allow_in_graph(fn: _Target) -> _Target:
    """`fn` itself."""
    return fn


def is_compiling() -> bool:
    """False."""
    return False


def reset() -> None:
    """There are no compiled graphs to forget."""


is_dynamo_compiling = is_exporting = is_compiling

"""The compiler's entry points. tallow runs every program eagerly, so no result changes."""

from collections.abc import Callable
from typing import Any, TypeVar, overload

_Target = TypeVar("_Target", bound=Callable[..., Any])


def _unchanged(target: _Target) -> _Target:
    if not callable(target):
        raise TypeError(f"expected a module or a function, but got {type(target).__name__}")
    return target


def _wrapped(target: Any) -> Any:
    from tallow.nn import Module
    from tallow.nn._compiled import OptimizedModule

    is_bare = isinstance(target, Module) and not isinstance(target, OptimizedModule)
    return OptimizedModule(target) if is_bare else _unchanged(target)


@overload
def compile(model: _Target, **options: Any) -> _Target: ...
@overload
def compile(model: None = None, **options: Any) -> Callable[[_Target], _Target]: ...
def compile(model: Any = None, **options: Any) -> Any:
    """A function itself, or a module inside a wrapper; without `model`, a decorator.

    The wrapper holds the module as `_orig_mod`, so the keys of its state start with "_orig_mod.".
    `disable=True` gives the module itself. The other options choose only how PyTorch compiles.
    """
    decorate = _unchanged if options.get("disable") else _wrapped
    return decorate if model is None else decorate(model)


def disable(fn: Any = None, recursive: bool = True, *, reason: str | None = None) -> Any:
    """The same as `compile(fn)`."""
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

"""Taking calls over with `__torch_function__`: for the instances of a class, or within a block."""

import functools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Self

import tallow
from tallow import _C, Tensor, _lazy, _overrides, _types

__all__ = [
    "BaseTorchFunctionMode",
    "TorchFunctionMode",
    "get_default_nowrap_functions",
    "handle_torch_function",
    "has_torch_function",
    "has_torch_function_unary",
    "has_torch_function_variadic",
    "is_tensor_like",
    "is_tensor_method_or_property",
    "resolve_name",
    "wrap_torch_function",
]

Function = Callable[..., Any]


class TorchFunctionMode:
    """Within its `with` block, this thread's operators go to `__torch_function__`.

    The innermost mode comes first, and is switched off while that method runs.
    """

    def __torch_function__(
        self,
        func: Function,
        types: tuple[type, ...],
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        """Takes the place of `func(*args, **kwargs)`. `types` are the overriding classes in it."""
        raise NotImplementedError(f"{type(self).__name__} does not define __torch_function__")

    def __enter__(self) -> Self:
        _overrides.push_mode(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _overrides.pop_mode()


class BaseTorchFunctionMode(TorchFunctionMode):
    """A mode that makes each call as it is."""

    def __torch_function__(
        self,
        func: Function,
        types: tuple[type, ...],
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        return func(*args, **(kwargs or {}))


def _get_current_function_mode_stack() -> list[TorchFunctionMode]:
    return list(_overrides.thread.modes)


def _get_current_function_mode() -> TorchFunctionMode | None:
    return next(reversed(_overrides.thread.modes), None)


def has_torch_function(relevant_args: Iterable[Any], /) -> bool:
    """Whether a mode, or the class of one of these values, would take a call over."""
    return any(_C._has_override([value]) for value in relevant_args)


def has_torch_function_unary(value: object, /) -> bool:
    """has_torch_function() of one value."""
    return _C._has_override([value])


def has_torch_function_variadic(*values: object) -> bool:
    """has_torch_function() of the arguments."""
    return has_torch_function(values)


def handle_torch_function(
    public_api: Function, relevant_args: Iterable[Any], *args: Any, **kwargs: Any
) -> Any:
    """Hands the call `public_api(*args, **kwargs)` to the mode, or to `relevant_args`' classes."""
    return _overrides.dispatch(public_api, args, kwargs, list(relevant_args))


def wrap_torch_function(dispatcher: Callable[..., Iterable[Any]]) -> Callable[[Function], Function]:
    """A decorator that makes a function overridable by the values that `dispatcher` picks."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def checked(*args: Any, **kwargs: Any) -> Any:
            if has_torch_function(relevant := list(dispatcher(*args, **kwargs))):
                return handle_torch_function(checked, relevant, *args, **kwargs)
            return function(*args, **kwargs)

        return checked

    return decorate


def is_tensor_like(inp: object) -> bool:
    """Whether it is a tensor, or has a `__torch_function__`."""
    return hasattr(inp, "__torch_function__")


def is_tensor_method_or_property(func: Function) -> bool:
    """Whether a function that `__torch_function__` was given is a member of Tensor."""
    name = getattr(func, "__name__", "")
    return name == "__get__" or getattr(Tensor, name, None) is func


def get_default_nowrap_functions() -> set[Function]:
    """The getters whose results keep their own class. tallow hands no getter to an override."""
    return {vars(Tensor)[name].__get__ for name in ("_base", "grad", "_grad")}


def resolve_name(f: Function) -> str | None:
    """The public name of an operator, such as "tallow.nn.functional.relu"."""
    name = getattr(f, "__name__", "")
    for path in ("", "nn.functional.", "Tensor.", "linalg.", "special."):
        owner: Any = functools.reduce(getattr, path.split(".")[:-1], tallow)
        if getattr(owner, name, None) is f:
            return f"{_types.package_name}.{path}{name}"
    return None


if not TYPE_CHECKING:
    __getattr__, __dir__ = _lazy.loader(__name__)

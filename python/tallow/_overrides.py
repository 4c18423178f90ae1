"""__torch_function__: how a mode, a subclass of Tensor or any other class takes calls over."""

import _thread
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn, TypeVar, cast

from tallow import _C, _lacking
from tallow._C import Tensor

Function = TypeVar("Function", bound=Callable[..., Any])


class DisableTorchFunctionSubclass:
    """Inside the block, this thread's calls treat every subclass as a plain Tensor."""

    def __enter__(self) -> None:
        self._was_off = _C._swap_overrides_off(True)

    def __exit__(self, *exception: object) -> None:
        _C._swap_overrides_off(self._was_off)


class _Thread(_thread._local):
    modes: tuple[Any, ...] = ()  # the innermost last
    forward_level: Any = None  # of autograd/_forward_level.py, unless it is running a call


thread = _Thread()


def push_mode(mode: object) -> None:
    thread.modes += (mode,)
    _C._set_function_mode(True)


def pop_mode() -> Any:
    mode, thread.modes = thread.modes[-1], thread.modes[:-1]
    _C._set_function_mode(bool(thread.modes))
    return mode


def _flattened(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        yield from value if isinstance(value, list | tuple) else [value]


def _overriders(values: Iterable[Any]) -> list[Any]:
    """One value of each overriding class: subclasses first, and otherwise from left to right."""
    found: list[Any] = []
    for value in filter(_C._class_overrides, _flattened(values)):
        if hasattr(value, "__torch_function__") and all(
            type(value) is not type(other) for other in found
        ):
            bases = (i for i, other in enumerate(found) if isinstance(value, type(other)))
            found.insert(next(bases, len(found)), value)
    return found


def dispatch(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    relevant: Iterable[Any] | None = None,
) -> Any:
    """Offers the call to the mode, then to the classes of the arguments, or of `relevant`."""
    overriders = _overriders([*args, *kwargs.values()] if relevant is None else relevant)
    classes = tuple(map(type, overriders))
    if thread.modes:
        mode = pop_mode()
        try:
            result = mode.__torch_function__(function, classes, args, kwargs)
        finally:
            push_mode(mode)
        if result is not NotImplemented or not overriders:
            return result
    for value in overriders:
        result = value.__torch_function__(function, classes, args, kwargs)
        if result is not NotImplemented:
            return result
    names = ", ".join(each.__name__ for each in classes)
    raise TypeError(f"{function.__name__}: the __torch_function__ of {names} declined the call")


def dispatch_method(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        return dispatch(getattr(Tensor, name), args, kwargs)
    except _OperandRefused:
        return NotImplemented


_NUMPY_NAMES = {
    "axis": "dim",
    "keepdims": "keepdim",
    "x": "input",
    "a": "input",
    "x1": "input",
    "x2": "other",
}


def _renamed(function: Callable[..., Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """With NumPy's keywords as PyTorch spells them, where the function has those."""
    names = function.__code__.co_varnames if hasattr(function, "__code__") else ()
    for alias, name in _NUMPY_NAMES.items():
        if alias in kwargs and name in names and alias not in names and name not in kwargs:
            kwargs[name] = kwargs.pop(alias)
    return kwargs


def _dispatch_written(
    checked: Callable[..., Any], body: Callable[..., Any], args: Any, kwargs: dict[str, Any]
) -> Any:
    """Overrides come first. If there are none, an argument is complex."""
    if any(map(_C._has_override, [*args, *kwargs.values()])):
        return dispatch(checked, args, kwargs)
    from tallow import _complex

    return _complex.call_written(body, args, _renamed(body, kwargs))


def takes_complex(function: Function) -> Function:
    """Below overridable() or method(): the body is right for complex tensors too."""
    vars(function)["takes_complex"] = True
    return function


def overridable(function: Function) -> Function:
    """Gives a function written in Python the check and the keywords that those in C have."""
    needs_dispatch = _C._needs_dispatch

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        if any(map(needs_dispatch, args)) or (kwargs and any(map(needs_dispatch, kwargs.values()))):
            return _dispatch_written(checked, function, args, kwargs)
        if kwargs and not _NUMPY_NAMES.keys().isdisjoint(kwargs):
            kwargs = _renamed(function, kwargs)
        return function(*args, **kwargs)

    return cast(Function, checked)


class _OperandRefused(TypeError):
    """An operator returned NotImplemented, which is not its class declining the call."""


def _call(
    func: Callable[..., Any], types: object, args: Iterable[Any] = (), kwargs: Any = None
) -> Any:
    with DisableTorchFunctionSubclass():
        result = func(*args, **(kwargs or {}))
    if result is NotImplemented:
        raise _OperandRefused(f"{func.__name__} does not take these operands")
    return result


def call_plainly(args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> Any:
    """The body of _C._disabled_torch_function_impl."""
    return _call(*args, **(kwargs or {}))


def _converted(result: Any, cls: type[Tensor]) -> Any:
    if isinstance(result, Tensor):
        return result if isinstance(result, cls) else result.as_subclass(cls)
    if type(result) in (tuple, list) or type(result).__module__ == "tallow.return_types":
        return type(result)([_converted(item, cls) for item in result])
    return result


def keep_class(
    cls: type[Tensor],
    func: Callable[..., Any],
    types: Iterable[type],
    args: Iterable[Any] = (),
    kwargs: dict[str, Any] | None = None,
) -> Any:
    """Tensor's own __torch_function__: runs the call, and gives its results the caller's class."""
    if not all(issubclass(cls, other) for other in types):
        return NotImplemented
    return _converted(_call(func, types, args, kwargs), cls)


def _refuse_dispatch(cls: type, /, *args: object, **kwargs: object) -> NoReturn:
    path = f"{cls.__name__}.__torch_dispatch__"
    raise NotImplementedError(_lacking.explain(path, "this hook, but has __torch_function__"))


def _init_subclass(cls: Any, /, **options: object) -> None:
    """A class with a __torch_dispatch__ can be defined, as libraries do, but not computed with."""
    super(Tensor, cls).__init_subclass__(**options)
    if hasattr(getattr(cls, "__torch_dispatch__", None), "__code__"):
        cls.__torch_function__ = classmethod(_refuse_dispatch)


def attach(name: str, value: object) -> None:
    setattr(Tensor, name, value)


def method(function: Function) -> Function:
    """Makes a function a method of Tensor. A suffix `_method` keeps it from hiding another name."""
    function.__name__ = function.__name__.removesuffix("_method")
    function.__qualname__ = f"Tensor.{function.__name__}"
    checked = overridable(function)
    attach(function.__name__, checked)
    return checked


def unchecked_method(function: Function) -> Function:
    """The same, for a method that makes the check itself or leaves it to one that it calls."""
    attach(function.__name__, function)
    return function


def attribute(function: Function) -> Function:
    """Makes a function a read-only attribute of Tensor."""
    attach(function.__name__.removesuffix("_method"), property(function))
    return function


attach("__init_subclass__", classmethod(_init_subclass))
attach("__torch_function__", classmethod(keep_class))
vars(_C)["DisableTorchFunctionSubclass"] = DisableTorchFunctionSubclass

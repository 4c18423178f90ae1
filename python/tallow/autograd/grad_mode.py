"""What is recorded. Each mode is a context manager, and a decorator."""

from __future__ import annotations

import functools
from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast, overload

from tallow import _C

_Function = TypeVar("_Function", bound=Callable[..., Any])

_GENERATOR_FLAG = 0x20  # inspect.CO_GENERATOR; importing inspect takes longer than all of tallow
_TRANSIENT = ("_outer", "_is_fresh", "_settings")

_Settings = tuple[tuple[Callable[[bool], bool], bool], ...]


class _Mode:
    """Sets switches of the core. Each takes a value, and returns the one that it replaces.

    Its pickled state is PyTorch's, from which the settings follow.
    """

    _argument = "mode"  # the attribute that the first setting follows
    _outer: tuple[list[bool], ...] = ()

    def _settings(self) -> _Settings:
        return ()

    def __enter__(self) -> None:
        self._outer += ([swap(value) for swap, value in self._settings()],)
        if (tracer := _C._active_tracer()) is not None:
            tracer.on_enter_mode(dict(self._settings()).get(_C._set_grad_enabled))

    def __exit__(self, *exception: object) -> None:
        if (tracer := _C._active_tracer()) is not None:
            tracer.on_exit_mode()
        self._outer, values = self._outer[:-1], self._outer[-1]
        for (swap, _), value in zip(self._settings(), values, strict=True):
            swap(value)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in _TRANSIENT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({key: value for key, value in state.items() if key not in _TRANSIENT})
        if settings := state.get("_settings"):  # from tallow 0.1.0
            setattr(self, self._argument, settings[0][1])

    def __call__(self, function: _Function) -> _Function:
        # Each call gets a mode of its own, since several threads may be inside the function.
        settings = self._settings()

        def call(*args: Any, **kwargs: Any) -> Any:
            with _Applied(settings):
                return function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            """The mode holds while the generator runs, but not while its caller does."""
            generator = function(*args, **kwargs)
            resume, value = generator.send, None
            while True:
                try:
                    with _Applied(settings):
                        item = resume(value)
                except StopIteration as end:
                    return end.value
                try:
                    resume, value = generator.send, (yield item)
                except BaseException as error:
                    resume, value = generator.throw, error

        code = getattr(function, "__code__", None)
        is_generator = code is not None and code.co_flags & _GENERATOR_FLAG
        return cast(_Function, functools.wraps(function)(generate if is_generator else call))


class _Applied(_Mode):
    def __init__(self, settings: _Settings) -> None:
        self._given = settings

    def _settings(self) -> _Settings:
        return self._given


class _ModeWithoutArguments(_Mode):
    """Also decorates without parentheses."""

    @overload
    def __new__(cls) -> _Mode: ...  # type: ignore[misc]
    @overload
    def __new__(cls, orig_func: _Function) -> _Function: ...  # type: ignore[misc]
    def __new__(cls, orig_func: Any = None) -> Any:
        return super().__new__(cls) if orig_func is None else cls()(orig_func)


class no_grad(_ModeWithoutArguments):
    """This thread's operators record nothing."""

    def __init__(self) -> None:
        self.prev = False

    def _settings(self) -> _Settings:
        return ((_C._set_grad_enabled, False),)


class enable_grad(_ModeWithoutArguments):
    """This thread's operators record, even inside no_grad."""

    def __init__(self) -> None:
        pass

    def _settings(self) -> _Settings:
        return ((_C._set_grad_enabled, True),)


class inference_mode(_Mode):
    """Like no_grad, and the tensors made inside can never be saved for a backward pass."""

    def __new__(cls, mode: Any = True) -> Any:
        return cls()(mode) if callable(mode) else super().__new__(cls)

    def __init__(self, mode: bool = True) -> None:
        self.mode = mode

    def _settings(self) -> _Settings:
        return (_C._set_inference_mode, self.mode), (_C._set_grad_enabled, not self.mode)


class _ImmediateMode(_Mode):
    """Takes effect when it is made, so that it also serves as a plain function."""

    _is_fresh = False

    def __init__(self, mode: bool) -> None:
        self.mode = mode
        super().__enter__()
        self.prev = self._outer[0][0]
        self._is_fresh = True

    def __enter__(self) -> None:
        if not self._is_fresh:
            super().__enter__()
        self._is_fresh = False

    def __call__(self, function: _Function) -> _Function:
        if self._is_fresh:
            self._is_fresh = False
            self.__exit__()
        return super().__call__(function)


class set_grad_enabled(_ImmediateMode):
    """Whether this thread's operators record."""

    def _settings(self) -> _Settings:
        return ((_C._set_grad_enabled, self.mode),)


class set_multithreading_enabled(_Mode):
    """Changes nothing, since a backward pass always runs on the thread that starts it."""

    def __init__(self, mode: bool) -> None:
        self.mode, self.prev = mode, True

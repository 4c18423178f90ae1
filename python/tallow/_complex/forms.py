"""The table of operators that have a complex form."""

from collections.abc import Callable
from typing import Any, TypeVar

Form = Callable[..., Any]
_F = TypeVar("_F", bound=Form)

FORMS: dict[str, Form] = {}
"""By the operator's name, after "F." where nn.functional has another of that name. A form takes
the operator itself, and then its arguments except `out`."""


def family(names: str) -> Callable[[_F], _F]:
    """Registers a form that serves several operators, and so is given the one that was called."""

    def register(function: _F) -> _F:
        FORMS.update(dict.fromkeys(names.split(), function))
        return function

    return register


def form(names: str) -> Callable[[_F], _F]:
    """Registers a function that takes an operator's arguments, under that operator's names."""

    def register(function: _F) -> _F:
        family(names)(lambda _, /, *args, **kwargs: function(*args, **kwargs))
        return function

    return register

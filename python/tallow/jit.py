"""TorchScript's decorators. Code marked with them runs as the Python that it is."""

from typing import TYPE_CHECKING, Any, TypeVar
from typing import Final as Final

from tallow import _lazy
from tallow.compiler import compile as _compile

_Value = TypeVar("_Value")


def script(obj: _Value, optimize: object = None, *, example_inputs: object = None) -> _Value:
    """The module, function or class itself."""
    return obj


def export(fn: _Value) -> _Value:
    """The method itself."""
    return fn


def ignore(drop: Any = False, **options: Any) -> Any:
    """Leaves a function as it is, with or without parentheses after the decorator."""
    return _compile(disable=True) if isinstance(drop, bool) else drop


def annotate(the_type: object, the_value: _Value) -> _Value:
    """`the_value`."""
    return the_value


def is_scripting() -> bool:
    """False."""
    return False


unused = interface = script_if_tracing = export
is_tracing = is_scripting

if not TYPE_CHECKING:
    __getattr__, __dir__ = _lazy.loader(__name__)

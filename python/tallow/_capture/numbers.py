"""Sizes that may vary, as the model's Python code sees them."""

from __future__ import annotations

import builtins
import functools
import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import TYPE_CHECKING, Any

from tallow import _C, Tensor
from tallow._capture.graph import Value
from tallow._capture.operators import ARITHMETIC, COMPARISONS
from tallow._capture.source import is_for_message
from tallow._capture.stand_ins import only_trace, stand_in

if TYPE_CHECKING:
    from tallow._capture.recorder import Recorder


class TracedNumber:
    """Records its arithmetic, and leaves a guard wherever Python takes its value.

    It passes isinstance() for an int or a float but is neither, since C code reads a subclass
    without a word. Outside its trace it is just the number.
    """

    __slots__ = ("_number", "_recorder", "_value")
    __array_priority__ = 2000  # so that NumPy's scalars leave arithmetic to it

    def __init__(self, value: Value, recorder: Recorder) -> None:
        self._value, self._number, self._recorder = value, value.number, recorder.identity

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._number)

    def _baked(self) -> Any:
        if recorder := recorder_of(self):
            recorder.guard("eq", self, self._number)
            recorder.taken.add(self._value)
        return self._number

    def _converted(self, caller: FrameType) -> Any:
        """`"%d" % n` converts it too."""
        return self._number if recorder_of(self) and is_for_message(caller) else self._baked()

    def _for_text(self, caller: FrameType) -> Any:
        if (recorder := recorder_of(self)) and not is_for_message(caller):
            recorder.on_text(self)
        return self._number

    def _tl_as_tensor(self, dtype: Any) -> Tensor:
        import tallow

        return tallow.full((), self, dtype=dtype)  # type: ignore[arg-type]

    def __bool__(self) -> bool:
        return bool(operator.ne(self, 0))

    def __int__(self) -> int:
        return int(self._converted(sys._getframe(1)))

    def __float__(self) -> float:
        return float(self._converted(sys._getframe(1)))

    def __hash__(self) -> int:
        # einops caches its plans by shape, and takes this error as the sign of a symbolic size.
        if recorder_of(self) and sys._getframe(1).f_globals.get("__package__") == "einops":
            raise TypeError("unhashable: a traced size")
        return hash(self._baked())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return sys.modules["numpy"].array(self._baked(), dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self._number, name):
            raise AttributeError(f"'{self.__class__.__name__}' object has no attribute '{name}'")
        return getattr(self._baked(), name)

    def __pos__(self) -> TracedNumber:
        return self

    def __round__(self, digits: int | None = None) -> Any:
        return _computed("round", self) if digits is None else round(self._baked(), digits)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return _computed("floordiv", self, other), _computed("mod", self, other)

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return _computed("floordiv", other, self), _computed("mod", other, self)

    def __repr__(self) -> str:
        return repr(self._for_text(sys._getframe(1)))

    def __format__(self, spec: str) -> str:
        return format(self._for_text(sys._getframe(1)), spec)

    def __deepcopy__(self, memo: object = None) -> Any:
        return self if recorder_of(self) else self._number

    __copy__ = __deepcopy__

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return type(self._number), (self._baked(),)


class TracedInt(TracedNumber):
    __slots__ = ()

    def __index__(self) -> int:
        return int(self._converted(sys._getframe(1)))

    def __rshift__(self, bits: int) -> Any:
        return _computed("floordiv", self, 2**bits)

    def __lshift__(self, bits: int) -> Any:
        return _computed("mul", self, 2**bits)


def traced(value: Value, recorder: Recorder) -> Any:
    return (TracedInt if isinstance(value.number, int) else TracedNumber)(value, recorder)


def recorder_of(number: object) -> Any:
    """The recorder that is following it now, if any."""
    recorder = _C._active_tracer() if isinstance(number, TracedNumber) else None
    return recorder if recorder and recorder.owns(number) else None


def example(number: Any) -> Any:
    """What it is in this trace, with no guard."""
    return number._number if isinstance(number, TracedNumber) else number


def _plain(operand: Any) -> Any:
    is_numpy_scalar = type(operand).__module__ == "numpy" and not hasattr(operand, "__len__")
    return operand.item() if is_numpy_scalar else operand


def _apply(name: str, function: Callable[..., Any], operands: tuple[Any, ...]) -> Any:
    operands = tuple(map(_plain, operands))
    if any(isinstance(each, Tensor) for each in operands):
        return NotImplemented
    if not all(isinstance(each, int | float) for each in operands) or not name:
        return function(*(x._baked() if isinstance(x, TracedNumber) else x for x in operands))
    recorder = next(filter(None, map(recorder_of, operands)), None)
    if recorder is None:
        return function(*map(example, operands))
    return (recorder.guard if name in COMPARISONS else recorder.compute)(name, *operands)


def _computed(name: str, *operands: Any) -> Any:
    return _apply(name, ARITHMETIC[name], operands)


def _method(name: str, function: Callable[..., Any], is_reflected: bool = False) -> Any:
    def method(self: TracedNumber, *others: Any) -> Any:
        if name in COMPARISONS and (others[0] is None or isinstance(others[0], str | tuple | list)):
            return NotImplemented
        return _apply(name, function, (*others, self) if is_reflected else (self, *others))

    return method


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    setattr(TracedNumber, f"__{_name}__", _method(_name, getattr(operator, _name)))
    setattr(TracedNumber, f"__r{_name}__", _method(_name, getattr(operator, _name), True))
for _name in ("neg", "abs", "floor", "ceil", "trunc"):
    setattr(TracedNumber, f"__{_name}__", _method(_name, ARITHMETIC[_name]))
for _name in COMPARISONS:
    setattr(TracedNumber, f"__{_name}__", _method(_name, getattr(operator, _name)))
for _name in ("and", "or", "xor"):
    setattr(TracedInt, f"__{_name}__", _method("", getattr(operator, f"__{_name}__")))
for _name in ("and", "or", "xor", "lshift", "rshift"):
    setattr(TracedInt, f"__r{_name}__", _method("", getattr(operator, f"__{_name}__"), True))


def _extreme(name: str, plain: Callable[..., Any]) -> Callable[..., Any]:
    def choose(*args: Any, **kwargs: Any) -> Any:
        items = args[0] if args and not args[1:] and isinstance(args[0], tuple | list) else args
        if kwargs or not any(map(recorder_of, items)) or (items is args and not args[1:]):
            return plain(*args, **kwargs)
        if not all(isinstance(_plain(item), int | float) for item in items):
            return plain(*args)
        return functools.reduce(lambda a, b: _apply(name, plain, (a, b)), items)

    return choose


def _length(plain: Callable[..., Any]) -> Callable[..., Any]:
    def length(*args: Any, **kwargs: Any) -> Any:
        match args:
            case [Tensor() as x] if type(x).__len__ is Tensor.__len__ and not kwargs and x.ndim:
                return x.shape[0]
        return plain(*args, **kwargs)

    return length


@contextmanager
def tracing_builtins() -> Iterator[None]:
    """Python's own len(), min() and max() would bake a size in."""
    with only_trace:
        plain = {name: getattr(builtins, name) for name in ("len", "min", "max")}
        ours = {name: _extreme(name, plain[name]) for name in ("min", "max")}
        ours["len"] = _length(plain["len"])
        try:
            vars(builtins).update({name: stand_in(plain[name], ours[name]) for name in plain})
            yield
        finally:
            vars(builtins).update(plain)

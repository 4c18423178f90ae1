"""What stands for a name that tallow lacks. It can be named and passed around, but does no work."""

import enum
import sys
from collections.abc import Callable, Iterator, Sequence
from types import FrameType, FunctionType
from typing import Any, NoReturn, Self, TypeVar

from tallow import Tensor, _lacking, device, dtype

from . import answers, callers, index
from .index import Entry, Kind


def explain(path: str) -> str:
    """The result of a call is explained by what was called."""
    path = path.partition("(")[0]
    entry = index.entry(*path.rpartition(".")[::2])
    features = map(_lacking.feature_of, [path, *(entry.addresses if entry else ())])
    return _lacking.explain(path, next(filter(None, features), None))


def refuse(path: str) -> NoReturn:
    raise NotImplementedError(explain(path))


def _is_data(value: Any) -> bool:
    from tallow.nn import Module

    if type(value) in (list, tuple, dict):
        return any(map(_is_data, value.values() if type(value) is dict else value))
    kind = type(value)
    return issubclass(kind, Tensor | Module | Iterator) and not issubclass(kind, Placeholder)


def _is_plain_value(value: object) -> bool:
    """An empty container does not count: typing compares its arguments with ()."""
    if type(value) in (list, tuple, dict, set):
        return bool(value)
    return issubclass(type(value), str | bytes | int | float | complex | Tensor)


def _replaces_a_kernel(path: str, arguments: Sequence[object]) -> bool:
    """Whether the call gives one of PyTorch's operators a kernel, which tallow would not run."""
    words = {each.partition("::")[0] for each in arguments if isinstance(each, str)}
    return answers.matches(path, answers.KERNELS) and "aten" in words and "Meta" not in words


def _check_call(path: str, arguments: Sequence[object], caller: FrameType) -> None:
    """Refuses all but a declaration, and a call that a library makes while it loads.

    The result of such a call fails when it is used. So the call is refused at once if it is given
    data, or if nothing is left to fail because it was made for its effect.
    """
    if any(map(_is_data, arguments)) or answers.matches(path, answers.NEVER_DEFERRED):
        refuse(path)
    if _replaces_a_kernel(path, arguments):
        refuse(path)
    if answers.matches(path, answers.DECLARATIONS):
        return
    if not callers.is_loading(caller):
        refuse(path)
    if callers.drops_result(caller) and not answers.matches(path, answers.SET_UP):
        refuse(path)


class Placeholder:
    """A function, a value, or the result of a deferred call.

    An attribute or an item of it is another placeholder. Asking for its value is an error.
    """

    def __init__(self, path: str, is_operator: bool) -> None:
        module, _, name = path.rpartition(".")
        self.__path, self.__is_operator = path, is_operator
        self.__module__, self.__name__, self.__qualname__ = module, name, name
        self.__doc__ = explain(path)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        path = self.__path
        if self.__is_operator:
            refuse(path)
        _check_call(path, [*args, *kwargs.values()], sys._getframe(1))
        if len(args) == 1 and not kwargs:
            is_registered = answers.matches(path, answers.REGISTRATIONS)
            if isinstance(args[0], (type, FunctionType) if is_registered else type):
                return args[0]
        return make(f"{path}()")

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("__", "_Placeholder")) or callers.is_probing(sys._getframe(1)):
            raise _lacking.LackingAttribute(explain(f"{self.__path}.{name}"))
        member = make(f"{self.__path}.{name}", is_operator=self.__is_operator)
        return vars(self).setdefault(name, member)

    def __getitem__(self, key: object) -> "Placeholder":
        return make(f"{self.__path}()")

    __or__ = __ror__ = __getitem__

    def __setitem__(self, key: object, value: object) -> None:
        if not callers.is_loading(sys._getframe(1)):
            refuse(self.__path)

    def __mro_entries__(self, bases: object) -> tuple[type]:
        return (_make_class(self.__path, (), ["__init__"]),)

    def __eq__(self, other: object) -> bool:
        """A named value differs from every dtype. A call's result might equal any."""
        is_alike = isinstance(other, Placeholder) and other.__path == self.__path
        might_be_same = "(" in self.__path and (is_alike or isinstance(other, dtype | device))
        if other is not self and (might_be_same or _is_plain_value(other)):
            refuse(self.__path)
        return self is other

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"<{explain(self.__path)}>" if "(" in self.__path else self.__path

    def __str__(self) -> str:
        return refuse(self.__path) if "(" in self.__path else self.__path

    def __reduce__(self) -> str:
        return refuse(self.__path) if "(" in self.__path else self.__name__

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def _use(self, *args: object, **kwargs: object) -> NoReturn:
        refuse(self.__path)


_ARITHMETIC = "add sub mul matmul truediv floordiv mod pow and xor lshift rshift"
_USES = """bool int float index len iter next contains enter exit fspath array instancecheck
    subclasscheck lt le gt ge neg abs invert round"""
for _name in (*_USES.split(), *_ARITHMETIC.split(), *(f"r{each}" for each in _ARITHMETIC.split())):
    setattr(Placeholder, f"__{_name}__", Placeholder._use)


def make(path: str, *, is_operator: bool = False, instance_of: type | None = None) -> Placeholder:
    """An operator that refuses an argument names its type, so that name is the explanation."""
    members: dict[str, Any] = {"__class__": instance_of} if instance_of else {}
    if instance_of and answers.matches(path.removesuffix("()"), answers.DECLARATIONS):
        members["__bool__"] = lambda self: True  # as in `given or Replicate()`
    made: Placeholder = type(explain(path), (Placeholder,), members)(path, is_operator)
    return made


def _protocol_method(path: str, name: str, is_standalone: bool) -> Callable[..., None]:
    def method(self: object, /, *args: object, **kwargs: object) -> None:
        if name != "__init__" or not is_standalone:
            refuse(path)
        if not callers.is_loading(sys._getframe(1)) or any(map(_is_data, [args, kwargs])):
            refuse(path)

    return method


def _make_class(path: str, bases: Sequence[type], member_names: Sequence[str]) -> type:
    """A subclass works as far as it needs nothing that PyTorch's class defines.

    The class has no metaclass, which could conflict with that of a subclass's other bases.
    """
    module, _, name = path.partition("(")[0].rpartition(".")
    members: dict[str, Any] = {"__module__": module, "__doc__": explain(path)}
    if any(issubclass(base, BaseException | type) for base in bases):
        return type(name, tuple(bases), members)

    def new(cls: type, /, *args: object, **kwargs: object) -> object:
        if cls is made:
            _check_call(path, [*args, *kwargs.values()], sys._getframe(1))
            return make(f"{path}()", instance_of=made)
        inherited: Any = super(made, cls).__new__
        return inherited(cls) if inherited is object.__new__ else inherited(cls, *args, **kwargs)

    def init_subclass(cls: type, /, **options: object) -> None:
        super(made, cls).__init_subclass__()

    ancestors = (each for base in bases for each in base.__mro__)
    is_standalone = not any(each.__module__.startswith("tallow") for each in ancestors)
    for member in member_names:
        is_protocol = member.startswith("__")
        members[member] = (
            _protocol_method(path, member, is_standalone)
            if is_protocol
            else make(f"{path}.{member}")
        )
    members |= {
        "__new__": new,
        "__init_subclass__": classmethod(init_subclass),
        "__class_getitem__": classmethod(lambda cls, parameters: cls),
    }
    made: Any
    try:
        made = type(name, tuple(bases), members)
    except TypeError:  # tallow's classes are related otherwise than PyTorch's, or are final
        return _make_class(path, bases[:-1], member_names)
    return made  # type: ignore[no-any-return]


class _Enum(enum.Enum):
    """Its members have their names, but their values are placeholders."""

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return getattr, (type(self), self.name)


def for_entry(path: str, entry: Entry, bases: Sequence[type]) -> Any:
    module, _, name = path.rpartition(".")
    match entry.kind:
        case Kind.CLASS | Kind.EXCEPTION:
            return _make_class(path, bases, entry.members)
        case Kind.ENUM:
            values = {member: make(f"{path}.{member}") for member in entry.members}
            return _Enum(name, values, module=module)  # type: ignore[call-arg]
        case Kind.TYPE_VARIABLE:
            return TypeVar(name)
    return make(path, is_operator=entry.kind is Kind.OPERATOR)

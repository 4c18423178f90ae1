"""Reading a checkpoint's pickle, with or without trust in it.

Restricting find_class() would not make pickle's own reader safe: a file could still allocate
without bound, set attributes on the classes that it names, or nest tuples until hashing one
overflows the stack. So GuardedUnpickler runs the opcodes itself.
"""

from __future__ import annotations

import _codecs
import collections
import pickle
import pickletools
from collections.abc import Iterable
from types import ModuleType
from typing import Any

import tallow
from tallow import Tensor, _utils
from tallow._files import FormatError
from tallow.nn.parameter import Parameter
from tallow.serialization import _globals, _names
from tallow.serialization._reading import Bounded, LoadStorage, Unpickle
from tallow.storage import TypedStorage

_DEEPEST_NESTING = 1000
_MAX_TUPLE = 10**8  # items at all depths, counting a shared tuple each time

_LITERALS = {
    *("INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "LONG4", "FLOAT", "BINFLOAT", "NONE"),
    *("UNICODE", "SHORT_BINUNICODE", "BINUNICODE", "BINUNICODE8"),
    *("SHORT_BINBYTES", "BINBYTES", "BINBYTES8", "BYTEARRAY8"),
}
_CONSTANTS = {"NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_EMPTY = {"EMPTY_LIST": list, "EMPTY_DICT": dict, "EMPTY_SET": set}
_TENSOR_MAKERS = (
    _utils._rebuild_tensor_v2,
    _utils._rebuild_tensor_v3,
    _utils._rebuild_meta_tensor_no_storage,
)


def trusting_unpickler(module: ModuleType, options: dict[str, Any]) -> Unpickle:
    """Python's own unpickler, or that of `module`, finding PyTorch's names in tallow."""

    class Unpickler(module.Unpickler):  # type: ignore[name-defined,misc]
        def find_class(self, home: str, name: str) -> Any:
            path = _globals.canonical(home, name)
            if path in _globals.KNOWN:
                return _globals.KNOWN[path]
            if path == "torch":
                return tallow
            if not path.startswith("torch."):
                return super().find_class(home, name)
            return _names.find(path.removesuffix(f".{name}"), name)

    def unpickle(source: Bounded, load_storage: LoadStorage) -> Any:
        unpickler = Unpickler(source, **options)
        unpickler.persistent_load = load_storage
        return unpickler.load()

    return unpickle


def _is_among(value: object, candidates: Iterable[object]) -> bool:
    """By identity, since a tensor from the file has its own idea of equality."""
    return any(value is candidate for candidate in candidates)


def _adds_attributes(state: object, cls: type) -> bool:
    """Whether `state` only gives an instance new attributes, and no method, old or special."""
    return state is None or (
        type(state) is dict
        and all(type(key) is str and key[:2] != "__" and not hasattr(cls, key) for key in state)
    )


def _is_harmless(function: object, arguments: tuple[Any, ...]) -> bool:
    """Whether this is a call of a known global in the form that saving writes."""
    match arguments:
        case _ if _is_among(function, (*_TENSOR_MAKERS, _utils._rebuild_parameter)):
            return True
        case (Tensor(),) if function is Parameter:  # before PyTorch 0.4
            return True
        case (Tensor(), _, _, state) if function is _utils._rebuild_parameter_with_state:
            return _adds_attributes(state, Parameter)
        case (maker, type() as cls, tuple(), state) if function is _utils._rebuild_from_type_v2:
            is_own = cls in (Tensor, Parameter)
            return _is_among(maker, _TENSOR_MAKERS) and (not is_own or _adds_attributes(state, cls))
        case ():
            containers = (collections.OrderedDict, set, bytes, bytearray)
            return _is_among(function, (*containers, *_globals.EMPTY_MAKERS))
        case (list() as pairs,) if function is collections.OrderedDict:
            return all(type(pair) in (list, tuple) for pair in pairs)
        case (list() | tuple(),):
            return function is set or function is tallow.Size
        case (dict(),):
            return function is collections.Counter
        case (bytes(),):
            return function is bytearray
        case (str(), "latin1" | "latin-1"):
            return function is _codecs.encode or function is bytearray
        case (str(),) | (str(), int()):
            return function is tallow.device or function is _globals.layout_named
        case (float(), float()):
            return function is complex
    return False


def _is_harmless_state(target: object, state: object) -> bool:
    match state:
        case (TypedStorage(), int(), tuple(), tuple()) | (Tensor(), _, _, int(), _):
            return type(target) in (Tensor, Parameter)
    return type(target) is collections.OrderedDict and _adds_attributes(state, type(target))


def _refusal(what: str) -> pickle.UnpicklingError:
    return pickle.UnpicklingError(
        f"Weights only load failed: the file {what}. Only tensors and plain data are loaded by "
        "default. If you trust the file, allow its classes with serialization.add_safe_globals(), "
        "or pass weights_only=False, which lets it run any code."
    )


def _name_of(value: object) -> str:
    return str(getattr(value, "__qualname__", None) or f"a {type(value).__name__}")


class GuardedUnpickler:
    """Builds plain data and tensors, and calls nothing else but what the program has allowed."""

    def __init__(
        self, encoding: str = "utf-8", errors: str = "strict", fix_imports: bool = True
    ) -> None:
        self._encoding, self._errors = encoding, errors
        self._added = _globals.added_globals()
        self._stack: list[Any] = []
        self._outer_stacks: list[list[Any]] = []
        self._memo: dict[int, Any] = {}
        # By id: a container, which keeps the id its own, its depth, and a tuple's total size.
        self._measures: dict[int, tuple[object, int, int]] = {}

    def find_global(self, path: str) -> Any:
        if path in self._added or path in _globals.KNOWN:
            return self._added.get(path, _globals.KNOWN.get(path))
        _globals.refuse_if_lacking(path)
        raise _refusal(f"uses the global {path!r}, which is not allowed")

    def _is_added(self, value: object) -> bool:
        return _is_among(value, self._added.values())

    def call(self, function: Any, arguments: tuple[Any, ...]) -> Any:
        if not self._is_added(function) and not _is_harmless(function, arguments):
            raise _refusal(f"calls {_name_of(function)} in a way that saving does not")
        return function(*arguments)

    def instantiate(self, cls: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if not self._is_added(cls) and (cls is not Parameter or arguments or keywords):
            raise _refusal(f"makes an instance of {_name_of(cls)}, which is not allowed")
        return cls.__new__(cls, *arguments, **keywords)

    def set_state(self, target: Any, state: Any) -> None:
        if not self._is_added(type(target)) and not _is_harmless_state(target, state):
            raise _refusal(f"sets the state of {_name_of(type(target))}, which is not allowed")
        _utils.set_state(target, state)

    def add_items(self, target: Any, kind: type, items: list[Any]) -> None:
        if not isinstance(target, kind) and not self._is_added(type(target)):
            raise _refusal(f"treats {_name_of(type(target))} as a {kind.__name__}")
        filled: Any = target
        if kind is dict:
            for key, value in zip(items[::2], items[1::2], strict=True):
                filled[key] = value
        elif kind is list:
            filled.extend(items)
        else:
            filled.update(items)

    def load_storage(self, fields: Any) -> Any:
        return self._load_storage(fields)

    def _spend(self, work: int) -> None:
        """A few bytes can repeat a large value, so copying and hashing have a budget."""
        self._allowance -= work
        if self._allowance < 0:
            raise FormatError("it unfolds to far more data than it holds")

    def _cost_of_hashing(self, value: object) -> int:
        """Tuples and integers do not keep their hash."""
        if type(value) is int:
            return 1 + value.bit_length() // 64
        return self._measures.get(id(value), (None, 0, 1))[2] if type(value) is tuple else 1

    def _spend_on_keys(self, keys: Iterable[object]) -> None:
        self._spend(sum(map(self._cost_of_hashing, keys)))

    def _nest(self, container: Any, items: Iterable[Any]) -> Any:
        _, depth, size = self._measures.get(id(container), (None, 1, 0))
        for item in items:
            depth = max(depth, self._measures.get(id(item), (None, 0, 0))[1] + 1)
            size += self._cost_of_hashing(item)
        if depth > _DEEPEST_NESTING:
            raise FormatError(f"its data is nested more than {_DEEPEST_NESTING} deep")
        if type(container) is tuple and size > _MAX_TUPLE:
            raise FormatError(f"a tuple in it unfolds to more than {_MAX_TUPLE} items")
        self._measures[id(container)] = container, depth, size
        return container

    def _pop(self, count: int) -> list[Any]:
        return [self._stack.pop() for _ in range(count)][::-1]

    def _pop_to_mark(self) -> list[Any]:
        items, self._stack = self._stack, self._outer_stacks.pop()
        return items

    def _fill(self, kind: type, items: list[Any]) -> None:
        if kind is not list:
            self._spend_on_keys(items[::2] if kind is dict else items)
        self.add_items(self._nest(self._stack[-1], items), kind, items)

    def _checked(self, arguments: object) -> tuple[Any, ...]:
        """A call may copy its arguments, and hash their items or the keys of their pairs."""
        if not isinstance(arguments, tuple):
            raise TypeError("the arguments of a call are not a tuple")
        for argument in arguments:
            if isinstance(argument, str | bytes):
                self._spend(len(argument))
            elif isinstance(argument, list | tuple | dict):
                self._spend_on_keys(
                    item[0] if type(item) is list and item else item for item in argument
                )
        return arguments

    def _produce(self, opcode: str, argument: Any) -> Any:
        """The value that an opcode pushes."""
        match opcode:
            case "BINGET" | "LONG_BINGET" | "GET":
                return self._memo[argument]
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                items = self._pop_to_mark() if opcode == "TUPLE" else self._pop(int(opcode[-1]))
                return self._nest(tuple(items), items)
            case "FROZENSET":
                items = self._pop_to_mark()
                self._spend_on_keys(items)
                return self._nest(frozenset(items), items)
            case "REDUCE":
                function, arguments = self._pop(2)
                return self._nest(self.call(function, self._checked(arguments)), arguments)
            case "NEWOBJ" | "NEWOBJ_EX":
                cls, arguments, keywords = (
                    self._pop(3) if opcode == "NEWOBJ_EX" else [*self._pop(2), {}]
                )
                return self._nest(
                    self.instantiate(cls, self._checked(arguments), keywords), arguments
                )
            case "GLOBAL" | "STACK_GLOBAL":
                module, name = argument.split(" ", 1) if opcode == "GLOBAL" else self._pop(2)
                if not isinstance(module, str) or not isinstance(name, str):
                    raise TypeError("the name of a global is not a string")
                return self.find_global(_globals.canonical(module, name))
            case "BINSTRING" | "SHORT_BINSTRING":  # from Python 2
                raw = argument.encode("latin-1")
                return (
                    raw if self._encoding == "bytes" else raw.decode(self._encoding, self._errors)
                )
        raise _refusal(f"has the opcode {opcode}, which saving does not write")

    def _run(self, opcode: str, argument: Any) -> None:
        match opcode:
            case "BINPUT" | "LONG_BINPUT" | "PUT" | "MEMOIZE":
                self._memo[len(self._memo) if argument is None else argument] = self._stack[-1]
            case _ if opcode in _LITERALS or opcode in _CONSTANTS:
                self._stack.append(_CONSTANTS.get(opcode, argument))
            case _ if opcode in _EMPTY:
                self._stack.append(_EMPTY[opcode]())
            case "MARK":
                self._outer_stacks.append(self._stack)
                self._stack = []
            case "APPEND" | "APPENDS":
                self._fill(list, self._pop(1) if opcode == "APPEND" else self._pop_to_mark())
            case "SETITEM" | "SETITEMS":
                self._fill(dict, self._pop(2) if opcode == "SETITEM" else self._pop_to_mark())
            case "ADDITEMS":
                self._fill(set, self._pop_to_mark())
            case "BUILD":
                state = self._stack.pop()
                self._checked((state,))
                self.set_state(self._nest(self._stack[-1], [state]), state)
            case "POP":
                self._stack.pop()
            case "POP_MARK":
                self._pop_to_mark()
            case "PROTO" | "FRAME":
                pass
            case _:
                value = self._produce(opcode, argument)
                self._stack.append(value)

    def load(self, source: Bounded, load_storage: LoadStorage) -> Any:
        self._load_storage = load_storage
        self._allowance = 16 * source.left + 2**20
        operations = pickletools.genops(source)  # type: ignore[arg-type]
        while True:
            try:
                opcode, argument, _ = next(operations)
                if opcode.name == "STOP":
                    return self._stack.pop()
                if opcode.name != "BINPERSID":
                    self._run(opcode.name, argument)
                    continue
                fields = self._stack.pop()
            except (pickle.UnpicklingError, NotImplementedError, OSError, MemoryError):
                raise
            except Exception as error:
                raise FormatError(f"its pickle is damaged: {ascii(error)[:500]}") from error
            # Outside the handler: an error in placing a storage is not the file's.
            self._stack.append(self.load_storage(fields))

"""Modules that hold other modules, or parameters."""

from __future__ import annotations

import itertools
import operator
from collections import OrderedDict
from collections.abc import Callable, ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self, SupportsIndex, overload

from tallow import Tensor
from tallow.nn.modules.module import Module, _check_type
from tallow.nn.parameter import Parameter

__all__ = ["ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential"]


def _position(index: SupportsIndex, count: int, what: str) -> int:
    if not -count <= operator.index(index) < count:
        raise IndexError(f"index {index} is out of range for {count} {what}")
    return operator.index(index) % count


def _add_last(sequence: _ModuleSequence, module: Module) -> None:
    # A slice of a Sequential keeps its names, so the next position may be taken as a name.
    names = map(str, itertools.count(len(sequence)))
    sequence.add_module(next(name for name in names if name not in sequence._modules), module)


def _renumber(sequence: _ModuleSequence, modules: list[Module]) -> None:
    sequence._modules.clear()
    sequence._modules.update((str(i), module) for i, module in enumerate(modules))


def _pairs(given: Any) -> Any:
    return given.items() if hasattr(given, "items") else given


class _ModuleSequence(Module):
    """Children in order. Inserting or deleting one renames them all by position."""

    def _tl_name_at(self, index: SupportsIndex) -> str:
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[Module]:
        return iter(self._modules.values())

    def __setitem__(self, index: SupportsIndex, module: Module) -> None:
        setattr(self, self._tl_name_at(index), module)

    def __delitem__(self, index: SupportsIndex | slice) -> None:
        names = (
            list(self._modules)[index] if isinstance(index, slice) else [self._tl_name_at(index)]
        )
        for name in names:
            delattr(self, name)
        _renumber(self, list(self._modules.values()))

    def append(self, module: Module) -> Self:
        """Adds a module at the end."""
        _add_last(self, module)
        return self

    def insert(self, index: int, module: Module) -> Self:
        """Adds a module before position `index`."""
        _check_type("module", str(index), module, Module)
        modules = list(self._modules.values())
        modules.insert(index, module)
        _renumber(self, modules)
        return self

    def pop(self, key: SupportsIndex | slice) -> Module:
        """Removes a module, or a slice of them, and returns it."""
        module: Module = self[key]  # type: ignore[index]
        del self[key]
        return module

    def extend(self, modules: Iterable[Module]) -> Self:
        """Adds modules at the end."""
        for module in list(modules):
            self.append(module)
        return self

    def __iadd__(self, modules: Iterable[Module]) -> Self:
        return self.extend(modules)


class Sequential(_ModuleSequence):
    """Feeds each module's output to the next. Takes the modules, or one mapping of them by name."""

    def __init__(self, *args: Module | Mapping[str, Module]) -> None:
        super().__init__()
        is_named = len(args) == 1 and isinstance(args[0], Mapping)
        modules: Any = args[0] if is_named else {str(i): module for i, module in enumerate(args)}
        for name, module in modules.items():
            self.add_module(name, module)

    @overload
    def __getitem__(self, index: SupportsIndex) -> Module: ...
    @overload
    def __getitem__(self, index: slice) -> Sequential: ...
    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        if isinstance(index, slice):
            return type(self)(OrderedDict(list(self._modules.items())[index]))
        return self._get_item_by_idx(self._modules.values(), index)

    def _get_item_by_idx(self, iterator: Iterable[Any], idx: SupportsIndex) -> Any:
        return list(iterator)[_position(idx, len(self), "modules")]

    def _tl_name_at(self, index: SupportsIndex) -> str:
        return str(self._get_item_by_idx(self._modules.keys(), index))

    def __iadd__(self, modules: Iterable[Module]) -> Self:
        for module in list(modules):
            _add_last(self, module)
        return self

    def __add__(self, other: Iterable[Module]) -> Sequential:
        return Sequential(*self, *other)

    def __mul__(self, count: int) -> Sequential:
        """The same modules, not copies of them, `count` times over."""
        if operator.index(count) <= 0:
            raise ValueError(f"a Sequential is repeated at least once, but got {count}")
        return Sequential(*list(self) * count)

    def __rmul__(self, count: int) -> Sequential:
        return self.__mul__(count)

    def __imul__(self, count: int) -> Self:
        once = Sequential(*self._modules.values())
        return Sequential.__iadd__(self, list(once * count)[len(once) :])

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input


class ModuleList(_ModuleSequence):
    """A list whose modules are registered. It has no `forward` of its own."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self.__iadd__(modules)

    @overload
    def __getitem__(self, index: SupportsIndex) -> Module: ...
    @overload
    def __getitem__(self, index: slice) -> ModuleList: ...
    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        if isinstance(index, slice):
            return type(self)(list(self._modules.values())[index])
        return self._modules[self._get_abs_string_index(index)]

    def _get_abs_string_index(self, idx: SupportsIndex) -> str:
        return list(self._modules)[_position(idx, len(self), "modules")]

    def _tl_name_at(self, index: SupportsIndex) -> str:
        return self._get_abs_string_index(index)

    def extend(self, modules: Iterable[Module]) -> Self:
        """Adds modules at the end."""
        for module in list(modules):
            _add_last(self, module)
        return self

    def __add__(self, other: Iterable[Module]) -> ModuleList:
        return ModuleList([*self, *other])

    def _tl_child_reprs(self) -> list[str]:
        lines = []
        for text, run in itertools.groupby(enumerate(map(repr, self)), operator.itemgetter(1)):
            first, *rest = (position for position, _ in run)
            label = f"({first}-{rest[-1]}): {len(rest) + 1} x" if rest else f"({first}):"
            lines.append(f"{label} {text}")
        return lines


class ModuleDict(Module):
    """A dict whose modules are registered. It has no `forward` of its own."""

    def __init__(
        self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | None = None
    ) -> None:
        super().__init__()
        if modules is not None:
            self.update(modules)

    def __getitem__(self, key: str) -> Module:
        module: Module = self._modules[key]
        return module

    def __setitem__(self, key: str, module: Module) -> None:
        self.add_module(key, module)

    def __delitem__(self, key: str) -> None:
        del self._modules[key]

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[str]:
        return iter(self._modules)

    def __contains__(self, key: object) -> bool:
        return key in self._modules

    def keys(self) -> KeysView[str]:
        """The names, in order."""
        return self._modules.keys()

    def values(self) -> ValuesView[Module]:
        """The modules, in order."""
        return self._modules.values()

    def items(self) -> ItemsView[str, Module]:
        """Pairs of name and module, in order."""
        return self._modules.items()

    def clear(self) -> None:
        """Removes everything."""
        self._modules.clear()

    def pop(self, key: str) -> Module:
        """Removes a module, and returns it."""
        module = self[key]
        del self[key]
        return module

    def update(
        self, modules: Mapping[str, Module] | ModuleDict | Iterable[tuple[str, Module]]
    ) -> None:
        """Takes a mapping, or pairs of name and module."""
        for key, module in list(_pairs(modules)):
            self[key] = module


def _as_member(value: Any) -> Any:
    """A tensor becomes a parameter. Anything else is kept as a plain attribute."""
    is_plain_tensor = isinstance(value, Tensor) and not isinstance(value, Parameter)
    return Parameter(value) if is_plain_tensor else value


def _describe(value: Any, kind: Callable[[Tensor], object]) -> str:
    if not isinstance(value, Tensor):
        return f"Object of type: {type(value).__name__}"
    place = "" if value.device.type == "cpu" else f" ({value.device})"
    size = "x".join(map(str, value.size()))
    return f"Parameter containing: [{kind(value)} of size {size}{place}]"


class ParameterList(Module):
    """A list whose tensors are registered as parameters. It has no `forward`."""

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        super().__init__()
        self._size = 0
        if values is not None:
            self.__iadd__(values)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Older pickles have only the parameters."""
        super().__setstate__({"_size": len(state["_parameters"])} | state)

    def _get_abs_string_index(self, idx: SupportsIndex) -> str:
        return str(_position(idx, len(self), "parameters"))

    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        if not isinstance(index, slice):
            return getattr(self, self._get_abs_string_index(index))
        part = type(self)()
        for position in range(len(self))[index]:
            part.append(self[position])
        return part

    def __setitem__(self, index: SupportsIndex, value: Any) -> None:
        setattr(self, self._get_abs_string_index(index), _as_member(value))

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def __iadd__(self, values: Iterable[Any]) -> Self:
        return self.extend(values)

    def append(self, value: Any) -> Self:
        """Adds a value at the end."""
        position, member = len(self), _as_member(value)
        self._size += 1
        self[position] = member
        return self

    def extend(self, values: Iterable[Any]) -> Self:
        """Adds values at the end."""
        if isinstance(values, Tensor):
            raise TypeError("ParameterList takes a list of tensors, but got one tensor")
        for value in list(values):
            self.append(value)
        return self

    def extra_repr(self) -> str:
        lines = (_describe(value, operator.attrgetter("dtype")) for value in self)
        return "\n".join(f"  ({position}): {line}" for position, line in enumerate(lines))


class ParameterDict(Module):
    """A dict whose tensors are registered as parameters. It has no `forward`.

    As in PyTorch, the keys of a plain dict are sorted, and those of an OrderedDict are not.
    """

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self._keys: dict[str, None] = {}
        if parameters is not None:
            self.update(parameters)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Older pickles have only the parameters."""
        super().__setstate__({"_keys": dict.fromkeys(state["_parameters"])} | state)

    def __getitem__(self, key: str) -> Any:
        if key not in self._keys:
            raise KeyError(key)
        return getattr(self, key)

    def __setitem__(self, key: str, value: Any) -> None:
        setattr(self, key, _as_member(value))
        self._keys[key] = None

    def __delitem__(self, key: str) -> None:
        del self._keys[key]
        delattr(self, key)

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __reversed__(self) -> Iterator[str]:
        return reversed(self._keys)

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __or__(self, other: Any) -> ParameterDict:
        joined = self.copy()
        joined.update(other)
        return joined

    def __ior__(self, other: Any) -> Self:
        self.update(other)
        return self

    def keys(self) -> KeysView[str]:
        """The names, in order."""
        return self._keys.keys()

    def values(self) -> Iterator[Any]:
        """The values, in order."""
        return (self[key] for key in self._keys)

    def items(self) -> Iterator[tuple[str, Any]]:
        """Pairs of name and value, in order."""
        return ((key, self[key]) for key in self._keys)

    def get(self, key: str, default: Any = None) -> Any:
        """The value of `key`, or `default` if it has none."""
        return self[key] if key in self else default  # noqa: SIM401

    def setdefault(self, key: str, default: Any = None) -> Any:
        """The value of `key`, which is first set to `default` if it has none."""
        if key not in self:
            self[key] = default
        return self[key]

    def pop(self, key: str) -> Any:
        """Removes a value, and returns it."""
        value = self[key]
        del self[key]
        return value

    def popitem(self) -> tuple[str, Any]:
        """Removes the last pair, and returns it."""
        if not self._keys:
            raise KeyError("popitem: the ParameterDict is empty")
        key = next(reversed(self._keys))
        return key, ParameterDict.pop(self, key)

    def clear(self) -> None:
        """Removes everything."""
        for key in list(self._keys):
            del self[key]

    def copy(self) -> ParameterDict:
        """Another dict of the same parameters."""
        return ParameterDict((key, self[key]) for key in self._keys)

    def fromkeys(self, keys: Iterable[str], default: Any = None) -> ParameterDict:
        """A new dict that gives `default` to each of `keys`."""
        return ParameterDict((key, default) for key in keys)

    def update(self, parameters: Any) -> None:
        """Takes a mapping, or pairs of name and value."""
        pairs = dict(_pairs(parameters))
        is_sorted = isinstance(parameters, Mapping) and not isinstance(parameters, OrderedDict)
        for key in sorted(pairs) if is_sorted else pairs:
            self[key] = pairs[key]

    def extra_repr(self) -> str:
        return "\n".join(
            f"  ({key}): {_describe(value, Tensor.type)}" for key, value in self.items()
        )

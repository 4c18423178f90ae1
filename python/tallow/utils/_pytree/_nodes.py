"""The kinds of container that are nodes of a tree. Anything else is a leaf, None included."""

import dataclasses
from collections import OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from tallow import _C

__all__ = [
    "BUILTIN_TYPES",
    "STANDARD_DICT_TYPES",
    "SUPPORTED_NODES",
    "Context",
    "DumpableContext",
    "FlattenFn",
    "FlattenFunc",
    "FlattenWithKeysFn",
    "FlattenWithKeysFunc",
    "FromDumpableContextFn",
    "GetAttrKey",
    "KeyEntry",
    "KeyPath",
    "MappingKey",
    "NodeDef",
    "PyTree",
    "SequenceKey",
    "ToDumpableContextFn",
    "UnflattenFn",
    "UnflattenFunc",
    "_deregister_pytree_node",
    "_dict_flatten",
    "_dict_flatten_with_keys",
    "_dict_unflatten",
    "_get_node_type",
    "_is_namedtuple_instance",
    "_list_flatten",
    "_list_flatten_with_keys",
    "_list_unflatten",
    "_private_register_pytree_node",
    "_register_namedtuple",
    "_register_pytree_node",
    "_tuple_flatten",
    "_tuple_flatten_with_keys",
    "_tuple_unflatten",
    "is_constant_class",
    "is_namedtuple",
    "is_namedtuple_class",
    "is_namedtuple_instance",
    "is_structseq",
    "is_structseq_class",
    "is_structseq_instance",
    "register_constant",
    "register_dataclass",
    "register_pytree_node",
]


class KeyEntry(Protocol):
    """One step from a node to a child."""

    def get(self, parent: Any, /) -> Any: ...


@dataclasses.dataclass(frozen=True)
class SequenceKey:
    idx: int

    def __str__(self) -> str:
        return f"[{self.idx!r}]"

    def get(self, sequence: Any) -> Any:
        return sequence[self.idx]


@dataclasses.dataclass(frozen=True)
class MappingKey:
    key: Any

    def __str__(self) -> str:
        return f"[{self.key!r}]"

    def get(self, mapping: Any) -> Any:
        return mapping[self.key]


@dataclasses.dataclass(frozen=True)
class GetAttrKey:
    name: str

    def __str__(self) -> str:
        return f".{self.name}"

    def get(self, obj: Any) -> Any:
        return getattr(obj, self.name)


PyTree = Any
Context = Any  # all that a node holds beside its children, such as a dict's keys
DumpableContext = Any  # the same, as data that JSON can hold
KeyPath = tuple[KeyEntry, ...]
FlattenFn = Callable[[PyTree], tuple[list[Any], Context]]
UnflattenFn = Callable[[Iterable[Any], Context], PyTree]
FlattenWithKeysFn = Callable[[PyTree], tuple[list[tuple[KeyEntry, Any]], Context]]
ToDumpableContextFn = Callable[[Context], DumpableContext]
FromDumpableContextFn = Callable[[DumpableContext], Context]
FlattenFunc, UnflattenFunc, FlattenWithKeysFunc = FlattenFn, UnflattenFn, FlattenWithKeysFn


class NodeDef(NamedTuple):
    type: Any
    flatten_fn: FlattenFn
    unflatten_fn: UnflattenFn
    flatten_with_keys_fn: FlattenWithKeysFn | None


class Serial(NamedTuple):
    """How a kind of node is written as JSON."""

    name: str
    dump: ToDumpableContextFn | None = None
    load: FromDumpableContextFn | None = None


SUPPORTED_NODES: dict[Any, NodeDef] = {}
SERIALS: dict[Any, Serial] = {}
STANDARD_DICT_TYPES = frozenset({dict, OrderedDict, defaultdict})
BUILTIN_TYPES = STANDARD_DICT_TYPES | {tuple, list, namedtuple, deque}


def _class_of(obj: object) -> type:
    return obj if isinstance(obj, type) else type(obj)


def is_namedtuple_class(cls: object) -> bool:
    members = ("_fields", "_make", "_asdict")
    is_tuple = isinstance(cls, type) and issubclass(cls, tuple)
    return is_tuple and all(hasattr(cls, name) for name in members)


def is_namedtuple_instance(obj: object) -> bool:
    return is_namedtuple_class(type(obj))


def is_namedtuple(obj: object) -> bool:
    return is_namedtuple_class(_class_of(obj))


def is_structseq_class(cls: object) -> bool:
    """Whether it is a named tuple that was made in C, as the operators' results are."""
    is_tuple = isinstance(cls, type) and cls.__bases__ == (tuple,)
    return is_tuple and isinstance(getattr(cls, "n_sequence_fields", None), int)


def is_structseq_instance(obj: object) -> bool:
    return is_structseq_class(type(obj))


def is_structseq(obj: object) -> bool:
    return is_structseq_class(_class_of(obj))


_is_namedtuple_instance = is_namedtuple_instance


def _get_node_type(tree: PyTree) -> Any:
    """The key in SUPPORTED_NODES. All named tuples share one, unless they have their own."""
    cls = type(tree)
    return namedtuple if cls not in SUPPORTED_NODES and is_namedtuple_class(cls) else cls


def register_pytree_node(
    cls: Any,
    flatten_fn: FlattenFn,
    unflatten_fn: UnflattenFn,
    *,
    serialized_type_name: str | None = None,
    to_dumpable_context: ToDumpableContextFn | None = None,
    from_dumpable_context: FromDumpableContextFn | None = None,
    flatten_with_keys_fn: FlattenWithKeysFn | None = None,
) -> None:
    """Makes the instances of `cls`, but not of its subclasses, nodes.

    `flatten_fn(node)` gives its children and a context, from which `unflatten_fn` rebuilds it.
    """
    if cls in SUPPORTED_NODES:
        raise ValueError(f"{cls} is already registered as a pytree node")
    if (to_dumpable_context is None) != (from_dumpable_context is None):
        raise ValueError("give both to_dumpable_context and from_dumpable_context, or neither")
    SUPPORTED_NODES[cls] = NodeDef(cls, flatten_fn, unflatten_fn, flatten_with_keys_fn)
    if serialized_type_name is not None:
        SERIALS[cls] = Serial(serialized_type_name, to_dumpable_context, from_dumpable_context)


def _deregister_pytree_node(cls: Any) -> None:
    del SUPPORTED_NODES[cls]
    SERIALS.pop(cls, None)


def _register_pytree_node(cls: Any, *functions: Any, **options: Any) -> None:
    """The older form, which replaces an earlier registration."""
    if cls in SUPPORTED_NODES:
        _deregister_pytree_node(cls)
    register_pytree_node(cls, *functions[:2], **options)


_private_register_pytree_node = _register_pytree_node


def _with_keys(
    flatten: FlattenFn, keys_of: Callable[[Any, Context], Iterable[KeyEntry]]
) -> FlattenWithKeysFn:
    def flatten_with_keys(node: PyTree) -> tuple[list[tuple[KeyEntry, Any]], Context]:
        children, context = flatten(node)
        return list(zip(keys_of(node, context), children, strict=True)), context

    return flatten_with_keys


def _positions(node: Sequence[Any], context: Context) -> Iterable[KeyEntry]:
    return map(SequenceKey, range(len(node)))


def _keys(node: Iterable[Any], context: Context) -> Iterable[KeyEntry]:
    return map(MappingKey, node)


def _fields(node: NamedTuple, context: Context) -> Iterable[KeyEntry]:
    return map(GetAttrKey, node._fields)


def _register(
    cls: Any,
    flatten: FlattenFn,
    unflatten: UnflattenFn,
    keys_of: Callable[[Any, Context], Iterable[KeyEntry]],
    name: str | None,
) -> None:
    keyed = _with_keys(flatten, keys_of)
    _register_pytree_node(
        cls, flatten, unflatten, serialized_type_name=name, flatten_with_keys_fn=keyed
    )


def _list_flatten(node: Iterable[Any]) -> tuple[list[Any], Context]:
    return list(node), None


def _dict_flatten(node: dict[Any, Any]) -> tuple[list[Any], Context]:
    return list(node.values()), list(node)


def _from_items(cls: type) -> UnflattenFn:
    return lambda children, context: cls(children)


def _from_pairs(cls: type) -> UnflattenFn:
    return lambda children, keys: cls(zip(keys, children, strict=True))


_list_unflatten, _tuple_unflatten = _from_items(list), _from_items(tuple)
_dict_unflatten = _from_pairs(dict)
_tuple_flatten = _list_flatten
_list_flatten_with_keys = _tuple_flatten_with_keys = _with_keys(_list_flatten, _positions)
_dict_flatten_with_keys = _with_keys(_dict_flatten, _keys)


def _register_namedtuple(cls: Any, *, serialized_type_name: str) -> None:
    """Gives a class of named tuples a name, so that its specs can be written as JSON."""
    SERIALS[cls] = Serial(serialized_type_name)


def register_dataclass(
    cls: Any,
    *,
    field_names: list[str] | None = None,
    drop_field_names: list[str] | None = None,
    serialized_type_name: str | None = None,
) -> None:
    """Makes a dataclass a node, whose children are those of its fields that are not None."""
    dropped = drop_field_names or []
    if field_names is None:
        if not dataclasses.is_dataclass(cls):
            raise ValueError(f"register_dataclass: {cls} is not a dataclass, so give field_names")
        field_names = [f.name for f in dataclasses.fields(cls) if f.init and f.name not in dropped]

    def flatten(node: Any) -> tuple[list[Any], Context]:
        present = [name for name in field_names if getattr(node, name) is not None]
        absent = [name for name in field_names if name not in present]
        return [getattr(node, name) for name in present], [present, absent]

    def unflatten(children: Iterable[Any], context: Context) -> Any:
        present, absent = context
        return cls(**dict(zip(present, children, strict=True)), **dict.fromkeys(absent + dropped))

    _register(
        cls, flatten, unflatten, lambda _, names: map(GetAttrKey, names[0]), serialized_type_name
    )


def _flatten_constant(node: Any) -> tuple[list[Any], Context]:
    return [], node


def register_constant(cls: Any) -> None:
    """Makes instances of `cls` part of a tree's structure, and not leaves."""
    if cls.__eq__ is object.__eq__ or cls.__hash__ is None:
        raise TypeError(f"register_constant: {cls} must define __eq__ and __hash__")
    _register(cls, _flatten_constant, lambda _, node: node, lambda *_: (), None)


def is_constant_class(cls: Any) -> bool:
    return cls in SUPPORTED_NODES and SUPPORTED_NODES[cls].flatten_fn is _flatten_constant


_register(tuple, _tuple_flatten, _tuple_unflatten, _positions, "builtins.tuple")
_register(list, _list_flatten, _list_unflatten, _positions, "builtins.list")
_register(dict, _dict_flatten, _dict_unflatten, _keys, "builtins.dict")
_register(OrderedDict, _dict_flatten, _from_pairs(OrderedDict), _keys, "collections.OrderedDict")
_register(
    namedtuple,
    lambda node: (list(node), type(node)),
    lambda children, cls: cls(*children),
    _fields,
    "collections.namedtuple",
)
_register(
    defaultdict,
    lambda node: (list(node.values()), [node.default_factory, list(node)]),
    lambda children, context: defaultdict(context[0], _dict_unflatten(children, context[1])),
    _keys,
    "collections.defaultdict",
)
_register(deque, lambda node: (list(node), node.maxlen), deque, _positions, "collections.deque")
_register(_C.Size, _list_flatten, _tuple_unflatten, _positions, "torch.Size")
for _result in _C._result_classes():
    _register(_result, _list_flatten, _from_items(_result), _positions, None)

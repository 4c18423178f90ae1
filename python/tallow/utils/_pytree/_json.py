"""Specs as JSON, in PyTorch's format."""

import enum
import json
import pkgutil
from collections import defaultdict, namedtuple
from typing import Any

from tallow.utils._pytree._nodes import SERIALS, Context, DumpableContext, Serial
from tallow.utils._pytree._spec import TreeSpec, treespec_leaf

__all__ = ["treespec_dumps", "treespec_loads"]

_PROTOCOL = 1


def _serial_of(kind: Any) -> Serial:
    if kind not in SERIALS:
        raise NotImplementedError(f"{kind} was not registered with a serialized_type_name")
    return SERIALS[kind]


def _kind_named(name: str) -> Any:
    for kind, serial in SERIALS.items():
        if serial.name == name:
            return kind
    raise NotImplementedError(f"no pytree node is registered under the name {name!r}")


def _dump_enum(value: object) -> dict[str, Any]:
    if not isinstance(value, enum.Enum):
        raise TypeError(f"JSON cannot hold {value!r}; register its node with to_dumpable_context")
    home = f"{type(value).__module__}:{type(value).__qualname__}"
    return {"__enum__": True, "fqn": home, "name": value.name}


def _load_enum(fields: dict[str, Any]) -> Any:
    return pkgutil.resolve_name(fields["fqn"])[fields["name"]] if "__enum__" in fields else fields


def _dump_defaultdict(context: Context) -> DumpableContext:
    factory, keys = context
    return {
        "default_factory_module": factory.__module__,
        "default_factory_name": factory.__qualname__,
        "dict_context": keys,
    }


def _load_defaultdict(fields: DumpableContext) -> Context:
    home = f"{fields['default_factory_module']}:{fields['default_factory_name']}"
    return [pkgutil.resolve_name(home), fields["dict_context"]]


SERIALS[defaultdict] = SERIALS[defaultdict]._replace(dump=_dump_defaultdict, load=_load_defaultdict)
SERIALS[namedtuple] = SERIALS[namedtuple]._replace(
    dump=lambda cls: _serial_of(cls).name, load=_kind_named
)


def _dump(spec: TreeSpec) -> dict[str, Any]:
    name = context = None
    if not spec.is_leaf():
        name, dump, _ = _serial_of(spec.type)
        context = dump(spec.context) if dump else json.dumps(spec.context, default=_dump_enum)
    return {"type": name, "context": context, "children_spec": [*map(_dump, spec.children())]}


def _load(fields: dict[str, Any]) -> TreeSpec:
    if fields["type"] is None:
        return treespec_leaf()
    kind, dumped = _kind_named(fields["type"]), fields["context"]
    load = SERIALS[kind].load
    context = load(dumped) if load else json.loads(dumped, object_hook=_load_enum)
    return TreeSpec(kind, context, map(_load, fields["children_spec"]))


def _check_protocol(protocol: object) -> None:
    if protocol != _PROTOCOL:
        raise ValueError(f"the protocol of a TreeSpec is {_PROTOCOL}, but got {protocol}")


def treespec_dumps(treespec: TreeSpec, protocol: int | None = None) -> str:
    _check_protocol(_PROTOCOL if protocol is None else protocol)
    return json.dumps([_PROTOCOL, _dump(treespec)], default=_dump_enum)


def treespec_loads(serialized: str) -> TreeSpec:
    """Imports the modules that the text names, so it must be trusted."""
    protocol, fields = json.loads(serialized)
    _check_protocol(protocol)
    return _load(fields)

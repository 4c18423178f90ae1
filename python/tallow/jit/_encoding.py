"""A stored module as JSON's types, and back. docs/export.md describes the format.

Anything but None, a bool, a number, a str or a list is an object with one key, its kind.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
import os
import re
from collections.abc import Mapping
from typing import Any

import tallow
from tallow import Tensor, _types
from tallow._capture.graph import Graph, Node, Origin, Value
from tallow.jit import _names
from tallow.jit._modules import Method, RecursiveScriptModule, hides_a_method, rebuilt, settings_of
from tallow.nn import Module, Parameter

_NAMED = {
    str(x).partition(".")[2]: x
    for x in vars(_types).values()
    if isinstance(x, _types.dtype | _types.memory_format)
}


class Encoder:
    """`tensors` gathers the state, each tensor under the first of its paths."""

    def __init__(self) -> None:
        self.tensors: dict[str, Tensor] = {}
        self._keys: dict[int, str] = {}

    def _data(self, item: Any, numbers: Mapping[Value, int]) -> Any:
        def each(items: Any) -> list[Any]:
            return [self._data(x, numbers) for x in items]

        match item:
            case None | bool() | str():
                return item
            case int() | float():
                return int(item) if isinstance(item, int) else float(item)
            case Value():
                return {"value": numbers[item]}
            case Graph():
                return {"graph": self._graph(item)}
            case list():
                return each(item)
            case tuple() if fields := getattr(item, "__match_args__", None):
                return {"record": [type(item).__name__, list(fields), each(item)]}
            case tuple():
                return {"tuple": each(item)}
            case Mapping():
                return {"dict": [each(pair) for pair in item.items()]}
            case slice():
                return {"slice": each([item.start, item.stop, item.step])}
            case _types.dtype() | _types.memory_format():
                return {"named": str(item).partition(".")[2]}
            case _types.device():
                return {"device": str(item)}
        if item is ...:
            return {"ellipsis": None}
        if dataclasses.is_dataclass(item):
            fields = [field.name for field in dataclasses.fields(item)]
            return {"record": [type(item).__name__, fields, each(getattr(item, x) for x in fields)]}
        if name := _names.name_of(item):
            return {"function": name}
        raise TypeError(f"save: a stored module cannot hold a {type(item).__name__}")

    def _graph(self, graph: Graph) -> dict[str, Any]:
        """Values are numbered in order: the inputs, the constants, then each node's outputs."""
        inputs, constants = graph.inputs, graph.constants
        values = [*inputs, *constants, *(value for node in graph.nodes for value in node.outputs)]
        numbers = {value: number for number, value in enumerate(values)}
        return {
            "inputs": [[value.name, self._data(value.dtype, {})] for value in inputs],
            "constants": [value.name for value in constants],
            "arguments": self._data(graph.arguments, numbers),
            "nodes": [
                {
                    "op": node.op,
                    "args": {name: self._data(arg, numbers) for name, arg in node.args.items()},
                    "outputs": len(node.outputs),
                    "autocast": self._data(node.autocast, {}),
                    "origin": [os.path.basename(node.origin.file), *node.origin[1:]],
                }
                | ({"no_grad": True} if node.no_grad else {})
                for node in graph.nodes
            ],
            "results": self._data(graph.results, numbers),
            "updates": [[numbers[target], numbers[new]] for target, new in graph.updates],
        }

    def _tensor(self, path: str, tensor: Tensor | None) -> Any:
        if tensor is None:
            return None
        key = self._keys.setdefault(id(tensor), path)
        self.tensors[key] = tensor
        return {"key": key, "device": str(tensor.device), "requires_grad": tensor.requires_grad}

    def module(self, module: Module, prefix: str = "") -> dict[str, Any]:
        kind: dict[str, Any]
        if isinstance(module, RecursiveScriptModule):
            methods = {
                name: {
                    "graphs": [self._graph(graph) for graph in method.graphs],
                    "defaults": self._data(method.defaults, {}),
                }
                for name, method in module._tl_methods.items()
            }
            kind = {"name": module.original_name, "methods": methods}
        else:
            kind = {"layer": type(module).__name__, "settings": self._data(settings_of(module), {})}
        children = module._modules.items()
        return kind | {
            "training": module.training,
            "parameters": {k: self._tensor(prefix + k, x) for k, x in module._parameters.items()},
            "buffers": {k: self._tensor(prefix + k, x) for k, x in module._buffers.items()},
            "transient": sorted(module._non_persistent_buffers_set),
            "children": {
                k: None if x is None else self.module(x, f"{prefix}{k}.") for k, x in children
            },
        }


@functools.lru_cache
def _record_class(name: str, fields: tuple[str, ...]) -> Any:
    return collections.namedtuple(name if name.isidentifier() else "Record", fields, rename=True)


def _checked(item: Any, kind: type) -> Any:
    if type(item) is not kind:
        raise TypeError(f"found a {type(item).__name__} in place of a {kind.__name__}")
    return item


class Decoder:
    """Whatever is amiss raises a TypeError, a LookupError, a ValueError or the like."""

    def __init__(self, tensors: Mapping[str, Tensor], device: tallow.device | None) -> None:
        self._tensors, self._device, self._blank = tensors, device, vars(Module())
        self._placed: dict[tuple[str, bool], Tensor] = {}
        self._spare_outputs = 1 << 17  # beyond one for each node: they take no room in the file

    def _place(self, name: str) -> tallow.device:
        if not self._device and not re.fullmatch(r"cpu|meta|cuda(:\d{1,2})?", name):
            raise ValueError(f"found the unknown device {name!r}")
        return self._device or tallow.device(name)

    def _data(self, item: Any, values: list[Value]) -> Any:
        if isinstance(item, list):
            return [self._data(each, values) for each in item]
        if not isinstance(item, dict):
            return item
        [(kind, contents)] = item.items()
        match kind:
            case "value" if contents >= 0:
                return values[contents]
            case "graph":
                return self._graph(contents)
            case "tuple":
                return tuple(self._data(contents, values))
            case "dict":
                return dict(self._data(contents, values))
            case "slice":
                return slice(*self._data(contents, values))
            case "record":
                name, fields, items = self._data(contents, values)
                return _record_class(name, tuple(fields))(*items)
            case "named":
                return _NAMED[contents]
            case "device":
                return self._place(contents)
            case "function":
                return _names.functions()[contents]
            case "ellipsis":
                return ...
        raise ValueError(f"found an item of the unknown kind {kind!r}")

    def _graph(self, data: dict[str, Any]) -> Graph:
        graph, values = Graph(), []
        for name, dtype in [*data["inputs"], *([name, None] for name in data["constants"])]:
            values.append(Value(self._data(dtype, [])))
            values[-1].name = _checked(name, str)
        args, kwargs = self._data(data["arguments"], values)
        graph.arguments = _checked(args, tuple), _checked(kwargs, dict)
        for node in data["nodes"]:
            self._spare_outputs -= max(node["outputs"] - 1, 0)
            if node["outputs"] < 0 or self._spare_outputs < 0:
                raise ValueError("its nodes have too many outputs")
            args = {name: self._data(arg, values) for name, arg in node["args"].items()}
            outputs = [Value() for _ in range(node["outputs"])]
            graph.nodes.append(
                Node(_checked(node["op"], str), args, outputs, Origin(*node["origin"]))
            )
            graph.nodes[-1].autocast = self._data(node["autocast"], [])
            graph.nodes[-1].no_grad = _checked(node.get("no_grad", False), bool)
            values += outputs
        graph.results = self._data(data["results"], values)
        graph.updates = [(values[target], values[new]) for target, new in data["updates"]]
        return graph

    def _tensor(self, data: Any, is_parameter: bool) -> Any:
        if data is None:
            return None
        key = data["key"], is_parameter
        if key not in self._placed:
            tensor = self._tensors[data["key"]].to(self._place(data["device"]))
            learns = data["requires_grad"] is True and tensor.is_floating_point()
            self._placed[key] = Parameter(tensor, learns) if is_parameter else tensor
        return self._placed[key]

    def module(self, data: dict[str, Any]) -> Module:
        module: Module
        members = {
            "_parameters": {k: self._tensor(x, True) for k, x in data["parameters"].items()},
            "_buffers": {k: self._tensor(x, False) for k, x in data["buffers"].items()},
            "_modules": {k: x and self.module(x) for k, x in data["children"].items()},
        }
        if "layer" in data:
            layer = _names.layers()[data["layer"]]
            settings = self._data(data["settings"], [])
            if any(hides_a_method(layer, name) for name in settings):
                raise ValueError(f"a setting of a {layer.__name__} would hide a method")
            own = {k: x for k, x in settings.items() if k not in self._blank}
            module = rebuilt(layer, own, members)
        else:
            module = RecursiveScriptModule(_checked(data["name"], str))
            vars(module).update(members)
            for name, method in data["methods"].items():
                graphs = [self._graph(graph) for graph in method["graphs"]]
                if len(graphs) not in (1, 2):
                    raise ValueError(f"the method {name!r} has {len(graphs)} graphs")
                module._tl_methods[name] = Method(graphs, dict(self._data(method["defaults"], [])))
        module.training = _checked(data["training"], bool)
        module._non_persistent_buffers_set.update(data["transient"])
        return module

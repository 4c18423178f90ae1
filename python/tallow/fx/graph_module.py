"""A module that runs a graph."""

from __future__ import annotations

import inspect
import operator
from typing import Any, Self

from tallow import Tensor
from tallow.fx.graph import Graph
from tallow.fx.node import Node, map_arg
from tallow.nn import Module, Parameter

__all__ = ["GraphModule"]

# torchvision's feature extractor imports these three private names.
_USER_PRESERVED_ATTRIBUTES_KEY = "_user_preserved_attributes"


class _CodeOnlyModule(Module):
    """A module with the given attributes."""

    def __init__(self, body: dict[str, Any]) -> None:
        super().__init__()
        vars(self).update(body)


def _copy_attr(from_module: Module, to_module: Module, target: str) -> None:
    """Gives `to_module` the same object at a dotted path, with empty modules on the way."""
    *path, name = target.split(".")
    for step in path:
        from_module = getattr(from_module, step)
        if to_module._modules.get(step) is None:
            to_module.add_module(step, Module())
        to_module = to_module._modules[step]
        if to_module is from_module:
            return
    member = getattr(from_module, name)
    if isinstance(member, Tensor) and not isinstance(member, Parameter):
        to_module.register_buffer(name, member, name not in from_module._non_persistent_buffers_set)
    else:
        setattr(to_module, name, member)


def _blank(base: type[GraphModule], name: str) -> GraphModule:
    module = base.__new__(base)
    type(module).__name__ = name
    return module


def _parameter(node: Node) -> inspect.Parameter:
    name = node.target.lstrip("*")
    kinds = [inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD]
    if stars := len(node.target) - len(name):
        return inspect.Parameter(name, kinds[stars - 1])
    kind = node.meta.get("kind", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    return inspect.Parameter(
        name, kind, default=node.args[0] if node.args else inspect.Parameter.empty
    )


class GraphModule(Module):
    """Shares with `root` the submodules and tensors that the graph uses, at the same paths."""

    _tl_base: type[GraphModule]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        """Each has a class of its own, which takes the name of the traced model's."""
        base = vars(cls).get("_tl_base", cls)
        own: Any = type(cls.__name__, (base,), {"_tl_base": base, "__module__": base.__module__})
        module: Self = object.__new__(own)
        return module

    def __init__(self, root: Module, graph: Graph, class_name: str = "GraphModule") -> None:
        super().__init__()
        type(self).__name__, self.training = class_name, root.training
        self.meta: dict[str, Any] = {}
        for node in graph.nodes:
            if node.op in ("get_attr", "call_module"):
                _copy_attr(root, self, node.target)
        self.graph = graph

    @property
    def graph(self) -> Graph:
        """After editing it, call `recompile`."""
        return self._graph

    @graph.setter
    def graph(self, graph: Graph) -> None:
        self._graph = graph
        self.recompile()

    @property
    def code(self) -> str:
        """The graph, written like Python."""
        return str(self.graph)

    def recompile(self) -> None:
        """Makes `forward` run the graph as it is now."""
        nodes = self.graph.nodes
        self._signature = inspect.Signature([_parameter(n) for n in nodes if n.op == "placeholder"])
        last_users = {each: node for node in nodes for each in node.all_input_nodes}
        self._steps = [
            (node, [each for each in node.all_input_nodes if last_users[each] is node])
            for node in nodes
        ]

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        """Runs each node, and frees each value after its last use."""
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        values: dict[Node, Any] = {}
        for node, last_used in self._steps:
            args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
            if node.op == "output":
                return args[0]
            if node.op == "placeholder":
                values[node] = bound.arguments[node.target.lstrip("*")]
            elif node.op == "call_function":
                values[node] = node.target(*args, **kwargs)
            elif node.op == "call_method":
                values[node] = getattr(args[0], node.target)(*args[1:], **kwargs)
            else:
                member = operator.attrgetter(node.target)(self)
                values[node] = member if node.op == "get_attr" else member(*args, **kwargs)
            for each in last_used:
                del values[each]
        return None

    def __reduce__(self) -> tuple[Any, ...]:
        return _blank, (self._tl_base, type(self).__name__), self.__getstate__()

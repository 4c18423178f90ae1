"""A list of nodes, with a name for each."""

from __future__ import annotations

import builtins
import keyword
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tallow.fx.node import Argument, Node, Target

__all__ = ["Graph"]

_OPS = ("placeholder", "get_attr", "call_module", "call_function", "call_method", "output")
_RESERVED = {*keyword.kwlist, *dir(builtins), "torch", "inf", "nan", "device", "NoneType"}
_IN_PLACE = re.compile(r"[a-z].*[a-z0-9]_|_*(setitem|i(add|sub|mul|truediv))_*")


def name_of(target: Target) -> str:
    return target if isinstance(target, str) else getattr(target, "__name__", type(target).__name__)


class Graph:
    """Nodes run in order. New ones go at the end, or where `inserting_before` or `_after` says."""

    def __init__(self, owning_module: Any = None, tracer_cls: type | None = None) -> None:
        self.owning_module, self._tracer_cls = owning_module, tracer_cls
        self._nodes: list[Node] = []
        self._names: set[str] = set()
        self._counts: dict[str, int] = {}
        self._place: tuple[Node, int] | None = None  # a neighbour, and 1 to go after it

    @property
    def nodes(self) -> tuple[Node, ...]:
        """As they are now, so the graph can be edited in a loop over them."""
        return tuple(self._nodes)

    def _new_name(self, wanted: str) -> str:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", re.sub(r"^__(\w+)__$", r"\1", wanted)).lower()
        name = re.sub(r"^(?=\d|$)", "_", re.sub(r"\W+", "_", words))
        stem = re.sub(r"(?<=.)_\d+$", "", name)
        while name in self._names or name in _RESERVED:
            self._counts[stem] = self._counts.get(stem, 0) + 1
            name = f"{stem}_{self._counts[stem]}"
        self._names.add(name)
        return name

    def create_node(
        self,
        op: str,
        target: Target,
        args: tuple[Argument, ...] | None = None,
        kwargs: dict[str, Argument] | None = None,
        name: str | None = None,
        type_expr: Any = None,
    ) -> Node:
        """Adds a node. Its name is `name` or the target's, with a number if that is taken."""
        if op not in _OPS:
            raise ValueError(f"create_node: op is {op!r}, but must be one of {_OPS}")
        name = self._new_name(name or name_of(target))
        node = Node(self, name, op, target, tuple(args or ()), dict(kwargs or {}), type_expr)
        at = self._nodes.index(self._place[0]) + self._place[1] if self._place else len(self._nodes)
        self._nodes.insert(at, node)
        return node

    def placeholder(self, name: str) -> Node:
        """Adds a parameter."""
        return self.create_node("placeholder", name)

    def get_attr(self, qualified_name: str) -> Node:
        """Adds a node that reads a tensor of the module."""
        return self.create_node("get_attr", qualified_name)

    def call_module(self, module_name: str, args: Any = None, kwargs: Any = None) -> Node:
        """Adds a call of a submodule."""
        return self.create_node("call_module", module_name, args, kwargs)

    def call_method(self, method_name: str, args: Any = None, kwargs: Any = None) -> Node:
        """Adds a call of a method of the first argument."""
        return self.create_node("call_method", method_name, args, kwargs)

    def call_function(
        self, the_function: Callable[..., Any], args: Any = None, kwargs: Any = None
    ) -> Node:
        """Adds a call of a function."""
        return self.create_node("call_function", the_function, args, kwargs)

    def output(self, result: Argument) -> Node:
        """Adds the node that returns `result`."""
        return self.create_node("output", "output", (result,))

    @contextmanager
    def _inserting(self, place: tuple[Node, int]) -> Iterator[None]:
        outer, self._place = self._place, place
        try:
            yield
        finally:
            self._place = outer

    def inserting_before(self, n: Node) -> Any:
        """A block in which new nodes go just before `n`."""
        return self._inserting((n, 0))

    def inserting_after(self, n: Node) -> Any:
        """A block in which each new node goes just after `n`."""
        return self._inserting((n, 1))

    def erase_node(self, to_erase: Node) -> None:
        """Removes a node that nothing uses."""
        if users := list(to_erase.users):
            raise RuntimeError(f"erase_node: {to_erase} is still used by {users}")
        self._nodes.remove(to_erase)

    def _has_effect(self, node: Node, needed: set[Node]) -> bool:
        """An unused write matters only if it may reach something that is needed."""
        if node.op in ("placeholder", "output") or name_of(node.target) == "_assert":
            return True
        is_call = node.op in ("call_method", "call_function")
        writes = is_call and _IN_PLACE.fullmatch(name_of(node.target)) and node.args
        target = node.args[0] if writes else None
        while isinstance(target, Node) and target not in needed:
            is_view = target.op == "call_method" or name_of(target.target) in ("getitem", "getattr")
            target = target.args[0] if is_view else None
        return isinstance(target, Node)

    def eliminate_dead_code(self) -> bool:
        """Removes the nodes that the output does not need. Returns whether there were any."""
        needed: set[Node] = set()
        for node in reversed(self._nodes):
            if node in needed or self._has_effect(node, needed):
                needed.update([node], node.all_input_nodes)
        count, self._nodes = len(self._nodes), [node for node in self._nodes if node in needed]
        return count > len(self._nodes)

    def lint(self) -> None:
        """Checks that each node comes after its arguments."""
        seen: set[Node] = set()
        for node in self._nodes:
            if late := [each for each in node.all_input_nodes if each not in seen]:
                raise RuntimeError(f"lint: {node} uses {late}, which the graph has not computed")
            seen.add(node)

    def print_tabular(self) -> None:
        """A row for each node."""
        rows = [("opcode", "name", "target", "args", "kwargs")]
        rows += [(n.op, n.name, name_of(n.target), str(n.args), str(n.kwargs)) for n in self._nodes]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            print("  ".join(map(str.ljust, row, widths)).rstrip())

    def __str__(self) -> str:
        names = [node.name for node in self._nodes if node.op == "placeholder"]
        lines = [f"    {_statement(node)}" for node in self._nodes if node.op != "placeholder"]
        return "\n".join([f"def forward({', '.join(['self', *names])}):", *lines])


def _statement(node: Node) -> str:
    given = [*map(repr, node.args), *(f"{key}={arg!r}" for key, arg in node.kwargs.items())]
    if node.op == "output":
        return f"return {given[0]}"
    if node.op == "get_attr":
        return f"{node} = self.{node.target}"
    owner = (
        "self."
        if node.op == "call_module"
        else f"{given.pop(0)}."
        if node.op == "call_method"
        else ""
    )
    return f"{node} = {owner}{name_of(node.target)}({', '.join(given)})"

"""A computation as a list of nodes, none of which writes to its arguments."""

from __future__ import annotations

import linecache
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import tallow
from tallow import Tensor
from tallow._capture import trees


class Origin(NamedTuple):
    """The user's line that a node came from, and the innermost module that was running."""

    file: str = ""
    line: int = 0
    module: str = ""  # its dotted path
    module_class: str = ""

    def describe(self, quotes_source: bool = True) -> str:
        text = f'\n  File "{self.file}", line {self.line}' if self.file else ""
        if quotes_source and (source := linecache.getline(self.file, self.line).strip()):
            text += f"\n    {source}"
        if self.module_class:
            which = f"module '{self.module}'" if self.module else "the outermost module"
            text += f"\n  in {which} ({self.module_class})"
        return text


class Value:
    """A tensor, or without a dtype a Python number."""

    def __init__(self, dtype: tallow.dtype | None = None, shape: Iterable[int] = ()) -> None:
        self.dtype: Any = dtype
        # As they were while tracing.
        self.shape, self.number = tuple(shape), 0.0
        # For each dimension, an int if its size is proven never to change, and else its size.
        self.dims: tuple[int | Value, ...] = self.shape
        self.node: Node | None = None
        self.tensor: Tensor | None = None  # of a constant
        self.name = ""  # of an input, or of a constant that the model holds
        self.varies = False  # with the inputs, or at random
        self.uses_state = False
        self.may_be_float = False  # a number, even if it is an int now, as max(1, n / 8) may be
        self.is_from_data = False  # a number that the inputs' sizes alone do not determine

    @property
    def ndim(self) -> int:
        return len(self.shape)


class Node:
    """`op` is a C operator without its prefix, or one of `operators.BUILT_IN`."""

    def __init__(self, op: str, args: dict[str, Any], outputs: list[Value], origin: Origin) -> None:
        self.op, self.args, self.outputs, self.origin = op, args, outputs, origin
        self.inputs: list[Value] = trees.leaves(args, Value)
        self.autocast: tallow.dtype | None = None
        self.no_grad = False
        for output in outputs:
            output.node = self


class Graph:
    """`arguments` and `results` are nested as the model's are, with values in place of tensors."""

    def __init__(self) -> None:
        self.arguments: tuple[tuple[Any, ...], dict[str, Any]] = (), {}
        self.nodes: list[Node] = []
        self.results: Any = None
        # The inputs and constants that the model wrote to, and what they hold afterwards.
        self.updates: list[tuple[Value, Value]] = []

    @property
    def inputs(self) -> list[Value]:
        return trees.leaves(self.arguments, Value)

    @property
    def outputs(self) -> list[Value]:
        return trees.leaves(self.results, Value)

    @property
    def constants(self) -> list[Value]:
        used = [value for node in self.nodes for value in node.inputs]
        used += trees.leaves([self.results, self.updates], Value)
        inputs = set(self.inputs)
        return [value for value in dict.fromkeys(used) if not value.node and value not in inputs]

    def pruned(self, kept: Iterable[Node] = ()) -> Graph:
        """Without the nodes that neither the results, the updates nor those in `kept` need."""
        live = set(kept)
        needed = set(trees.leaves([self.results, self.updates], Value))
        for node in reversed(self.nodes):
            if node in live or not needed.isdisjoint(node.outputs):
                live.add(node)
                needed.update(node.inputs)
        graph = Graph()
        graph.arguments, graph.results, graph.updates = self.arguments, self.results, self.updates
        graph.nodes = [node for node in self.nodes if node in live]
        return graph

    def _lines(self) -> Iterator[str]:
        names = {value: f"%{value.name}" for value in self.inputs}
        names |= {each: f"self.{each.name or 'constant'}" for each in self.constants}

        def show(tree: Any) -> str:
            return repr(trees.mapped(lambda x: _Name(names[x]) if type(x) is Value else x, tree))

        yield f"graph({', '.join(names[value] for value in self.inputs)}):"
        for index, node in enumerate(self.nodes):
            for i, value in enumerate(node.outputs):
                names[value] = f"%{index}.{i}" if len(node.outputs) > 1 else f"%{index}"
            given = (f"{key}={show(arg)}" for key, arg in node.args.items() if arg is not None)
            targets = ", ".join(names[value] for value in node.outputs)
            scope = f"  # {node.origin.module}" if node.origin.module else ""
            yield f"  {targets}{' = ' * bool(targets)}{node.op}({', '.join(given)}){scope}"
        yield from (f"  {names[target]} <- {names[value]}" for target, value in self.updates)
        yield f"  return {show(self.results)}"

    def __repr__(self) -> str:
        return "\n".join(self._lines())


class _Name(str):
    __repr__ = str.__str__

"""Finds the sizes at which a graph's guards fail, on the meta device, where trying one is cheap."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import tallow
from tallow._capture.graph import Graph, Node, Value
from tallow._capture.operators import Arguments, FailedGuard
from tallow._capture.replay import Call, Program, counted

_COUNT_VARIES = ("split", "chunk", "unbind")


class Run:
    """A graph at one set of sizes. It goes on past a guard that fails."""

    def __init__(self, program: Program, given: Mapping[Value, Any]) -> None:
        self.failed_guards: list[Node] = []
        self.broken: list[Node] = []  # the node that raised an error, if any did
        self.results = None
        try:
            self.results = program.run(given, self._through)
        except (RuntimeError, ValueError, IndexError, ArithmeticError):
            if not self.broken:
                raise

    def _through(self, node: Node, call: Call, args: Arguments) -> Any:
        try:
            result = call(args)
            return counted(node, result) if isinstance(result, tuple | list) else result
        except FailedGuard:
            self.failed_guards.append(node)
            return None
        except Exception:
            self.broken.append(node)
            raise


class _MetaRun(Run):
    def _through(self, node: Node, call: Call, args: Arguments) -> Any:
        return super()._through(node, call, args | {"device": "meta"} if "device" in args else args)


def checks_of(graph: Graph) -> list[Node]:
    """The guards, and the nodes that cut a size which varies into a fixed number of pieces."""
    used = set(graph.pruned().nodes)
    return [
        node
        for node in graph.nodes
        if node.op == "guard"
        or (node in used and node.op in _COUNT_VARIES and _cuts_a_dynamic_axis(node))
    ]


def _cuts_a_dynamic_axis(node: Node) -> bool:
    dim = node.args["dim"]
    return isinstance(node.args["input"].dims[int(getattr(dim, "number", dim))], Value)


class Search:
    """Runs only as much of a graph as `checks` need."""

    def __init__(self, graph: Graph, checks: list[Node]) -> None:
        bare = Graph()
        bare.arguments, bare.nodes = graph.arguments, graph.nodes
        self._program = Program(bare.pruned(checks))
        self._guards = [node for node in checks if node.op == "guard"]

    def failing(self, shapes: Sequence[Sequence[int]]) -> list[Node]:
        """Where the graph stops, for want of a tensor's contents too, is among them."""
        program = self._program
        pairs = [*zip(program.inputs, shapes, strict=True)]
        pairs += [(each, each.shape) for each in program.constants]
        given = {x: tallow.empty(size, dtype=x.dtype, device="meta") for x, size in pairs}
        run = _MetaRun(program, given)
        return run.failed_guards + run.broken

    def ratios(self) -> Iterator[float]:
        """How much a size must grow to be at, or next to, a number that it is compared with."""
        for guard in self._guards:
            left, right = guard.args["left"], guard.args["right"]
            size, limit = (left, right) if isinstance(left, Value) else (right, left)
            is_fixed = not isinstance(limit, Value) and 0 < limit < math.inf
            if is_fixed and 0 < size.number != limit:
                yield from ((limit + offset) / size.number for offset in (0, 1, -1))

"""Running a graph."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import tallow
from tallow import Tensor
from tallow._capture import TraceError, TracerWarning, operators, trees
from tallow._capture.graph import Graph, Node, Value
from tallow._capture.operators import Arguments
from tallow._capture.recorder import INPUT_DEVICE

Call = Callable[[Arguments], Any]


class Program:
    """A graph, prepared to run many times. A value is freed after its last use."""

    def __init__(self, graph: Graph, own: Mapping[str, Call] | None = None) -> None:
        """`own` adds operators. The result of one, even a tuple, is a single value."""
        self._own = own or {}
        self.graph, self.inputs, self.constants = graph, graph.inputs, graph.constants
        needed = set(trees.leaves([graph.results, graph.updates], Value))
        self._steps: list[tuple[Node, Call, list[str], list[str], set[Value]]] = []
        for node in reversed(graph.nodes):
            call = self._own.get(node.op) or operators.function_for(node.op, tuple(node.args))
            if call is None:
                raise TraceError(f"there is no operator {node.op}({', '.join(node.args)})")
            direct = [name for name, arg in node.args.items() if type(arg) is Value]
            nested = [
                k for k, arg in node.args.items() if k not in direct and trees.leaves(arg, Value)
            ]
            last_used = {*node.inputs, *node.outputs} - needed
            needed.update(node.inputs)
            self._steps.append((node, call, direct, nested, last_used))
        self._steps.reverse()

    def run(
        self,
        given: Mapping[Value, Any],
        through: Callable[[Node, Call, Arguments], Any] | None = None,
    ) -> Any:
        """`given` has the inputs and the constants. `through` may run each node in its own way."""
        values = dict(given)
        device = getattr(values[self.inputs[0]], "device", None) if self.inputs else None

        def look_up(leaf: Any) -> Any:
            return values[leaf] if type(leaf) is Value else leaf

        for node, call, direct, nested, last_used in self._steps:
            args = dict(node.args)
            for name in direct:
                args[name] = values[args[name]]
            for name in nested:
                args[name] = trees.mapped(look_up, args[name])
            if args.get("device") == INPUT_DEVICE:
                args["device"] = device
            if node.autocast:
                call = _under_autocast(call, device.type if device else "cpu", node.autocast)
            if node.no_grad:
                call = tallow.no_grad()(call)
            result = through(node, call, args) if through else run_node(node, call, args)
            if isinstance(result, tuple | list) and node.op not in self._own:
                values.update(zip(node.outputs, counted(node, result), strict=True))
            elif node.outputs:
                values[node.outputs[0]] = result
            for value in last_used:
                values.pop(value, None)
        results = trees.mapped(look_up, self.graph.results)
        self._update([(values[target], values[new]) for target, new in self.graph.updates])
        return results

    def _update(self, pairs: list[tuple[Tensor, Tensor]]) -> None:
        """What the graph computed may be a view of what is about to be overwritten."""
        for target, new in [(target, Tensor.detach(new).clone()) for target, new in pairs]:
            Tensor.data.__get__(target).copy_(new)  # type: ignore[attr-defined]


def _under_autocast(call: Call, device_type: str, dtype: tallow.dtype) -> Call:
    def cast(args: Arguments) -> Any:
        with tallow.autocast(device_type, dtype):
            return call(args)

    return cast


def counted(node: Node, result: Any) -> list[Tensor]:
    tensors = operators.tensors_in(result)
    if len(tensors) != len(node.outputs):
        raise TraceError(
            f"{node.op} gives {len(tensors)} tensors, but gave {len(node.outputs)} in the trace"
            + node.origin.describe(quotes_source=False)
        )
    return tensors


def run_node(node: Node, call: Call, args: Arguments) -> Any:
    try:
        return call(args)
    except Exception as error:
        if isinstance(error, TracerWarning) and node.op == "expect_dtype":
            return warnings.warn_explicit(error, None, node.origin.file, node.origin.line)
        if place := node.origin.describe(quotes_source=False):
            error.add_note(f"It was traced at{place}")
        raise

"""Rewrites a graph with only the operators that have rules, by tracing it through the formulas."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tallow import Tensor
from tallow._capture import operators, trees
from tallow._capture.graph import Graph, Node, Origin, Value
from tallow._capture.numbers import TracedNumber
from tallow._capture.operators import Arguments
from tallow._capture.recorder import Recorder, pausing
from tallow._capture.replay import Call, Program, counted
from tallow.onnx._formulas import FORMULAS
from tallow.onnx._rules import RULES

_IDENTITIES = ("detach", "contiguous", "clone", "resolve_conj", "pin_memory")

# The parameters that a rule can take as inputs. It needs the others as attributes.
_MAY_VARY = """input other exponent min max fill_value src value size shape repeats split_sizes pad
    k key start end step depth_scale height_scale width_scale output_size"""

# These make much from little, so a large result is left for the runtime to compute.
_GROWING = ("full", "expand", "repeat", "arange")
_LARGE = 1 << 16


class Decomposer(Recorder):
    """Computes at once whatever does not depend on the inputs."""

    def __init__(self, opset: int, folds_state: bool) -> None:
        super().__init__()
        self.opset, self._folds_state = opset, folds_state
        self._values: dict[int, tuple[Tensor, Value]] = {}
        self._origin = Origin()
        self._has_promoted = False  # an int to a float, in min() or max()

    def origin(self) -> Origin:
        return self._origin

    def on_data_guard(self) -> None:
        raise self.error(
            "ONNX needs this size to be fixed, but it depends on a tensor's contents. For "
            "squeeze(), name the dimensions to drop"
        )

    def compute(self, function: str, *given: Any) -> Any:
        """ONNX fixes a result's type, which in Python may turn from an int to a float."""
        compute = super().compute
        if function in ("min", "max") and len({isinstance(x, float) for x in given}) > 1:
            self._has_promoted = True
            given = tuple(compute("mul", x, 1.0) if self.owns(x) else float(x) for x in given)
        result = compute(function, *given)
        if isinstance(result, int) and function == "pow" and self.owns(given[1]):
            self.guard("ge", given[1], 0)
        return result

    def knows(self, tensor: Tensor) -> bool:
        return id(tensor) in self._values and self._values[id(tensor)][1].tensor is None

    def value_of(self, tensor: Tensor) -> Value:
        if id(tensor) not in self._values:
            self._bind(tensor, Value(tensor.dtype, tensor.shape)).tensor = tensor
        return self._values[id(tensor)][1]

    def _bind(self, tensor: Tensor, value: Value) -> Value:
        self._values[id(tensor)] = tensor, value
        return value

    def _folded(self, op: str, args: Arguments, run: Callable[[], Any]) -> Any:
        given = [self.operand(each) for each in trees.leaves(args, Tensor | TracedNumber)]
        values = [each for each in given if isinstance(each, Value)]
        uses_state = any(each.uses_state for each in values)
        if any(each.tensor is None for each in values) or operators.is_random(op, args):
            return None
        if uses_state and not self._folds_state and (op in RULES or op in FORMULAS):
            return None
        result = run()
        tensors = operators.tensors_in(result)
        if op in _GROWING and tensors[0].numel() > _LARGE:
            return None
        for tensor in tensors:
            self.value_of(tensor).uses_state |= uses_state
        return result

    def apply(
        self, op: str, args: Arguments, run: Callable[[], Any], is_simple: bool = False
    ) -> Any:
        if op in _IDENTITIES:
            return args["input"]
        is_filling = op in FORMULAS and op.removeprefix("new_").startswith(
            ("zeros", "ones", "empty")
        )
        if not is_filling and (folded := self._folded(op, args, run)) is not None:
            return folded
        with pausing(False):
            if op in FORMULAS and not is_simple:
                if (result := FORMULAS[op](**args)) is not NotImplemented:
                    return result
            elif op.endswith("_") and operators.overload_for(op[:-1], tuple(args)):
                return operators.run(op[:-1], args)
            fixed = {
                k: trees.mapped(_baked, arg)
                for k, arg in args.items()
                if k not in _MAY_VARY.split()
            }
        result = run()
        tensors = operators.tensors_in(result)
        fresh = [each[...] if id(each) in self._values else each for each in tensors]
        node = self.emit(op, trees.mapped(self.operand, args | fixed), fresh)
        for tensor, value in zip(fresh, node.outputs, strict=True):
            self._bind(tensor, value)
        return trees.replaced(result, Tensor, fresh)

    def _with_traced_types(self, node: Node, args: Arguments) -> Arguments:
        """Where an operator would tell a float from the int that it got, the number stays whole."""
        takes_floats = all(each.dtype and each.dtype.is_floating_point for each in node.outputs)
        overload = operators.overload_for(node.op, tuple(args))
        kinds = {p.name: p.kind for p in overload.parameters} if overload else {}
        args = dict(args)
        for name, arg in node.args.items():
            if not takes_floats or kinds.get(name) not in ("OPERAND", "REAL", "OPTIONAL_REAL"):
                pairs = zip(trees.leaves(arg), trees.leaves(args[name]), strict=True)
                args[name] = trees.replaced(arg, object, [self._as_traced(*each) for each in pairs])
        return args

    def _as_traced(self, old: Any, new: Any) -> Any:
        was_whole = isinstance(old, Value) and not old.dtype and isinstance(old.number, int)
        if not (was_whole and isinstance(new, float)):
            return new
        whole = math.floor(new)
        self.guard("eq", whole, new)
        return whole

    def _through(self, node: Node, call: Call, args: Arguments) -> Any:
        self._origin = node.origin
        if node.op in ("size", "arithmetic"):
            return call(args)
        if self._has_promoted:
            args = self._with_traced_types(node, args)
        with pausing():
            if node.op == "item":
                return self._as_number(args["input"], type(node.outputs[0].number))
            result = self.apply(node.op, args, lambda: call(args))
        pairs = zip(counted(node, result), node.outputs, strict=True)
        return [tensor.to(value.dtype) for tensor, value in pairs]

    def rewritten(self, graph: Graph, inputs: list[Tensor]) -> Graph:
        given: dict[Value, Any] = {each: each.tensor for each in graph.constants}
        for old, tensor in given.items():
            value = self.value_of(tensor)
            value.name, value.uses_state = old.name, old.uses_state
        sizes: dict[Value, Value] = {}
        values = []
        for old, example in zip(graph.inputs, inputs, strict=True):
            tensor = given[old] = Tensor._make_subclass(Tensor, example)
            value = self._bind(tensor, Value(old.dtype, old.shape))
            value.name, value.varies = old.name, True
            for axis, dim in enumerate(old.dims):
                if isinstance(dim, Value) and dim not in sizes:
                    sizes[dim] = self.read_size(value, axis)
            value.dims = tuple(sizes[n] if isinstance(n, Value) else n for n in old.dims)
            values.append(value)
        self.graph.arguments = trees.replaced(graph.arguments, Value, values)
        self.device = inputs[0].device if inputs else None
        with self.recording():
            results = Program(graph).run(given, self._through)
            with pausing():
                self.graph.results = trees.mapped(self.operand, results)
        return self.graph.pruned(node for node in self.graph.nodes if node.op == "guard")


def _baked(leaf: Any) -> Any:
    return leaf._baked() if isinstance(leaf, TracedNumber) else leaf

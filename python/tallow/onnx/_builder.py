"""Collects ONNX nodes. It knows the values of a graph by the names that it gave them."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any, NamedTuple

import tallow
from tallow import Tensor
from tallow._capture import TraceError
from tallow._capture.graph import Node, Origin, Value

Operand = Value | float | str  # a str is the name of something already built


class Unsupported(TraceError):
    """ONNX cannot express a node. The text completes "cannot export OP: "."""


class OnnxNode(NamedTuple):
    op_type: str
    name: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]  # a dtype or a tensor stands for ONNX's form of it
    origin: Origin


def number_dtype(number: float) -> tallow.dtype:
    return tallow.int64 if isinstance(number, int) else tallow.float64


class Builder:
    def __init__(self, opset: int, reserved: Sequence[str]) -> None:
        self.opset = opset
        self.node = Node("", {}, [], Origin())  # the one being translated
        self.nodes: list[OnnxNode] = []
        self.names: dict[Value, str] = {}
        self.initializers: dict[str, Tensor] = {}
        self.non_negative: set[Value] = set()
        self._used = set(reserved)
        self._counts = collections.Counter[str]()
        self._shared: dict[tuple[Any, ...], str] = {}

    @property
    def result(self) -> Value:
        return self.node.outputs[0]

    @property
    def dtype(self) -> tallow.dtype:
        """That of the node's first result."""
        dtype: tallow.dtype = self.result.dtype or number_dtype(self.result.number)
        return dtype

    def require(self, opset: int, what: str = "it") -> None:
        if self.opset < opset:
            raise Unsupported(f"{what} needs opset_version={opset} or later")

    def _fresh(self, stem: str) -> str:
        name = stem
        while name in self._used:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self._used.add(name)
        return name

    def ops(self, op_type: str, inputs: Sequence[str], count: int, **attributes: Any) -> list[str]:
        """Adds a node with `count` outputs. An attribute that is None is left out."""
        origin = self.node.origin
        name = self._fresh("/".join(["", *filter(None, origin.module.split(".")), op_type]))
        outputs = [self._fresh(f"{name}_output_{i}") for i in range(count)]
        given = {key: value for key, value in attributes.items() if value is not None}
        listed = list(inputs)
        while listed and not listed[-1]:
            listed.pop()
        self.nodes.append(OnnxNode(op_type, name, listed, outputs, given, origin))
        return list(outputs)

    def op(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        return self.ops(op_type, inputs, 1, **attributes)[0]

    def shared(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        """The same, unless there is such a node already."""
        key = (op_type, *inputs, *attributes.items())
        if key not in self._shared:
            self._shared[key] = self.op(op_type, *inputs, **attributes)
        return self._shared[key]

    def constant(self, data: Any, dtype: tallow.dtype = tallow.int64) -> str:
        key = (repr(data), dtype)
        if key not in self._shared:
            tensor = tallow.tensor(data, dtype=tallow.float64 if dtype.is_floating_point else None)
            self._shared[key] = self.op("Constant", value=tensor.to(dtype))
        return self._shared[key]

    def weight(self, tensor: Tensor, name: str = "") -> str:
        name = self._fresh(name or f"{self.node.origin.module}.folded".removeprefix("."))
        self.initializers[name] = tensor
        return name

    def cast(self, name: str, dtype: tallow.dtype) -> str:
        return self.shared("Cast", name, to=dtype)

    def get(self, operand: Value | float | None, dtype: tallow.dtype | None = None) -> str:
        """The name of a tensor or a number, as `dtype`. None gives "", an absent input."""
        if not isinstance(operand, Value):
            return "" if operand is None else self.constant(operand, dtype or number_dtype(operand))
        if operand not in self.names:
            assert operand.tensor is not None
            if operand.uses_state:
                self.names[operand] = self.weight(operand.tensor, operand.name)
            else:
                self.names[operand] = self.op("Constant", value=operand.tensor)
        own = operand.dtype or number_dtype(operand.number)
        name = self.names[operand]
        return name if dtype is None or dtype is own else self.cast(name, dtype)

    def typed(self, *operands: Value | float | None) -> list[str]:
        """Their names, as the result's dtype."""
        return [self.get(operand, self.dtype) for operand in operands]

    def vector(self, items: Sequence[Value | float], dtype: tallow.dtype = tallow.int64) -> str:
        if not any(isinstance(item, Value) for item in items):
            return self.constant(list(items), dtype)
        parts = [
            self.shared("Unsqueeze", self.get(item, dtype), self.constant([0]))
            if isinstance(item, Value)
            else self.constant([item], dtype)
            for item in items
        ]
        return self.shared("Concat", *parts, axis=0) if len(parts) > 1 else parts[0]

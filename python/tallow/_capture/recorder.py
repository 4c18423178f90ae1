"""Receives the binding's outermost calls, and records them as nodes."""

from __future__ import annotations

import math
import operator
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import tallow
from tallow import _C, Size, Tensor, _creation
from tallow._capture import TraceError, numbers, operators, shapes, trees
from tallow._capture.graph import Graph, Node, Origin, Value
from tallow._capture.numbers import TracedNumber, example
from tallow._capture.operators import Arguments, Parameter

# In a node, the device of the graph's first input.
INPUT_DEVICE = "input"

_OPPOSITES = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "gt": "le", "le": "gt"}
_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "floordiv": 1, "pow": 1}
_INTEGERS = ("INT", "INT64", "UINT64", "OPTIONAL_INT")

# The binding has one tracer for all threads. A forked child has lost the thread that would end it.
os.register_at_fork(after_in_child=lambda: _C._set_tracer(None))


@contextmanager
def pausing(is_paused: bool = True) -> Iterator[None]:
    was_paused = _C._pause_tracer(is_paused)
    try:
        yield
    finally:
        _C._pause_tracer(was_paused)


class Recorder:
    """The binding calls the `on_` methods, paused, in place of doing the work itself.

    This class takes tensors to be values. A subclass says what becomes of an operator, in `apply`.
    """

    def __init__(self) -> None:
        self.graph = Graph()
        self.identity = object()  # for numbers, which may outlive the trace and must not keep it
        self.device: tallow.device | None = None
        self.taken: set[Value] = set()  # the sizes that Python got as plain numbers
        self._thread = threading.get_ident()
        self._lock = threading.RLock()
        self._computed: dict[tuple[Any, ...], Value] = {}
        self._guards: set[tuple[Any, ...]] = set()

    # What subclasses decide

    def origin(self) -> Origin:
        raise NotImplementedError

    def value_of(self, tensor: Tensor) -> Value:
        """What it holds now. A tensor that is new to the trace is a constant."""
        raise NotImplementedError

    def form_of(self, tensor: Tensor) -> Value:
        """Its value, for a caller that does not read the elements."""
        return self.value_of(tensor)

    def knows(self, tensor: Tensor) -> bool:
        """Whether the trace made it, or was given it."""
        raise NotImplementedError

    def apply(self, op: str, args: Arguments, run: Callable[[], Any]) -> Any:
        """Records an operator that gives tensors. `run` is the call as it was made."""
        raise NotImplementedError

    def is_constant(self, value: Value) -> bool:
        return not value.varies

    def after_write(self, old: Value, new: Value, is_detached: bool) -> Value:
        """What a tensor is once it holds `new`, perhaps by way of a detached alias."""
        return new

    def on_data_guard(self) -> None:
        """Python has taken the value of a size that depends on the contents of a tensor."""
        raise NotImplementedError

    def error(self, message: str) -> TraceError:
        return TraceError(message + self.origin().describe())

    @contextmanager
    def recording(self) -> Iterator[None]:
        with numbers.tracing_builtins(), pausing(False):
            outer = _C._active_tracer()
            try:
                _C._set_tracer(self)
                yield
            finally:
                _C._set_tracer(outer)

    # Nodes

    def emit(self, op: str, args: Arguments, results: Sequence[Tensor | Value]) -> Node:
        """Adds a node whose outputs have the dtypes and shapes of `results`."""
        outputs = [Value(each.dtype, each.shape) for each in results]
        node = Node(op, args, outputs, self.origin())
        self.graph.nodes.append(node)
        dims = [n for each in node.inputs for n in (each.dims if each.dtype else [each])]
        sizes = [dim for dim in dims if isinstance(dim, Value)]
        is_from_data = shapes.is_sized_by_data(op, args)
        varies = operators.is_random(op, args) or any(each.varies for each in node.inputs)
        for value in outputs:
            value.varies = varies
            value.uses_state = any(each.uses_state for each in node.inputs)
            if value.dtype is None:
                value.is_from_data = op == "item" or any(n.is_from_data for n in node.inputs)
            elif sizes or is_from_data:
                by_data = is_from_data or any(size.is_from_data for size in sizes)
                self._set_dims(value, shapes.dims_of(op, args, value.ndim), by_data)
        return node

    def _set_dims(self, value: Value, dims: Sequence[shapes.Dim], is_from_data: bool) -> None:
        known: list[int | Value] = []
        for axis, (dim, size) in enumerate(zip(dims, value.shape, strict=True)):
            if isinstance(dim, int):
                known.append(size)
            elif dim is not None and dim.number == size:
                known.append(dim)
            else:
                known.append(self.read_size(value, axis, is_from_data))
        value.dims = tuple(known)

    def _number(self, op: str, args: Arguments, number: float) -> Value:
        [value] = self.emit(op, args, [Value()]).outputs
        value.number, value.may_be_float = number, isinstance(number, float)
        return value

    def read_size(self, value: Value, axis: int, is_from_data: bool = False) -> Value:
        args = {"input": value, "dim": axis, "ndim": value.ndim}
        size = self._number("size", args, value.shape[axis])
        size.is_from_data = is_from_data
        return size

    # Numbers

    def owns(self, number: object) -> bool:
        return isinstance(number, TracedNumber) and number._recorder is self.identity

    def operand(self, leaf: Any) -> Any:
        """What stands for a tensor, a number or anything else among a node's arguments."""
        if isinstance(leaf, Tensor):
            return self.value_of(leaf)
        if isinstance(leaf, tallow.device):
            return INPUT_DEVICE if leaf == self.device else leaf
        return leaf._value if self.owns(leaf) else example(leaf)

    def for_python(self, size: float | Value) -> Any:
        return numbers.traced(size, self) if isinstance(size, Value) else size

    def compute(self, function: str, *given: Any) -> Any:
        with self._lock, pausing():
            result = operators.ARITHMETIC[function](*map(example, given))
            operands = [self.operand(each) for each in given]
            if function in ("add", "mul") and not isinstance(operands[0], Value):
                operands.reverse()
            first, last = operands[0], operands[-1]
            rounds = function in ("floor", "ceil", "trunc", "round")
            may_be_float = any(
                x.may_be_float if isinstance(x, Value) else isinstance(x, float) for x in operands
            )
            if isinstance(first, Value) and type(first.number) is type(result):
                is_neutral = rounds or (function in _NEUTRAL and last == _NEUTRAL[function])
                if is_neutral and not (may_be_float and (rounds or function == "floordiv")):
                    return self.for_python(first)
            if function == "sub" and first is last:
                return result
            key = (function, *operands, type(result))
            if key not in self._computed:
                args = {"function": function, "operands": operands}
                self._computed[key] = self._number("arithmetic", args, result)
                is_power = function == "pow" and isinstance(last, Value)
                self._computed[key].may_be_float |= (may_be_float and not rounds) or is_power
            return self.for_python(self._computed[key])

    def guard(self, comparison: str, *given: Any) -> bool:
        """Compares two numbers, and records that the graph relies on the outcome."""
        with self._lock, pausing():
            holds: bool = getattr(operator, comparison)(*map(example, given))
            left, right = map(self.operand, given)
            key = (comparison if holds else _OPPOSITES[comparison], left, right)
            if left is right:
                return holds
            if any(each.is_from_data for each in trees.leaves(key, Value)):
                self.on_data_guard()
            elif key not in self._guards:
                self._guards.add(key)
                self.emit("guard", {"comparison": key[0], "left": left, "right": right}, [])
            return holds

    def rely_on(self, op: str, args: Arguments, outcome: bool, reliance: str) -> Value:
        """Records that the graph holds only while a test of layouts has this outcome."""
        test = self._number(op, args, outcome)
        guard = {"comparison": "eq", "left": test, "right": outcome, "reliance": reliance}
        self.emit("guard", guard, [])
        return test

    def _as_number(self, given: Any, convert: Callable[[Any], Any]) -> Any:
        if isinstance(given, Tensor):
            value, number = self.value_of(given), convert(Tensor.item(given))
            if self.is_constant(value):
                return number
            return self.for_python(self._number("item", {"input": value}, number))
        return given if given is None or self.owns(given) else convert(example(given))

    # Arguments, in one form for each kind

    def _argument(self, parameter: Parameter, given: Any) -> Any:
        kind, given = parameter.kind, parameter.default if given is None else given
        if given is None:
            return None
        if kind == "INTS":
            given = given.tolist() if _creation.is_numpy(given, "ndarray") else given
            items = given if isinstance(given, list | tuple) else [given]
            return [self._as_number(item, operator.index) for item in items]
        if kind in _INTEGERS or kind in ("REAL", "OPTIONAL_REAL"):
            return self._as_number(given, operator.index if kind in _INTEGERS else float)
        if kind == "OPERAND" and not isinstance(given, Tensor | TracedNumber):
            return given.item() if hasattr(given, "item") else given
        if kind == "BOOL":
            with pausing(False):
                return bool(given) != parameter.is_negated
        if kind == "DTYPE":
            return tallow.promote_types(given, given)
        if kind == "DEVICE":
            return tallow.empty(0, device=given).device
        return list(given) if kind == "TENSORS" else given

    def subscripts(self, is_list_of_items: bool, key: Any) -> list[Any]:
        items = key if is_list_of_items or isinstance(key, tuple) else [key]
        return [self._subscript(item) for item in items]

    def _subscript(self, item: Any) -> Any:
        if isinstance(item, slice):
            return trees.mapped(lambda bound: self._as_number(bound, operator.index), item)
        if item is None or item is ... or self.owns(item):
            return item
        if not isinstance(item, Tensor):
            with pausing(False):
                item = _creation.as_subscript(item)
        if isinstance(item, Tensor) and (item.ndim or item.dtype in (tallow.bool, tallow.uint8)):
            return item
        return self._as_number(item, operator.index)

    # Calls from the binding

    def concerns(self, *objects: Any) -> bool:
        """Whether a call is part of the trace. Another thread's is if it uses something traced."""
        return threading.get_ident() == self._thread or any(
            self.knows(leaf) if isinstance(leaf, Tensor) else self.owns(leaf)
            for leaf in trees.leaves(objects)
        )

    def on_foreign(self, result: Any) -> Any:
        """Sees what another thread has computed outside the trace."""
        return result

    def on_operator(self, description: str, given: Sequence[Any], out: Any) -> Any:
        name = description.split(";")[1]
        if description.startswith("other"):
            return self.on_query(name, given, description)
        overload = operators.described(description)
        if isinstance(out, Tensor):  # which says what the call leaves open
            kinds = {"DTYPE": out.dtype, "DEVICE": out.device}
            pairs = zip(overload.parameters, given, strict=True)
            given = [kinds.get(p.kind) if item is None else item for p, item in pairs]
        if not self.concerns(given, out):
            return self.on_foreign(_C._write_out(name, overload.run(*given), out))
        with self._lock:
            pairs = zip(overload.parameters, given, strict=True)
            args = {p.name: self._argument(p, item) for p, item in pairs if p.name}
            if args.pop("inplace", False):
                name += "_"
            args.pop("requires_grad", None)
            result = self.apply(name, args, lambda: overload.run(*given))
            return result if out is None else self.on_out(name, result, out)

    def on_query(self, name: str, given: Sequence[Any], description: str) -> Any:
        """A call that gives no tensor."""
        is_handwritten = description.count(";") == 1
        if is_handwritten:
            result = getattr(Tensor, name)(*given)
        else:
            result = operators.described(description).run(*given)
        if name == "ndim":
            return self.on_ndim(given[0])
        if name == "size":
            shape = self.on_shape(given[0])
            with pausing(False):
                return shape if given[1] is None else shape[given[1]]
        if name == "numel":
            shape = self.on_shape(given[0])
            with pausing(False):
                return math.prod(shape)
        return result

    def on_ndim(self, tensor: Tensor) -> int:
        return tensor.ndim

    def on_shape(self, tensor: Tensor) -> Size:
        self.on_ndim(tensor)
        with self._lock:
            if not self.knows(tensor):
                return Size(Tensor.size(tensor))
            return Size([self.for_python(dim) for dim in self.form_of(tensor).dims])

    def on_length(self, tensor: Tensor) -> None:
        length = self.on_shape(tensor)[0]
        with pausing(False):
            int(length)

    def on_index(self, tensor: Tensor, is_list_of_items: bool, key: Any) -> Any:
        if not self.concerns(tensor, key):
            return self.on_foreign(Tensor.__getitem__(tensor, key))
        with self._lock:
            args = {"input": tensor, "key": self.subscripts(is_list_of_items, key)}
            return self.apply("index", args, lambda: operators.run("index", args))

    # A recorder of code that neither writes nor reads has nothing to note of these.

    def on_assign(self, tensor: Tensor, is_list_of_items: bool, key: Any, values: Any) -> None:
        Tensor.__setitem__(tensor, key, values)

    def on_out(self, name: str, result: Any, out: Any) -> Any:
        return _C._write_out(name, result, out)

    def on_set_data(self, tensor: Tensor, source: Tensor) -> None:
        Tensor.data.__set__(tensor, source)  # type: ignore[attr-defined]

    def on_function(self, ctx: Any, inputs: Any, returned: Any, outputs: Any) -> Any:
        return outputs

    def on_alias(self, alias: Tensor, source: Tensor, is_detached: bool) -> None:
        pass

    def on_enter_mode(self, is_grad_enabled: bool | None) -> None:
        pass

    def on_exit_mode(self) -> None:
        pass

    def on_dtype(self, tensor: Tensor) -> None:
        pass

    def on_text(self, number: TracedNumber) -> None:
        pass

    def on_read(self, tensor: Tensor) -> None:
        pass

    def on_untraceable(self, what: str) -> None:
        pass

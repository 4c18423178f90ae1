"""Runs a model on an example, and gives the graph of what it computed."""

from __future__ import annotations

import enum
import functools
import inspect
import itertools
import pickle
import random
import sys
import threading
import warnings
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import Any

import tallow
from tallow import _C, Tensor, _errors
from tallow._capture import TracerWarning, operators, trees
from tallow._capture.graph import Graph, Node, Origin, Value
from tallow._capture.memory import Alias, Memory, address_of
from tallow._capture.numbers import TracedNumber, example
from tallow._capture.operators import Arguments
from tallow._capture.recorder import Recorder, pausing
from tallow._capture.source import is_for_message, is_in_try, only_skips_contiguous
from tallow.nn import Module

_PACKAGE = _errors.package_folder()

# The package's code that hands a tensor's contents to the user, and computes nothing from them.
_HANDING_OVER = """_tensor _overrides _printing _creation _utils _capture storage serialization
    safetensors testing utils nn/modules/container jit onnx"""
_CONVERSIONS = tuple(_PACKAGE + part for part in _HANDING_OVER.split())

# These change what a tensor shows, and not its memory.
_RESTRIDING = "squeeze_ unsqueeze_ transpose_ t_ as_strided_ detach_"
# These give a view if sizes, layouts and dtypes allow it, and else a copy.
_MAY_COPY = "reshape reshape_as flatten ravel contiguous to to_like sum_to_size"
_HIDDEN_WRITES = ("running_mean", "running_var", "num_batches_tracked")
_SIMPLE = (int, float, str, type(None), enum.Enum, tallow.dtype, tallow.device)


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def _caller() -> FrameType:
    """The frame that has called the binding."""
    return next(f for f in _frames() if not f.f_code.co_filename.startswith(_PACKAGE + "_capture"))


def _models_frames() -> Iterator[FrameType]:
    inner = itertools.takewhile(lambda f: f.f_code is not Tracer.trace.__code__, _frames())
    return (f for f in inner if not f.f_code.co_filename.startswith(_PACKAGE))


def owner_of(model: Callable[..., Any]) -> Module | None:
    """A module, or the module of a bound method."""
    owner = model if isinstance(model, Module) else getattr(model, "__self__", None)
    return owner if isinstance(owner, Module) else None


@contextmanager
def in_mode(module: Module | None, training: bool | None) -> Iterator[None]:
    """None leaves each module as it is."""
    modes = [(each, each.training) for each in module.modules()] if module is not None else []
    changes = module is not None and training is not None and any(m != training for _, m in modes)
    try:
        if module is not None and changes:
            module.train(bool(training))
        yield
    finally:
        if module is not None and changes:
            module.train(modes[0][1])
            for each, mode in modes:
                each.training = mode


def state_of(module: Module) -> Iterator[tuple[str, Tensor]]:
    """Parameters, buffers, then tensors that are plain attributes."""
    yield from module.named_parameters()
    yield from module.named_buffers()
    for path, each in module.named_modules():
        for name, member in vars(each).items():
            if isinstance(member, Tensor):
                yield f"{path}.{name}".removeprefix("."), member


class Tracer(Recorder):
    """With `follows_state`, the graph is for a module whose parameters and buffers may change."""

    def __init__(self, root: Module | None, follows_state: bool) -> None:
        super().__init__()
        self.follows_state = follows_state
        self.has_warned = False
        self._root = root
        self._memory = Memory(self)
        self._paths = {id(each): path for path, each in root.named_modules()} if root else {}
        named = list(state_of(root)) if root else []
        self._state = {id(tensor): (name, tensor) for name, tensor in reversed(named)}
        self._sources: list[Alias] = []  # the inputs and the state that were used
        self._foreign: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()
        self._spared: set[int] = set()
        self._failures: list[Origin] = []  # of operators, at sizes that may vary
        self._warned: set[tuple[Origin, str]] = set()
        self._grad_modes: dict[int, list[bool]] = {}  # by thread, those that the model has entered

    def origin(self) -> Origin:
        place, module = None, None
        for frame in _frames():
            code = frame.f_code
            if code is Tracer.trace.__code__ and place:
                break
            if not place and not code.co_filename.startswith(_PACKAGE):
                place = code.co_filename, frame.f_lineno
            if module is None and code.co_argcount and code.co_varnames[0] == "self":
                found = frame.f_locals.get("self")
                module = found if id(found) in self._paths else None
            if place and module is not None:
                break
        where = () if module is None else (self._paths[id(module)], type(module).__name__)
        return Origin(*place or ("", 0), *where)

    def warn(self, message: str, origin: Origin | None = None) -> None:
        origin, self.has_warned = origin or self.origin(), True
        if (origin, message) not in self._warned:
            self._warned.add((origin, message))
            module = Origin("", 0, *origin[2:]).describe()
            warnings.warn_explicit(message + module, TracerWarning, origin.file, origin.line)

    def is_constant(self, value: Value) -> bool:
        return not (value.varies or (self.follows_state and value.uses_state))

    # Gradients. The switch itself would not do: a trace often runs under the caller's no_grad.

    def on_enter_mode(self, is_grad_enabled: bool | None) -> None:
        mode = not self._stops_gradients() if is_grad_enabled is None else bool(is_grad_enabled)
        self._grad_modes.setdefault(threading.get_ident(), []).append(mode)

    def on_exit_mode(self) -> None:
        del self._grad_modes.get(threading.get_ident(), [])[-1:]

    def _stops_gradients(self) -> bool:
        return self.follows_state and self._grad_modes.get(threading.get_ident(), [])[-1:] == [
            False
        ]

    def emit(self, op: str, args: Arguments, results: Sequence[Tensor | Value]) -> Node:
        node = super().emit(op, args, results)
        node.no_grad = self._stops_gradients() and any(each.dtype for each in results)
        return node

    def after_write(self, old: Value, new: Value, is_detached: bool) -> Value:
        is_unrecorded = self._stops_gradients() or (is_detached and self.follows_state)
        if not is_unrecorded or not old.dtype.is_floating_point:
            return new
        return super().emit("unrecorded_write", {"input": old, "values": new}, [old]).outputs[0]

    # Tensors

    def knows(self, tensor: Tensor) -> bool:
        alias = self._memory.find(tensor)
        return alias is not None and alias.value.tensor is None

    def _alias(self, tensor: Tensor) -> Alias:
        alias = self._memory.find(tensor)
        if alias and not self._has_changed_unseen(alias):
            return alias
        value = Value(tensor.dtype, tensor.shape)
        if id(tensor) in self._state:
            value.name, value.tensor = self._state[id(tensor)]
            value.uses_state = True
        else:
            value.tensor = Tensor._make_subclass(Tensor, tensor).clone()
            if id(tensor) in self._foreign:
                self.warn("Another thread computed this tensor, so it is a constant in the trace.")
        alias = self._memory.own(tensor, value)
        if value.name:
            self._sources.append(alias)
        return alias

    def _has_changed_unseen(self, alias: Alias) -> bool:
        """NumPy may fill one array again and again."""
        seen = alias.value.tensor
        if seen is None or alias.value.name or alias.parent:
            return False
        is_exposed = _C._has_exposed_memory(alias.tensor)
        return is_exposed and not tallow.allclose(seen, alias.tensor, 0, 0, equal_nan=True)

    def value_of(self, tensor: Tensor) -> Value:
        if id(tensor) in self._spared:
            raise self.error("an export cannot use running statistics after their update")
        return self._memory.read(self._alias(tensor))

    def form_of(self, tensor: Tensor) -> Value:
        return self._memory.current(self._alias(tensor))

    def _node(self, op: str, args: Arguments, results: Sequence[Tensor | Value]) -> Node:
        node = self.emit(op, args, results)
        device = (self.device or tallow.device("cpu")).type
        if device in ("cpu", "cuda") and tallow.is_autocast_enabled(device):
            node.autocast = tallow.get_autocast_dtype(device)
        return node

    def _as_recorded(self, op: str, args: Arguments) -> tuple[str, Arguments]:
        """A graph's layouts may differ from the model's, so no node may depend on one."""
        operands: Arguments = trees.mapped(self.operand, args)
        if op == "view":
            return "reshape", {"input": operands["input"], "shape": operands["size"]}
        if op == "view_as":
            return "reshape_as", operands
        if op != "as_strided":
            return op, operands
        input, offset = args["input"], operands.pop("storage_offset")
        start = 0 if offset is None else example(args["storage_offset"]) - input.storage_offset()
        steps = zip(args["size"], args["stride"], strict=True)
        reach = start + sum((example(size) - 1) * example(stride) for size, stride in steps)
        if not input.is_contiguous() or start < 0 or reach >= max(input.numel(), 1):
            raise self.error("a trace takes as_strided only within a contiguous tensor")
        self._rely_on_layout(input, "is_contiguous", {}, True)
        if offset is not None:
            self._rely_on_layout(input, "storage_offset", {}, input.storage_offset())
        return "strided", operands | {"offset": start if input.storage_offset() else offset or 0}

    def apply(self, op: str, args: Arguments, run: Callable[[], Any]) -> Any:
        try:
            return self._apply(op, args, run)
        except Exception:
            known = filter(self.knows, trees.leaves(args, Tensor))
            if trees.leaves([self.form_of(each).dims for each in known], Value):
                self._failures.append(self.origin())
            raise

    def _apply(self, op: str, args: Arguments, run: Callable[[], Any]) -> Any:
        if op in ("requires_grad_", "base"):
            return run()
        if op == "as_strided" and not any(map(self._is_traced, trees.leaves(args))):
            return run()  # as from_numpy() does: the result is a constant of its own
        if op.endswith("_"):
            return self._apply_in_place(op, args, run)
        # An export must not train the model, so a norm updates copies of its statistics.
        spared = {} if self.follows_state else _updated_statistics(args)
        if spared:
            copies = {name: each.clone() for name, each in spared.items()}
            run = functools.partial(operators.run, op, args | copies)
            self._spared -= set(map(id, spared.values()))
        parents = [self._alias(each) for each in trees.leaves(args, Tensor)]
        # It is recorded as a reshape, which would not fail where the model expects it to.
        must_view = op in ("view", "view_as") and any(map(is_in_try, _models_frames()))
        may_copy = must_view or (op in _MAY_COPY.split() and not args.get("copy"))
        may_copy = may_copy and args["input"].numel() > 0
        op, operands = self._as_recorded(op, args)
        self._spared.update(map(id, spared.values()))
        result = run()
        tensors = operators.tensors_in(result)
        # At another size, an operator that gave back its argument may not.
        fresh = [each[...] if self._memory.find(each) else each for each in tensors]
        node = self._node(op, operands, fresh)
        addresses = {address_of(each.tensor): each for each in reversed(parents)}
        source = self._alias(args["input"]) if may_copy and operands["input"].varies else None
        for i, (tensor, value) in enumerate(zip(fresh, node.outputs, strict=True)):
            address = address_of(tensor)
            if op in ("broadcast_tensors", "meshgrid"):
                alias = self._memory.view(tensor, value, parents[i])
            elif address and address in addresses:
                alias = self._memory.view(tensor, value, addresses[address])
                alias.shows_all = tensor is not tensors[i] or op == "detach"
            else:
                alias = self._memory.own(tensor, value, source)
            if source:
                self._memory.add_junction(alias)
                if must_view:
                    self._memory.guard([alias], "view() being possible at this size and layout")
        return trees.replaced(result, Tensor, fresh)

    def _is_traced(self, leaf: Any) -> bool:
        if isinstance(leaf, Tensor):
            return self.knows(leaf) or not self.is_constant(self.value_of(leaf))
        return self.owns(leaf)

    def _apply_in_place(self, op: str, args: Arguments, run: Callable[[], Any]) -> Any:
        target = operators.target_of(args)
        if op == "set_":
            return self._rebind(target, args["source"], run)
        if not isinstance(target, Tensor):
            raise self.error(f"a trace cannot hold {op}")
        alias, pure = self._alias(target), op[:-1]
        if op in ("resize_", "resize_as_"):
            if target.numel():
                raise self.error(f"a trace cannot hold {op} of a tensor that has elements")
            size = args["size"] if "size" in args else self.on_shape(args["the_template"])
            operands = {"input": alias.value, "size": [self.operand(each) for each in size]}
            self._memory.own(run(), self.emit("new_empty", operands, [target]).outputs[0])
        elif op in _RESTRIDING.split():
            self._keep_old_state(alias)
            pure, operands = self._as_recorded(pure, args)
            run()
            [value] = self.emit(pure, operands, [target]).outputs
            self._memory.view(target, value, alias).shows_all = pure == "detach"
        else:
            operands = trees.mapped(self.operand, args)
            self._keep_old_state(alias)
            run()
            # The plain form is faster, but may promote where this one rounds.
            dtypes = {each.dtype for each in trees.leaves(operands, Value)} - {None}
            is_plain = dtypes == {target.dtype} and target.is_floating_point()
            is_plain &= pure not in ("eq", "ne", "lt", "le", "gt", "ge") and "logical" not in pure
            is_plain &= "generator" not in args and bool(operators.overload_for(pure, tuple(args)))
            node = self.emit(pure if is_plain else op, operands, [target])
            self._memory.write(alias, node.outputs[0])
        return target

    def _keep_old_state(self, alias: Alias) -> None:
        """Before a write, since the graph starts from what the state held."""
        first, owner = alias.owner.first_value, alias.owner.tensor
        if first.tensor is owner and not self.follows_state:
            first.tensor = Tensor._make_subclass(Tensor, owner).clone()

    def _rebind(self, target: Tensor, source: Tensor, run: Callable[[], Any]) -> Any:
        parent = self._alias(source)
        value = self._memory.read(parent)
        self._keep_old_state(self._alias(target))
        old = self._alias(target)
        old.tensor = Tensor._make_subclass(Tensor, target)
        result = run()
        self._memory.view(target, value, parent)
        return result

    def on_set_data(self, tensor: Tensor, source: Tensor) -> None:
        def run() -> None:
            Recorder.on_set_data(self, tensor, source)

        with self._lock:
            self._rebind(tensor, source, run) if self.concerns(tensor, source) else run()

    def on_assign(self, tensor: Tensor, is_list_of_items: bool, key: Any, values: Any) -> None:
        if not self.concerns(tensor, key, values):
            return super().on_assign(tensor, is_list_of_items, key, values)
        with self._lock:
            alias, items = self._alias(tensor), self.subscripts(is_list_of_items, key)
            is_numpy = type(values).__module__ == "numpy" and not hasattr(values, "__len__")
            args = {"input": tensor, "key": items, "values": values.item() if is_numpy else values}
            operands = trees.mapped(self.operand, args)
            self._keep_old_state(alias)
            Tensor.__setitem__(tensor, tuple(items), values)
            # `x[key] += y` ends by assigning the view to itself.
            source = self._memory.find(values)
            step = source.step if source and source.parent is alias else None
            if not (step and step.op == "index" and step.args["key"] == operands["key"]):
                self._memory.write(alias, self.emit("assign", operands, [tensor]).outputs[0])

    def on_out(self, name: str, result: Any, out: Any) -> Any:
        if not self.concerns(result, out):
            return super().on_out(name, result, out)
        with self._lock:
            targets = [self._alias(each) for each in operators.tensors_in(out)]
            shapes = [each.tensor.shape for each in targets]
            values = [self.value_of(each) for each in operators.tensors_in(result)]
            for alias in targets:
                self._keep_old_state(alias)
            written = super().on_out(name, result, out)
            for alias, shape, value in zip(targets, shapes, values, strict=True):
                args = {"input": value, "dtype": alias.tensor.dtype}
                [value] = self.emit("to", args, [alias.tensor]).outputs
                if alias.tensor.shape == shape:
                    self._memory.write(alias, value)
                else:
                    self._memory.own(alias.tensor, value)
            return written

    def on_alias(self, alias: Tensor, source: Tensor, is_detached: bool) -> None:
        if not self.concerns(source):
            self.on_foreign(alias)
            return
        with self._lock:
            parent = self._alias(source)
            value = self._memory.read(parent)
            if is_detached:
                [value] = self.emit("detach", {"input": value}, [value]).outputs
            self._memory.view(alias, value, parent).shows_all = True

    def on_function(self, ctx: Any, inputs: Any, returned: Any, outputs: Any) -> Any:
        """The operators in its forward have been recorded."""
        if not self.concerns(returned):
            return outputs
        function = ctx._forward_cls
        loses_backward = self.follows_state and not function.__module__.startswith("tallow.")
        with self._lock:
            for old, new in zip(returned, outputs, strict=True):
                if new is not old:
                    self.on_alias(new, old, False)
                if new is not None and loses_backward and new.is_floating_point():
                    args = {"result": new, "inputs": list(inputs), "name": function.__name__}
                    node = self.emit("custom_function", trees.mapped(self.operand, args), [new])
                    self._alias(new).value = node.outputs[0]
        return outputs

    def on_foreign(self, result: Any) -> Any:
        self._foreign.update({id(each): each for each in operators.tensors_in(result)})
        return result

    # Ways out of the graph

    def _may_change(self, tensor: Tensor) -> bool:
        if not self.concerns(tensor) or not (self.knows(tensor) or id(tensor) in self._state):
            return False
        with self._lock:
            return not self.is_constant(self.value_of(tensor))

    def on_query(self, name: str, given: Sequence[Any], description: str) -> Any:
        result = super().on_query(name, given, description)
        tensors = trees.leaves(given, Tensor)
        if name == "item" and self._may_change(given[0]):
            self._warn_of_read()
        elif name in operators.LAYOUT_QUERIES:
            return self._on_layout(name, given, result)
        elif name == "is_floating_point":
            self.on_dtype(given[0], is_kind_enough=True)
        elif result is None and name != "retain_grad" and any(map(self._may_change, tensors)):
            raise self.error(f"a trace cannot hold {name}")
        return result

    def _on_layout(self, query: str, given: Sequence[Any], answer: Any) -> Any:
        tensor, *others = map(example, given)
        if not self.knows(tensor) or is_for_message(_caller(), is_result=True):
            return answer
        if query == "is_contiguous" and only_skips_contiguous(_caller()):
            return False  # so that the graph has the call, which suits every layout
        name = "dim" if query == "stride" else "memory_format"
        options = {name: others[0]} if others and others[0] is not None else {}
        self._rely_on_layout(tensor, query, options, answer)
        return answer

    def _rely_on_layout(self, tensor: Tensor, query: str, options: Arguments, answer: Any) -> None:
        with self._lock:
            value = self._memory.laid_out(self._alias(tensor))
            if value.varies:
                args = {"input": value, "query": query, "options": options, "answer": answer}
                reliance = f"{query}() being {answer}, which depends on sizes and layouts"
                test = self.rely_on("has_layout", args, True, reliance)
                if query != "is_contiguous":
                    self.taken.add(test)

    def on_dtype(self, tensor: Tensor, is_kind_enough: bool = False) -> None:
        """A traced module may be given other dtypes, or be converted."""
        if not self.follows_state or not (self.knows(tensor) or id(tensor) in self._state):
            return
        caller = _caller()
        if not caller.f_code.co_filename.startswith(_PACKAGE) and not is_for_message(caller, True):
            with self._lock:
                args = {"dtype": tensor.dtype, "is_kind_enough": is_kind_enough}
                self.emit("expect_dtype", {"input": self._alias(tensor).first_value} | args, [])

    def on_text(self, number: TracedNumber) -> None:
        """An export tries other sizes. A guard would stop a traced module, perhaps for a label."""
        if self.follows_state:
            self.warn(
                "A size is turned into text that may be more than a message. What follows from it "
                "is a constant in the trace, which may be wrong at other sizes."
            )
        else:
            number._baked()

    def on_ndim(self, tensor: Tensor) -> int:
        """A traced module may be given another rank, unless Python has looked at it."""
        with self._lock:
            if self.follows_state and self.knows(tensor):
                value = self.form_of(tensor)
                if value.varies and ("ndim", value) not in self._guards:
                    self._guards.add(("ndim", value))
                    self.emit("expect_ndim", {"input": value, "ndim": value.ndim}, [])
        return tensor.ndim

    def _warn_of_read(self) -> None:
        self.warn(
            "A tensor's contents are read into Python. What follows from them is a constant in the "
            "trace, which may be wrong for other inputs."
        )

    def on_read(self, tensor: Tensor) -> None:
        if not self._may_change(tensor):
            with self._lock:  # whoever gets the memory may write to it
                alias = self._memory.find(tensor)
                if alias and not alias.owner.value.uses_state and self.concerns(tensor):
                    self._memory.forget(alias.owner)
            return
        for frame in _frames():
            file, name = frame.f_code.co_filename, frame.f_code.co_name
            if not file.startswith(_PACKAGE) or name == "tolist":
                break
            if not file.startswith(_CONVERSIONS):
                raise self.error(
                    "a trace cannot hold a Fourier transform or this factorisation, "
                    "which NumPy computes"
                )
        self._warn_of_read()

    def on_data_guard(self) -> None:
        self.warn(
            "Python uses a size that depends on a tensor's contents. What follows from it is a "
            "constant in the trace, which may be wrong for other inputs."
        )

    def on_untraceable(self, what: str) -> None:
        if threading.get_ident() == self._thread:
            raise self.error(f"a trace cannot hold {what}")

    # The whole

    def trace(
        self,
        model: Callable[..., Any],
        args: Sequence[Any],
        kwargs: dict[str, Any],
        symbol_of: Callable[[int, int], Hashable | None],
    ) -> Graph:
        """`symbol_of(input, axis)` is None for a fixed size. Axes with one symbol have one size."""
        given = (tuple(args), kwargs)
        for leaf in trees.leaves(given):
            _check_leaf("argument", leaf)
        with pausing():
            copies = [_copy_of(each) for each in trees.leaves(given, Tensor)]
            self.device = copies[0].device if copies else None
            values = self._add_inputs(copies, input_names(model, args, kwargs), symbol_of)
        self.graph.arguments = trees.replaced(given, Tensor, values)
        args, kwargs = trees.replaced(given, Tensor, copies)
        try:
            with noting_outside_draws(), self.recording():
                self.results = model(*args, **kwargs)
                with pausing():
                    self._finish(self.results)
        finally:
            self._forget_numbers()
        return self.graph

    def _add_inputs(
        self, tensors: list[Tensor], names: list[str], symbol_of: Callable[[int, int], Any]
    ) -> list[Value]:
        values, sizes = [], {}
        for index, (tensor, name) in enumerate(zip(tensors, names, strict=True)):
            value = Value(tensor.dtype, tensor.shape)
            value.name, value.varies = name, True
            symbols = [symbol_of(index, axis) for axis in range(value.ndim)]
            for axis, symbol in enumerate(symbols):
                if symbol is not None and symbol not in sizes:
                    sizes[symbol] = self.read_size(value, axis)
            value.dims = tuple(sizes.get(*pair) for pair in zip(symbols, value.shape, strict=True))
            self._sources.append(self._memory.own(tensor, value))
            values.append(value)
        return values

    def _finish(self, results: Any) -> None:
        for leaf in trees.leaves(results):
            _check_leaf("result", leaf)
        for origin in self._failures:
            message = "The model caught an operator's error, which other sizes may not raise."
            self.warn(f"{message} The trace keeps the example's path.", origin)
        self.graph.results = trees.mapped(self.operand, results)
        for alias in self._sources:
            first = alias.first_value
            holder = self._state_holder(first) or alias
            last = self._memory.read(holder)
            is_restrided = last.shape != first.shape or not alias.writes and holder is alias
            if last is not first and not is_restrided:
                self.graph.updates.append((first, last))

    def _state_holder(self, value: Value) -> Alias | None:
        """`.data =` may have put the tensor on other memory."""
        tensors = (tensor for name, tensor in self._state.values() if name == value.name)
        return self._memory.find(next(tensors)) if value.uses_state else None

    def _forget_numbers(self) -> None:
        """Modules cache sizes, and what they keep should be plain."""

        def plain(item: Any) -> Any:
            if isinstance(item, TracedNumber):
                return example(item)
            is_short = type(item) in (tuple, list, tallow.Size) and len(item) <= 16
            if is_short and any(isinstance(each, TracedNumber) for each in item):
                return type(item)(map(example, item))
            return item

        for module in self._root.modules() if self._root is not None else ():
            vars(module).update({name: plain(item) for name, item in vars(module).items()})


@contextmanager
def noting_outside_draws() -> Iterator[None]:
    def states() -> Iterator[object]:
        yield random.getstate()
        if numpy := sys.modules.get("numpy.random"):
            yield pickle.dumps(numpy.get_state(legacy=False))

    before = list(states())
    yield
    if any(old != new for old, new in zip(before, states(), strict=False)):
        frames = (f for f in _frames() if f.f_globals.get("__name__") != "contextlib")
        caller = next(f for f in frames if not f.f_code.co_filename.startswith(_PACKAGE))
        message = "Numbers from Python's or NumPy's random generator are constants in a trace."
        warnings.warn_explicit(message, TracerWarning, caller.f_code.co_filename, caller.f_lineno)


def _updated_statistics(args: Arguments) -> dict[str, Tensor]:
    is_training = args.get("training", args.get("use_input_stats", True))
    return {k: args[k] for k in _HIDDEN_WRITES if is_training and args.get(k) is not None}


def _copy_of(tensor: Tensor) -> Tensor:
    """An example may be given twice, be a view of a constant, or be written to."""
    copy = Tensor._make_subclass(Tensor, tensor).clone()
    return copy if type(tensor) is Tensor else copy.as_subclass(type(tensor))


def _check_leaf(role: str, leaf: object) -> None:
    if isinstance(leaf, (Tensor, Module, *_SIMPLE)):
        return
    members = list(getattr(leaf, "__dict__", {}).values())
    if role == "result" or trees.leaves(members, Tensor):
        raise TypeError(
            f"a trace cannot look inside a {type(leaf).__name__}: each {role} must be a tensor, a "
            "plain value, or a tuple, list, dict or dataclass of those"
        )


def parameter_names(model: Callable[..., Any]) -> list[str]:
    """Those that can be given by position."""
    try:
        signature = inspect.signature(model.forward if isinstance(model, Module) else model)
    except (TypeError, ValueError):
        return []
    return [p.name for p in signature.parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]


def input_names(model: Callable[..., Any], args: Sequence[Any], kwargs: Arguments) -> list[str]:
    """For each tensor, its parameter's name, with its key or index if it is nested."""
    names = parameter_names(model)
    named = {names[i] if i < len(names) else f"args_{i}": arg for i, arg in enumerate(args)}

    def flattened(name: str, tree: Any) -> list[str]:
        if isinstance(tree, dict):
            return [x for key, item in tree.items() for x in flattened(f"{name}_{key}", item)]
        count = len(trees.leaves(tree, Tensor))
        return [name] if isinstance(tree, Tensor) else [f"{name}_{i}" for i in range(count)]

    return [x for name, tree in [*named.items(), *kwargs.items()] for x in flattened(name, tree)]

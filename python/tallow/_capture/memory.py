"""Turns views and writes in place into values.

Each tensor is an alias: the owner of some memory, or a view of another alias. A write gives new
values to its target and to the target's ancestors. Any other view of that memory takes its step
from its parent again when it is next read.

Some operators give a view or a copy, as sizes and layouts allow. That matters only once a write on
one side of such a junction is followed by a read on the other, and then the graph gets a guard.
"""

from __future__ import annotations

import math
from collections.abc import Container
from typing import Any

import tallow
from tallow import _C, Tensor
from tallow._capture import trees
from tallow._capture.graph import Node, Value
from tallow._capture.recorder import Recorder, pausing

_RESHAPES = "reshape reshape_as flatten unflatten ravel squeeze unsqueeze"


def address_of(tensor: Tensor) -> int:
    """The same for all tensors on one storage, while any lives; 0 if it has no elements."""
    return _C._address_to_read(_C._storage_bytes(tensor)) if tensor.numel() else 0


def overlap(a: Tensor, b: Tensor) -> bool:
    """Whether two tensors on one storage have a byte in common."""
    marks = tallow.zeros(_C._storage_bytes(a).numel(), dtype=tallow.bool, device="cpu")

    def bytes_of(x: Tensor) -> Tensor:
        strides = [stride * x.itemsize for stride in x.stride()]
        start = x.storage_offset() * x.itemsize
        return marks.as_strided([*x.shape, x.itemsize], [*strides, 1], start)

    bytes_of(a).fill_(True)
    return bool(bytes_of(b).any())


class Alias:
    def __init__(
        self, tensor: Tensor, value: Value, source: Alias | None = None, is_view: bool = True
    ) -> None:
        self.tensor = tensor  # kept alive, so that neither its id nor its address is used again
        self.value = self.first_value = value
        self.source = source  # what it is a view of, or might have been
        self.parent = source if is_view else None
        self.owner: Alias = self.parent.owner if self.parent else self
        self.writes: int = self.owner.writes if self.parent else 0  # that `value` has seen
        if source:
            self.parent_value = source.value
        self.shows_all = False  # of its parent, in the same shape
        # The results of the junctions between it and its first source.
        self.junctions: frozenset[Alias] = source.junctions if source else frozenset()
        # For each write to any alias with that first source, the junctions of the target.
        self.history: list[frozenset[Alias]] = source.history if source else []
        self.history_read = len(self.history)

    @property
    def step(self) -> Node | None:
        """The node that made it from its parent; None if it is only another name."""
        return None if self.first_value is self.parent_value else self.first_value.node


class Memory:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self.aliases: dict[int, Alias] = {}
        self._owners: dict[int, list[Alias]] = {}
        self._forgotten: list[Alias] = []
        self._unguarded: dict[Alias, None] = {}  # junctions, in order

    def find(self, tensor: Tensor) -> Alias | None:
        return self.aliases.get(id(tensor))

    def own(self, tensor: Tensor, value: Value, source: Alias | None = None) -> Alias:
        alias = self.aliases[id(tensor)] = Alias(tensor, value, source, is_view=False)
        if address := address_of(tensor):
            sharers = self._owners.setdefault(address, [])
            if any(each.writes or each.first_value.tensor is None for each in sharers):
                raise self._recorder.error(
                    "this tensor shares its memory with a traced one, through a storage, NumPy or "
                    "DLPack, and a trace cannot follow that"
                )
            sharers.append(alias)
        return alias

    def view(self, tensor: Tensor, value: Value, parent: Alias) -> Alias:
        alias = self.aliases[id(tensor)] = Alias(tensor, value, parent)
        return alias

    def add_junction(self, result: Alias) -> None:
        result.junctions |= {result}
        self._unguarded[result] = None

    def forget(self, owner: Alias) -> None:
        """Its tensors are new to the trace when they are next used."""
        self._forgotten += [each for each in self.aliases.values() if each.owner is owner]
        self.aliases = {key: each for key, each in self.aliases.items() if each.owner is not owner}
        self._owners.pop(address_of(owner.tensor), None)

    def read(self, alias: Alias) -> Value:
        if unread := alias.history[alias.history_read :]:
            alias.history_read = len(alias.history)
            crossed = {each for written in unread for each in written ^ alias.junctions}
            self.guard(crossed)
        return self.current(alias)

    def guard(self, junctions: Container[Alias], reliance: str = "") -> None:
        """The graph holds only while each gives a view, or a copy, as it did."""
        for junction in [each for each in self._unguarded if each in junctions]:
            self._guard(junction, reliance)

    def _guard(self, junction: Alias, reliance: str) -> None:
        del self._unguarded[junction]
        assert junction.source and junction.step
        input = self.laid_out(junction.source)
        args = {"input": input, "result": self._step_again(junction, input)}
        reliance = reliance or (
            f"{junction.step.op.removesuffix('_like')}() giving a "
            f"{'view' if junction.parent else 'copy'}, since it writes to one of the two tensors "
            "and reads the other. That depends on sizes, layouts and dtypes; clone() before writing"
        )
        self._recorder.rely_on("is_view", args, bool(junction.parent), reliance)
        self._recorder.graph.nodes[-1].origin = junction.step.origin

    def laid_out(self, alias: Alias) -> Value:
        """A value with its layout. That of a write may have another, since it is a copy."""
        views = []
        while alias.parent:
            views.append(alias)
            alias = alias.parent
        value = alias.first_value
        for view in reversed(views):
            value = self._step_again(view, value)
        return value

    def _step_again(self, alias: Alias, parent: Value) -> Value:
        return alias.first_value if parent is alias.parent_value else self._step_from(alias, parent)

    def current(self, alias: Alias) -> Value:
        """What `read` gives, for a caller that does not show the elements to the model."""
        stale = []
        each = alias
        while each.parent and each.writes != each.owner.writes:
            stale.append(each)
            each = each.parent
        value = each.value
        for each in reversed(stale):
            value = each.value = self._step_from(each, value)
            each.writes = each.owner.writes
        return value

    def write(self, alias: Alias, value: Value) -> None:
        if len(self._owners.get(address_of(alias.owner.tensor), ())) > 1:
            raise self._recorder.error(
                "this writes to memory that two tensors shared before the trace began, and a trace "
                "cannot follow that"
            )
        alias.history.append(alias.junctions)
        changes = [(alias, self._recorder.after_write(self.current(alias), value, False))]
        is_detached = False
        while parent := alias.parent:
            old = self.current(parent)
            value = self._written_back(alias, old, value)
            is_detached |= alias.step is not None and alias.step.op == "detach"
            alias = parent
            changes.append((alias, self._recorder.after_write(old, value, is_detached)))
        writes = alias.writes + 1
        for each, new in changes:
            each.value, each.writes = new, writes

    def _step_from(self, alias: Alias, parent: Value, dtype: Any = None) -> Value:
        if (step := alias.step) is None:
            return parent
        args = trees.mapped(lambda x: parent if x is alias.parent_value else x, step.args)
        results = [Value(dtype or each.dtype, each.shape) for each in step.outputs]
        node = self._recorder.emit(step.op, args, results)
        node.no_grad = step.no_grad
        return node.outputs[step.outputs.index(alias.first_value)]

    def _written_back(self, alias: Alias, parent: Value, value: Value) -> Value:
        """The parent's value once the view holds `value`."""
        step = alias.step
        if step is None or alias.shows_all:
            return value
        if step.op in _RESHAPES.split():
            return self._emit("reshape", parent, input=value, shape=list(parent.dims))
        if step.op == "index":
            return self._emit("assign", parent, input=parent, key=step.args["key"], values=value)
        if step.op == "view_dtype":
            return self._emit("view_dtype", parent, input=value, dtype=parent.dtype)
        # Any other view, taken of the elements' positions, says where its own elements lie.
        with pausing(False):
            count = math.prod(map(self._recorder.for_python, parent.dims))
        flat = Value(tallow.int64, [math.prod(parent.shape)])
        end = self._recorder.operand(count)
        flat = self._emit("arange", flat, end=end, dtype=tallow.int64, device="input")
        grid = Value(tallow.int64, parent.shape)
        grid = self._emit("reshape", grid, input=flat, shape=list(parent.dims))
        places = self._step_from(alias, grid, tallow.int64)
        return self._emit("put", parent, input=parent, index=places, source=value, accumulate=False)

    def _emit(self, op: str, like: Value, /, **args: Any) -> Value:
        return self._recorder.emit(op, args, [like]).outputs[0]

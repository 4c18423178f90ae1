"""Turns views and writes in place into values.

Each tensor is an alias: the owner of some memory, or a view of another alias. A write gives new
values to its target and to the target's ancestors. Any other view of that memory takes its step
from its parent again when it is next read.
"""

from __future__ import annotations

import math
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


class Alias:
    def __init__(self, tensor: Tensor, value: Value, parent: Alias | None = None) -> None:
        self.tensor = tensor  # kept alive, so that neither its id nor its address is used again
        self.value = self.first_value = value
        self.parent = parent
        self.owner: Alias = parent.owner if parent else self
        self.writes = 0  # that `value` has seen
        if parent:
            self.writes, self.parent_value = parent.owner.writes, parent.value
        self.shows_all = False  # of its parent, in the same shape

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

    def find(self, tensor: Tensor) -> Alias | None:
        return self.aliases.get(id(tensor))

    def own(self, tensor: Tensor, value: Value) -> Alias:
        alias = self.aliases[id(tensor)] = Alias(tensor, value)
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

    def forget(self, owner: Alias) -> None:
        """Its tensors are new to the trace when they are next used."""
        self._forgotten += [each for each in self.aliases.values() if each.owner is owner]
        self.aliases = {key: each for key, each in self.aliases.items() if each.owner is not owner}
        self._owners.pop(address_of(owner.tensor), None)

    def read(self, alias: Alias) -> Value:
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
        changes = [(alias, value)]
        while parent := alias.parent:
            value = self._written_back(alias, self.read(parent), value)
            alias = parent
            changes.append((alias, value))
        writes = alias.writes + 1
        for each, new in changes:
            each.value, each.writes = new, writes

    def _step_from(self, alias: Alias, parent: Value, dtype: Any = None) -> Value:
        if (step := alias.step) is None:
            return parent
        args = trees.mapped(lambda x: parent if x is alias.parent_value else x, step.args)
        results = [Value(dtype or each.dtype, each.shape) for each in step.outputs]
        outputs = self._recorder.emit(step.op, args, results).outputs
        return outputs[step.outputs.index(alias.first_value)]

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

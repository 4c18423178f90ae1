"""Counting the floating-point operations of products and convolutions, by module."""

from __future__ import annotations

import bisect
import threading
import weakref
from collections import Counter, defaultdict
from typing import Any, Self

from tallow import _C, nn
from tallow.nn._global_hooks import register_module_forward_hook, register_module_forward_pre_hook

__all__ = ["FlopCounterMode"]

_EVERYTHING = "Global"
_UNITS = ("", "K", "M", "B", "T")


class _OpenCounters(threading.local):
    def __init__(self) -> None:
        self.counters: list[FlopCounterMode] = []

    def collect(self, goes_on: bool = True) -> None:
        """Shares out what the core has logged since the last time."""
        for line in _C._swap_flop_log(goes_on).splitlines():
            kind, flops, node = line.split()
            for counter in self.counters:
                counter._add(f"aten.{kind}", int(flops), int(node))


_open = _OpenCounters()


class _ByOperator(dict[str, int]):
    def __missing__(self, key: object) -> int:
        """Programs written for PyTorch look up torch.ops.aten.mm and the like."""
        if (name := str(key).removeprefix("torch.ops.")) not in self:
            raise KeyError(key)
        return self[name]


class FlopCounterMode:
    """Counts the products and convolutions that this thread asks for inside the `with` block.

    A multiply-add is two operations. A backward pass is credited to the modules whose forward calls
    it differentiates. The counts are the same on every device, the meta device included.

    `depth` and `display` concern the table that is printed as the block ends. `mods` is not needed.
    """

    def __init__(
        self,
        mods: nn.Module | list[nn.Module] | None = None,
        depth: int | None = 2,
        display: bool = True,
        custom_mapping: dict[Any, Any] | None = None,
    ) -> None:
        if custom_mapping:
            raise NotImplementedError("FlopCounterMode: tallow lacks custom_mapping")
        self.depth, self.display = depth, display
        self.flop_counts: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def __enter__(self) -> Self:
        if self in _open.counters:
            raise RuntimeError("FlopCounterMode: this one is counting already; make another")
        self.flop_counts.clear()
        # By id, since a module need not be hashable.
        self._names: dict[int, tuple[weakref.ref[nn.Module], str]] = {}
        self._running: list[tuple[int, str]] = []
        # From each of these node numbers on, nodes were made inside these modules.
        self._first_nodes = [0]
        self._modules_of_nodes: list[tuple[str, ...]] = [()]
        _open.collect()
        _open.counters.append(self)
        self._hooks = (
            register_module_forward_pre_hook(self._enter_module),
            register_module_forward_hook(self._leave_module, always_call=True),
        )
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            _open.collect(goes_on=len(_open.counters) > 1)
        finally:
            _open.counters.remove(self)
            for hook in self._hooks:
                hook.remove()
            del self._hooks, self._names, self._first_nodes, self._modules_of_nodes
        if self.display:
            print(self.get_table())

    def _name_of(self, module: nn.Module) -> str:
        """The class of the outermost module that was called, and the path from there."""
        if id(module) not in self._names or self._names[id(module)][0]() is not module:
            for name, each in nn.Module.named_modules(module, prefix=type(module).__name__):
                self._names[id(each)] = weakref.ref(each), name
        return self._names[id(module)][1]

    def _now_running(self, running: list[tuple[int, str]]) -> None:
        _open.collect()
        self._running = running
        node = _C._next_node_number()
        if node != self._first_nodes[-1]:
            self._first_nodes.append(node)
            self._modules_of_nodes.append(())
        self._modules_of_nodes[-1] = tuple(name for _, name in running)

    def _enter_module(self, module: nn.Module, args: object) -> None:
        if self in _open.counters:
            self._now_running([*self._running, (id(module), self._name_of(module))])

    def _leave_module(self, module: nn.Module, args: object, output: object) -> None:
        if self in _open.counters and self._running and self._running[-1][0] == id(module):
            self._now_running(self._running[:-1])

    def _add(self, operator: str, flops: int, node: int) -> None:
        names = {_EVERYTHING, *(name for _, name in self._running)}
        if node >= 0:
            modules = self._modules_of_nodes[bisect.bisect_right(self._first_nodes, node) - 1]
            # A checkpoint runs modules again, from a node that belongs to just one of them.
            inner = self._running[0][1] if self._running else None
            names.update(name for name in modules if not inner or inner.startswith(f"{name}."))
        for name in names:
            self.flop_counts[name][operator] += flops

    def get_flop_counts(self) -> dict[str, dict[str, int]]:
        """The counts by module, such as "Net.conv1" or "Global", then by operator."""
        if self in _open.counters:
            _open.collect()
        return {name: _ByOperator(counts) for name, counts in self.flop_counts.items()}

    def get_total_flops(self) -> int:
        """The count so far."""
        return sum(self.get_flop_counts().get(_EVERYTHING, {}).values())

    def get_table(self, depth: int | None = None) -> str:
        """The counts of the modules down to `depth`, each with those of its operators."""
        counts, total = self.get_flop_counts(), self.get_total_flops()
        depth = self.depth if depth is None else depth
        power = min(max(len(str(total)) - 2, 0) // 3, len(_UNITS) - 1)
        names = sorted(
            name
            for name in counts.keys() - {_EVERYTHING}
            if depth is None or name.count(".") < depth
        )
        shows_all = not any(sum(counts[name].values()) == total for name in names)
        rows = [("Module", "FLOP", "% Total")]

        def add_row(label: str, flops: int) -> None:
            share = f"{flops / max(total, 1):.2%}"
            rows.append((label, f"{flops / 1000**power:.3f}{_UNITS[power]}", share))

        for name in [_EVERYTHING] * shows_all + names:
            indent = "" if name == _EVERYTHING else " " * (name.count(".") + shows_all)
            add_row(indent + name, sum(counts.get(name, {}).values()))
            for operator, flops in counts.get(name, {}).items():
                add_row(f"{indent} - {operator}", flops)
        a, b, c = (max(map(len, column)) for column in zip(*rows, strict=True))
        rows.insert(1, ("-" * a, "-" * b, "-" * c))
        return "\n".join(f"{name:<{a}}  {flops:>{b}}  {share:>{c}}" for name, flops, share in rows)

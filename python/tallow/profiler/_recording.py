"""One run of the core's profiler, and the blocks that a program labels during it."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from tallow import _C, cpu

GROUPINGS = ("operator", "module", "line")


@dataclass(eq=False, slots=True)
class Interval:
    """A kernel, a call, a node of a backward pass or a label, as it was recorded."""

    name: str
    kind: str  # "kernel", "device_kernel", "call", "node" or "label"
    thread: int
    start: int  # in nanoseconds
    end: int = 0
    memory: int = 0  # how much more is in use at the end; not for kernels
    flops: int = 0  # with those of what is inside
    id: int = 0  # for a kernel, that of the call or node that asked for it
    module: str = ""
    line: str = ""


class Recording:
    """Runs from its making until stop()."""

    running: ClassVar[Recording | None] = None

    def __init__(self, record_shapes: bool) -> None:
        self.shapes: dict[int, list[Any]] = {}
        self._labels: list[Interval] = []
        _C._profiler_start()
        _C._profile_calls(True, self.shapes if record_shapes else None)
        Recording.running = self

    def open_label(self, name: str) -> Interval:
        memory, thread = -cpu.memory_allocated(), threading.get_native_id()
        label = Interval(name, "label", thread, time.monotonic_ns(), memory=memory)
        self._labels.append(label)
        return label

    def close_label(self, label: Interval) -> None:
        if not label.end:
            label.end = time.monotonic_ns()
            label.memory += cpu.memory_allocated()

    @contextlib.contextmanager
    def labelled(self, name: str) -> Iterator[None]:
        label = self.open_label(name)
        try:
            yield
        finally:
            self.close_label(label)

    def stop(self) -> None:
        if Recording.running is not self:
            return
        Recording.running = None
        for label in reversed(self._labels):
            self.close_label(label)
        _C._profile_calls(False, None)
        try:
            _C._profiler_stop()
            self.tables = {by: _C._profiler_table(by, -1) for by in GROUPINGS}
            self.kernel_trace = _C._profiler_trace()
            self._events = _C._profiler_events()
        finally:
            _C._profiler_clear()

    @functools.cached_property
    def contents(self) -> tuple[list[Interval], int]:
        """The intervals, timed from the start, and how many more did not fit."""
        found = json.loads(self._events)
        intervals = [Interval(**fields) for fields in found["events"]] + self._labels
        for interval in intervals:
            interval.start -= found["start"]
            interval.end -= found["start"]
        del self._events
        return intervals, found["dropped"]


def _abandon() -> None:
    """Nobody would stop the recording in a forked child, such as a loader's worker."""
    if Recording.running:
        Recording.running = None
        _C._profile_calls(False, None)
        _C._profiler_clear()


os.register_at_fork(after_in_child=_abandon)


class _OpenBlocks(threading.local):
    def __init__(self) -> None:
        self.blocks: list[record_function] = []


_open = _OpenBlocks()


class record_function(contextlib.ContextDecorator):
    """Labels a block or a function in profiles.

    Tables by module, and errors, credit the work inside to `name` as they would to a module's path.
    """

    def __init__(self, name: str, args: str | None = None) -> None:
        self.name, self.args = name, args

    def _recreate_cm(self) -> Self:
        """A decorated function may recurse, or run on several threads."""
        return type(self)(self.name, self.args)

    def __enter__(self) -> Self:
        self._outer_path = _C._swap_path(_C._intern_path(self.name))
        self._close: Callable[[], None] | None = None
        if recording := Recording.running:
            self._close = functools.partial(recording.close_label, recording.open_label(self.name))
        _open.blocks.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._close:
            self._close()
        blocks = _open.blocks
        if self not in blocks:  # it began on another thread
            return
        # Libraries end these by hand, in any order.
        place = blocks.index(self)
        del blocks[place]
        if place < len(blocks):
            blocks[place]._outer_path = self._outer_path
        else:
            _C._swap_path(self._outer_path)

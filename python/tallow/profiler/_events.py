"""A recording as a tree of events, with PyTorch's names. Times are in microseconds."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from tallow._files import FileName
from tallow._replacing import replacing
from tallow.profiler._recording import Interval, Recording
from tallow.profiler._table import format_table

STEP_LABEL = "ProfilerStep"

_OPERATORS = {"truediv": "div", "floordiv": "floor_divide", "mod": "remainder"} | {
    name: name for name in ("add", "sub", "mul", "pow", "matmul", "and", "or", "xor")
}
_SUMMED = (
    *("count", "flops", "cpu_time_total", "self_cpu_time_total", "device_time_total"),
    *("self_device_time_total", "cpu_memory_usage", "self_cpu_memory_usage"),
)


@dataclass(frozen=True)
class Options:
    record_shapes: bool = False
    profile_memory: bool = False
    with_stack: bool = False
    with_flops: bool = False
    with_modules: bool = False


class Kernel(NamedTuple):
    name: str
    duration: float


class TimeRange(NamedTuple):
    start: float
    end: float

    def elapsed_us(self) -> float:
        return self.end - self.start


class _Figures:
    """A total includes the events inside, and a figure that starts with `self_` does not."""

    def __init__(self, key: str) -> None:
        self.key = key
        self.count = self.flops = self.cpu_memory_usage = self.self_cpu_memory_usage = 0
        self.cpu_time_total = self.self_cpu_time_total = 0.0
        self.device_time_total = self.self_device_time_total = 0.0
        self.input_shapes: list[Any] = []
        self.stack: list[str] = []
        self.module = ""
        self.is_user_annotation = False

    @property
    def cpu_time(self) -> float:
        """The mean for one call."""
        return self.cpu_time_total / max(self.count, 1)

    @property
    def device_time(self) -> float:
        """The mean for one call, of the time of its kernels on a GPU."""
        return self.device_time_total / max(self.count, 1)

    @property
    def device_memory_usage(self) -> int:
        """Zero for work on the CPU. It is not measured on a GPU."""
        if self.device_time_total:
            raise NotImplementedError(
                "profile: tallow does not measure a GPU's memory by operator; "
                "use cuda.max_memory_allocated()"
            )
        return 0

    self_device_memory_usage = device_memory_usage

    def __repr__(self) -> str:
        figures = " ".join(f"{name}={getattr(self, name):.10g}" for name in _SUMMED)
        return f"<{type(self).__name__} key={self.key} {figures}>"


class FunctionEvent(_Figures):
    """One call of an operator, node of a backward pass, or labelled block.

    Its figures include the kernels that it asked for, even those that were deferred and ran later.
    """

    def __init__(self, name: str, thread: int, time_range: TimeRange) -> None:
        super().__init__(f"{STEP_LABEL}*" if name.startswith(f"{STEP_LABEL}#") else name)
        self.name, self.thread, self.time_range, self.count = name, thread, time_range, 1
        self.cpu_parent: FunctionEvent | None = None
        self.cpu_children: list[FunctionEvent] = []
        self.kernels: list[Kernel] = []
        self.cpu_time_total = self.self_cpu_time_total = time_range.elapsed_us()

    def _lineage(self) -> Iterator[FunctionEvent]:
        event: FunctionEvent | None = self
        while event:
            yield event
            event = event.cpu_parent

    def _gain(self, figure: str, amount: float) -> None:
        vars(self)[f"self_{figure}"] = max(vars(self)[f"self_{figure}"] + amount, 0.0)
        for event in self._lineage():
            vars(event)[figure] += amount


class FunctionEventAvg(_Figures):
    """The sum of several events."""

    def __init__(self, key: str = "") -> None:
        super().__init__(key)

    def add(self, other: _Figures) -> Self:
        """Adds an event, or another sum."""
        for name in _SUMMED:
            vars(self)[name] += vars(other)[name]
        self.is_user_annotation = other.is_user_annotation
        return self


class EventList(list[Any]):
    """Events in the order of their starts, or their sums."""

    def __init__(self, events: Iterable[Any] = (), options: Options | None = None) -> None:
        super().__init__(events)
        self._options = options or Options()

    def __str__(self) -> str:
        return self.table()

    @property
    def self_cpu_time_total(self) -> float:
        """The time of all the events, with none of it counted twice."""
        return float(sum(event.self_cpu_time_total for event in self))

    def key_averages(
        self,
        group_by_input_shapes: bool = False,
        group_by_stack_n: int = 0,
        group_by_overload_name: bool = False,
    ) -> EventList:
        """A sum for each name; on request, for each set of shapes and each calling line too."""
        sums: dict[object, FunctionEventAvg] = {}
        for event in self:
            shapes = event.input_shapes if group_by_input_shapes else []
            stack = event.stack[:group_by_stack_n]
            key = event.key, str(shapes), *stack, event.module
            total = sums.setdefault(key, FunctionEventAvg(event.key)).add(event)
            total.input_shapes, total.stack, total.module = shapes, stack, event.module
        return EventList(sums.values(), self._options)

    def total_average(self) -> FunctionEventAvg:
        """The sum of all the events."""
        return functools.reduce(FunctionEventAvg.add, self, FunctionEventAvg("Total"))

    def table(
        self,
        sort_by: str | None = None,
        row_limit: int = 100,
        max_src_column_width: int | None = 75,
        max_name_column_width: int | None = 55,
        max_shapes_column_width: int | None = 80,
        header: str | None = None,
        top_level_events_only: bool = False,
        time_unit: str | None = None,
    ) -> str:
        """A row each, greatest first by the figure `sort_by`; all if `row_limit` is negative."""
        rows = [e for e in self if not (top_level_events_only and getattr(e, "cpu_parent", None))]
        if sort_by is not None:
            figure = sort_by.replace("cuda", "device")
            if not hasattr(_Figures(""), figure):
                raise AttributeError(
                    f"table: sort_by is {sort_by!r}, but events have no such figure"
                )
            rows.sort(key=lambda event: getattr(event, figure), reverse=True)
        widths = max_name_column_width, max_shapes_column_width, max_src_column_width
        shown = rows if row_limit < 0 else rows[:row_limit]
        text = format_table(shown, self, self._options.profile_memory, widths, time_unit)
        return text if header is None else f"{header}\n{text}"

    def export_stacks(self, path: FileName, metric: str = "self_cpu_time_total") -> None:
        """Writes the folded stacks of a flame graph: the events around each, then its own line."""
        figure = metric.replace("cuda", "device")
        if figure not in ("self_cpu_time_total", "self_device_time_total"):
            raise ValueError(f"export_stacks: metric is {metric!r}, but must be a self time")
        unsafe = str.maketrans(dict.fromkeys(" ;\t\r\n", "_"))
        with replacing(path) as file:
            for event in self:
                frames = [each.key for each in event._lineage()][::-1] + event.stack
                if amount := round(getattr(event, figure)):
                    stack = ";".join(frame.translate(unsafe) for frame in frames)
                    file.write(f"{stack} {amount}\n".encode(errors="replace"))


def name_of(interval: Interval) -> str:
    """An operator goes by PyTorch's name for it: `x += y` is aten::add_."""
    name = interval.name
    if interval.kind in ("node", "label"):
        return name
    if name.startswith("__"):
        name = name.strip("_")
        if name not in _OPERATORS and name[1:] in _OPERATORS:  # reflected, or in place
            return f"aten::{_OPERATORS[name[1:]]}{'_' * (name[0] == 'i')}"
    name = name.lstrip("_").removeprefix("counted_")  # batch norm that counts its batches
    return f"aten::{_OPERATORS.get(name, name)}"


class _Tree:
    """Nests intervals by their times, then gives each kernel to the event that asked for it."""

    def __init__(self, recording: Recording, options: Options) -> None:
        self._shapes, self._options = recording.shapes, options
        self.events: list[FunctionEvent] = []
        self._in_backward: set[FunctionEvent | None] = set()
        intervals = recording.contents[0]
        spans = {each.id: each for each in intervals if each.kind in ("call", "node")}
        event_of: dict[Interval, FunctionEvent] = {}
        kernels: list[tuple[Interval, Interval | None, FunctionEvent | None]] = []
        around: list[Interval] = []
        for each in sorted(intervals, key=lambda each: (each.thread, each.start, -each.end)):
            shared_from = each.start
            while around and (around[-1].thread != each.thread or around[-1].end < each.end):
                over = around.pop()
                if over.thread == each.thread and over.end > shared_from:
                    # Labels may overlap without nesting. The time they share is the later one's.
                    event_of[over].self_cpu_time_total -= (over.end - shared_from) / 1000
                    shared_from = over.end
            parent = event_of[around[-1]] if around else None
            if not each.kind.endswith("kernel"):
                event_of[each] = self._add(each, parent)
                around.append(each)
            elif each.id in spans and spans[each.id] not in around:
                kernels.append((each, spans[each.id], parent))
            elif parent and not parent.is_user_annotation:
                kernels.append((each, None, parent))
            else:  # from a call that has no event of its own, such as indexing
                kernels.append((each, None, self._add(each, parent)))
        for kernel, asker, runner in kernels:
            self._credit(kernel, event_of[asker] if asker else None, runner)
        self.events.sort(key=lambda event: event.time_range.start)

    def _add(self, interval: Interval, parent: FunctionEvent | None) -> FunctionEvent:
        options, is_span = self._options, interval.kind in ("call", "node")
        times = TimeRange(interval.start / 1000, interval.end / 1000)
        event = FunctionEvent(name_of(interval), interval.thread, times)
        event.is_user_annotation = interval.kind == "label"
        event.input_shapes = self._shapes.get(interval.id, []) if is_span else []
        event.stack = [interval.line] if options.with_stack and interval.line else []
        event.module = interval.module if options.with_modules else ""
        event.flops = interval.flops if options.with_flops and is_span else 0
        if options.profile_memory and not interval.kind.endswith("kernel"):
            event.cpu_memory_usage = event.self_cpu_memory_usage = interval.memory
        if interval.kind == "node" or parent in self._in_backward:
            self._in_backward.add(event)
        if parent:
            event.cpu_parent = parent
            parent.cpu_children.append(event)
            parent.self_cpu_time_total = max(parent.self_cpu_time_total - times.elapsed_us(), 0.0)
            parent.self_cpu_memory_usage -= event.cpu_memory_usage
            if counted := next((e for e in parent._lineage() if not e.is_user_annotation), None):
                counted.flops -= event.flops
        self.events.append(event)
        return event

    def _credit(
        self, kernel: Interval, asker: FunctionEvent | None, runner: FunctionEvent | None
    ) -> None:
        duration = (kernel.end - kernel.start) / 1000
        # An activation that a backward pass computes again is that pass's cost.
        is_repeat = runner in self._in_backward and asker not in self._in_backward
        owner = asker if asker and not is_repeat else runner
        if owner is None:
            return
        if owner is not runner:
            owner._gain("cpu_time_total", duration)
            if runner:
                runner._gain("cpu_time_total", -duration)
        if kernel.kind == "device_kernel":
            owner._gain("device_time_total", duration)
        owner.kernels.append(Kernel(kernel.name, duration))


def events_of(recording: Recording, options: Options) -> list[FunctionEvent]:
    return _Tree(recording, options).events

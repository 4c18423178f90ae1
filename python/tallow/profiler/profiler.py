"""profile(), and the schedules that tell it which steps to record."""

from __future__ import annotations

import enum
import json
import os
import time
import warnings
from collections.abc import Callable, Iterable
from types import TracebackType
from typing import Any, Literal, Self

from tallow import _C
from tallow._files import FileName
from tallow._replacing import replacing
from tallow.profiler._events import STEP_LABEL, EventList, Options, events_of, name_of
from tallow.profiler._recording import GROUPINGS, Interval, Recording

__all__: list[str] = []  # its names are public in tallow.profiler

_SUMMARY_LINES = 2
_CATEGORIES = {"call": "cpu_op", "node": "cpu_op", "label": "user_annotation"}


class ProfilerActivity(enum.Enum):
    """Kinds of device. Kernels on every device are always recorded."""

    CPU = 0
    XPU = 1
    CUDA = 2
    MTIA = 3
    HPU = 4
    PrivateUse1 = 5


class ProfilerAction(enum.Enum):
    """What a schedule asks of one step."""

    NONE = 0
    WARMUP = 1
    RECORD = 2
    RECORD_AND_SAVE = 3


def supported_activities() -> set[ProfilerActivity]:
    """The CPU, and CUDA if there is a GPU."""
    return {ProfilerActivity.CPU, *[ProfilerActivity.CUDA] * bool(_C._device_count("cuda"))}


def kineto_available() -> bool:
    """True: libraries ask this to learn whether profile() takes a schedule."""
    return True


def schedule(
    *,
    wait: int,
    warmup: int,
    active: int,
    repeat: int = 0,
    skip_first: int = 0,
    skip_first_wait: int = 0,
) -> Callable[[int], ProfilerAction]:
    """After `skip_first` steps, cycles of `wait`, `warmup` and `active` steps.

    Only the active ones are recorded. There are `repeat` cycles, or with 0 no end of them. With
    `skip_first_wait`, the first cycle does not wait.
    """
    if min(wait, warmup, repeat, skip_first) < 0 or active < 1:
        raise AssertionError(
            f"schedule: got {wait=}, {warmup=}, {active=}, {repeat=} and {skip_first=}, but none "
            "may be negative, and a step must be active"
        )
    idle = [ProfilerAction.NONE, ProfilerAction.WARMUP]
    length = wait + warmup + active

    def action_at(step: int) -> ProfilerAction:
        cycle, place = divmod(step - skip_first + wait * bool(skip_first_wait), length)
        if step < skip_first or 0 < repeat <= cycle:
            return ProfilerAction.NONE
        if place < wait + warmup:
            return idle[place >= wait]
        return ProfilerAction.RECORD if place < length - 1 else ProfilerAction.RECORD_AND_SAVE

    return action_at


def _default_schedule_fn(step: int) -> ProfilerAction:
    return ProfilerAction.RECORD


def tensorboard_trace_handler(
    dir_name: FileName, worker_name: str | None = None, use_gzip: bool = False
) -> Callable[[profile], None]:
    """An `on_trace_ready` that writes each cycle's trace to a new file in the folder."""

    def write(profiler: profile) -> None:
        os.makedirs(dir_name, exist_ok=True)
        worker = worker_name or f"{os.uname().nodename}_{os.getpid()}"
        name = f"{worker}.{time.time_ns()}.pt.trace.json{'.gz' * use_gzip}"
        profiler.export_chrome_trace(os.path.join(dir_name, name))

    return write


class profile:
    """Records every call and kernel that runs inside the `with` block, on any thread.

    With a `schedule`, step() moves it on, and `on_trace_ready` gets the profiler as each cycle
    ends. Results are those of the last cycle, but with `acc_events` the events are those of all.

    Events can carry their arguments' shapes, the growth of the CPU's memory, the calling line
    (`with_stack`), the operations of products and convolutions, and the module's path.
    """

    def __init__(
        self,
        *,
        activities: Iterable[ProfilerActivity] | None = None,
        schedule: Callable[[int], ProfilerAction] | None = None,
        on_trace_ready: Callable[..., Any] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool = False,
        experimental_config: object = None,
        execution_trace_observer: object = None,
        acc_events: bool = False,
        use_cuda: bool | None = None,
    ) -> None:
        if execution_trace_observer is not None:
            raise NotImplementedError("profile: tallow lacks execution traces")
        if experimental_config is not None:
            warnings.warn("profile: tallow ignores experimental_config", stacklevel=2)
        self.activities = set(activities or ()) | {*[ProfilerActivity.CUDA] * bool(use_cuda)}
        for activity in self.activities - {ProfilerActivity.CPU}:
            if not isinstance(activity, ProfilerActivity):
                raise TypeError(
                    f"profile: got the activity {activity!r}, but needs a ProfilerActivity"
                )
            if activity not in supported_activities():
                warnings.warn(
                    f"profile: there is no {activity.name} device to record", stacklevel=2
                )
        self.schedule = schedule or _default_schedule_fn
        self.on_trace_ready = on_trace_ready
        self.record_steps = schedule is not None
        self.acc_events = acc_events
        self.step_num = 0
        self.current_action = ProfilerAction.NONE
        self._options = Options(record_shapes, profile_memory, with_stack, with_flops, with_modules)
        self._traces_calls = bool(activities or schedule or on_trace_ready) or any(
            vars(self._options).values()
        )
        self._is_started = False
        self._running: Recording | None = None
        self._step_label: Interval | None = None
        self._finished: list[Recording] = []
        self._events: EventList | None = None
        self._metadata: dict[str, Any] = {}

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.stop()

    def start(self) -> None:
        """What `with` does first."""
        if self._is_started:
            raise RuntimeError("profile: a recording is already running")
        self._begin_step(self.schedule(self.step_num))
        self._is_started = True

    def stop(self) -> None:
        """What `with` does last. A cycle that is being recorded ends early."""
        self._is_started = False
        self._end_cycle()

    def step(self) -> None:
        """Ends a step, and begins the next."""
        self.step_num += 1
        if not self._is_started:
            return
        if self._running and self._step_label:
            self._running.close_label(self._step_label)
        action = self.schedule(self.step_num)
        if self.current_action is ProfilerAction.RECORD_AND_SAVE or not _records(action):
            self._end_cycle()
        self._begin_step(action)

    def _begin_step(self, action: ProfilerAction) -> None:
        self.current_action = action
        if _records(action):
            self._running = self._running or Recording(self._options.record_shapes)
            if self.record_steps:
                self._step_label = self._running.open_label(f"{STEP_LABEL}#{self.step_num}")

    def _end_cycle(self) -> None:
        recording, self._running = self._running, None
        if recording is None:
            return
        recording.stop()
        self._finished = [*self._finished, recording] if self.acc_events else [recording]
        self._events = None
        if self.on_trace_ready:
            self.on_trace_ready(self)

    def _last(self) -> Recording:
        if not self._finished:
            raise RuntimeError(
                "profile: results are ready only after the `with` block or an active cycle, "
                "and nothing has been recorded yet"
            )
        return self._finished[-1]

    def events(self) -> EventList:
        """Each call of an operator, node of a backward pass, and labelled block."""
        if self._is_started:
            self._last()
        if self._events is None:
            found = (e for each in self._finished for e in events_of(each, self._options))
            self._events = EventList(found, self._options)
            if dropped := sum(each.contents[1] for each in self._finished):
                warnings.warn(
                    f"profile: {dropped} events did not fit and are left out", stacklevel=2
                )
        return self._events

    def key_averages(
        self,
        group_by_input_shape: bool = False,
        group_by_stack_n: int = 0,
        group_by_overload_name: bool = False,
    ) -> EventList:
        """The events summed by name; on request, by shapes and by calling line too."""
        return self.events().key_averages(group_by_input_shape, group_by_stack_n)

    def table(
        self, by: Literal["operator", "module", "line"] = "operator", row_limit: int = 20
    ) -> str:
        """The costliest kernels, with GFLOP/s, GB/s and memory; all if `row_limit` is negative.

        Work in a backward pass is credited to the module and line of the forward call behind it.
        """
        tables = self._last().tables
        if by not in tables:
            raise ValueError(f"profile: by is {by!r}, but must be one of {list(GROUPINGS)}")
        heading, *lines = tables[by].split("\n")
        rows, summary = lines[:-_SUMMARY_LINES], lines[-_SUMMARY_LINES:]
        return "\n".join([heading, *(rows if row_limit < 0 else rows[:row_limit]), *summary])

    def add_metadata(self, key: str, value: str) -> None:
        """Adds a text to the top level of the trace."""
        self._metadata[key] = value

    def add_metadata_json(self, key: str, value: str) -> None:
        """The same for any value, given as JSON."""
        self._metadata[key] = json.loads(value)

    preset_metadata_json = add_metadata_json

    def export_chrome_trace(self, path: FileName) -> None:
        """Writes the recording as JSON that Perfetto opens, compressed if the name ends in .gz.

        It has the kernels and labels and, unless profile() was given no option, the calls too.
        """
        recording = self._last()
        spans = [
            _trace_event(each, recording)
            for each in recording.contents[0]
            if each.kind == "label" or (self._traces_calls and each.kind in _CATEGORIES)
        ]
        text = recording.kernel_trace
        if spans or self._metadata:
            trace = self._metadata | {"traceEvents": spans + json.loads(text)["traceEvents"]}
            text = json.dumps(trace, ensure_ascii=False)  # Perfetto does not decode escapes
        data = text.encode(errors="replace")
        if os.fsdecode(path).endswith(".gz"):
            import gzip

            data = gzip.compress(data)
        with replacing(path) as file:
            file.write(data)

    def export_stacks(self, path: FileName, metric: str = "self_cpu_time_total") -> None:
        """See EventList.export_stacks()."""
        self.events().export_stacks(path, metric)

    def export_memory_timeline(self, path: FileName, device: str | None = None) -> None:
        """Lacking. The trace has a track of the CPU's memory."""
        raise NotImplementedError(
            "export_memory_timeline: tallow lacks it; export_chrome_trace() has the CPU's memory"
        )


def _records(action: ProfilerAction) -> bool:
    return action in (ProfilerAction.RECORD, ProfilerAction.RECORD_AND_SAVE)


def _trace_event(span: Interval, recording: Recording) -> dict[str, Any]:
    details = {
        "module": span.module,
        "line": span.line,
        "Input Dims": recording.shapes.get(span.id),
    }
    return {
        "name": name_of(span),
        "cat": _CATEGORIES[span.kind],
        "ph": "X",
        "pid": 1,
        "tid": span.thread,
        "ts": span.start / 1000,
        "dur": (span.end - span.start) / 1000,
        "args": {key: value for key, value in details.items() if value},
    }

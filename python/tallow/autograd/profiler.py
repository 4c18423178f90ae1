"""PyTorch's older entry points to `tallow.profiler`."""

import contextlib
from typing import Any, Self

from tallow import profiler
from tallow._files import FileName
from tallow.profiler import record_function
from tallow.profiler._events import EventList, FunctionEvent, FunctionEventAvg, Options
from tallow.profiler._recording import GROUPINGS

__all__ = [
    "EventList",
    "FunctionEvent",
    "FunctionEventAvg",
    "emit_nvtx",
    "profile",
    "record_function",
]


class profile:
    """`tallow.profiler.profile()` if `enabled`, with the same options for what events carry."""

    def __init__(self, enabled: bool = True, **recorded: Any) -> None:
        self.enabled = enabled
        options = {name: recorded[name] for name in vars(Options()) if name in recorded}
        wants_gpu = recorded.get("use_cuda") or recorded.get("use_device") == "cuda"
        activities = [profiler.ProfilerActivity.CPU]
        self._profile = profiler.profile(activities=activities, use_cuda=wants_gpu, **options)

    def __enter__(self) -> Self | None:
        if not self.enabled:
            return None
        self._profile.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._profile.stop()

    def __str__(self) -> str:
        return self.table()

    @property
    def function_events(self) -> EventList:
        """Each call of an operator, node of a backward pass, and labelled block."""
        return self._profile.events()

    @property
    def self_cpu_time_total(self) -> float:
        """The time of all the events, in microseconds."""
        return self.function_events.self_cpu_time_total

    def table(self, sort_by: str | None = None, row_limit: int = 100, **options: Any) -> str:
        """A row for each event; or, for "operator", "module" or "line", the table of kernels."""
        by = options.get("by", sort_by)
        if by in GROUPINGS:
            return self._profile.table(by, row_limit)
        return self.function_events.table(sort_by, row_limit, **options)

    def key_averages(
        self,
        group_by_input_shape: bool = False,
        group_by_stack_n: int = 0,
        group_by_overload_name: bool = False,
    ) -> EventList:
        """The events summed by name; on request, by shapes and by calling line too."""
        return self._profile.key_averages(group_by_input_shape, group_by_stack_n)

    def total_average(self) -> FunctionEventAvg:
        """The sum of all the events."""
        return self.function_events.total_average()

    def export_chrome_trace(self, path: FileName) -> None:
        """Writes the recording as JSON that Perfetto opens."""
        self._profile.export_chrome_trace(path)

    def export_stacks(self, path: FileName, metric: str = "self_cpu_time_total") -> None:
        """See EventList.export_stacks()."""
        self._profile.export_stacks(path, metric)


class emit_nvtx(contextlib.nullcontext[None]):
    """Serves programs that leave it disabled."""

    def __init__(self, enabled: bool = True, record_shapes: bool = False) -> None:
        if enabled:
            raise NotImplementedError("emit_nvtx: tallow lacks NVTX ranges; use tallow.profiler")
        super().__init__()

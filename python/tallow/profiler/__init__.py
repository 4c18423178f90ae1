"""Where the time goes: by operator, module and source line, and as a trace for Perfetto."""

from typing import TYPE_CHECKING

from tallow import _lazy
from tallow.profiler._recording import record_function
from tallow.profiler.profiler import (
    ProfilerAction,
    ProfilerActivity,
    kineto_available,
    profile,
    schedule,
    supported_activities,
    tensorboard_trace_handler,
)

__all__ = [
    "ProfilerAction",
    "ProfilerActivity",
    "kineto_available",
    "profile",
    "record_function",
    "schedule",
    "supported_activities",
    "tensorboard_trace_handler",
]

if not TYPE_CHECKING:
    __getattr__, __dir__ = _lazy.loader(__name__)

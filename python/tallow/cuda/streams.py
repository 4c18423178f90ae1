"""A GPU's queue of work, and marks in it. tallow has one queue for each GPU."""

from __future__ import annotations

import time
import weakref
from contextlib import AbstractContextManager

from tallow import _C, _types
from tallow.cuda import _devices
from tallow.cuda._devices import Device, resolve

__all__ = ["Event", "Stream"]


class Stream:
    """The queue of a GPU. Every Stream of one GPU is the same queue, so all work is in order."""

    def __init__(self, device: Device = None, priority: int = 0) -> None:
        self.device = resolve(device)

    @property
    def cuda_stream(self) -> int:
        """The cudaStream_t, for other libraries."""
        return _C._device_stream(self.device)

    def synchronize(self) -> None:
        """Waits for all work so far."""
        _C._synchronize(self.device)

    def query(self) -> bool:
        """Whether all work so far is done."""
        return self.record_event().query()

    def record_event(self, event: Event | None = None) -> Event:
        """Marks the present end of the queue."""
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        """Makes later work wait for the work before `event`."""
        if event.device not in (None, self.device):
            event.synchronize()

    def wait_stream(self, stream: Stream) -> None:
        """Makes later work wait for what `stream` holds now."""
        if stream != self:
            _C._make_stream_wait(stream.device, self.cuda_stream)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and other.device == self.device

    def __hash__(self) -> int:
        return hash(self.device)

    def __repr__(self) -> str:
        return f"<tallow.cuda.Stream device={self.device}>"


def current_stream(device: Device = None) -> Stream:
    """The queue of a GPU."""
    return Stream(device)


default_stream = current_stream


def stream(stream: Stream | None) -> AbstractContextManager[None]:
    """Makes the GPU of `stream` the current one for the length of a `with` block."""
    return _devices.device(stream.device if stream else None)


class Event:
    """A mark in a GPU's queue, to wait for or to time."""

    def __init__(
        self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> None:
        if interprocess:
            raise NotImplementedError("Event: tallow lacks events that processes share")
        self.device: _types.device | None = None
        self._is_timed = enable_timing
        self._number = -1
        self._host_time = 0.0
        self._release: weakref.finalize[..., Event] | None = None

    def record(self, stream: Stream | None = None) -> None:
        """Moves the mark to the present end of the queue."""
        device = (stream or Stream()).device
        if _types.cuda_is_cpu:
            self.device, self._host_time = device, time.perf_counter()
            return
        number = _C._record_event(device)
        if self._release:
            self._release()
        self.device, self._number = device, number
        self._release = weakref.finalize(self, _C._release_event, device, number)

    def _is_done(self, waits: bool) -> bool:
        if self.device is None or _types.cuda_is_cpu:
            return True
        return _C._query_event(self.device, self._number, waits)

    def query(self) -> bool:
        """Whether the work before the mark is done."""
        return self._is_done(waits=False)

    def synchronize(self) -> None:
        """Waits for the work before the mark."""
        self._is_done(waits=True)

    def wait(self, stream: Stream | None = None) -> None:
        """Makes later work on `stream` wait for the work before the mark."""
        (stream or Stream()).wait_event(self)

    def elapsed_time(self, end_event: Event) -> float:
        """Milliseconds from this mark to `end_event`. Both must be done."""
        if not (self._is_timed and end_event._is_timed):
            raise ValueError("elapsed_time: both events must be made with enable_timing=True")
        if self.device is None or end_event.device != self.device:
            raise ValueError("elapsed_time: both events must have been recorded, on the same GPU")
        if _types.cuda_is_cpu:
            return (end_event._host_time - self._host_time) * 1e3
        return _C._time_events(self.device, self._number, end_event._number)

"""Running one function in several processes, which stand or fall together."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from tallow.multiprocessing._parcel import Parcel

__all__ = [
    "ProcessContext",
    "ProcessException",
    "ProcessExitedException",
    "ProcessRaisedException",
    "spawn",
    "start_processes",
]

_GRACE_SECONDS = 30.0  # between asking a process to end and killing it
GUARD_ADVICE = (
    "a process that is not forked first imports the main script, so the script must do its work "
    'under the guard `if __name__ == "__main__":`.'
)


class ProcessException(Exception):
    """The process with the index `error_index` failed."""

    def __init__(self, msg: str, error_index: int, error_pid: int, *details: Any) -> None:
        super().__init__(msg, error_index, error_pid, *details)
        self.msg = msg
        self.error_index = error_index
        self.pid = self.error_pid = error_pid

    def __str__(self) -> str:
        return self.msg


class ProcessRaisedException(ProcessException):
    """It raised an exception, whose traceback is in the message."""


class ProcessExitedException(ProcessException):
    """It exited with a status other than 0, or was killed by a signal."""

    def __init__(
        self,
        msg: str,
        error_index: int,
        error_pid: int,
        exit_code: int,
        signal_name: str | None = None,
    ) -> None:
        super().__init__(msg, error_index, error_pid, exit_code, signal_name)
        self.exit_code = exit_code
        self.signal_name = signal_name


def _signal_name(number: int) -> str:
    return next((each.name for each in signal.Signals if each == number), str(number))


def describe_exit(code: int | None) -> str:
    """Completes "The process ..."."""
    if code is None:
        return "stopped answering"
    if code >= 0:
        return f"terminated with exit code {code}"
    hint = ", which the system sends when memory runs out" * (-code == signal.SIGKILL)
    return f"terminated with signal {_signal_name(-code)}{hint}"


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_GRACE_SECONDS)
    os._exit(1)


def _run(work: Parcel[tuple[Callable[..., object], Any]], index: int, errors: Connection) -> None:
    fn, args = work.contents
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        fn(index, *args)
    except KeyboardInterrupt:
        pass  # the parent got it too, and reports it
    except Exception:
        errors.send_bytes(traceback.format_exc().encode(errors="backslashreplace"))
        sys.exit(1)


class ProcessContext:
    """The processes of one call to spawn()."""

    def __init__(self) -> None:
        self.processes: list[BaseProcess] = []
        self._reports: dict[Connection, int] = {}  # open channels, each with its process's index

    def _start(self, context: Any, fn: Callable[..., object], args: Any, daemon: bool) -> None:
        index = len(self.processes)
        reader, writer = multiprocessing.Pipe(duplex=False)
        with writer, Parcel((fn, args)) as work:
            process = context.Process(target=_run, args=(work, index, writer), daemon=daemon)
            process.start()
        self.processes.append(process)
        self._reports[reader] = index

    def pids(self) -> list[int]:
        """The process ids, by index."""
        return [process.pid or 0 for process in self.processes]

    def _await_all(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for process in self.processes:
            process.join(max(deadline - time.monotonic(), 0))

    def _end_all(self, grace_period: float | None) -> None:
        self._await_all(grace_period or 0)
        for process in self.processes:
            process.terminate()
        self._await_all(_GRACE_SECONDS if grace_period is None else grace_period)
        for process in self.processes:
            process.kill()
            process.join()

    def _first_failure(self) -> ProcessException | None:
        # Exits are read first, since a process that raised has reported before it exits.
        codes = [process.exitcode for process in self.processes]
        for reader, index in list(self._reports.items()):
            if reader.poll():
                del self._reports[reader]
                with reader, contextlib.suppress(EOFError, OSError):
                    trace = reader.recv_bytes().decode()
                    message = f"process {index} terminated with the following error:\n{trace}"
                    return ProcessRaisedException(message, index, self.pids()[index])
        for index, code in enumerate(codes):
            if code:
                message = f"process {index} {describe_exit(code)}"
                if code == 1:
                    message += f". If that was while it started: {GUARD_ADVICE}"
                name = _signal_name(-code) if code < 0 else None
                return ProcessExitedException(message, index, self.pids()[index], code, name)
        return None

    def join(self, timeout: float | None = None, grace_period: float | None = None) -> bool:
        """Waits for a process to end, and tells whether all have.

        If one failed, the others get `grace_period` seconds, are then ended, and the failure is
        raised as a ProcessException.
        """
        running = [process.sentinel for process in self.processes if process.exitcode is None]
        if not (failure := self._first_failure()) and running:
            wait([*running, *self._reports], timeout)
        have_ended = all(process.exitcode is not None for process in self.processes)
        if failure := failure or self._first_failure():
            self._end_all(grace_period)
            raise failure
        return have_ended


def start_processes(
    fn: Callable[..., object],
    args: tuple[Any, ...] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """Runs fn(index, *args) in each of `nprocs` new processes, which end if this one dies.

    Waits for them if `join`, and otherwise returns their ProcessContext.
    """
    group = ProcessContext()
    try:
        for _ in range(nprocs):
            group._start(multiprocessing.get_context(start_method), fn, args, daemon)
        while join and not group.join():
            pass
    except BaseException as error:
        try:
            if isinstance(error, KeyboardInterrupt):  # the children got it too, and may be saving
                group._await_all(_GRACE_SECONDS)
        finally:
            group._end_all(None)
        raise
    return None if join else group


spawn = start_processes

"""The process of `tallow run --nproc`, which sees a job to its end.

A signal to stop goes on to each rank's process group, and a rank that fails earns the others a
SIGTERM. Whatever still runs 30 seconds later is killed.
"""

import contextlib
import math
import os
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.reduction import send_handle
from pathlib import Path

from tallow.distributed import _rank, _shepherd
from tallow.distributed._mpirun import STOP_SIGNALS, Mpirun
from tallow.distributed._shepherd import GRACE_SECONDS, signal_group

# A script written for torchrun may read these, though MPI does not.
_TORCHRUN_DEFAULTS = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500", "GROUP_RANK": "0"}
# Open MPI would blame a rank that a signal stopped for not calling MPI_Finalize.
_MPIRUN_DEFAULTS = {"OMPI_MCA_orte_allowed_exit_without_sync": "1"}
_PASSED_ON = (signal.SIGUSR1, signal.SIGUSR2, signal.SIGCONT)
_POLL_SECONDS = 0.1
_DRAIN_SECONDS = 5.0  # for mpirun to pass on the last output of ranks that were killed


@dataclass
class _Rank:
    number: int
    pid: int
    shepherd: Connection | None  # None once it has gone
    has_ended: bool = False


def _is_running(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0] != b"Z"
    except OSError:
        return False


def _as_exit_status(status: int) -> int:
    return status if status >= 0 else 128 - status


def _describe(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"


class _Job:
    def __init__(self, command: Sequence[str], cpus: list[list[int]], folder: str) -> None:
        self.command, self.cpus, self.folder = list(command), cpus, folder
        self.ranks: list[_Rank] = []
        self.status = 0  # not zero once the job is stopping
        self.deadline = math.inf

    def signal_ranks(self, number: int) -> None:
        for rank in self.ranks:
            signal_group(rank.pid, number)

    def stop(self, number: int, status: int) -> None:
        self.status = self.status or status
        self.deadline = min(self.deadline, time.monotonic() + GRACE_SECONDS)
        self.signal_ranks(number)

    def fail(self, status: int, reason: str) -> None:
        if not self.status:
            self.stop(signal.SIGTERM, _as_exit_status(status))
            with contextlib.suppress(OSError):
                print(f"tallow run: {reason}", file=sys.stderr)

    def take_signal(self, number: int) -> None:
        if number in STOP_SIGNALS:
            self.stop(number, 128 + number)
        elif number in _PASSED_ON:
            self.signal_ranks(number)
        elif number == signal.SIGTSTP:
            self.signal_ranks(signal.SIGSTOP)
            os.kill(os.getpid(), signal.SIGSTOP)

    def admit(self, shepherd: Connection) -> None:
        """Has a shepherd start its rank. If the shepherd fails at that, mpirun says so."""
        if self.status:
            return shepherd.close()
        with contextlib.suppress(EOFError, OSError), open(os.devnull, "rb") as nothing:
            variables = _rank.variables_from_launcher(shepherd.recv())
            number = int(variables["RANK"])
            variables["TALLOW_JOB_FOLDER"] = self.folder
            shepherd.send((self.command, variables, self.cpus[number]))
            send_handle(shepherd, (sys.stdin if number == 0 and sys.stdin else nothing).fileno(), 0)
            self.ranks.append(_Rank(number, shepherd.recv(), shepherd))

    def hear_from(self, rank: _Rank, shepherd: Connection) -> None:
        try:
            status = shepherd.recv()
        except (EOFError, OSError):
            rank.shepherd = None
            return self.fail(1, "MPI ended the job")
        rank.has_ended = True
        if status:
            self.fail(status, f"rank {rank.number} {_describe(status)}")
        with contextlib.suppress(OSError):  # the other ranks look for this, and wait no longer
            os.symlink(str(rank.number), f"{self.folder}/first-to-end")

    def wind_down(self) -> None:
        """Lets the shepherds go once every rank has ended, and kills what a stopped job leaves."""
        have_ended = all(r.has_ended or not (r.shepherd or _is_running(r.pid)) for r in self.ranks)
        if self.status and (have_ended or time.monotonic() > self.deadline):
            self.signal_ranks(signal.SIGKILL)
        if have_ended:
            for shepherd in filter(None, (rank.shepherd for rank in self.ranks)):
                with contextlib.suppress(OSError), shepherd:
                    shepherd.send(None)
            self.ranks.clear()

    def follow(self, mpirun: Mpirun, listener: socket.socket, signals: socket.socket) -> int:
        while (status := mpirun.poll()) is None or self.ranks:
            if status is not None:
                self.fail(status or 1, f"mpirun {_describe(status)}")
            shepherds = [rank.shepherd for rank in self.ranks if rank.shepherd]
            ready = wait([signals, listener, *shepherds], _POLL_SECONDS if self.status else None)
            if signals in ready:
                for number in signals.recv(256):
                    self.take_signal(number)
            if listener in ready:
                self.admit(Connection(listener.accept()[0].detach()))
            for rank in self.ranks:
                if rank.shepherd and rank.shepherd in ready:
                    self.hear_from(rank, rank.shepherd)
            self.wind_down()
            if time.monotonic() > self.deadline + _DRAIN_SECONDS:
                mpirun.kill()
        return self.status or _as_exit_status(status)


def _catch_signals() -> socket.socket:
    """From now on each signal is a byte to read from the result."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach())
    for number in (*STOP_SIGNALS, *_PASSED_ON, signal.SIGTSTP, signal.SIGCHLD):
        is_under_nohup = number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN
        if not is_under_nohup:
            signal.signal(number, lambda number, frame: None)
    return reader


def supervise(command: Sequence[str], cpus: list[list[int]], is_crowded: bool) -> int:
    """Runs `command` as one rank for each entry of `cpus`, and gives the job's exit status."""
    mpirun = Mpirun()  # first, since loading an MPI library may install signal handlers
    with (
        _catch_signals() as signals,
        tempfile.TemporaryDirectory(prefix="tallow-") as folder,
        socket.socket(socket.AF_UNIX) as listener,
    ):
        # A socket's path is limited to 107 bytes, which the folder's own may exceed.
        address = f"/proc/{os.getpid()}/fd/{os.open(folder, os.O_PATH)}/supervisor"
        listener.bind(address)
        listener.listen(len(cpus))
        script = [_shepherd.__file__, address, folder]
        mpirun.start(script, len(cpus), is_crowded, _TORCHRUN_DEFAULTS | _MPIRUN_DEFAULTS)
        return _Job(command, cpus, folder).follow(mpirun, listener, signals)

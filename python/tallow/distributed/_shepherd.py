"""The parent of one rank of `tallow run --nproc`.

mpirun kills the whole job when one of its children fails. So it starts this file, which starts the
rank in a session of its own, reports to the supervisor, and stays until that lets it go. It imports
nothing of tallow's.
"""

import contextlib
import os
import shutil
import signal
import sys
import threading
from multiprocessing.connection import Client, Connection
from multiprocessing.reduction import recv_handle

GRACE_SECONDS = 30.0  # between asking a rank to stop and killing it

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT)


def signal_group(leader: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


def _start_rank(supervisor: Connection) -> int:
    supervisor.send(dict(os.environ))
    command, variables, cpus = supervisor.recv()
    os.dup2(stdin := recv_handle(supervisor), 0)
    os.close(stdin)
    os.sched_setaffinity(0, cpus)
    # Not posix_spawn, which cannot start a session in conda's builds of Python.
    ended, started = os.pipe()
    if rank := os.fork():
        os.close(started)
        with open(ended) as pipe:  # exec closes it
            if failure := pipe.read():
                raise OSError(failure)
        return rank
    try:
        os.setsid()
        for number in *_STOP_SIGNALS, signal.SIGPIPE, signal.SIGXFSZ:  # Python ignores the last two
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        os.execve(command[0], command, os.environ | variables)
    except OSError as error:
        os.write(started, str(error).encode(errors="replace"))
    finally:
        os._exit(1)


def _report_end(supervisor: Connection, rank: int) -> None:
    """The rank stays a zombie, so that its id is not reused while its group may be signalled."""
    end = os.waitid(os.P_PID, rank, os.WEXITED | os.WNOWAIT)
    assert end is not None
    with contextlib.suppress(OSError):
        supervisor.send(end.si_status if end.si_code == os.CLD_EXITED else -end.si_status)


def watch_rank(address: str, folder: str) -> int:
    signal.pthread_sigmask(signal.SIG_BLOCK, (*_STOP_SIGNALS, signal.SIGHUP))
    try:
        supervisor = Client(address)
        rank = _start_rank(supervisor)
    except (EOFError, ConnectionError):  # the job was stopped before it began
        return 1
    except OSError as error:
        sys.exit(f"tallow run: cannot start a rank: {error}")
    watcher = threading.Thread(target=_report_end, args=(supervisor, rank))
    with contextlib.suppress(OSError):
        supervisor.send(rank)
    watcher.start()
    try:
        supervisor.recv()
        return 0
    except (EOFError, OSError):  # the supervisor was killed
        signal_group(rank, signal.SIGTERM)
        watcher.join(GRACE_SECONDS)
        signal_group(rank, signal.SIGKILL)
        shutil.rmtree(folder, ignore_errors=True)
        return 1


if __name__ == "__main__":
    sys.exit(watch_rank(*sys.argv[1:]))

"""For tests that watch other processes."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def survivors(pids, seconds=60):
    """Those still running once all have had ample time to end. They are then killed."""
    deadline = time.monotonic() + seconds
    while (left := list(filter(is_running, pids))) and time.monotonic() < deadline:
        time.sleep(0.02)
    for pid in left:
        os.kill(pid, signal.SIGKILL)
    return left


def orphans_of(script):
    """Runs a script that prints its children's ids on one line, kills it, and waits for them."""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        children = list(map(int, parent.stdout.readline().split()))
        were_running = children and all(map(is_running, children))
        parent.kill()
    assert were_running
    return survivors(children)


def shared_resources():
    """This process's open files, and its mappings of tallow's shared memory."""
    return len(os.listdir("/proc/self/fd")), Path("/proc/self/maps").read_text().count(
        "memfd:tallow"
    )

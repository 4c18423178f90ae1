"""Starting several ranks on this machine, for `tallow run --nproc` and for other launchers."""

import os
import time
from collections.abc import Sequence
from pathlib import Path

import tallow
from tallow.distributed import _proxy, _supervisor
from tallow.distributed._mpirun import Mpirun

_POLL_SECONDS = 0.02


def _place_of(cpu: int) -> tuple[int, ...]:
    """Sorts the CPUs so that those of one socket, and of one core, are neighbours."""
    topology = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology")
    try:
        socket, core = (int((topology / n).read_text()) for n in ("physical_package_id", "core_id"))
    except (OSError, ValueError):
        socket = core = 0
    return socket, core, cpu


def share_cpus(cpus: Sequence[int], ranks: int, threads: int) -> list[list[int]]:
    """A run of `cpus` for each rank; all of them, if the ranks' threads would not fit apart."""
    if ranks * threads > len(cpus):
        return [list(cpus)] * ranks
    return [list(cpus[i * len(cpus) // ranks : (i + 1) * len(cpus) // ranks]) for i in range(ranks)]


def run_ranks(nproc: int, command: Sequence[str]) -> int:
    """Runs `command` as `nproc` ranks, and gives the job's exit status.

    The ranks share out the threads that one process would use, unless their number has been set.
    """
    if nproc < 1:
        raise ValueError(f"the number of processes is {nproc}, but must be at least 1")
    threads = tallow.get_num_threads()
    if not os.environ.get("TALLOW_NUM_THREADS") and not os.environ.get("OMP_NUM_THREADS"):
        threads = max(threads // nproc, 1)
        os.environ["OMP_NUM_THREADS"] = str(threads)
    cpus = sorted(os.sched_getaffinity(0), key=_place_of)
    is_crowded = nproc * threads > len(cpus)
    return _supervisor.supervise(command, share_cpus(cpus, nproc, threads), is_crowded)


def adopt(job: str, starter: int, rank: int, size: int, timeout: float) -> None:
    """Makes this process a rank of the MPI job of that name, which rank 0 starts."""
    mpirun = Mpirun() if rank == 0 else None
    if mpirun:
        is_crowded = size > len(os.sched_getaffinity(0))
        mpirun.start([_proxy.__file__, job, str(starter)], size, is_crowded, {})
    deadline = time.monotonic() + timeout
    while (identity := _proxy.borrow_identity(job, rank)) is None:
        if mpirun and (status := mpirun.poll()) is not None:
            raise RuntimeError(
                f"init_process_group: mpirun ended with status {status} before the job began"
            )
        if time.monotonic() > deadline:
            raise TimeoutError(
                f"init_process_group: rank {rank} waited {timeout:g} s, but rank 0 has not "
                "started the job"
            )
        time.sleep(_POLL_SECONDS)
    os.environ.update(identity)

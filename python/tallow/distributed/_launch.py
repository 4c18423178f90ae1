"""Starting several ranks on this machine, for `tallow run --nproc` and for `spawn`."""

import json
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import tallow
from tallow.distributed import _proxy, _rank

# One machine needs only shared memory and loopback, and no ssh. A script written for torchrun may
# read the last three, though MPI does not. The user's own settings win.
_DEFAULTS = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "MASTER_ADDR": "127.0.0.1",
    "MASTER_PORT": "29500",
    "GROUP_RANK": "0",
}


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


def _mpirun(script: str, nproc: int, is_crowded: bool) -> tuple[list[str], dict[str, str]]:
    """The command that runs a script of this package as each rank, and the variables to add."""
    mpirun = shutil.which("mpirun")
    if mpirun is None:
        raise RuntimeError(
            "starting several processes needs mpirun; install Open MPI (Debian: libopenmpi-dev "
            "and openmpi-bin), then install tallow again"
        )
    placement = ["-n", str(nproc), "--host", f"localhost:{nproc}", "--bind-to", "none"]
    wanted = _DEFAULTS | {"OMPI_MCA_mpi_yield_when_idle": f"{is_crowded:d}"}
    command = [mpirun, "--allow-run-as-root", *placement, sys.executable, "-I", "-S", script]
    return command, {name: value for name, value in wanted.items() if name not in os.environ}


def rank_command(nproc: int, command: Sequence[str]) -> list[str]:
    """The mpirun command that runs `command` as `nproc` ranks. Sets the environment that it needs.

    The ranks share out the threads that one process would use, unless their number has been set.
    """
    if nproc < 1:
        raise ValueError(f"the number of processes is {nproc}, but must be at least 1")
    threads = tallow.get_num_threads()
    if not os.environ.get("TALLOW_NUM_THREADS") and not os.environ.get("OMP_NUM_THREADS"):
        threads = max(threads // nproc, 1)
        os.environ["OMP_NUM_THREADS"] = str(threads)
    cpus = sorted(os.sched_getaffinity(0), key=_place_of)
    mpirun, variables = _mpirun(_rank.__file__, nproc, is_crowded=nproc * threads > len(cpus))
    # mpirun would take a ":" or an "--mca" among the program's arguments as its own.
    plan = {"command": list(command), "cpus": share_cpus(cpus, nproc, threads)}
    os.environ.update(variables | {_rank.PLAN_VARIABLE: json.dumps(plan)})
    return mpirun


def adopt_spawned(parent: int, rank: int, size: int, timeout: float) -> None:
    """Makes this child of `parent` a rank of an MPI job, which its sibling of rank 0 starts."""
    command, variables = _mpirun(_proxy.__file__, size, size > len(os.sched_getaffinity(0)))
    if rank == 0:
        without_input = [(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)]
        arguments = [*command, str(parent)]
        os.posix_spawn(command[0], arguments, os.environ | variables, file_actions=without_input)
    os.environ.update(_proxy.borrow_identity(parent, rank, timeout))

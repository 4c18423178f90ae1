"""Starting mpirun on this machine: Open MPI's, or Hydra, which MPICH and Intel MPI have."""

import functools
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence

from tallow import _C

# One machine needs only shared memory and loopback, and no ssh. The user's own settings win.
_OPEN_MPI_DEFAULTS = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


def _is_open_mpi(description: str) -> bool:
    return "Open MPI" in description or "OpenRTE" in description


def _find() -> tuple[str, bool]:
    """The first mpirun on PATH that suits tallow's MPI library, and whether it is Open MPI's."""
    library = _C._module_fact("mpi", "library")
    found = dict.fromkeys(
        filter(None, (shutil.which("mpirun", path=p) for p in os.get_exec_path()))
    )
    for path in found:
        answer = subprocess.run(
            [path, "--version"], stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
        )
        is_open_mpi = _is_open_mpi(answer.stdout + answer.stderr)
        if not library or is_open_mpi == _is_open_mpi(library):
            return path, is_open_mpi
    if found:
        raise RuntimeError(
            f"this tallow was built for {library}, but PATH has only another MPI's mpirun: "
            f"{', '.join(found)}. Put the right one on PATH, or install tallow again"
        )
    raise RuntimeError(
        "starting several processes needs mpirun; install Open MPI (Debian: libopenmpi-dev "
        "and openmpi-bin), then install tallow again"
    )


class Mpirun:
    """Runs a script of this package as each of `size` ranks.

    It would answer a signal by killing them within a second, so it is kept from getting one. It
    ends when the scripts do.
    """

    def __init__(self) -> None:
        self._path, self._is_open_mpi = _find()
        self._pid = 0
        self._status: int | None = None

    def start(
        self, script: Sequence[str], size: int, is_crowded: bool, variables: Mapping[str, str]
    ) -> None:
        options, defaults = ["-launcher", "fork", "-hosts", "localhost"], {}
        if self._is_open_mpi:
            options = ["--allow-run-as-root", "--host", f"localhost:{size}", "--bind-to", "none"]
            defaults = _OPEN_MPI_DEFAULTS | {"OMPI_MCA_mpi_yield_when_idle": f"{is_crowded:d}"}
        spawn = functools.partial(
            os.posix_spawn,
            self._path,
            [self._path, *options, "-n", str(size), sys.executable, "-I", "-S", *script],
            {**defaults, **variables, **os.environ},
            file_actions=[(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)],
            setsigmask=STOP_SIGNALS,
        )
        try:
            self._pid = spawn(setsid=True)
        except NotImplementedError:  # as in conda's builds of Python
            self._pid = spawn(setpgroup=0)

    def poll(self) -> int | None:
        """Its exit status, which is negative for a signal; None while it runs."""
        if self._status is None:
            pid, status = os.waitpid(self._pid, os.WNOHANG)
            self._status = os.waitstatus_to_exitcode(status) if pid else None
        return self._status

    def kill(self) -> None:
        if self.poll() is None:
            os.killpg(self._pid, signal.SIGKILL)

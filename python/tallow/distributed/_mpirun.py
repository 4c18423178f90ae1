"""Starting mpirun on this machine: Open MPI's, or Hydra, which MPICH and Intel MPI have."""

import functools
import os
import signal
import sys
from collections.abc import Mapping, Sequence

from tallow import _C, backends

# One machine needs only shared memory and loopback, and no ssh. The user's own settings win.
_OPEN_MPI_DEFAULTS = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


def require_mpi(who: str) -> None:
    """Raises the reason why there is no MPI, which says what to install."""
    if not backends.has_module("mpi"):
        reason = backends.config().partition("module mpi: absent: ")[2].partition("\n")[0]
        raise RuntimeError(f"{who} needs MPI, but {reason}")


def _find() -> str:
    """The mpirun that belongs to the library which the MPI module has chosen."""
    require_mpi("starting several processes")
    if path := _C._module_fact("mpi", "mpirun"):
        return path
    raise RuntimeError(
        f"starting several processes needs the mpirun of {_C._module_fact('mpi', 'library')}. Put "
        "it on PATH, or name it in TALLOW_MPIRUN (Debian has it in openmpi-bin or mpich)"
    )


class Mpirun:
    """Runs a script of this package as each of `size` ranks.

    It would answer a signal by killing them within a second, so it is kept from getting one. It
    ends when the scripts do.
    """

    def __init__(self) -> None:
        self._path = _find()
        self._is_open_mpi = _C._module_fact("mpi", "abi") == "Open MPI"
        self._pid = 0
        self._status: int | None = None

    def start(
        self, script: Sequence[str], size: int, is_crowded: bool, variables: Mapping[str, str]
    ) -> None:
        options, defaults = ["-launcher", "fork", "-hosts", "localhost"], {}
        if self._is_open_mpi:
            options = ["--allow-run-as-root", "--host", f"localhost:{size}", "--bind-to", "none"]
            options += ["--oversubscribe"]  # a scheduler's count of tasks would limit the ranks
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

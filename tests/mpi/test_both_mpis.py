"""One build under Open MPI and MPICH, which Debian installs side by side. `make test-mpi`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import tallow

ROOT, BUILD = Path(__file__).parents[2], Path(tallow.__file__).parents[2]
MPIRUNS = {
    "Open MPI": "mpirun.openmpi --allow-run-as-root --host localhost:2 --bind-to none "
    "--mca plm isolated --mca btl self,vader --mca oob_tcp_if_include lo",
    "MPICH": "mpirun.mpich -launcher fork -hosts localhost",
}
OTHER = {"Open MPI": "mpirun.mpich", "MPICH": "mpirun.openmpi"}

REPORTING = """
import os, tallow, tallow.distributed as dist
dist.init_process_group()
total = tallow.tensor(int(os.environ["RANK"]) + 1)
dist.all_reduce(total)
if dist.get_rank() == 0:
    print(total.item(), tallow._C._module_fact("mpi", "library"))
"""

STARTING_MPI_ITSELF = """
import ctypes, sys
mpi = ctypes.CDLL(sys.argv[1])
mpi.MPI_Init_thread(None, None, 3, ctypes.byref(ctypes.c_int()))
"""

# The linker moves a variable that a program uses out of its library, and into the program.
LINKING_OPEN_MPI = """
#include <stdio.h>
#include <tallow/distributed.h>
#include <tallow/tallow.h>
extern char ompi_mpi_comm_world[];
int MPI_Comm_size(void *comm, int *size);
int main(void)
{
    tl_group *world = tl_dist_join(NULL);
    int size = 0;
    MPI_Comm_size(ompi_mpi_comm_world, &size);
    printf("%g;", tl_item(tl_dist_all_reduce(world, tl_number(size), TL_COMBINE_SUM)));
}
"""


def run(*command, **variables):
    environment = os.environ | {"OMP_NUM_THREADS": "1"} | variables
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=240)


def under(mpi, *command, **variables):
    return run(*MPIRUNS[mpi].split(), "-n", "2", *command, **variables)


@pytest.mark.parametrize("mpi", MPIRUNS)
def test_the_launcher_decides_the_library(mpi):
    done = under(mpi, sys.executable, "-c", REPORTING, TALLOW_MPIRUN=OTHER[mpi])
    assert done.returncode == 0 and done.stdout.startswith(f"3 {mpi}"), done.stderr


@pytest.mark.parametrize("mpi", MPIRUNS)
def test_the_chosen_mpirun_decides_the_library(mpi):
    command = [sys.executable, "-m", "tallow", "run", "--nproc", "2", "-c", REPORTING]
    done = run(*command, TALLOW_MPIRUN=MPIRUNS[mpi].split()[0])
    assert done.returncode == 0 and done.stdout.startswith(f"3 {mpi}"), done.stderr


@pytest.mark.parametrize("mpi", MPIRUNS)
def test_the_c_api(mpi):
    done = under(mpi, BUILD / "test_two_ranks")
    assert "passed: " in done.stdout and "line " not in done.stdout, done.stdout + done.stderr


def test_a_library_that_the_launcher_cannot_serve_is_refused():
    done = under("Open MPI", sys.executable, "-c", REPORTING, TALLOW_MPI_LIBRARY="libmpich.so.12")
    assert done.returncode != 0 and "one of several (OMPI_COMM_WORLD_SIZE=2)" in done.stderr


def test_an_mpi_that_the_program_has_started_is_the_one_used():
    script = f"{STARTING_MPI_ITSELF}{REPORTING}mpi.MPI_Finalize()"
    done = run(sys.executable, "-c", script, "libmpich.so.12", RANK="0", TALLOW_MPIRUN="")
    assert done.stdout.startswith("1 MPICH"), done.stderr


def test_a_c_program_may_link_mpi_too(tmp_path):
    (tmp_path / "linking.c").write_text(LINKING_OPEN_MPI)
    flags = [
        f"-I{ROOT}/include",
        f"-L{BUILD}",
        f"-Wl,-rpath,{BUILD}",
        "-ltallow",
        "-l:libmpi.so.40",
    ]
    subprocess.run(["cc", tmp_path / "linking.c", "-o", tmp_path / "linking", *flags], check=True)
    done = under("Open MPI", tmp_path / "linking")
    assert (done.returncode, done.stdout) == (0, "4;4;"), done.stderr

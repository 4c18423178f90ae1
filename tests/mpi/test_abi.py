"""What modules/mpi/abi.h declares, against the header of each MPI. `make test-mpi`."""

import re
import subprocess
from pathlib import Path

import pytest

MODULE = Path(__file__).parents[2] / "modules/mpi"
HEADER = (MODULE / "abi.h").read_text()
HANDLES = " ".join(re.findall(r"^    mpi_handle ([A-Z].*);", HEADER, re.M)).replace(",", "").split()
NUMBERS = dict(re.findall(r"(MPI_\w+) = (\d+)", HEADER))

COMPARING = """
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
%s
#include "abi.c"
int main(void)
{
    const char *missing = mpi_bind(RTLD_DEFAULT);
    printf("%%s", missing ? missing : "");
    %s
    return MPI_Initialized(&(int){0}); /* links the library */
}
"""

pytestmark = pytest.mark.parametrize("compiler", ["mpicc.openmpi", "mpicc.mpich"])


def output_of(*command, source=None):
    return subprocess.run(
        command, input=source, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def test_the_constants(compiler, tmp_path):
    rules = [f"mpi.{name} == (mpi_handle)MPI_{name}" for name in HANDLES]
    rules += [f"{name} {'>=' if 'MAX' in name else '=='} their_{name}" for name in NUMBERS]
    rules += ["mpi.ANY_SOURCE == MPI_ANY_SOURCE", "MPI_SUCCESS == 0"]
    rules += ["sizeof(MPI_Aint) == sizeof(intptr_t)", "sizeof(MPI_Request) <= sizeof(mpi_handle)"]
    renamed = [f"enum {{ their_{n} = {n} }};\n#undef {n}\n#define {n} our_{n}" for n in NUMBERS]
    checks = [f'if (!({rule})) puts("{rule}");' for rule in rules]
    source = COMPARING % ("\n".join(renamed), "\n".join(checks))
    program = tmp_path / "comparing"
    flags = ["-D_GNU_SOURCE", f"-I{MODULE}", "-o", program]
    output_of(compiler, *flags, "-x", "c", "-", "-x", "none", source=source)
    assert "COMM_WORLD" in HANDLES and NUMBERS and output_of(program) == ""


def kinds_of(parameters):
    """How each is passed. Only a handle's width differs between the ABIs."""
    kinds = []
    for parameter in parameters.split(","):
        kind = re.sub(
            r"MPI_Status \*|MPI_(Comm|Group|Errhandler|Datatype|Op|Request)\b",
            "mpi_handle ",
            parameter,
        )
        kind = kind.replace("MPI_Aint", "intptr_t").replace("MPI_User_function", "mpi_combiner")
        kinds.append((kind.replace("const ", "").split()[0], kind.count("*") + kind.count("[")))
    return kinds


def test_the_prototypes(compiler):
    theirs = output_of(compiler, "-E", "-x", "c", "-", source="#include <mpi.h>")
    ours = re.findall(r"int \(\*(\w+)\)\((.*?)\);", HEADER, re.S)
    assert len(ours) == (MODULE / "abi.c").read_text().count("    FUNCTION(")
    for name, parameters in ours:
        declared = re.search(rf"\bint MPI_{name}\((.*?)\)", theirs, re.S)[1]
        assert kinds_of(parameters) == kinds_of(declared), name

"""What a process learns from its launcher."""

import re
from collections.abc import Mapping

_NAMES = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
_SLURM_LOCAL = ("SLURM_LOCALID", "SLURM_NTASKS_PER_NODE")


def _slurms_tasks_here(environment: Mapping[str, str]) -> dict[str, str]:
    """From the step's list for all its nodes, such as "4(x2),3"."""
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", environment.get("SLURM_STEP_TASKS_PER_NODE", ""))
    counts = [count for count, nodes in runs for _ in range(int(nodes or 1))]
    node = int(environment.get("SLURM_NODEID") or 0)
    return {"SLURM_NTASKS_PER_NODE": counts[node]} if node < len(counts) else {}


def variables_from_launcher(environment: Mapping[str, str]) -> dict[str, str]:
    """The variables that torchrun would set, from those of an mpirun, or of srun with PMI."""
    if "OMPI_COMM_WORLD_SIZE" in environment:
        sources = [f"OMPI_COMM_WORLD_{end}" for end in ("RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE")]
    elif "MPI_LOCALRANKID" in environment:  # Hydra, the mpirun of MPICH and Intel MPI
        sources = ["PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"]
    elif "PMIX_RANK" in environment:
        sources = ["SLURM_PROCID", "SLURM_NTASKS", *_SLURM_LOCAL]
    elif environment.get("PMI_SIZE", "1") != "1":
        sources = ["PMI_RANK", "PMI_SIZE", *_SLURM_LOCAL]
    else:
        return {}
    environment = {**environment, **_slurms_tasks_here(environment)}
    pairs = zip(_NAMES, sources, strict=True)
    return {name: environment[source] for name, source in pairs if source in environment}


def is_a_rank(environment: Mapping[str, str]) -> bool:
    """Whether MPI has given the process its place. srun's only task may start ranks of its own."""
    is_lone = environment.get("SLURM_STEP_NUM_TASKS") == "1"
    is_mpiruns = "OMPI_COMM_WORLD_SIZE" in environment or "MPI_LOCALRANKID" in environment
    return is_mpiruns or (not is_lone and bool(variables_from_launcher(environment)))


def is_one_of_slurms_tasks(environment: Mapping[str, str]) -> bool:
    return environment.get("SLURM_STEP_NUM_TASKS", "1") != "1"

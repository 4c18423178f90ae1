"""What a process learns from its launcher.

`tallow run --nproc` has mpirun start this file as a script, which then becomes the rank's program.
So it imports nothing of tallow's.
"""

import os
import sys

PLAN_VARIABLE = "TALLOW_LAUNCH_PLAN"

_NAMES = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")


def variables_from_launcher() -> dict[str, str]:
    """The variables that torchrun would set, from those of mpirun, or of srun with PMIx."""
    if "OMPI_COMM_WORLD_SIZE" in os.environ:
        sources = [f"OMPI_COMM_WORLD_{end}" for end in ("RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE")]
    elif "PMIX_RANK" in os.environ:
        sources = ["SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID", "SLURM_NTASKS_PER_NODE"]
    else:
        return {}
    pairs = zip(_NAMES, sources, strict=True)
    return {name: os.environ[source] for name, source in pairs if source in os.environ}


def become_rank() -> None:
    import json
    import signal

    plan = json.loads(os.environ.pop(PLAN_VARIABLE))
    os.environ.update(variables_from_launcher())
    os.sched_setaffinity(0, plan["cpus"][int(os.environ["LOCAL_RANK"])])
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, which exec would keep
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(plan["command"][0], plan["command"])
    except OSError as error:
        sys.exit(f"tallow: cannot run {plan['command'][0]}: {error.strerror}")


if __name__ == "__main__":
    become_rank()

"""How much a training step slows when the machine has other work, in tallow and in PyTorch.

Run it in an environment that has both. Beside busy processes or a second copy, a job's fair share
is half the machine, so the ideal is 2x.
"""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

SECONDS = 4
RUNNER = [sys.executable, str(Path(__file__).with_name("runner.py")), "small_cnn"]
BUSY = [sys.executable, "-c", "while True: pass"]


@contextlib.contextmanager
def running(command: list[str], count: int, **variables: str) -> Iterator[list[subprocess.Popen]]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = [
        subprocess.Popen(command, env=os.environ | variables, **pipes) for _ in range(count)
    ]
    try:
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.communicate()


def step_ms(framework: str, copies: int = 1, busy: int = 0) -> float:
    """The time of a step in the slowest copy."""
    with running(RUNNER, copies, TALLOW_BENCH_FRAMEWORK=framework) as jobs:
        for job in jobs:
            job.stdout.readline()  # it has warmed up
        with running(BUSY, busy):
            for job in jobs:
                print(SECONDS, file=job.stdin, flush=True)
            return max(json.loads(job.stdout.readline())["ms"] for job in jobs)


def main() -> None:
    for framework in ("tallow", "torch"):
        alone = step_ms(framework)
        busy = step_ms(framework, busy=len(os.sched_getaffinity(0)))
        twice = step_ms(framework, copies=2)
        print(
            f"{framework}: {alone:.1f} ms alone, {busy / alone:.1f}x beside a busy process for "
            f"each CPU, {twice / alone:.1f}x beside a second copy"
        )


if __name__ == "__main__":
    main()

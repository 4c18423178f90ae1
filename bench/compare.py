"""Compares the time of a training step (forward, backward, SGD) in tallow and in PyTorch.

tallow gets no settings. PyTorch runs as installed, and also with each of two common remedies:
malloc told to keep freed memory, and that with channels_last. "Tuned" is the best of its three.

Each contender is a process, stopped outside its own short turns. So idle threads cannot spin
against another's, and a change in the machine's speed reaches all of them. A speed-up is the median
of the ratios within a round. A workload counts only if the first loss and gradient agree.
"""

import argparse
import json
import math
import os
import signal
import statistics
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

from chart import draw_speed_ups
from other_workloads import OTHERS
from workloads import ALL

RUNNER = Path(__file__).with_name("runner.py")
HOARDING_MALLOC = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(16 << 30)}
TOLERANCES = {"loss": 1e-3, "gradient_norm": 1e-2}
COLUMNS = ["tallow ms", "MB", "PyTorch ms", "MB", "speed-up", "tuned ms", "speed-up"]


class Contender:
    def __init__(self, python, framework, workload, *flags, **settings):
        self.name, self.times, self.peak_mb = f"{workload} in {framework}", [], 0
        self.process = subprocess.Popen(
            [python, RUNNER, workload, *flags],
            env={**os.environ, **settings, "TALLOW_BENCH_FRAMEWORK": framework},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def await_report(self):
        line = self.process.stdout.readline()
        if not line:
            sys.exit(f"{self.name} ended without a result")
        self.process.send_signal(signal.SIGSTOP)
        return json.loads(line)

    def take_turn(self, seconds):
        self.process.send_signal(signal.SIGCONT)
        print(seconds, file=self.process.stdin, flush=True)
        report = self.await_report()
        self.times.append(report["ms"])
        self.peak_mb = report["peak_mb"]

    @property
    def ms(self):
        return statistics.median(self.times)

    def speed_up_over(self, other):
        return statistics.median(
            theirs / ours for ours, theirs in zip(self.times, other.times, strict=True)
        )

    def close(self):
        self.process.kill()
        self.process.communicate()


def race(workload, args):
    """tallow, PyTorch as installed, and the fastest PyTorch, after their turns."""
    entries = [
        (sys.executable, "tallow", [], {}),
        (args.peer_python, "torch", [], {}),
        (args.peer_python, "torch", [], HOARDING_MALLOC),
        (args.peer_python, "torch", ["--channels-last"], HOARDING_MALLOC),
    ]
    with ExitStack() as stack:
        contenders, first_steps = [], []
        for python, framework, flags, settings in entries:
            contender = Contender(python, framework, workload, *flags, **settings)
            contenders.append(stack.enter_context(closing(contender)))
            first_steps.append(contender.await_report())
        for key, tolerance in TOLERANCES.items():
            ours, theirs = first_steps[0][key], first_steps[1][key]
            if not math.isclose(ours, theirs, rel_tol=tolerance, abs_tol=1e-6):
                sys.exit(
                    f"{workload}: the first {key} is {ours} in tallow, but {theirs} in PyTorch"
                )
        for contender in contenders * args.rounds:
            contender.take_turn(args.turn_seconds)
    ours, *peers = contenders
    return ours, peers[0], min(peers, key=lambda peer: peer.ms)


def print_row(label, cells):
    print(f"| {label:16} | " + " | ".join(f"{cell:>10}" for cell in cells) + " |", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    known = ALL | OTHERS
    listing = "\n".join(f"{name}: {build.__doc__}" for name, build in known.items())
    parser.add_argument("workloads", nargs="*", default=list(ALL), help=listing)
    parser.add_argument("--peer-python", default=sys.executable, help="a Python that has PyTorch")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--turn-seconds", type=float, default=0.3)
    parser.add_argument("--others", action="store_true", help="the workloads beyond the eight")
    parser.add_argument("--chart", type=Path, help="draw the speed-ups in this SVG file")
    args = parser.parse_args()
    if args.others:
        args.workloads = list(OTHERS)
    if unknown := [name for name in args.workloads if name not in known]:
        parser.error(f"{unknown[0]} is not one of the workloads: {', '.join(known)}")
    if args.rounds < 1:
        parser.error(f"--rounds must be at least 1, but got {args.rounds}")

    print_row("workload", COLUMNS)
    print_row("---", ["---:"] * len(COLUMNS))
    over_installed, over_tuned = [], []
    for workload in args.workloads:
        ours, installed, tuned = race(workload, args)
        over_installed.append(ours.speed_up_over(installed))
        over_tuned.append(ours.speed_up_over(tuned))
        cells = [
            f"{ours.ms:.1f}",
            f"{ours.peak_mb:.0f}",
            f"{installed.ms:.1f}",
            f"{installed.peak_mb:.0f}",
        ]
        print_row(
            workload,
            [*cells, f"{over_installed[-1]:.2f}x", f"{tuned.ms:.1f}", f"{over_tuned[-1]:.2f}x"],
        )
    first, second = (
        f"{statistics.geometric_mean(each):.2f}x" for each in (over_installed, over_tuned)
    )
    print_row("geometric mean", ["", "", "", "", first, "", second])
    if args.chart:
        args.chart.write_text(draw_speed_ups(args.workloads, over_installed, over_tuned))


if __name__ == "__main__":
    main()

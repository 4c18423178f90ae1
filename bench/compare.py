"""Compares the time of a training step (forward, backward, SGD) in tallow and in PyTorch.

tallow gets no settings. PyTorch runs as installed, and also with each of two common remedies:
malloc told to keep freed memory, and that with channels_last. "Tuned" is the best of its three.
A workload counts only if the first loss and gradient agree. contender.py has the method of timing.
"""

import argparse
import math
import statistics
import sys
from contextlib import ExitStack
from pathlib import Path

from chart import draw_speed_ups
from contender import HOARDING_MALLOC, Contender, parse_arguments, print_row
from runner import ALL, KNOWN, OTHERS, TORCHVISION

RUNNER = Path(__file__).with_name("runner.py")
TOLERANCES = {"loss": 1e-3, "gradient_norm": 1e-2}
COLUMNS = ["tallow ms", "MB", "PyTorch ms", "MB", "memory", "speed-up", "tuned ms", "speed-up"]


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
            contender = Contender(
                f"{workload} in {framework}",
                [python, RUNNER, workload, *flags],
                settings | {"TALLOW_BENCH_FRAMEWORK": framework},
            )
            contenders.append(stack.enter_context(contender))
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


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    listing = "\n".join(f"{name}: {build.__doc__}" for name, build in KNOWN.items())
    parser.add_argument("workloads", nargs="*", default=list(ALL), help=listing)
    parser.add_argument("--torchvision", action="store_true", help="seven of torchvision's models")
    parser.add_argument("--others", action="store_true", help="six networks of other kinds")
    parser.add_argument("--chart", type=Path, help="draw the speed-ups in this SVG file")
    args = parse_arguments(parser)
    if args.torchvision or args.others:
        args.workloads = [*TORCHVISION] * args.torchvision + [*OTHERS] * args.others
    if unknown := [name for name in args.workloads if name not in KNOWN]:
        parser.error(f"{unknown[0]} is not one of the workloads: {', '.join(KNOWN)}")

    print_row("workload", COLUMNS)
    print_row("---", ["---:"] * len(COLUMNS))
    memory, over_installed, over_tuned = [], [], []
    for workload in args.workloads:
        ours, installed, tuned = race(workload, args)
        memory.append(ours.peak_mb / installed.peak_mb)
        over_installed.append(ours.speed_up_over(installed))
        over_tuned.append(ours.speed_up_over(tuned))
        cells = [f"{ours.ms:.1f}", f"{ours.peak_mb:.0f}"]
        cells += [f"{installed.ms:.1f}", f"{installed.peak_mb:.0f}", f"{memory[-1]:.2f}"]
        cells += [f"{over_installed[-1]:.2f}x", f"{tuned.ms:.1f}", f"{over_tuned[-1]:.2f}x"]
        print_row(workload, cells)
    share, first, second = map(statistics.geometric_mean, (memory, over_installed, over_tuned))
    print_row("geometric mean", [*[""] * 4, f"{share:.2f}", f"{first:.2f}x", "", f"{second:.2f}x"])
    if args.chart:
        args.chart.write_text(draw_speed_ups(args.workloads, over_installed, over_tuned))


if __name__ == "__main__":
    main()

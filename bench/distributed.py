"""Measures what a second rank adds to data-parallel training, and estimates larger jobs.

Two ranks of one thread take turns at three things, so that a drift in the machine's speed affects
all alike: one rank training alone, both training with nothing shared, and both training together.
Each rank has the workload's whole batch.
"""

import argparse
import math
import os
import statistics
import sys
import time

from workloads import ALL

import tallow
import tallow.distributed as dist
from tallow import nn

LINK_GIGABITS = (1, 10, 100)
MACHINES = (8, 64)
MACHINE_SPEEDS = (1, 16)  # as multiples of the one thread that is measured
LATENCY_SECONDS = 50e-6
PIECE_BYTES = 2**20  # the MPI module reduces this much at a time


class Loss(nn.Module):
    def __init__(self, workload):
        super().__init__()
        self.model, self.loss_of = workload.model, workload.loss_of

    def forward(self, batch):
        return self.loss_of(batch)


def training_step(workload, wrap):
    model = wrap(Loss(workload))
    sgd = tallow.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)

    def step():
        sgd.zero_grad()
        model(workload.batch).backward()
        sgd.step()

    return step


def seconds_per_step(step, count):
    """Of the slowest rank."""
    dist.barrier()
    started = time.perf_counter()
    for _ in range(count):
        step()
    seconds = tallow.tensor((time.perf_counter() - started) / count, dtype=tallow.float64)
    dist.all_reduce(seconds, dist.ReduceOp.MAX)
    return seconds.item()


def estimated_efficiency(step_seconds, gradient_bytes, machines, gigabits):
    """For an all-reduce that sends the least it can, and that backward hides no part of."""
    sending = 2 * (machines - 1) / machines * gradient_bytes / (gigabits * 1e9 / 8)
    waiting = math.ceil(gradient_bytes / PIECE_BYTES) * 2 * math.log2(machines) * LATENCY_SECONDS
    return step_seconds / (step_seconds + sending + waiting)


def print_estimate(step_seconds, gradient_bytes):
    print(
        f"\nEstimate, not a measurement: efficiency with {gradient_bytes / 1e6:.1f} MB of gradients"
    )
    print("| Step | Machines | " + " | ".join(f"{g} Gb/s" for g in LINK_GIGABITS) + " |")
    print("| --- " * (2 + len(LINK_GIGABITS)) + "|")
    for seconds in (step_seconds / speed for speed in MACHINE_SPEEDS):
        for machines in MACHINES:
            shares = [
                estimated_efficiency(seconds, gradient_bytes, machines, g) for g in LINK_GIGABITS
            ]
            cells = [f"{seconds * 1000:.0f} ms", str(machines), *(f"{s:.0%}" for s in shares)]
            print("| " + " | ".join(cells) + " |")


def measure(args):
    dist.init_process_group()
    workload = ALL[args.workload]()
    unshared = training_step(workload, lambda model: model)
    steps = {
        "one rank": unshared if dist.get_rank() == 0 else lambda: None,
        "two ranks, nothing shared": unshared,
        "two ranks, data parallel": training_step(
            ALL[args.workload](), nn.parallel.DistributedDataParallel
        ),
    }
    rounds = [
        {name: seconds_per_step(step, args.steps) for name, step in steps.items()}
        for _ in range(1 + args.rounds)
    ][1:]  # the first fills caches
    if dist.get_rank() != 0:
        return
    for name in steps:
        ranks = 1 if name == "one rank" else 2
        gains = [ranks * times["one rank"] / times[name] for times in rounds]
        print(
            f"{name:26} {1000 * statistics.median(times[name] for times in rounds):8.1f} ms a step"
            f"  {statistics.median(gains):.2f}x ({min(gains):.2f} to {max(gains):.2f})"
        )
    gradient_bytes = sum(p.numel() * p.element_size() for p in workload.model.parameters())
    print_estimate(statistics.median(times["one rank"] for times in rounds), gradient_bytes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="?", default="resnet18", choices=ALL)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=3, help="in each turn")
    args = parser.parse_args()
    if args.rounds < 1 or args.steps < 1:
        parser.error("--rounds and --steps must be at least 1")
    if "RANK" in os.environ:
        measure(args)
        return
    os.environ["TALLOW_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
    os.execv(sys.executable, [sys.executable, "-m", "tallow", "run", "--nproc", "2", *sys.argv])


if __name__ == "__main__":
    main()

"""Times a training step of each workload on a GPU, in tallow and in PyTorch's eager mode.

Each framework runs in a process of its own, from the same weights and with the same TF32 setting.
Fails if their first steps disagree.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import time
from unittest import mock

WARM_UP_STEPS, ROUNDS = 5, 5


def measure(name, args):
    """The first step's loss and gradient norm, and the median time of later ones."""
    from runner import share_weights
    from workloads import ALL, framework

    framework.backends.cudnn.allow_tf32 = framework.backends.cuda.matmul.allow_tf32 = args.tf32
    # All of a workload's data comes through from_numpy().
    read = framework.from_numpy
    with mock.patch.object(framework, "from_numpy", lambda array: read(array).to(args.device)):
        model, batch, loss_of = ALL[name]()
    share_weights(model.to(args.device))
    sgd = framework.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)

    def train(steps):
        started = time.perf_counter()
        for _ in range(steps):
            sgd.zero_grad()
            loss = loss_of(batch)
            loss.backward()
            sgd.step()
        value = loss.item()  # waits for all that is queued, the last update included
        return value, (time.perf_counter() - started) / steps

    loss, _ = train(1)
    norm = math.hypot(*(p.grad.double().norm().item() for p in model.parameters()))
    steps = math.ceil(args.seconds / ROUNDS / train(WARM_UP_STEPS)[1])
    seconds = statistics.median(train(steps)[1] for _ in range(ROUNDS))
    return {"loss": loss, "norm": norm, "ms": 1000 * seconds}


def run_in(framework):
    command = [sys.executable, __file__, "--worker", *sys.argv[1:]]
    variables = os.environ | {"TALLOW_BENCH_FRAMEWORK": framework}
    done = subprocess.run(command, env=variables, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        sys.exit(f"the workloads failed in {framework}")
    return json.loads(done.stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help="all by default")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--tf32", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--seconds", type=float, default=2, help="of timing, for each workload")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        from workloads import ALL

        print(json.dumps({name: measure(name, args) for name in args.workloads or ALL}))
        return 0

    ours, theirs = run_in("tallow"), run_in("torch")
    tolerance, has_disagreed = 2e-2 if args.tf32 else 2e-3, False
    print(f"On {args.device}, with TF32 {'on' if args.tf32 else 'off'} in both\n")
    print("| Workload | tallow, ms | PyTorch, ms | Speed-up | First step |\n" + "| --- " * 5 + "|")
    for name, a in ours.items():
        b = theirs[name]
        agrees = all(
            math.isclose(a[key], b[key], rel_tol=tolerance, abs_tol=1e-4)
            for key in ("loss", "norm")
        )
        has_disagreed |= not agrees
        verdict = "agrees" if agrees else f"DISAGREES: {a} and {b}"
        print(f"| {name} | {a['ms']:.2f} | {b['ms']:.2f} | {b['ms'] / a['ms']:.2f} | {verdict} |")
    return has_disagreed


if __name__ == "__main__":
    sys.exit(main())

"""Times training steps on a GPU, beside PyTorch's eager mode, and prints each as it comes.

Each framework runs in a process of its own, with its default settings, from the same weights. A
case is a workload and any of +bfloat16 or +float16 (autocast), +channels_last and +benchmark
(cuDNN's). Fails if a case fails, or if the two first steps disagree.
"""

import argparse
import contextlib
import gc
import json
import math
import os
import statistics
import subprocess
import sys
import time
from unittest import mock

WARM_UP_STEPS, ROUNDS = 3, 5
CASES = [
    "resnet50+bfloat16+channels_last",
    "resnet50+bfloat16",
    "resnet50+channels_last",
    "resnet50",
    *("small_cnn", "resnet18", "mobilenet_v2", "text_cnn", "unet_2d", "unet_3d"),
    *("gradient_penalty", "tiny_ops", "mobilenet_v2+bfloat16", "unet_2d+bfloat16"),
]


def prepare(case, device):
    """The model, and a function that takes one step and returns its loss."""
    from other_workloads import OTHERS, resnet50
    from runner import share_weights
    from workloads import ALL, framework

    name, *options = case.split("+")
    framework.backends.cudnn.benchmark = "benchmark" in options
    # All of a workload's data comes through from_numpy().
    read = framework.from_numpy
    with mock.patch.object(framework, "from_numpy", lambda array: read(array).to(device)):
        model, batch, loss_of = (ALL | OTHERS | {"resnet50": resnet50})[name]()
    share_weights(model.to(device))
    if "channels_last" in options:
        model.to(memory_format=framework.channels_last)
        batch = batch.contiguous(memory_format=framework.channels_last)
    halves = [getattr(framework, name) for name in ("bfloat16", "float16") if name in options]
    sgd = framework.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)

    def step():
        sgd.zero_grad()
        with framework.autocast(device, *halves) if halves else contextlib.nullcontext():
            loss = loss_of(batch)
        loss.backward()
        sgd.step()
        return loss

    return model, step


def measure(case, args):
    """The first step's loss and gradient norm, and the median time and the memory of later ones."""
    from workloads import framework

    model, step = prepare(case, args.device)

    def train(steps):
        started = time.perf_counter()
        for _ in range(steps):
            loss = step()
        value = loss.item()  # waits for all that is queued, the last update included
        return value, (time.perf_counter() - started) / steps

    loss, _ = train(1)
    norm = math.hypot(*(p.grad.double().norm().item() for p in model.parameters()))
    steps = math.ceil(args.seconds / ROUNDS / train(WARM_UP_STEPS)[1])
    if args.device == "cuda":
        framework.cuda.reset_peak_memory_stats()
    seconds = statistics.median(train(steps)[1] for _ in range(ROUNDS))
    peak = framework.cuda.max_memory_allocated() if args.device == "cuda" else math.nan
    return {"loss": loss, "norm": norm, "ms": 1000 * seconds, "mb": peak / 1e6}


def serve(args):
    from workloads import framework

    for case in sys.stdin:
        figures = measure(case.strip(), args)
        gc.collect()
        framework.cuda.empty_cache()
        print(json.dumps(figures), flush=True)


class Worker:
    """A framework's process, which is started again after a failure."""

    def __init__(self, framework):
        self.framework = framework
        self.start()

    def start(self):
        self.process = subprocess.Popen(
            [sys.executable, *sys.argv, "--worker"],
            env=os.environ | {"TALLOW_BENCH_FRAMEWORK": self.framework},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def measure(self, case):
        print(case, file=self.process.stdin, flush=True)
        if answer := self.process.stdout.readline():
            return json.loads(answer)
        self.process.communicate()
        self.start()
        return None


def compare(ours, theirs):
    """A row's cells, and whether the first steps agree as closely as TF32 or half precision can."""
    if not (ours and theirs):
        return f"| | | | FAILED in {'PyTorch' if ours else 'tallow'}", False
    agrees = all(
        math.isclose(ours[key], theirs[key], rel_tol=2e-2, abs_tol=1e-4) for key in ("loss", "norm")
    )
    times = f"{ours['ms']:.2f} | {theirs['ms']:.2f} | {theirs['ms'] / ours['ms']:.2f}"
    verdict = "agrees" if agrees else f"DISAGREES: {ours} and {theirs}"
    return f"{times} | {ours['mb'] / theirs['mb']:.2f} | {verdict}", agrees


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--seconds", type=float, default=0.5, help="of timing, for each case")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        return serve(args)

    workers, all_agree = [Worker("tallow"), Worker("torch")], True
    print("| Case | tallow, ms | PyTorch, ms | Speed-up | Share of memory | First step |")
    print("| --- " * 6 + "|", flush=True)
    for case in args.cases:
        cells, agrees = compare(*(worker.measure(case) for worker in workers))
        print(f"| {case} | {cells} |", flush=True)
        all_agree &= agrees
    for worker in workers:
        worker.process.communicate()
    return not all_agree


if __name__ == "__main__":
    sys.exit(main())

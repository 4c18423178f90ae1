"""What the Python binding costs: a small call, the import, and keeping call sites.

Times are CPU time on one thread, the least of many rounds. With `--peer-python`, an interpreter
that has PyTorch, the first two are also measured there.
"""

import argparse
import importlib
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from typing import Any

ROUNDS = 40


def tiny_ops(torch: Any) -> Callable[[], object]:
    """A training step that is all overhead: 200 turns of a recurrence that is 16 wide."""
    layer, x = torch.nn.Linear(16, 16), torch.randn(4, 16)

    def step() -> None:
        weight, bias, h = layer.weight, layer.bias, x
        for _ in range(200):
            h = 0.5 * h + torch.tanh(h @ weight + bias)
        (h * h).mean().backward()

    return step


def nested_modules(torch: Any) -> Callable[[], object]:
    """A training step through small layers, where call sites lie behind the package's frames."""
    nn = torch.nn
    model = nn.Sequential(*(nn.Sequential(nn.Linear(16, 16), nn.Tanh()) for _ in range(100)))
    x = torch.randn(4, 16)
    return lambda: model(x).mean().backward()


def resnet18(torch: Any) -> Callable[[], object]:
    """A training step that is nearly all arithmetic."""
    _, batch, loss_of = importlib.import_module("workloads").resnet18()
    return lambda: loss_of(batch).backward()


def report_call_sites(tallow: Any) -> None:
    for workload, rounds, steps in (
        (tiny_ops, ROUNDS, 5),
        (nested_modules, ROUNDS, 5),
        (resnet18, 6, 1),
    ):
        timer = timeit.Timer(workload(tallow), timer=time.thread_time)
        seconds: dict[bool, list[float]] = {False: [], True: []}
        for keeps in [False, True] * rounds:
            tallow._C._keep_call_sites(keeps)
            seconds[keeps].append(timer.timeit(steps) / steps)
        kept, dropped = min(seconds[True]), min(seconds[False])
        print(
            f"{workload.__name__}: {kept * 1e3:.2f} ms with call sites, "
            f"{dropped * 1e3:.2f} ms without ({kept / dropped - 1:+.1%})"
        )


def report(name: str) -> None:
    start = time.process_time()
    torch = importlib.import_module(name)
    import_seconds = time.process_time() - start
    torch.set_num_threads(1)
    timer = timeit.Timer("a + a", "a = torch.ones(4)", time.thread_time, {"torch": torch})
    add_seconds = min(timer.repeat(ROUNDS, 10_000)) / 10_000
    print(f"{name}: import {import_seconds * 1e3:.0f} ms, a + a {add_seconds * 1e9:.0f} ns")
    if name == "tallow":
        report_call_sites(torch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--module", default="tallow", help=argparse.SUPPRESS)
    parser.add_argument("--peer-python", help="an interpreter that has PyTorch")
    arguments = parser.parse_args()
    report(arguments.module)
    if arguments.peer_python:
        sys.stdout.flush()
        subprocess.run([arguments.peer_python, __file__, "--module", "torch"], check=True)


if __name__ == "__main__":
    main()

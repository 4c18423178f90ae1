"""Times training steps of torchvision's models under autocast, as ratios to float32.

The kinds of step take turns in one process, and a ratio is the median over the rounds. "Native" is
autocast with oneDNN switched off, as on a CPU without bfloat16 arithmetic; only with AVX-512 and
bfloat16 is that a step of its own. Memory is what the forward pass keeps for backward, by the
allocator's count. "Activations" leaves out the half-precision copies of the weights. With
--peer-python, PyTorch then does the same in a process of its own.
"""

import argparse
import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from typing import Any

from workloads import framework, noise

MODELS = [
    "resnet50",
    "densenet121",
    "efficientnet_b0",
    "mobilenet_v3_large",
    "convnext_tiny",
    "regnet_y_800mf",
    "deeplabv3_mobilenet_v3_large",
]
COLUMNS = ["float32 ms", "autocast", "native", "float32 MB", "autocast", "activations"]
PEER_COLUMNS = ["PyTorch ms", "autocast", "speed-up"]
IS_TALLOW = framework.__name__ == "tallow"


def build(name: str, batch: int, layout: Any) -> tuple[Any, Callable[[], Any]]:
    """A model, and the function that gives its loss."""
    if IS_TALLOW:
        framework.install_as_torch()
    from torchvision.models import get_model

    segments = name.startswith("deeplab")
    options = {"num_classes": 5, "weights_backbone": None} if segments else {"num_classes": 100}
    model = get_model(name, **options).to(memory_format=layout)
    images = noise(max(batch // 2, 2), 3, 320, 320) if segments else noise(batch, 3, 224, 224)
    images = images.contiguous(memory_format=layout)
    labels = (noise(len(images), 5, 320, 320) if segments else noise(batch, 100)).argmax(1)

    def loss() -> Any:
        scores = model(images)
        return framework.nn.functional.cross_entropy(scores["out"] if segments else scores, labels)

    return model, loss


def weights_of(model: Any) -> list[Any]:
    """Those that autocast copies."""
    layers = (framework.nn.Conv2d, framework.nn.Linear)
    return [module.weight for module in model.modules() if isinstance(module, layers)]


def measure(name: str, args: argparse.Namespace) -> dict[str, float]:
    layout = framework.channels_last if args.channels_last else framework.contiguous_format
    model, loss_of = build(name, args.batch, layout)
    sgd = framework.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)
    allocated = framework.cpu.memory_allocated if IS_TALLOW else lambda: 0
    clock = time.process_time if args.cpu_time else time.perf_counter

    def step(kind: str) -> tuple[float, int]:
        framework.backends.mkldnn.enabled = kind != "native"
        started = clock()
        sgd.zero_grad()
        before = allocated()
        with framework.autocast("cpu", getattr(framework, args.dtype), enabled=kind != "float32"):
            loss = loss_of()
        kept = allocated() - before
        loss.backward()
        sgd.step()
        return clock() - started, kept

    kinds = ["float32", "autocast"]
    if IS_TALLOW and args.dtype == "bfloat16" and framework.backends.cpu.get_isa() == "avx512":
        kinds.append("native")
    found = {f"{kind}_bytes": float(step(kind)[1]) for kind in kinds}
    found["weight_bytes"] = sum(2.0 * each.numel() for each in weights_of(model))
    rounds = [{kind: step(kind)[0] for kind in kinds} for _ in range(args.rounds)]
    for kind in kinds:
        found[f"{kind}_ms"] = 1000 * statistics.median(each[kind] for each in rounds)
        found[kind] = statistics.median(each[kind] / each["float32"] for each in rounds)
    return found


def measure_peer(name: str, args: argparse.Namespace) -> dict[str, float]:
    flags = [f"--{key}={getattr(args, key)}" for key in ("batch", "rounds", "dtype")]
    flags += ["--channels-last"] * args.channels_last + ["--cpu-time"] * args.cpu_time
    output = subprocess.check_output(
        [args.peer_python, __file__, name, *flags],
        env={**os.environ, "TALLOW_BENCH_FRAMEWORK": "torch"},
    )
    return json.loads(output)


def print_row(label: str, cells: list[str]) -> None:
    print(f"| {label:28} | " + " | ".join(f"{cell:>11}" for cell in cells) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="names in torchvision.models")
    parser.add_argument("--peer-python", help="a Python that has PyTorch and torchvision")
    parser.add_argument("--dtype", choices=["bfloat16", "float16"], default="bfloat16")
    parser.add_argument("--channels-last", action="store_true")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    if min(args.batch, args.rounds) < 1:
        parser.error("--batch and --rounds must be at least 1")
    if not IS_TALLOW:
        print(json.dumps(measure(args.models[0], args)))
        return

    columns = COLUMNS + PEER_COLUMNS * bool(args.peer_python)
    print_row("model", columns)
    print_row("---", ["---:"] * len(columns))
    for name in args.models:
        ours = measure(name, args)
        cells = [f"{ours['float32_ms']:.0f}", f"{ours['autocast']:.2f}x"]
        cells.append(f"{ours.get('native', ours['autocast']):.2f}x")
        cells.append(f"{ours['float32_bytes'] / 2**20:.0f}")
        for kept in (ours["autocast_bytes"], ours["autocast_bytes"] - ours["weight_bytes"]):
            cells.append(f"{kept / ours['float32_bytes']:.2f}x")
        if args.peer_python:
            theirs = measure_peer(name, args)
            cells += [f"{theirs['float32_ms']:.0f}", f"{theirs['autocast']:.2f}x"]
            cells.append(f"{theirs['autocast_ms'] / ours['autocast_ms']:.2f}x")
        print_row(name, cells)


if __name__ == "__main__":
    main()

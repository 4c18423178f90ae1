"""Times the GPU's memory-bound kernels beside PyTorch's, and prints each as it comes.

The shapes are ResNet-50's and MobileNetV2's at batch 256. A rate counts the fewest bytes that the
work could move, so it is the same count for both frameworks. Arrays of a few tens of megabytes stay
in the L2 cache between repeats. Each argument keeps only the cases whose names contain it.
"""

import argparse
import json
import sys
from collections.abc import Callable
from typing import Any

from gpu import Worker

REPEATS = 10
FORMS = [
    "bfloat16 channels_last",
    "bfloat16 row_major",
    "float32 channels_last",
    "float32 row_major",
]
RESNET = ["64x112x112", "64x56x56", "256x56x56", "512x28x28", "256x14x14", "1024x14x14", "2048x7x7"]
MOBILENET = ["96x112x112", "144x56x56", "24x56x56", "384x14x14", "960x7x7"]

# For each kind of work: its passes over the input forward and backward, its shapes in the first
# form, and those in the others.
WORK = {
    "batch_norm": (
        3,
        5,
        ["256x56x56", "24x56x56", "58x28x28"],
        ["256x56x56", "1024x14x14", "2048x7x7"],
    ),
    "norm_relu": (3, 5, RESNET, ["256x56x56"]),
    "norm_add_relu": (4, 7, ["256x56x56", "1024x14x14", "2048x7x7"], ["256x56x56"]),
    "norm_relu6": (3, 5, MOBILENET, []),
    "norm_silu": (3, 5, ["144x56x56"], []),
    "group_norm": (3, 5, ["256x28x28"], ["256x28x28"]),
    "layer_norm": (2, 5, [], ["3136x96", "196x768"]),
    "max_pool": (1.5, 1.5, ["64x112x112"], ["64x112x112"]),
    "avg_pool": (1.25, 1.25, ["128x56x56"], ["128x56x56"]),
    "global_pool": (1, 1, ["2048x7x7", "96x56x56"], ["2048x7x7"]),
    "depthwise": (2, 4, ["32x112x112", "144x56x56", "384x14x14", "960x7x7"], ["144x56x56"]),
    "depthwise_2": (1.25, 2.5, ["96x112x112", "576x14x14"], []),
    "relu": (2, 3, ["256x56x56"], ["256x56x56"]),
    "gelu": (2, 3, ["256x28x28"], []),
    "add": (3, 0, ["256x56x56"], []),
    "channel_sum": (1, 0, ["64x56x56", "1024x14x14"], ["64x56x56"]),
    "transpose": (2, 0, ["256x56x56"], ["3x224x224", "256x56x56", "2048x7x7"]),
    "transpose_to_half": (1.5, 0, [], ["3x224x224", "1024x3x3"]),
    "to_half": (1.5, 0, [], ["64x56x56"]),
}


def all_cases() -> list[str]:
    return [
        f"{name} {shape} {form}"
        for name, (_, _, first, others) in WORK.items()
        for form in FORMS
        for shape in (first if form == FORMS[0] else others)
        if ("row_major" in form or shape.count("x") == 2)
        and (form == FORMS[-1] or "to_half" not in name)
    ]


def prepare(framework: Any, name: str, x: Any) -> tuple[Callable[[], Any], list[Any]]:
    """The work, and the tensors besides x that it has gradients for."""
    nn, F = framework.nn, framework.nn.functional
    channels, other = x.shape[1], framework.randn_like(x).requires_grad_()
    flipped = framework.channels_last if x.is_contiguous() else framework.contiguous_format
    if name.startswith("depthwise"):
        stride = 2 if name == "depthwise_2" else 1
        layer = nn.Conv2d(channels, channels, 3, stride, 1, groups=channels, bias=False).to(x.dtype)
    elif name == "layer_norm":
        layer = nn.LayerNorm(x.shape[-1]).to(x.dtype)
    elif name == "group_norm":
        layer = nn.GroupNorm(32, channels).to(x.dtype)
    else:
        layer = nn.BatchNorm2d(channels) if "norm" in name else nn.Identity()
    layer.to(x.device)
    work = {
        "norm_relu": lambda: layer(x).relu_(),
        "norm_add_relu": lambda: layer(x).add_(other).relu_(),
        "norm_relu6": lambda: F.relu6(layer(x), inplace=True),
        "norm_silu": lambda: F.silu(layer(x)),
        "max_pool": lambda: F.max_pool2d(x, 3, 2, 1),
        "avg_pool": lambda: F.avg_pool2d(x, 2),
        "global_pool": lambda: F.adaptive_avg_pool2d(x, 1),
        "relu": x.relu,
        "gelu": lambda: F.gelu(x),
        "add": lambda: x + other,
        "channel_sum": lambda: x.sum((0, 2, 3)),
        "transpose": lambda: x.contiguous(memory_format=flipped),
        "transpose_to_half": lambda: x.to(framework.bfloat16, memory_format=flipped),
        "to_half": x.bfloat16,
    }.get(name, lambda: layer(x))
    return work, [*layer.parameters(), *([other] if name == "norm_add_relu" else [])]


def microseconds(framework: Any, work: Callable[[], Any], ballast: Any) -> float:
    """Work on the ballast keeps the GPU busy while the host queues the repeats."""
    start, end = (framework.cuda.Event(enable_timing=True) for _ in range(2))
    work()
    work()
    for _ in range(4):
        ballast.neg_()
    start.record()
    for _ in range(REPEATS):
        work()
    end.record()
    end.synchronize()
    return float(1000 * start.elapsed_time(end) / REPEATS)


def measure(framework: Any, case: str, batch: int, ballast: Any) -> dict[str, float]:
    name, shape, dtype, layout = case.split()
    sizes = map(int, shape.split("x"))
    x = framework.randn(batch, *sizes, device="cuda", dtype=getattr(framework, dtype))
    if layout == "channels_last":
        x = x.contiguous(memory_format=framework.channels_last)
    work, leaves = prepare(framework, name, x.requires_grad_())

    def forward() -> Any:
        y = work()
        if "norm" in name:
            y.detach()[0, 0].clone()  # tallow applies a norm only when its result is read
        return y

    figures = {
        "bytes": x.numel() * x.element_size(),
        "forward": microseconds(framework, forward, ballast),
    }
    if WORK[name][1]:
        y = forward()
        dy = framework.randn_like(y)
        figures["backward"] = microseconds(
            framework,
            lambda: framework.autograd.grad(y, [x, *leaves], dy, retain_graph=True),
            ballast,
        )
    return figures


def serve(batch: int) -> None:
    from workloads import framework

    ballast = framework.ones(batch << 20, device="cuda")
    for case in sys.stdin:
        print(json.dumps(measure(framework, case, batch, ballast)), flush=True)


def cells(case: str, results: list[dict[str, float]]) -> str:
    row = []
    for direction, passes in zip(("forward", "backward"), WORK[case.split()[0]][:2], strict=True):
        if passes:
            ours, theirs = (passes * r["bytes"] / r[direction] / 1000 for r in results)
            row += [f"{results[0][direction]:.0f}", f"{ours:.0f}", f"{theirs:.0f}"]
    return " | ".join(row)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--batch", type=int, default=256)
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        serve(args.batch)
        return True

    workers, all_ran = [Worker("tallow"), Worker("torch")], True
    print("| Case | Forward, us | GB/s | PyTorch's | Backward, us | GB/s | PyTorch's |")
    print("| --- " * 7 + "|", flush=True)
    for case in all_cases():
        if all(word in case for word in args.words):
            results = [worker.measure(case) for worker in workers]
            print(f"| {case} | {cells(case, results) if all(results) else 'FAILED'} |", flush=True)
            all_ran &= all(results)
    for worker in workers:
        worker.process.communicate()
    return all_ran


if __name__ == "__main__":
    sys.exit(not main())

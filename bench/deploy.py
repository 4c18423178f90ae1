"""Compares a C program that loads an ONNX file with ONNX Runtime, and with the model in Python.

tallow exports one of torchvision's classifiers, and each classifies one 224x224 image in float32. A
model counts only if all the scores agree. ONNX Runtime is called from Python, so start-up is given
both from the launch of the process and from the call that loads the model, to the first result.
contender.py has the method of timing.
"""

import argparse
import importlib
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from contender import Contender, parse_arguments, print_row, serve
from predictor import IMAGE, in_onnxruntime

MODELS = ["resnet18", "mobilenet_v2", "efficientnet_b0"]
BUILD = Path(importlib.util.find_spec("tallow").origin).parents[2]
TOLERANCE = 1e-3  # of the largest score


def now_ms():
    return 1000 * time.clock_gettime(time.CLOCK_MONOTONIC)


def in_python(args):
    """It writes the file, and so has no start-up time to compare."""
    os.environ["TALLOW_BENCH_FRAMEWORK"] = "tallow"
    from runner import share_weights
    from torchvision_workloads import build_model, framework

    model, image = build_model(args.model).eval(), framework.tensor(IMAGE)
    share_weights(model)
    framework.set_grad_enabled(False)
    framework.onnx.export(model, (image,), args.onnx, input_names=["image"])
    return lambda: model(image).numpy()


def contend(engine, model, onnx):
    args = argparse.Namespace(engine=engine, model=model, onnx=onnx)
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    importlib.import_module(engine)
    started = now_ms()
    predict = (in_python if engine == "tallow" else in_onnxruntime)(args)
    predict()
    report = {"started": started, "ready": now_ms()}
    predict()
    serve(report | {"scores": predict().ravel().tolist()}, predict)


def stripped_mb(*paths):
    with tempfile.NamedTemporaryFile() as copy:
        sizes = []
        for path in paths:
            subprocess.run(["strip", "-o", copy.name, path], check=True)
            sizes.append(os.path.getsize(copy.name))
    return sum(sizes) / 1e6


def print_sizes(args):
    code = "import importlib.util as u; print(u.find_spec('onnxruntime').origin)"
    package = Path(subprocess.check_output([args.peer_python, "-c", code], text=True)).parent
    ours = stripped_mb(
        *(BUILD / name for name in ("bench_deploy", "libtallow.so", "libtallow-io.so"))
    )
    theirs = stripped_mb(next(package.glob("capi/libonnxruntime.so*")))
    print(f"Stripped: the C program with tallow's two libraries {ours:.1f} MB, ", end="")
    print(f"ONNX Runtime's C library {theirs:.1f} MB\n")


def race(model, args):
    """The three contenders after their turns, and the median start-up times of each."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        np.save(folder / "image.npy", IMAGE)
        python, onnx = [args.peer_python, __file__, "--contend"], folder / "model.onnx"
        commands = {
            "Python": [*python, "tallow", model, onnx],
            "C": [BUILD / "bench_deploy", onnx, folder / "image.npy"],
            "ONNX Runtime": [*python, "onnxruntime", model, onnx],
        }
        contenders, start_ups, scores = {}, {name: [] for name in commands}, []
        for name in ["Python", *["C", "ONNX Runtime"] * args.launches]:
            launched = now_ms()
            contenders[name] = stack.enter_context(Contender(name, commands[name], {}))
            report = contenders[name].await_report()
            start_ups[name].append(
                (report["ready"] - launched, report["ready"] - report["started"])
            )
            scores.append(np.array(report["scores"]))
            if not np.abs(scores[-1] - scores[0]).max() <= TOLERANCE * np.abs(scores[0]).max():
                sys.exit(f"{model} in {name} disagrees with the Python model")
        for contender in [*contenders.values()] * args.rounds:
            contender.take_turn(args.turn_seconds)
    medians = {
        name: [*map(statistics.median, zip(*times, strict=True))]
        for name, times in start_ups.items()
    }
    return contenders, medians


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("models", nargs="*", default=MODELS, help="by torchvision's names")
    parser.add_argument("--launches", type=int, default=3, help="for the start-up times")
    parser.add_argument("--contend", nargs=3, help=argparse.SUPPRESS)
    args = parse_arguments(parser)
    if args.contend:
        return contend(*args.contend)

    print_sizes(args)
    columns = ["C ms", "over Python", "over ONNX Runtime"]
    columns += ["from launch, ms", "from loading, ms", "peak MB"]
    print_row("model (C / ONNX Runtime)", columns)
    print_row("---", ["---:"] * len(columns))
    for model in args.models:
        contenders, start_ups = race(model, args)
        python, ours, theirs = contenders.values()
        cells = [
            f"{ours.ms:.1f}",
            *(f"{ours.speed_up_over(peer):.2f}x" for peer in (python, theirs)),
        ]
        pairs = [*zip(start_ups["C"], start_ups["ONNX Runtime"], strict=True)]
        cells += [f"{a:.0f} / {b:.0f}" for a, b in [*pairs, (ours.peak_mb, theirs.peak_mb)]]
        print_row(model, cells)


if __name__ == "__main__":
    main()

"""Compares the time of one 224x224 image through torchvision's classifiers, in float32.

tallow runs the model as written, in evaluation mode and without gradients. PyTorch runs it in
channels_last, with malloc told to keep freed memory. ONNX Runtime and OpenVINO run its export.
A model counts only if all the scores agree. contender.py has the method of timing.
"""

import argparse
import statistics
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from contender import HOARDING_MALLOC, Contender, parse_arguments, print_row

PREDICTOR = Path(__file__).with_name("predictor.py")
MODELS = ["resnet18", "resnet50", "mobilenet_v2", "mobilenet_v3_large"]
MODELS += ["efficientnet_b0", "convnext_tiny"]
PEERS = {"torch": "PyTorch", "onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}
TOLERANCE = 1e-3  # of the largest score


def race(model, args):
    """tallow and its peers, after their turns."""
    with ExitStack() as stack:
        onnx = Path(stack.enter_context(tempfile.TemporaryDirectory()), "model.onnx")
        contenders, scores = [], []
        for engine in ["tallow", *PEERS]:
            python = args.peer_python if engine in PEERS else sys.executable
            contender = Contender(
                f"{model} in {engine}",
                [python, PREDICTOR, engine, model, onnx],
                HOARDING_MALLOC if engine == "torch" else {},
            )
            contenders.append(stack.enter_context(contender))
            scores.append(np.array(contender.await_report()))
        for contender, theirs in zip(contenders[1:], scores[1:], strict=True):
            if not np.abs(theirs - scores[0]).max() <= TOLERANCE * np.abs(theirs).max():
                sys.exit(f"{contender.name} disagrees with tallow")
        for contender in contenders * args.rounds:
            contender.take_turn(args.turn_seconds)
    return contenders


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("models", nargs="*", default=MODELS, help="by torchvision's names")
    args = parse_arguments(parser)

    columns = ["tallow ms", *(f"over {name}" for name in PEERS.values()), "over the fastest"]
    print_row("model", columns)
    print_row("---", ["---:"] * len(columns))
    rows = []
    for model in args.models:
        ours, *peers = race(model, args)
        ratios = [ours.speed_up_over(peer) for peer in peers]
        rows.append([*ratios, min(ratios)])
        print_row(model, [f"{ours.ms:.1f}", *(f"{ratio:.2f}x" for ratio in rows[-1])])
    means = map(statistics.geometric_mean, zip(*rows, strict=True))
    print_row("geometric mean", ["", *(f"{mean:.2f}x" for mean in means)])


if __name__ == "__main__":
    main()

"""Predicts one image with one engine, as a contender of inference.py.

PyTorch also writes the ONNX file that the two inference engines read.
"""

import argparse
import os
import sys
import warnings

import numpy as np
from contender import serve

IMAGE = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
THREADS = len(os.sched_getaffinity(0))


def in_framework(args):
    os.environ["TALLOW_BENCH_FRAMEWORK"] = args.engine
    from runner import share_weights
    from torchvision_workloads import build_model, framework

    model, image = build_model(args.model).eval(), framework.tensor(IMAGE)
    share_weights(model)
    framework.set_grad_enabled(False)
    if args.engine == "torch":
        with warnings.catch_warnings(action="ignore"):  # that there is a newer exporter
            framework.onnx.export(model, (image,), args.onnx, input_names=["image"], dynamo=False)
        model.to(memory_format=framework.channels_last)
        image = image.contiguous(memory_format=framework.channels_last)
    return lambda: model(image).numpy()


def in_onnxruntime(args):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(args.onnx, options, ["CPUExecutionProvider"])
    return lambda: session.run(None, {"image": IMAGE})[0]


def in_openvino(args):
    sys.modules["openvino_telemetry"] = None  # which would report the import, if installed
    import openvino

    # Left to itself, it computes in bfloat16 where the CPU can.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": THREADS}
    model = openvino.Core().compile_model(
        args.onnx, "CPU", settings | {"PERFORMANCE_HINT": "LATENCY"}
    )
    request = model.create_infer_request()
    return lambda: request.infer([IMAGE])[0]


ENGINES = {
    "tallow": in_framework,
    "torch": in_framework,
    "onnxruntime": in_onnxruntime,
    "openvino": in_openvino,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=ENGINES)
    parser.add_argument("model")
    parser.add_argument("onnx")
    args = parser.parse_args()

    predict = ENGINES[args.engine](args)
    for _ in range(3):  # fills caches
        scores = predict()
    serve(scores.ravel().tolist(), predict)


if __name__ == "__main__":
    main()

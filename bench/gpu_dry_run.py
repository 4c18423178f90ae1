"""Counts what a training step asks of an H100, with no GPU. The counts are not speeds.

The CUDA module and the real cuDNN plan the step on the stand-in that `make test-cuda` builds, and
nothing is computed. A call of cuDNN or cuBLAS counts as one launch. The bytes are those of each
call's operands, once for each pass over them, as if there were no cache. The cases are gpu.py's.
"""

import argparse
import ctypes
import gc
import os
from pathlib import Path

import gpu
import tallow

STAND_IN = str(Path(tallow._C.__file__).parents[2] / "tests" / "tallow_cuda_stand_in.so")
GB = 1e9


def totals(stand_in):
    cudnn = stand_in.stand_in_calls(b"cudnnBackendExecute")
    cublas = stand_in.stand_in_calls(b"cublasGemmStridedBatchedEx")
    launches = stand_in.stand_in_launches() + cudnn + cublas
    return launches, stand_in.stand_in_bytes_moved(), stand_in.stand_in_workspace_bytes()


def count(case, stand_in):
    _, step = gpu.prepare(case, "cuda")
    step()  # the first step also makes the optimiser's state
    tallow.cuda.reset_peak_memory_stats()
    before = totals(stand_in)
    step()
    launches, moved, workspace = (b - a for a, b in zip(before, totals(stand_in), strict=True))
    peak = tallow.cuda.max_memory_allocated()
    return f"{launches} | {moved / GB:.1f} | {workspace / GB:.1f} | {peak / GB:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[c for c in gpu.CASES if "resnet50" in c])
    args = parser.parse_args()

    os.environ["TALLOW_BENCH_FRAMEWORK"] = "tallow"
    stand_in = ctypes.CDLL(STAND_IN)
    stand_in.stand_in_bytes_moved.restype = ctypes.c_int64
    stand_in.stand_in_workspace_bytes.restype = ctypes.c_int64
    stand_in.stand_in_start_dry_run()
    tallow.backends.load_module(STAND_IN)

    print("| Case | Launches | Moved, GB | cuDNN's workspaces, GB | Peak memory, GB |")
    print("| --- " * 5 + "|")
    for case in args.cases:
        print(f"| {case} | {count(case, stand_in)} |", flush=True)
        gc.collect()
        tallow.cuda.empty_cache()


if __name__ == "__main__":
    main()

"""tools/test_gpu.sh, with shell scripts in place of the programs that need a GPU."""

import os
import subprocess
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "tools" / "test_gpu.sh"

PROGRAMS = {
    "cmake": 'echo "cmake $*"; [ "$1" != -S ] || { mkdir -p "$4" && : >"$4/CMakeCache.txt"; }',
    "c++": "",
    "compute-sanitizer": 'echo "sanitizer $2"',
    "python": """case "$*" in
*libcuda*) echo 90 ;;
*--ignore*) echo "the other tests ran" ;;
*test_gpu_runtime.py) echo "a test failed" >>"$TALLOW_TEST_FAILURES"; exit 1 ;;
bench/gpu.py) echo "the first timing"; exec sleep 600 ;;
esac""",
}


def test_a_stage_that_fails_or_hangs_keeps_its_log_and_does_not_stop_the_next(tmp_path):
    for name, body in PROGRAMS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [SCRIPT, tmp_path / "build", tmp_path / "logs"],
        env=os.environ | {"PATH": path, "PYTHON": "python", "TALLOW_GPU_SECONDS": "12"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 1 and "failed: tests workloads. " in done.stderr
    logs = {log.stem: log.read_text() for log in (tmp_path / "logs").iterdir()}
    assert "-DTALLOW_CUDA_ARCHITECTURES=90 -DTALLOW_NVCC_FLAGS=-lineinfo " in logs["build"]
    assert "the other tests ran" in logs["tests"] and logs["failures"] == "a test failed\n"
    assert "the first timing\ntest-gpu: the stage's time ran out" in logs["workloads"]
    assert all(f"sanitizer {tool}check" in logs["sanitizer"] for tool in ("mem", "race", "sync"))

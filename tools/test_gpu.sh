#!/usr/bin/env bash
# Everything that needs a real GPU. Installs nothing and uses no network.
#
#   test_gpu.sh BUILD [STAGE...]    of tests, nccl, sanitizer and workloads; all by default
#
# A failed stage does not stop the others, since time on a GPU is dear. CMAKE_FLAGS reaches CMake.
set -euo pipefail
cd "$(dirname "$0")/.."

python=${PYTHON:-python3}
build=$(realpath -m "${1:?name the folder to build in}")
stages=("${@:2}")
((${#stages[@]})) || stages=(tests nccl sanitizer workloads)

complain() {
    echo "test-gpu: $*" >&2
}

stop() {
    complain "$@"
    exit 1
}

require_gpu() {
    local reason
    reason=$("$python" -c '
import ctypes
try:
    driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
except OSError:
    print("no NVIDIA driver is installed")
else:
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) or not count.value:
        print("the NVIDIA driver finds none that it can use")')
    [[ -z $reason ]] || stop "there is no GPU here: $reason. \`make test\` runs what needs none."
}

require_tools() {
    local tool missing=()
    for tool in "${CC:-cc}" c++ cmake; do
        command -v "$tool" >/dev/null || missing+=("$tool")
    done
    for tool in numpy pytest; do
        "$python" -c "import $tool" 2>/dev/null || missing+=("$tool (for $python)")
    done
    ((${#missing[@]} == 0)) || stop "this installs nothing, and cannot find: ${missing[*]}"
}

build_everything() {
    local generator='Unix Makefiles' flags
    if command -v ninja >/dev/null; then generator=Ninja; fi
    read -ra flags <<<"${CMAKE_FLAGS:-}"
    cmake -S . -B "$build" -G "$generator" --log-level=WARNING -DTALLOW_CUDA=ON -DTALLOW_PYTHON=ON \
        -DTALLOW_IO=OFF -DTALLOW_EXAMPLES=OFF -DTALLOW_ONEDNN=OFF -DTALLOW_MPI=OFF \
        -DPython_EXECUTABLE="$("$python" -c 'import sys; print(sys.executable)')" "${flags[@]}"
    cmake --build "$build" --parallel "$(nproc)"
}

# The operator table, the random convolutions, the acceptance cases and training steps.
stage_tests() {
    "$python" -m pytest -q tests/gpu --ignore tests/gpu/test_nccl.py
}

stage_nccl() {
    [[ -f $build/tallow_nccl.so ]] ||
        { complain "the NCCL module was not built: NCCL is neither in the toolkit nor in pip's nvidia folder" && return 1; }
    "$python" -m pytest -q tests/gpu/test_nccl.py
}

stage_sanitizer() {
    local sanitizer nvcc tool status=0
    nvcc=$(sed -n 's/^TALLOW_NVCC:[A-Z]*=//p' "$build/CMakeCache.txt")
    sanitizer=$(PATH=$PATH:${nvcc%/*} command -v compute-sanitizer) ||
        { complain "compute-sanitizer is neither on the PATH nor beside nvcc" && return 1; }
    # The tests of the API make calls fail on purpose, and only what kernels do is of interest here.
    local run=(env TALLOW_CUDA_NO_CACHE=1 TALLOW_TEST_CONVOLUTIONS=100 "$sanitizer"
        --error-exitcode 1 --report-api-errors no)
    "${run[@]}" --tool memcheck "$python" -m pytest -q \
        tests/gpu/test_gpu_{operators,convolution,training}.py || status=1
    # These two watch only tallow's own kernels, whose names all end alike.
    for tool in racecheck synccheck; do
        "${run[@]}" --tool "$tool" --kernel-name kns=_entry "$python" -m pytest -q \
            tests/gpu/test_gpu_{operators,convolution,training}.py \
            -k 'agrees or own_kernels or (step_matches and SGD)' || status=1
    done
    return $status
}

stage_workloads() {
    "$python" -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec("torch"))' ||
        { complain "$python has no PyTorch to compare with: name one that has with PYTHON=" && return 1; }
    "$python" bench/gpu.py
}

for stage in "${stages[@]}"; do
    declare -F "stage_$stage" >/dev/null || stop "the stages are tests, nccl, sanitizer and workloads, not $stage"
done
require_gpu
require_tools
build_everything
export PYTHONPATH=$build/python${PYTHONPATH:+:$PYTHONPATH} TALLOW_TEST_GPU=1
"$python" -c 'import tallow; print("test-gpu: on", tallow.cuda.get_device_name())'

failed=()
for stage in "${stages[@]}"; do
    echo "== $stage"
    "stage_$stage" || failed+=("$stage")
done
((${#failed[@]} == 0)) || stop "failed: ${failed[*]}"
echo "test-gpu: passed: ${stages[*]}"

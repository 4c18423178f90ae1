#!/usr/bin/env bash
# Everything that needs a real GPU, the most useful first. Installs nothing and uses no network.
#
#   test_gpu.sh BUILD LOGS [STAGE...]    of tests, workloads and sanitizer; all by default
#
# Time on a GPU is dear. So each stage has a time limit and a log, and one that fails does not stop
# the others. The whole run, build included, ends within TALLOW_GPU_SECONDS (570). CMAKE_FLAGS
# reaches CMake.
set -euo pipefail
cd "$(dirname "$0")/.."

python=${PYTHON:-python3}
build=$(realpath -m "${1:?name the folder to build in}")
logs=$(realpath -m "${2:?name the folder for the logs}")
stages=("${@:3}")
((${#stages[@]})) || stages=(tests workloads sanitizer)

# The most that each stage may take, in hundredths of the whole.
declare -A shares=([build]=100 [tests]=35 [workloads]=35 [sanitizer]=100)
all_seconds=${TALLOW_GPU_SECONDS:-570}

complain() {
    echo "test-gpu: $*" >&2
}

stop() {
    complain "$@"
    exit 1
}

# Prints the first GPU's architecture, such as 90, or fails with the reason for there being none.
find_gpu() {
    "$python" -c '
import ctypes, sys
try:
    driver = ctypes.CDLL("libcuda.so.1")
except OSError:
    sys.exit("no NVIDIA driver is installed")
major, minor = ctypes.c_int(), ctypes.c_int()
if driver.cuInit(0) or driver.cuDeviceComputeCapability(ctypes.byref(major), ctypes.byref(minor), 0):
    sys.exit("the NVIDIA driver finds none that it can use")
print(f"{major.value}{minor.value}")' 2>&1
}

require_tools() {
    local tool missing=()
    for tool in "${CC:-cc}" c++ cmake; do
        command -v "$tool" >/dev/null || missing+=("$tool")
    done
    for tool in numpy pytest xdist torch; do
        "$python" -c "import importlib.util, sys; sys.exit(not importlib.util.find_spec('$tool'))" ||
            missing+=("$tool (for $python)")
    done
    ((${#missing[@]} == 0)) || stop "this installs nothing, and cannot find: ${missing[*]}"
}

# Runs a command until the stage's time is up. An interrupt lets pytest print what it has found.
in_time() {
    local status=0
    ((SECONDS < deadline)) || { complain "no time was left for: $*" && return 1; }
    timeout --signal INT --kill-after 8 $((deadline - SECONDS)) "$@" || status=$?
    ((status != 124 && status != 137)) || complain "the stage's time ran out in: $*"
    return $status
}

# Only this GPU's kernels are compiled, and of the CPU's only the portable ones.
stage_build() {
    local generator='Unix Makefiles' flags
    if command -v ninja >/dev/null; then generator=Ninja; fi
    read -ra flags <<<"${CMAKE_FLAGS:-}"
    in_time cmake -S . -B "$build" -G "$generator" --log-level=WARNING -DTALLOW_CUDA=ON \
        -DTALLOW_CUDA_ARCHITECTURES="$architecture" -DTALLOW_NVCC_FLAGS=-lineinfo \
        -DTALLOW_PYTHON=ON -DTALLOW_ISAS=portable -DTALLOW_IO=OFF -DTALLOW_EXAMPLES=OFF \
        -DTALLOW_ONEDNN=OFF -DTALLOW_MPI=OFF \
        -DPython_EXECUTABLE="$("$python" -c 'import sys; print(sys.executable)')" "${flags[@]}" &&
        NINJA_STATUS='[%f/%t, %e s] ' in_time cmake --build "$build" --parallel "$(nproc)"
}

# A worker that crashes, hangs or loses the GPU is replaced. The tests of the runtime fill the GPU's
# memory, so they run alone.
stage_tests() {
    local status=0 workers=$(($(nproc) < 6 ? $(nproc) : 6))
    local pytest=("$python" -m pytest -q --tb=short --durations=8 --max-worker-restart=30 -p no:cacheprovider)
    in_time "${pytest[@]}" --numprocesses 1 tests/gpu/test_gpu_runtime.py || status=1
    OMP_NUM_THREADS=2 in_time "${pytest[@]}" --numprocesses $workers --dist worksteal \
        tests/gpu --ignore tests/gpu/test_gpu_runtime.py || status=1
    return $status
}

stage_workloads() {
    in_time "$python" bench/gpu.py
}

# Only tallow's own kernels are watched, whose names all end alike. Some tests make calls fail on
# purpose, so errors of the API are not reported.
stage_sanitizer() {
    local sanitizer nvcc status=0 jobs=() job
    nvcc=$(sed -n 's/^TALLOW_NVCC:[A-Z]*=//p' "$build/CMakeCache.txt")
    sanitizer=$(PATH=$PATH:${nvcc%/*} command -v compute-sanitizer) ||
        { complain "compute-sanitizer is neither on the PATH nor beside nvcc" && return 1; }
    watch() {
        TALLOW_CUDA_NO_CACHE=1 TALLOW_TEST_CONVOLUTIONS=100 in_time "$sanitizer" --tool "$1" \
            --error-exitcode 1 --report-api-errors no --print-limit 20 --kernel-name kns=_entry \
            "$python" -m pytest -q --tb=short -p no:cacheprovider "${@:2}" >"$build/sanitizer-${#jobs[@]}.txt" 2>&1 &
        jobs+=($!)
    }
    watch memcheck tests/gpu/test_gpu_operators.py -k agrees
    watch memcheck tests/gpu/test_gpu_{convolution,training}.py -k 'own_kernels or SGD'
    watch memcheck tests/gpu/test_gpu_large_layers.py
    watch racecheck tests/gpu/test_gpu_training.py -k SGD
    watch racecheck tests/gpu/test_gpu_large_layers.py -k '40 or copy'
    watch synccheck tests/gpu/test_gpu_{large_layers,training}.py -k '40 or copy or SGD'
    for job in "${!jobs[@]}"; do
        wait "${jobs[job]}" || status=1
        cat "$build/sanitizer-$job.txt"
    done
    return $status
}

run_stage() {
    local started=$SECONDS status=0 deadline=$((SECONDS + all_seconds * shares[$1] / 100))
    ((deadline <= all_seconds)) || deadline=$all_seconds
    echo "== $1"
    "stage_$1" 2>&1 | tee "$logs/$1.log" || status=1
    echo "== $1 took $((SECONDS - started)) s" | tee -a "$logs/$1.log"
    return $status
}

for stage in "${stages[@]}"; do
    [[ $stage =~ ^(tests|workloads|sanitizer)$ ]] || stop "the stages are tests, workloads and sanitizer, not $stage"
done
architecture=$(find_gpu) || stop "there is no GPU here: $architecture. \`make test-cuda\` runs what needs none."
require_tools
mkdir -p "$logs"
run_stage build || stop "the build failed"
export PYTHONPATH=$build/python${PYTHONPATH:+:$PYTHONPATH} TALLOW_TEST_GPU=1 PYTHONUNBUFFERED=1
export TALLOW_TEST_FAILURES=$logs/failures.log
: >"$TALLOW_TEST_FAILURES"
"$python" -c 'import tallow; print("test-gpu: on", tallow.cuda.get_device_name())'

failed=()
for stage in "${stages[@]}"; do
    run_stage "$stage" || failed+=("$stage")
done
((${#failed[@]} == 0)) || stop "failed: ${failed[*]}. The logs are in $logs"
echo "test-gpu: passed: ${stages[*]}"

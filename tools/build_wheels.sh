#!/usr/bin/env bash
# Builds an sdist, a manylinux wheel for each Python, and the wheel of the CUDA modules.
#
#   build_wheels.sh BUILD DIST VERSION...
#
# The compiler, an old glibc and the Pythons come from conda-forge, into BUILD/wheels. $PYTHON
# builds the CUDA wheel, so NVIDIA's toolchain may be in its environment. $CMAKE_FLAGS go to CMake.
set -euo pipefail

build=$(realpath -m "$1") dist=$(realpath -m "$2") versions=("${@:3}")
cd "$(dirname "$0")/.."

glibc=2.28
compiler=gcc_impl_linux-64=12.4 # the release that the kernels are tuned with
platform=manylinux_${glibc/./_}_x86_64
python=${PYTHON:-python3}
home=$build/wheels toolchain=$build/wheels/toolchain tools=$build/wheels/tools
triple=x86_64-conda-linux-gnu

say() {
    echo "wheels: $*" >&2
}

conda_env() {
    local folder=$1
    shift
    if [[ ! -f $folder/tallow.stamp || $(<"$folder/tallow.stamp") != "$*" ]]; then
        say "installing with micromamba, into $folder: $*"
        rm -rf "$folder"
        micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "$@"
        echo "$*" >"$folder/tallow.stamp"
    fi
}

set_up() {
    local version
    conda_env "$toolchain" "$compiler" "sysroot_linux-64=$glibc"
    # conda's compiler would make all that it links search its own folder.
    sed -i 's/%{!static:-rpath [^}]*}//' "$toolchain"/lib/gcc/$triple/*/specs
    for version in "${versions[@]}"; do
        conda_env "$home/python$version" "python=$version" "python_abi=*=*_cp${version/./}" pip
    done
    tools/setup.sh venv "$tools" tools/wheel_requirements.txt /dev/null
}

# Each wheel is built from nothing, and ccache gives all but the first the library's objects. The
# folder is as deep as BUILD/release, so that nvcc's objects from there serve too.
build_wheel() {
    local interpreter=$1 project=$2
    shift 2
    local options=(
        -UTALLOW_ISAS -DTALLOW_MANYLINUX=ON "-DCMAKE_C_COMPILER=$toolchain/bin/$triple-gcc"
        -DCMAKE_C_COMPILER_LAUNCHER=ccache -DCMAKE_CUDA_COMPILER_LAUNCHER=ccache
        "-DTALLOW_LIBBACKTRACE=$(gcc -print-file-name=libbacktrace.a)" # conda's GCC has none
        "-DONEDNN_INCLUDE_DIR=$tools/include" "-DONEDNN_LIBRARY=$tools/lib/libdnnl.so" "$@")
    rm -rf "$build/wheel"
    CMAKE_ARGS="${CMAKE_FLAGS:-} ${options[*]@Q}" "$interpreter" -m pip wheel --quiet --no-deps \
        --disable-pip-version-check "-Cbuild-dir=$build/wheel" --wheel-dir "$staged/raw" "$project"
}

if [[ $(uname -m) != x86_64 ]] || ! command -v micromamba >/dev/null; then
    say "this needs an x86-64 machine with micromamba. \`pip wheel .\` builds a wheel for this system alone"
    exit 1
fi
set_up

export CCACHE_DIR=${CCACHE_DIR:-$build/ccache} CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1
unset CFLAGS CPPFLAGS LDFLAGS PYTHONPATH
staged=$home/staged
rm -rf "$staged"

say "building the sdist"
"$tools/bin/python" -m build --quiet --quiet --sdist --outdir "$staged/checked"
for version in "${versions[@]}"; do
    say "building for Python $version"
    build_wheel "$home/python$version/bin/python" . -DTALLOW_ONEDNN=ON -DTALLOW_MPI=ON -DTALLOW_CUDA=OFF
done
say "building the CUDA modules"
build_wheel "$python" ./modules/cuda -DTALLOW_ONEDNN=OFF -DTALLOW_MPI=OFF -DTALLOW_CUDA=ON

# The vendors' libraries come from their own wheels, by the extras.
PATH=$tools/bin:$PATH auditwheel repair --plat "$platform" --only-plat --wheel-dir "$staged/checked" \
    --exclude 'libdnnl.so.*' --exclude 'libcublas.so.*' --exclude 'libcudnn.so.*' --exclude 'libnccl.so.*' \
    "$staged"/raw/*.whl
"$tools/bin/twine" --no-color check --strict "$staged"/checked/*
mkdir -p "$dist"
mv "$staged"/checked/* "$dist"
say "they are in $dist"

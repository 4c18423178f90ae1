#!/usr/bin/env bash
# Installs what a make target needs, and says so. Does nothing when all is in place.
#
#   setup.sh packages GROUP...       system packages, through apt
#   setup.sh venv FOLDER PINS BARE   a Python environment with the tools that PINS lists, and with
#                                    those that BARE lists but not their dependencies
#   setup.sh pytorch FOLDER          an environment with PyTorch, for the Python version of $PYTHON
#   setup.sh engines FOLDER PINS     the inference engines that PINS lists, into that environment
#   setup.sh libraries FOLDER TARGET PINS
#                                    the libraries that PINS lists, for that environment, into TARGET
#   setup.sh cuda FOLDER PINS        NVIDIA's compiler and libraries, into that environment, unless
#                                    a toolkit here has them all
#   setup.sh arm-cmocka FOLDER       Debian's cmocka for AArch64, unpacked and not installed
#   setup.sh guest FOLDER            Debian's kernel, boot loader and busybox for Bochs, likewise
set -euo pipefail

python=${PYTHON:-python3}

say() {
    echo "setup: $*" >&2
}

packages_in() {
    case $1 in
    build) echo gcc libc6-dev make cmake ninja-build libjansson-dev zlib1g-dev libnanopb-dev nanopb ;;
    test) echo libcmocka-dev libdnnl-dev openmpi-bin curl g++ git pkg-config ;;
    mpi) echo openmpi-bin libopenmpi-dev mpich libmpich-dev iproute2 ;;
    cache) echo ccache ;;
    python) echo python3-dev python3-venv ;;
    lint) echo clang clang-format clang-tidy ;;
    clang) echo clang libclang-rt-dev ;;
    arm) echo gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user ;;
    bochs) echo bochs bochs-term bochsbios vgabios genisoimage cpio ;;
    data) echo dataset-fashion-mnist ;;
    download) echo curl ;;
    *) say "no group of packages is called $1" && return 2 ;;
    esac
}

has_header() {
    echo "#include <$1>" | ${2:-${CC:-cc}} -E -x c -
}

# Looks for what a Debian package provides, so that a copy from elsewhere counts too.
is_present() {
    case $1 in
    gcc) ${CC:-cc} --version ;;
    libc6-dev) has_header stdio.h ;;
    ninja-build) command -v ninja ;;
    libjansson-dev) has_header jansson.h ;;
    zlib1g-dev) has_header zlib.h ;;
    libnanopb-dev) has_header pb_decode.h || has_header nanopb/pb_decode.h ;;
    nanopb) command -v nanopb_generator.py || command -v nanopb_generator ;;
    libcmocka-dev) has_header cmocka.h ;;
    libdnnl-dev) has_header dnnl.h ;;
    mpich) command -v mpirun.mpich ;;
    libmpich-dev) has_header mpi.h mpicc.mpich ;;
    libopenmpi-dev) has_header mpi.h mpicc.openmpi ;;
    iproute2) PATH=$PATH:/usr/sbin command -v ip ;;
    openmpi-bin) command -v mpirun ;;
    libclang-rt-dev) compgen -G "$(clang -print-resource-dir)/lib/*/libclang_rt.asan*" ;;
    python3-dev) test -f "$("$python" -c 'import sysconfig as s; print(s.get_path("include"))')/Python.h" ;;
    python3-venv) "$python" -c 'import ensurepip' ;;
    gcc-aarch64-linux-gnu) command -v aarch64-linux-gnu-gcc ;;
    libc6-dev-arm64-cross) test -f /usr/aarch64-linux-gnu/include/stdio.h ;;
    qemu-user) command -v qemu-aarch64 ;;
    bochs-term) compgen -G '/usr/lib/*/bochs/plugins/libbx_term_gui.so' ;;
    bochsbios) test -f /usr/share/bochs/BIOS-bochs-latest ;;
    vgabios) test -f /usr/share/vgabios/vgabios.bin ;;
    dataset-fashion-mnist) test -d /usr/share/datasets/fashion-mnist ;;
    *) command -v "$1" ;;
    esac >/dev/null 2>&1
}

install_packages() {
    local group packages package missing=() elevate=()
    for group; do
        packages=$(packages_in "$group")
        for package in $packages; do
            is_present "$package" || missing+=("$package")
        done
    done
    if ((${#missing[@]} == 0)); then
        return
    fi
    if ! command -v apt-get >/dev/null; then
        say "this system has no apt. Install its equivalents of Debian's ${missing[*]}"
        return 1
    fi
    if (($(id -u) != 0)); then
        if ! sudo -n true 2>/dev/null; then
            say "installing ${missing[*]} needs root. Run this, then try again:"
            echo "    sudo sh -c 'apt-get update && apt-get install -y --no-install-recommends ${missing[*]}'" >&2
            return 1
        fi
        elevate=(sudo -n)
    fi
    say "installing with apt: ${missing[*]}"
    "${elevate[@]}" apt-get -qq update >&2 || say "going on with the package lists that are here"
    "${elevate[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq install -y --no-install-recommends "${missing[@]}" >&2
}

# An environment is finished once its stamp holds what was asked for, so a broken set-up resumes.
is_stamped() {
    [[ -f $1/tallow.stamp && $(<"$1/tallow.stamp") == "$2" ]]
}

python_version() {
    "$python" -c 'import sys; print(*sys.version_info[:2], sep="."); sys.exit(sys.version_info < (3, 11))' ||
        { say "$python is older than 3.11. Name another, as in: make test PYTHON=python3.12" && return 1; }
}

install_with_pip() {
    local folder=$1
    shift
    say "installing with pip, into $folder: $*"
    "$python" -m venv "$folder"
    "$folder/bin/python" -m pip install --quiet --disable-pip-version-check "$@"
}

make_venv() {
    local folder=$1 pins bare wanted
    mapfile -t pins <"$2"
    mapfile -t bare <"$3"
    wanted="$(python_version) ${pins[*]} ${bare[*]}"
    if ! is_stamped "$folder" "$wanted"; then
        install_with_pip "$folder" "${pins[@]}"
        ((${#bare[@]} == 0)) || install_with_pip "$folder" --no-deps "${bare[@]}"
        echo "$wanted" >"$folder/tallow.stamp"
    fi
}

make_pytorch_env() {
    # PyTorch's own operator samples import expecttest.
    local folder version tools=(numpy pytest pytest-xdist pillow safetensors huggingface_hub expecttest)
    folder=$(realpath -m "$1")
    version=$(python_version)
    if is_stamped "$folder" "$version ${tools[*]}"; then
        return
    fi
    if command -v micromamba >/dev/null; then
        local specs=("python=$version" "pytorch>=2.13=cpu*" "torchvision>=0.28=cpu*" pip)
        say "installing with micromamba, into $folder: ${specs[*]}"
        micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "${specs[@]}"
        say "installing with pip, into $folder: ${tools[*]}"
        "$folder/bin/python" -m pip install --quiet --disable-pip-version-check --root-user-action=ignore "${tools[@]}"
    else
        install_with_pip "$folder" "torch>=2.13" "torchvision>=0.28" "${tools[@]}"
    fi
    echo "$version ${tools[*]}" >"$folder/tallow.stamp"
}

add_engines() {
    if ! cmp --silent "$2" "$1/engines.stamp"; then
        say "installing with pip, into $1: what $2 lists"
        "$1/bin/python" -m pip install --quiet --disable-pip-version-check --root-user-action=ignore \
            --no-deps --requirement "$2"
        cp "$2" "$1/engines.stamp"
    fi
}

# pip cannot upgrade in a target folder, so new pins start afresh. Few of the files are ever
# imported, and compiling them all would take longer than the tests.
add_libraries() {
    if ! cmp --silent "$3" "$2/libraries.stamp"; then
        say "installing with pip, into $2: what $3 lists"
        rm -rf "$2"
        "$1/bin/python" -m pip install --quiet --disable-pip-version-check --root-user-action=ignore \
            --no-deps --no-compile --target "$2" --requirement "$3"
        cp "$3" "$2/libraries.stamp"
    fi
}

has_cuda_toolkit() {
    local nvcc header
    nvcc=$(PATH=${CUDA_HOME:+$CUDA_HOME/bin:}$PATH:/usr/local/cuda/bin command -v nvcc) || return
    for header in cublas_v2.h cudnn_graph.h nccl.h; do
        [[ -f ${nvcc%/*}/../include/$header || -f /usr/local/cuda/include/$header ]] ||
            has_header "$header" >/dev/null 2>&1 || return
    done
}

add_cuda() {
    local folder=$1 pins
    mapfile -t pins <"$2"
    if ! has_cuda_toolkit && ! cmp --silent "$2" "$folder/cuda.stamp"; then
        install_with_pip "$folder" --no-deps "${pins[@]}"
        cp "$2" "$folder/cuda.stamp"
    fi
}

# unpack_packages FOLDER ARCHITECTURE PACKAGE...
# apt works in lists of its own here, so the system gains no foreign architecture and no kernel.
unpack_packages() {
    local folder archive packages=("${@:3}")
    folder=$(realpath -m "$1")
    if is_stamped "$folder" "${*:2}"; then
        return
    fi
    say "unpacking into $folder, for $2: ${packages[*]}"
    mkdir -p "$folder/apt/lists/partial"
    local options=(-o APT::Architecture="$2" -o APT::Architectures="$2"
        -o APT::Sandbox::User="$(id -un)" -o Dir::Cache="$folder/apt"
        -o Dir::State::Lists="$folder/apt/lists" -o Dir::State::Status=/dev/null)
    apt-get -qq "${options[@]}" update
    if [[ $3 == linux-image-* ]]; then # which is empty, and depends on the current kernel
        packages[0]=$(apt-cache "${options[@]}" depends "$3" | sed -n 's/^ *Depends: //p')
    fi
    (cd "$folder/apt" && apt-get -qq "${options[@]}" download "${packages[@]}")
    for archive in "$folder"/apt/*.deb; do
        dpkg-deb --extract "$archive" "$folder"
    done
    rm -rf "$folder/apt" "$folder/lib/modules"
    echo "${*:2}" >"$folder/tallow.stamp"
}

case ${1:-} in
packages) install_packages "${@:2}" ;;
venv) make_venv "$2" "$3" "$4" ;;
pytorch) make_pytorch_env "$2" ;;
engines) add_engines "$2" "$3" ;;
libraries) add_libraries "$2" "$3" "$4" ;;
cuda) add_cuda "$2" "$3" ;;
arm-cmocka) unpack_packages "$2" arm64 libcmocka0 libcmocka-dev ;;
guest) unpack_packages "$2" amd64 linux-image-cloud-amd64 isolinux syslinux-common busybox-static ;;
*) say "the first argument is packages, venv, pytorch, engines, libraries, cuda, arm-cmocka or guest" && exit 2 ;;
esac

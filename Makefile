# The front door. Each target sets up what it needs; CMake does the building.

BUILD ?= build
PYTHON ?= python3
VENV ?= .venv
PARITY_ENV ?= .venv-parity
# Extra options for CMake, as in CMAKE_FLAGS=-DTALLOW_WERROR=ON.
CMAKE_FLAGS ?=
# A folder with Fashion-MNIST's four files; found or fetched if empty.
DATA ?=
# For the example, the benchmark or test-ecosystem.
ARGS ?=
# For test-gpu: the folder that gets a log of each stage.
LOGS ?= $(BUILD)/gpu/logs
# For install.
PREFIX ?= /usr/local
# For test-long.
CASES ?= 100000
# For each fuzzer. If empty, the run is short and the same each time.
SECONDS ?= 600
# For wheels and test-wheels. The Pythons are listed from the oldest to the newest.
DIST ?= dist
ALL_PYTHONS = 3.11 3.12 3.13 3.14 3.15
PYTHONS ?= $(ALL_PYTHONS)
# For fuzz.
FUZZERS ?= idx npy onnx safetensors descriptions calls checkpoint

SETUP = PYTHON='$(PYTHON)' tools/setup.sh
CONFIGURE = cmake -S . -G Ninja --log-level=WARNING $(CMAKE_FLAGS)
CTEST = ctest --parallel $$(nproc) --output-on-failure --no-tests=error --test-dir
# NumPy's threads would spin on the cores that other tests need.
PYTEST = OPENBLAS_NUM_THREADS=1 $(WITH_TALLOW) $(1) -m pytest -q --numprocesses auto --dist loadfile --durations 5
RELEASE = $(abspath $(BUILD))/release
LIBRARIES = $(abspath $(BUILD))/ecosystem
BIN = $(abspath $(VENV))/bin
WITH_TALLOW = PYTHONPATH='$(RELEASE)/python'
RACE = $(WITH_TALLOW) '$(BIN)/python' bench/$(1).py --peer-python '$(PARITY_ENV)/bin/python'
FIND_DATA = tools/fashion_mnist_data.sh '$(BUILD)/data' '$(DATA)'
ATHERIS = $(abspath $(BUILD))/atheris/bin/python
WITH_ASAN = PYTHONPATH='$(BUILD)/sanitize/python' PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0 \
    LD_PRELOAD="$$('$(ATHERIS)' -c 'import atheris; print(atheris.path())')/asan_with_fuzzer.so"
FUZZ = '$(ATHERIS)' -B tests/fuzz/run.py
FUZZ_ARGS = '$(BUILD)/sanitize/fuzz' $(SECONDS)
THREADED_TESTS = test_fusion test_inference test_storage test_threads test_workers
C_FILES = $(shell find include src modules python examples bench tests -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh')
KERNEL_TESTS = $(basename $(notdir $(wildcard tests/c/test_*_kernels.c))) test_fusion test_inference

.PHONY: help train train-python all install cuda-setup test test-gpu test-packages test-arm
.PHONY: test-cuda test-pretrained arm-build races-build sanitize-build
.PHONY: test-mpi test-hosts
.PHONY: test-long test-races sanitize-setup sanitize atheris-setup fuzz fuzz-checkpoint
.PHONY: parity-env parity test-ecosystem bench lint format clean api
.PHONY: wheels test-wheels test-avx512
.NOTPARALLEL:
.SILENT:
MAKEFLAGS += --no-print-directory

help:
	echo 'make train         train a network on Fashion-MNIST, from C [DATA=folder]'
	echo 'make train-python  the same from Python'
	echo 'make all           build the libraries, the Python package and the tests'
	echo 'make install       install the C libraries, headers and modules [PREFIX=folder]'
	echo 'make test          run the C and Python tests'
	echo 'make test-cuda     test the CUDA module without a GPU; downloads the toolchain if it is missing'
	echo 'make test-pretrained run the tests that download a pretrained model'
	echo 'make test-packages install the sdist with this compiler, and train with it'
	echo 'make wheels        put an sdist and manylinux wheels in dist/ [PYTHONS="3.11 3.12"]'
	echo 'make test-wheels   build and test the wheels of the oldest and the newest Python [PYTHONS=...]'
	echo 'make test-mpi      run the distributed tests under MPICH, beside Open MPI'
	echo 'make test-hosts    train across two network namespaces and cut their link; needs root'
	echo 'make test-gpu      run the tests and the workloads on an NVIDIA GPU, in ten minutes [LOGS=folder]'
	echo 'make test-arm      run the C tests on the NEON kernels, under emulation'
	echo 'make test-avx512   run the C tests of the AVX-512 kernels at small sizes, under emulation'
	echo 'make test-long     run 100,000 random convolutions under ASan and UBSan [CASES=count]'
	echo 'make test-races    run the tests of threads and futures under ThreadSanitizer'
	echo 'make sanitize      run the C tests under ASan and UBSan, built by Clang'
	echo 'make fuzz          fuzz each parser and the C API for ten minutes [SECONDS=count FUZZERS=names]'
	echo 'make parity        compare results with PyTorch'
	echo 'make test-ecosystem run Lightning, YOLO and other libraries, beside PyTorch [ARGS="-k timm"]'
	echo 'make bench         compare speed with PyTorch and two inference engines [ARGS="small_cnn resnet18"]'
	echo 'make lint          check format, types and layers; `make format` mends the format'
	echo 'make api           record the public names, and write the C reference from the headers'
	echo 'make clean         remove what was built'

train:
	$(SETUP) packages build
	$(CONFIGURE) -B '$(RELEASE)'
	cmake --build '$(RELEASE)' --target fashion_mnist
	data=$$($(FIND_DATA)) && '$(RELEASE)/fashion_mnist' "$$data" $(ARGS)

train-python: all
	data=$$($(FIND_DATA)) && $(WITH_TALLOW) '$(BIN)/python' examples/fashion_mnist.py "$$data" $(ARGS)

all:
	$(SETUP) packages build test python
	$(SETUP) venv '$(VENV)' tools/requirements.txt tools/requirements-bare.txt
	$(CONFIGURE) -B '$(RELEASE)' -DTALLOW_TESTS=ON -DTALLOW_PYTHON=ON -DPython_EXECUTABLE='$(BIN)/python'
	cmake --build '$(RELEASE)'

install:
	$(SETUP) packages build
	$(CONFIGURE) -B '$(RELEASE)'
	cmake --build '$(RELEASE)' --target tallow_installed
	cmake --install '$(RELEASE)' --prefix '$(abspath $(PREFIX))'

# A package gets the instruction sets that users get, and none that is only for tests.
test-packages: all
	CMAKE_ARGS="$(CMAKE_FLAGS) -UTALLOW_ISAS -DTALLOW_CUDA=OFF" \
	    '$(BIN)/python' -m pytest -q tests/packaging/test_sdist.py

wheels: cuda-setup
	$(SETUP) packages cache
	PYTHON='$(BIN)/python' CMAKE_FLAGS="$(CMAKE_FLAGS)" \
	    tools/build_wheels.sh '$(BUILD)' '$(DIST)' $(PYTHONS)

# The wheel for $(PYTHON) is the one that is tried beside PyTorch.
test-wheels: PYTHONS = $(sort $(firstword $(ALL_PYTHONS)) $(lastword $(ALL_PYTHONS)) \
    $(shell '$(PYTHON)' -c 'import sysconfig; print(sysconfig.get_python_version())'))
test-wheels: wheels
	PYTHON='$(BIN)/python' tools/setup.sh pytorch '$(PARITY_ENV)'
	BUILD='$(abspath $(BUILD))' DIST='$(abspath $(DIST))' PYTHONS='$(PYTHONS)' \
	    PEER_PYTHON='$(abspath $(PARITY_ENV))/bin/python' \
	    '$(BIN)/python' -m pytest -q tests/packaging/test_wheels.py $(ARGS)

cuda-setup:
	$(SETUP) packages build test python
	$(SETUP) venv '$(VENV)' tools/requirements.txt tools/requirements-bare.txt
	$(SETUP) cuda '$(VENV)' tools/cuda_requirements.txt

test: all
	$(CTEST) '$(RELEASE)'
	HF_HUB_OFFLINE=1 $(call PYTEST,'$(BIN)/python') -m 'not pretrained' tests/python tests/tools
	echo 'The tests that need large downloads are in `make test-cuda` and `make test-pretrained`.'

# As a prerequisite, `all` might have been made before there was a toolchain.
test-cuda: cuda-setup
	$(MAKE) all
	$(call PYTEST,'$(BIN)/python') tests/gpu

test-pretrained: all
	$(WITH_TALLOW) '$(BIN)/python' -m pytest -q -m pretrained tests/python tests/tools

# `make test` has run the last two files under the system's default MPI.
test-mpi: all
	$(SETUP) packages mpi
	TALLOW_MPIRUN=mpirun.mpich $(call PYTEST,'$(BIN)/python') -k 'not beyond_32_bit' \
	    tests/mpi/test_abi.py tests/mpi/test_both_mpis.py \
	    tests/python/test_distributed.py tests/python/test_launching_ranks.py

test-hosts: all
	$(SETUP) packages mpi
	$$([ $$(id -u) = 0 ] || echo sudo) env $(WITH_TALLOW) PYTHONDONTWRITEBYTECODE=1 \
	    '$(BIN)/python' -m pytest -q -p no:cacheprovider tests/mpi/test_hosts.py

test-gpu:
	PYTHON='$(PYTHON)' CMAKE_FLAGS='$(CMAKE_FLAGS)' tools/test_gpu.sh '$(BUILD)/gpu' '$(LOGS)' $(ARGS)

arm-build:
	$(SETUP) packages build arm
	$(SETUP) arm-cmocka '$(BUILD)/arm/cmocka'
	$(CONFIGURE) -B '$(BUILD)/arm' --toolchain '$(CURDIR)/cmake/aarch64.cmake' -DTALLOW_ISAS=neon \
	    -DCMAKE_FIND_ROOT_PATH='$(abspath $(BUILD))/arm/cmocka' \
	    -DTALLOW_TESTS=ON -DTALLOW_IO=OFF -DTALLOW_EXAMPLES=OFF -DTALLOW_ONEDNN=OFF
	cmake --build '$(BUILD)/arm'

test-arm: arm-build
	$(CTEST) '$(BUILD)/arm'

test-avx512:
	$(SETUP) packages build test bochs
	$(SETUP) guest '$(BUILD)/avx512/guest'
	$(CONFIGURE) -B '$(RELEASE)' -DTALLOW_TESTS=ON
	cmake --build '$(RELEASE)' --target $(KERNEL_TESTS)
	tools/test_avx512.sh '$(BUILD)/avx512/guest' '$(BUILD)/avx512' $(KERNEL_TESTS:%='$(RELEASE)/tests/c/%')

sanitize-setup:
	$(SETUP) packages build test clang python
	$(CONFIGURE) -B '$(BUILD)/sanitize' -DCMAKE_C_COMPILER=clang -DTALLOW_SANITIZE=ON -DTALLOW_TESTS=ON

sanitize-build: sanitize-setup
	cmake --build '$(BUILD)/sanitize'

sanitize: sanitize-build
	$(CTEST) '$(BUILD)/sanitize'

test-long: sanitize-setup
	cmake --build '$(BUILD)/sanitize' --target test_conv_orders
	seq 2 | xargs -P 2 -I SEED_NUMBER env TALLOW_TEST_SEED=SEED_NUMBER \
	    TALLOW_TEST_CASES=$$((($(CASES) + 1) / 2)) '$(BUILD)/sanitize/tests/c/test_conv_orders'

# Only the reference kernels are built, to save time.
races-build:
	$(SETUP) packages build test
	$(CONFIGURE) -B '$(BUILD)/races' -DTALLOW_SANITIZE=thread -DTALLOW_TESTS=ON -DTALLOW_ISAS= \
	    -DTALLOW_IO=OFF -DTALLOW_EXAMPLES=OFF -DTALLOW_ONEDNN=OFF -DTALLOW_MPI=OFF
	cmake --build '$(BUILD)/races' --target $(THREADED_TESTS)

# Addresses are fixed where that is allowed, since Linux may randomise more of their bits than
# ThreadSanitizer expects.
test-races: races-build
	$$(setarch -R true 2>/dev/null && echo setarch -R) $(CTEST) '$(BUILD)/races' \
	    --tests-regex "^($$(echo $(THREADED_TESTS) | tr ' ' '|'))$$"

atheris-setup:
	$(SETUP) packages python
	$(SETUP) venv '$(BUILD)/atheris' tests/fuzz/requirements.txt /dev/null

# The interpreter is not built with ASan, so its runtime is preloaded and leaks go unchecked.
fuzz: sanitize-setup atheris-setup
	$(CONFIGURE) -B '$(BUILD)/sanitize' -DTALLOW_PYTHON=ON -DPython_EXECUTABLE='$(ATHERIS)'
	cmake --build '$(BUILD)/sanitize' --target fuzzers tallow_python
	for name in $(filter-out checkpoint,$(FUZZERS)); do \
	    $(FUZZ) '$(BUILD)/sanitize/fuzz/fuzz_'$$name $(FUZZ_ARGS) || exit; done
	$(if $(filter checkpoint,$(FUZZERS)),$(WITH_ASAN) $(FUZZ) tests/fuzz/fuzz_checkpoint.py $(FUZZ_ARGS))

fuzz-checkpoint: all atheris-setup
	$(WITH_TALLOW) $(FUZZ) tests/fuzz/fuzz_checkpoint.py $(FUZZ_ARGS)

parity-env: all
	PYTHON='$(BIN)/python' tools/setup.sh pytorch '$(PARITY_ENV)'

parity: parity-env
	$(call PYTEST,'$(PARITY_ENV)/bin/python') tests/parity

# The libraries are compiled as they are first imported, and that is worth keeping.
test-ecosystem: parity-env
	$(SETUP) libraries '$(PARITY_ENV)' '$(LIBRARIES)' tests/ecosystem/requirements.txt
	PYTHONDONTWRITEBYTECODE= PYTHONPATH='$(RELEASE)/python:$(LIBRARIES)' \
	    '$(PARITY_ENV)/bin/python' -m pytest -q tests/ecosystem $(ARGS)

bench: parity-env
ifeq ($(ARGS),)
	$(SETUP) engines '$(PARITY_ENV)' bench/requirements.txt
	'$(RELEASE)/bench_layers'
	$(call RACE,compare) --torchvision
	$(call RACE,inference)
	$(call RACE,deploy)
endif
	$(call RACE,compare) $(ARGS)

lint: all
	$(SETUP) packages lint
	clang-format --dry-run --Werror $(C_FILES)
	'$(BIN)/ruff' format --check .
	'$(BIN)/ruff' check .
	MYPYPATH='$(RELEASE)/python' '$(BIN)/mypy' --strict -p tallow
	MYPYPATH='$(RELEASE)/python' '$(BIN)/mypy' --strict tools examples
	'$(BIN)/python' tools/check_layers.py --build '$(RELEASE)'
	'$(BIN)/python' tools/tidy.py '$(RELEASE)'

format:
	$(SETUP) packages python lint
	$(SETUP) venv '$(VENV)' tools/requirements.txt tools/requirements-bare.txt
	clang-format -i $(C_FILES)
	'$(BIN)/ruff' format .

api: all
	'$(BIN)/python' tools/record_api.py '$(RELEASE)' tests/api
	'$(BIN)/python' tools/write_reference.py docs/reference

clean:
	rm -rf '$(RELEASE)' '$(BUILD)/sanitize' '$(BUILD)/races' '$(BUILD)/arm' '$(BUILD)/avx512' '$(BUILD)/gpu' \
	    '$(BUILD)/wheel'

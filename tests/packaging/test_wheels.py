"""The wheels of `make wheels`, installed as users do. `make test-wheels` says where they are."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from environments import CLEAN, ROOT, TRAINING, VERSION, Environment, succeed

DIST = Path(os.environ["DIST"])
TOOLS = Path(os.environ["BUILD"]) / "wheels"
PYTHONS = os.environ["PYTHONS"].split()
PEER = os.environ["PEER_PYTHON"]
OLD_LIBRARIES = TOOLS / "toolchain/x86_64-conda-linux-gnu/sysroot/lib64"
CUDA_WHEEL = DIST / f"tallow_cuda-{VERSION}-py3-none-manylinux_2_28_x86_64.whl"

ACCEPTANCE = """autocast autograd convolution convolution_gradients convolution_text
convolution_windows engine errors fork growth history idioms layouts numerics safetensors
saving_safely serialization threads"""
BINDING = """activation array_operators binding compile copies data_workers function fx graph hooks
interchange jit jit_files jit_script lacking launcher lazy_imports multiprocessing nn_hooks
nn_module nn_subclasses profiler results size_lists stand_in tensor"""

MAPPED = "print(open('/proc/self/maps').read())"

ON_ONEDNN = """
import tallow
import tallow.nn.functional as F

x = tallow.randn(4, 16, 12, 12, requires_grad=True)
w = tallow.randn(32, 16, 3, 3, requires_grad=True)
results = []
for algorithm in "", "onednn":
    tallow.backends.set_conv_algorithm(algorithm)
    y = F.conv2d(x, w)
    results.append([y, *tallow.autograd.grad(y.tanh().sum(), [x, w])])
tallow.testing.assert_close(*results, rtol=1e-3, atol=1e-3)
"""

ALL_REDUCE = """
import torch, torch.distributed as dist

dist.init_process_group()
total = torch.tensor([dist.get_rank() + 1.0])
dist.all_reduce(total)
assert total.item() == 3, total
open(f"rank{dist.get_rank()}", "w").close()
dist.destroy_process_group()
"""

# Each library works, on threads of its own, between tallow's calls.
TAKING_TURNS = """
image = numpy.random.default_rng(0).normal(size=(512, 512)).astype("f")
kernel = numpy.arange(9, dtype="f").reshape(3, 3)
for algorithm in "", "onednn", "":
    tallow.backends.set_conv_algorithm(algorithm)
    x, w = (tallow.from_numpy(array)[None, None] for array in (image, kernel))
    ours = tallow.nn.functional.conv2d(x, w)
    by_opencv = cv2.filter2D(image, -1, kernel)[1:-1, 1:-1]
    by_pytorch = torch.nn.functional.conv2d(torch.from_dlpack(x), torch.from_dlpack(w))
    numpy.testing.assert_allclose(ours[0, 0].numpy(), by_opencv, atol=1e-3)
    numpy.testing.assert_allclose(ours.numpy(), by_pytorch.numpy(), atol=1e-3)
    numpy.testing.assert_allclose((x @ x)[0, 0].numpy(), image @ image, atol=1e-3)
"""


def wheel_for(python):
    tag = "cp" + python.replace(".", "")
    return DIST / f"tallow-{VERSION}-{tag}-{tag}-manylinux_2_28_x86_64.whl"


def installed(folder, python, extras="", *others):
    environment = Environment(folder, TOOLS / f"python{python}/bin/python")
    environment.install("--only-binary=:all:", f"{wheel_for(python)}{extras}", *others)
    return environment


@pytest.fixture
def folder(tmp_path):
    """pytest would keep it, and the vendors' libraries take gigabytes."""
    yield tmp_path
    shutil.rmtree(tmp_path)


@pytest.fixture(scope="module", params=PYTHONS)
def bare(request, tmp_path_factory):
    return installed(tmp_path_factory.mktemp("bare"), request.param)


def run_on_old_system(environment, code):
    """Under glibc 2.28's own loader, which finds none of this system's libraries or programs."""
    loader = [OLD_LIBRARIES / "ld-linux-x86-64.so.2", "--inhibit-cache"]
    python = ["--library-path", OLD_LIBRARIES, environment.python.resolve(), "-S", "-c", code]
    variables = {"PATH": "", "PYTHONPATH": environment.package.parent}
    return environment.run(*loader, *python, variables=variables)


def test_it_trains_on_an_old_glibc_with_no_compiler_and_no_libgomp(bare):
    mapped = run_on_old_system(bare, TRAINING + MAPPED)
    assert "libc-2.28.so" in mapped
    assert not re.search(r" /(usr/)?lib(64)?/\S*\.so|lib[gi]?omp", mapped)


def test_it_is_small_and_typed(bare):
    assert bare.installed_bytes() < 15e6
    assert (bare.package / "py.typed").exists()
    assert (bare.package / "_C/__init__.pyi").exists()


def test_it_stands_in_for_torch(bare):
    bare.check_standing_in_for_torch()


@pytest.mark.parametrize("module", ["cuda", "mpi", "onednn"])
def test_a_module_without_its_library_says_what_to_install(bare, module):
    report = run_on_old_system(bare, "import tallow; print(tallow.backends.config())")
    assert re.search(rf"module {module}: absent: .*pip install 'tallow\[{module}", report), report


@pytest.mark.parametrize("wheel", [*map(wheel_for, PYTHONS), CUDA_WHEEL], ids=lambda w: w.name)
def test_no_library_is_looked_for_where_it_was_built(wheel, tmp_path):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)
    dynamic = succeed("readelf", "--dynamic", *tmp_path.rglob("*.so"), folder=tmp_path)
    searched = ":".join(re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", dynamic)).split(":")
    assert all(path.startswith("$ORIGIN/") for path in searched), searched


def test_the_onednn_extra(folder):
    environment = installed(folder, PYTHONS[-1], "[onednn]")
    assert "module onednn: oneDNN 3" in environment.tallow("info")
    assert f"{folder}/env/lib/libdnnl" in environment.run(
        environment.python, "-c", ON_ONEDNN + MAPPED
    )


@pytest.mark.parametrize("extra", ["mpi", "openmpi"])
def test_an_mpi_extra(folder, extra):
    environment = installed(folder, PYTHONS[-1], f"[{extra}]")
    mapped = environment.tallow("run", "--nproc", "2", "-c", ALL_REDUCE + MAPPED)
    assert f"{folder}/env/lib/libmpi" in mapped
    assert sorted(file.name for file in folder.glob("rank*")) == ["rank0", "rank1"]


def test_the_cuda_extra(folder):
    """Loading needs no GPU."""
    environment = installed(folder, PYTHONS[-1], "[cuda]", CUDA_WHEEL)
    code = "import tallow; print(tallow.version.cuda, tallow.backends.has_module('nccl'))\n"
    output = environment.run(environment.python, "-c", code + "tallow.backends.config();" + MAPPED)
    assert output.startswith("13.0 True")
    for library in "libcublas.so", "libcudnn.so", "libnccl.so":
        assert re.search(rf"{environment.package.parent}/nvidia/\S*{library}", output)
    assert re.search(r"module cuda: (?!absent)", environment.tallow("info"))


def test_it_shares_a_process_with_numpy_opencv_and_pytorch(folder):
    python = succeed(
        PEER, "-c", "import sysconfig as s; print(s.get_python_version())", folder=ROOT
    )
    pins = f"--constraint={ROOT}/tests/ecosystem/requirements.txt"
    environment = installed(folder, python.strip(), "[onednn]")
    environment.install("--no-deps", pins, "opencv-python-headless")
    variables = CLEAN | {"PYTHONPATH": environment.package.parent}
    for order in "tallow, numpy, cv2, torch", "torch, cv2, numpy, tallow":
        code = f"import {order}\n{TAKING_TURNS}{TRAINING}"
        environment.run(PEER, "-c", code, variables=variables)


@pytest.mark.parametrize("python", PYTHONS)
def test_the_acceptance_cases_and_the_bindings_tests_pass(folder, python, capfd):
    pins = (ROOT / "tools/requirements.txt").read_text().split()
    tools = [pin for pin in pins if re.match("hypothesis|pillow|pip|pytest|tensorboard", pin)]
    # No one release of NumPy serves every Python.
    environment = installed(folder, python, "[numpy,onednn]", "--no-compile", *tools)
    files = [f"tests/python/test_{name}.py" for name in f"{ACCEPTANCE} {BINDING}".split()]
    options = ["-q", "--numprocesses=auto", "--dist=loadfile", "-m", "not pretrained"]
    options += ["--deselect=tests/python/test_convolution_windows.py::test_uneven"]  # long sweeps
    with capfd.disabled():
        print(f"\nOn Python {python}:", file=sys.stderr)
        command = [environment.python, "-m", "pytest", *options, *files]
        assert subprocess.run(command, cwd=ROOT, env=CLEAN).returncode == 0

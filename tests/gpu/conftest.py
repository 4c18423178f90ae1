"""These tests need a process of their own, since they decide what "cuda" is."""

import faulthandler
import os
import runpy
import sys
from pathlib import Path

import pytest

import tallow

HERE = Path(__file__).resolve().parent
sys.path += [str(HERE), str(HERE.parent / "python"), str(HERE.parents[1] / "bench")]

import gpu  # noqa: E402

_shared = runpy.run_path(str(HERE.parent / "python" / "conftest.py"))
settings, guarded, run_python = (_shared[name] for name in ("settings", "guarded", "run_python"))

collect_ignore = ["stand_in"] if gpu.IS_REAL else ["test_gpu_autocast_parity.py"]

if not gpu.IS_REAL:
    tallow.backends.load_module(gpu.STAND_IN)


SECONDS_FOR_A_TEST = 90
IS_WORKER = "PYTEST_XDIST_WORKER" in os.environ
IS_REPLACEABLE = gpu.IS_REAL and IS_WORKER
# Gets each failure at once, since a run that is killed prints none.
FAILURES = os.open(
    os.environ.get("TALLOW_TEST_FAILURES", os.devnull),
    os.O_WRONLY | os.O_APPEND | os.O_CREAT,
    0o666,
)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol():
    """Ends a worker that hangs, so that pytest-xdist goes on in a new one."""
    if not IS_REPLACEABLE:
        return (yield)
    faulthandler.dump_traceback_later(SECONDS_FOR_A_TEST, exit=True, file=FAILURES)
    try:
        return (yield)
    finally:
        faulthandler.cancel_dump_traceback_later()


@pytest.hookimpl(trylast=True)
def pytest_runtest_logreport(report):
    """Ends one after an illegal access too, which would fail every later test in the process."""
    if report.failed and not IS_WORKER:
        os.write(FAILURES, f"== {report.nodeid}\n{report.longreprtext}\n".encode(errors="replace"))
    is_lost = report.when == "teardown" and "has lost the GPU" in report.longreprtext
    if is_lost and IS_REPLACEABLE:
        os._exit(1)


@pytest.fixture(autouse=True)
def exact_and_faultless():
    """Turns TF32 off, and blames a test for any fault that it leaves on the GPU."""
    with tallow.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield
    tallow.cuda.synchronize()


@pytest.fixture(params=[True, False], ids=["cudnn", "own"])
def either_backend(request, exact_and_faultless):
    """Runs the test on cuDNN, and again on tallow's own convolutions."""
    tallow.backends.cudnn.enabled = request.param


@pytest.fixture
def gpu_is_the_default(monkeypatch):
    gpu.make_gpu_the_default(monkeypatch.setattr)


@pytest.fixture
def run_on_gpu(run_python):
    """Runs a script in an interpreter of its own, where tallow is imported and "cuda" as here."""
    return lambda script, **variables: run_python("-c", gpu.PRELUDE + script, **variables)

"""Checks that real ranks run, for test_distributed.py. Each `check_*` function runs on all."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import tallow

FOLDER = Path(__file__).resolve().parent


def run_job(command, **variables):
    """A job that hangs is asked to stop, so that its output is kept."""
    path = os.pathsep.join(filter(None, [str(FOLDER.parent), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path} | variables
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
    with subprocess.Popen(command, env=environment, text=True, **pipes) as job:
        try:
            out, err = job.communicate(timeout=240)
        except subprocess.TimeoutExpired:
            job.send_signal(signal.SIGTERM)
            raise AssertionError(f"the job hung: {job.communicate()}") from None
    return subprocess.CompletedProcess(command, job.returncode, out, err)


def launch(ranks, *arguments, **variables):
    command = [sys.executable, "-m", "tallow", "run", "--nproc", str(ranks), *map(str, arguments)]
    return run_job(command, **variables)


def values_of(rank, *shape):
    """Reals that differ from rank to rank, and that any rank can make for another."""
    generator = tallow.Generator().manual_seed(100 + rank)
    return tallow.randn(shape, generator=generator, dtype=tallow.float64)


def assert_close(actual, expected, tolerance=1e-12):
    assert actual.shape == expected.shape, (actual.shape, expected.shape)
    if expected.numel():
        error = (actual.cpu().double() - expected.double()).abs().max().item()
        assert error <= tolerance * max(expected.abs().max().item(), 1), (actual, expected)

"""Autocast beside PyTorch's."""

import contextlib
import ctypes
import functools
from pathlib import Path

import pytest
import torch
import torchvision
from autocast_dtypes import LAYER_CALLS, OPERATOR_CALLS, VISION_CALLS, Side, disagreements
from torch._subclasses.fake_tensor import FakeTensorMode

import tallow

over_calls = pytest.mark.parametrize(
    "calls", [OPERATOR_CALLS + VISION_CALLS, LAYER_CALLS], ids=["operators", "layers"]
)


@pytest.fixture(autouse=True)
def with_vision(monkeypatch):
    monkeypatch.setattr(torch, "vision", torchvision, raising=False)


@over_calls
@pytest.mark.parametrize("lower", ["bfloat16", "float16"])
def test_result_dtypes_on_the_cpu(calls, lower):
    ours = Side(tallow, "cpu", functools.partial(tallow.autocast, "cpu"), differentiates=True)
    theirs = Side(torch, "cpu", functools.partial(torch.autocast, "cpu"))
    lines, compared = disagreements(calls, ours, theirs, lower)
    assert not lines, "\n".join(lines)
    assert compared > 3 * len(calls)


@contextlib.contextmanager
def pytorchs_gpu_autocast(dtype):
    """torch.autocast("cuda") would turn itself off for want of a GPU."""
    torch.set_autocast_dtype("cuda", dtype)
    torch.set_autocast_enabled("cuda", True)
    try:
        yield
    finally:
        torch.set_autocast_enabled("cuda", False)


@pytest.fixture
def gpu_device_guard():
    """Lends the CPU's guard to fake GPU tensors, which need one, if the build has no CUDA."""
    maps = Path("/proc/self/maps").read_text().split()
    library = ctypes.CDLL(next(word for word in maps if word.endswith("/libc10.so")))
    guards = (ctypes.c_void_p * 2).in_dll(library, "_ZN3c104impl26device_guard_impl_registryE")
    cpu, cuda = guards
    guards[1] = cuda or cpu
    yield
    guards[1] = cuda


@pytest.mark.usefixtures("gpu_device_guard")
@over_calls
def test_result_dtypes_by_the_rules_for_gpus(calls, monkeypatch, caplog):
    """PyTorch runs on fake tensors, which have no values, and accept mixes that a GPU refuses."""
    caplog.set_level("CRITICAL", "torch._subclasses.fake_tensor")
    # A fake affine_grid skips the product that the real one casts, and a fake linalg.cross the
    # check that refuses two dtypes.
    calls = [call for call in calls if not call[0].startswith(("F.affine_grid", "linalg.cross"))]
    monkeypatch.setattr(tallow._types, "cuda_is_cpu", True)
    ours = Side(tallow, "cpu", functools.partial(tallow.autocast, "cuda"), differentiates=True)
    theirs = Side(torch, "cuda:0", pytorchs_gpu_autocast, FakeTensorMode)
    lines, compared = disagreements(calls, ours, theirs, "float16")
    assert not lines, "\n".join(lines)
    assert compared > 3 * len(calls)

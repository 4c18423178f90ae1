"""Whatever PyTorch documents is either in tallow, or raises an error that says it is not."""

import importlib

import pytest
import torch

import tallow


def is_accounted_for(owner, name):
    try:
        getattr(owner, name)
    except AttributeError as error:
        return isinstance(error, NotImplementedError)
    return True


def unexplained(ours, theirs, names):
    documented = [n for n in names if n[0] != "_" and getattr(theirs, n, None).__doc__]
    assert documented
    return [name for name in documented if not is_accounted_for(ours, name)]


def test_operators():
    names = [name for name in dir(torch._C._VariableFunctions) if hasattr(torch, name)]
    assert unexplained(tallow, torch, names + torch.functional.__all__) == []


def test_members_of_tensor():
    assert (
        unexplained(tallow.ones(1, 1, dtype=tallow.cfloat), torch.Tensor, dir(torch.Tensor)) == []
    )


@pytest.mark.parametrize("path", ["nn", "nn.utils", "optim", "linalg", "special"])
def test_packages(path):
    ours, theirs = (importlib.import_module(f"{top}.{path}") for top in ("tallow", "torch"))
    assert unexplained(ours, theirs, [n for n in dir(theirs) if callable(getattr(theirs, n))]) == []

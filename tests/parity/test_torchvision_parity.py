"""torchvision gives the same results on tallow as on PyTorch, from checkpoints PyTorch wrote."""

import importlib
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import torchvision
import vision_program
from huggingface_hub import hf_hub_download

import tallow

# Of the largest expected value. Integers are equal, but for pixels rounded from floats.
# In float64 too, the slope of PyTorch's hardsigmoid is 1/6 rounded to float32: 3e-8 too large.
TOLERANCES = {"float64": 1e-7, "float32": 1e-4}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vision")

    def run(*launcher):
        program = [vision_program.__file__, folder, folder / "results"]
        subprocess.run([sys.executable, *launcher, *program], check=True, timeout=900)
        return pickle.loads((folder / "results").read_bytes())

    (real, expected), (stand_in, actual) = run(), run("-m", "tallow", "run")
    assert real == "torch" and stand_in.startswith("tallow")
    for checkpoint in folder.glob("*.pth"):
        checkpoint.unlink()
    return expected, actual


@pytest.mark.parametrize("name", vision_program.CASES)
def test_torchvision_agrees(name, results):
    expected, actual = (each[name] for each in results)
    for outcome in expected, actual:
        assert isinstance(outcome, dict), outcome
    assert list(actual) == list(expected)
    for key, wanted in expected.items():
        assert (actual[key].dtype, actual[key].shape) == (wanted.dtype, wanted.shape), key
        if wanted.dtype.kind == "f":
            slack = TOLERANCES[wanted.dtype.name] * np.abs(wanted).max(initial=0)
        else:
            slack = 1 if wanted.dtype == np.uint8 and key != "mask" else 0
        np.testing.assert_allclose(
            actual[key].astype(float), wanted.astype(float), 0, slack, equal_nan=False, err_msg=key
        )


def test_the_fine_tuning_example_starts_from_pytorchs_logits(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).resolve().parents[2] / "examples")
    example = importlib.import_module("finetune")
    peer = torchvision.models.resnet18().eval()
    path = hf_hub_download(example.MODEL, "model.safetensors")
    peer.load_state_dict(safetensors.torch.load_file(path))

    picture = vision_program.picture()[None] / 64 - 2
    images = torch.nn.functional.interpolate(torch.cat([picture, -picture]), 224, mode="bicubic")
    with torch.no_grad(), tallow.no_grad():
        logits = example.pretrained().eval()(tallow.from_numpy(images.numpy()))
        np.testing.assert_allclose(logits.numpy(), peer(images).numpy(), rtol=0, atol=1e-4)

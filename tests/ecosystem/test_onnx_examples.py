"""The examples that export a ResNet from Python, and then run and fine-tune it from C."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from c_loader import BUILD
from PIL import Image

import tallow
from tallow.safetensors import load_file

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """A folder with the model and two pictures, and the model in Python, with random weights."""
    folder = tmp_path_factory.mktemp("resnet")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLES)
        import finetune

        tallow.manual_seed(0)
        model = finetune.ResNet18()
        for weight in model.parameters():
            if weight.dim() == 4:
                tallow.nn.init.kaiming_normal_(weight, nonlinearity="linear")
        patch.setattr(finetune, "pretrained", lambda: model)
        patch.setattr(sys, "argv", ["export_resnet.py", str(folder / "model.onnx")])
        runpy.run_path(str(EXAMPLES / "export_resnet.py"))
    stripes = np.random.default_rng(0).integers(0, 256, (1, 20, 3), np.uint8).repeat(20, 0)
    for name, pixels in ("columns", stripes), ("rows", 255 - stripes.swapaxes(0, 1) // 2):
        Image.fromarray(pixels).resize((400, 320)).save(folder / f"{name}.ppm")
    return folder, model


def run(folder, program, *arguments):
    command = [BUILD / program, "model.onnx", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def classes_of(folder, *arguments):
    lines = re.findall(r"class (\d+): (\S+)", run(folder, "classify", *arguments).stdout)
    return {int(number): float(probability) for number, probability in lines}


def test_c_classifies_as_python_does(exported):
    folder, model = exported
    picture = Image.open(folder / "columns.ppm").resize((320, 256), Image.BILINEAR)
    pixels = tallow.tensor(np.array(picture.crop((48, 16, 272, 240)))) / 255
    mean, std = tallow.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    image = ((pixels - mean) / std).permute(2, 0, 1)[None]
    best = model(image).softmax(1)[0].topk(5)
    found = classes_of(folder, "columns.ppm")
    assert list(found) == best.indices.tolist()
    assert list(found.values()) == pytest.approx(best.values.tolist(), abs=1e-4)


def test_c_fine_tunes_the_last_layer_alone(exported):
    folder, model = exported
    result = run(folder, "retrain", "tuned", "3", "columns.ppm", "7", "rows.ppm")
    assert (result.returncode, result.stderr) == (0, "")
    for name, wanted in ("columns.ppm", 3), ("rows.ppm", 7):
        assert classes_of(folder, name, "tuned").get(wanted, 0) > 0.5
    before, after = model.state_dict(), load_file(folder / "tuned")
    assert {name for name in after if not after[name].equal(before[name])} == {
        "fc.weight",
        "fc.bias",
    }


def test_bad_files_are_explained(exported):
    folder, _ = exported
    for arguments, words in [
        (["classify", "model.onnx"], "not a whole binary PPM"),
        (["classify", "missing.ppm"], "cannot open 'missing.ppm'"),
        (["retrain", "tuned", "1000", "rows.ppm"], "1000"),
    ]:
        result = run(folder, *arguments)
        assert result.returncode == 1 and words in result.stderr

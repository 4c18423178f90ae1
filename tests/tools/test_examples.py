"""The two Fashion-MNIST programs, on a few hundred images whose class is the row of a stripe."""

import gzip
import importlib
import os
import pty
import re
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tallow
from tallow.safetensors import load_file, save_file

BUILD = Path(tallow.__file__).parents[2]


def idx(array):
    return struct.pack(f">{1 + array.ndim}I", 0x0800 + array.ndim, *array.shape) + array.tobytes()


@pytest.fixture
def data(tmp_path):
    rng = np.random.default_rng(0)
    for part, count in (("train", 750), ("t10k", 130)):
        labels = rng.integers(0, 10, count, np.uint8)
        images = rng.integers(0, 64, (count, 28, 28), np.uint8)
        images[np.arange(count), 2 * labels + 4] = 255
        (tmp_path / f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(images), 1))
        (tmp_path / f"{part}-labels-idx1-ubyte").write_bytes(idx(labels))
    return tmp_path


@pytest.fixture(params=["c", "python"])
def program(request, root):
    in_python = [sys.executable, root / "examples/fashion_mnist.py"]
    return [BUILD / "fashion_mnist"] if request.param == "c" else in_python


def test_it_learns_and_saves_a_model_that_python_loads(program, data, run, root, monkeypatch):
    result = run(*program, data, data / "model")
    assert (result.returncode, result.stderr) == (0, "")
    *progress, _, last = result.stdout.splitlines()
    assert len(progress) == 16 and re.fullmatch(r"epoch 4/4 100%  loss \S+  \d+ s", progress[-1])
    score = re.fullmatch(r"test accuracy: (\d\.\d{4})", last)[1]
    assert float(score) > 0.9

    monkeypatch.syspath_prepend(root / "examples")
    twin = importlib.import_module("fashion_mnist")
    model = twin.network()
    model.load_state_dict(load_file(data / "model"))
    assert f"{twin.accuracy(model, *twin.load_dataset(data, 't10k')):.4f}" == score
    save_file(model.state_dict(), data / "again")
    assert (data / "again").read_bytes() == (data / "model").read_bytes()


def test_on_a_terminal_it_draws_a_bar(program, data):
    for name in data.glob("t10k*"):
        (data / name.name.replace("t10k", "train")).write_bytes(name.read_bytes())
    screen, terminal = pty.openpty()
    subprocess.run([*program, data, data / "model"], stdout=terminal, check=True, timeout=300)
    shown = os.read(screen, 4096).decode()
    os.close(screen)
    os.close(terminal)
    assert re.match(r"epoch 1/4 \[#{15}\.{15}\]  50% .* s\repoch 1/4 \[#{30}\] 100%", shown)


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda path: path.unlink(), "No such file"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "truncated"),
        (lambda path: path.write_bytes(idx(np.zeros(3, np.uint8))), "a label for each"),
    ],
)
def test_bad_data_is_explained_before_any_training(program, data, run, damage, complaint):
    damage(data / "t10k-labels-idx1-ubyte")
    result = run(*program, data, data / "model")
    assert (result.returncode, result.stdout) == (1, "")
    assert complaint in result.stderr and "Traceback" not in result.stderr
    assert not (data / "model").exists()

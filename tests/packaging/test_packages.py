"""Each way to get the Python package, into a clean environment and outside the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
CLEAN = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
# As deep in the sources as the Makefile's own, so that a compiler cache serves both.
BUILD_FOLDER = "-Cbuild-dir=build/release"

TRAINING = """
import sys, tallow
from tallow import nn

assert tallow.__file__.startswith(sys.prefix)
model = nn.Sequential(nn.Conv2d(1, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 6 * 6, 4))
adam = tallow.optim.Adam(model.parameters(), lr=0.01)
data = tallow.utils.data.TensorDataset(tallow.randn(32, 1, 8, 8), tallow.randint(4, (32,)))
for epoch in range(40):
    for images, labels in tallow.utils.data.DataLoader(data, batch_size=16):
        adam.zero_grad()
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        adam.step()
tallow.save(model.state_dict(), "model.pth")
model.load_state_dict(tallow.load("model.pth"))
print(loss.item())
"""
TYPED = "import torch.nn.functional as F, torch; reveal_type(F.relu(torch.ones(1)))"


def succeed(*command, folder):
    result = subprocess.run(command, cwd=folder, env=CLEAN, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def distributions(tmp_path_factory):
    """An sdist, and a wheel made from it."""
    folder = tmp_path_factory.mktemp("dist")
    succeed(sys.executable, "-m", "build", BUILD_FOLDER, "-o", folder, folder=ROOT)
    return folder


@pytest.mark.parametrize("source", ["*.whl", "*.tar.gz", "git"])
def test_the_package_trains_outside_the_checkout(distributions, tmp_path, source):
    requirement = f"git+{ROOT.as_uri()}" if source == "git" else next(distributions.glob(source))
    succeed(sys.executable, "-m", "venv", "--without-pip", "env", folder=tmp_path)
    succeed(
        sys.executable,
        "-m",
        "pip",
        "--python",
        "env",
        "install",
        "--no-cache-dir",
        BUILD_FOLDER,
        requirement,
        folder=tmp_path,
    )

    assert float(succeed("env/bin/python", "-c", TRAINING, folder=tmp_path)) < 0.05
    (tmp_path / "script.py").write_text("import torch; print(torch.ones(2).sum().item())")
    assert succeed("env/bin/tallow", "run", "script.py", folder=tmp_path) == "2.0\n"
    succeed("env/bin/tallow", "activate", folder=tmp_path)
    assert succeed("env/bin/python", "script.py", folder=tmp_path) == "2.0\n"
    if source == "*.whl":
        check = [sys.executable, "-m", "mypy", "--python-executable=env/bin/python", "-c", TYPED]
        assert 'type is "tallow._C.Tensor"' in succeed(*check, folder=tmp_path)
    assert "module onednn: oneDNN" in succeed("env/bin/tallow", "info", folder=tmp_path)

    package = next((tmp_path / "env").glob("lib/*/site-packages/tallow"))
    assert (package / "py.typed").exists()
    assert (package / "_C/__init__.pyi").exists()
    files = [file for file in package.rglob("*") if file.name != "tallow_cuda.so"]
    assert sum(file.stat().st_size for file in files) < 15e6

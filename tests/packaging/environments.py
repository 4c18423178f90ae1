"""Clean Python environments outside the checkout, and what any installation must do in one."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
VERSION = re.search('TL_VERSION "(.+)"', (ROOT / "include/tallow/runtime.h").read_text())[1]
CLEAN = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "LD_LIBRARY_PATH")}

TRAINING = """
import tallow
from tallow import nn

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
assert loss.item() < 0.05, loss
"""


def succeed(*command, folder, variables=CLEAN):
    result = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


class Environment:
    """An empty virtual environment, FOLDER/env, which is never activated."""

    def __init__(self, folder, python=sys.executable):
        self.folder = folder
        self.python = folder / "env/bin/python"
        self.run(python, "-m", "venv", "--without-pip", "env")

    def run(self, *command, variables=CLEAN):
        return succeed(*command, folder=self.folder, variables=variables)

    def install(self, *arguments):
        self.run(sys.executable, "-m", "pip", "--python", "env", "install", *arguments)

    def tallow(self, *arguments):
        return self.run("env/bin/tallow", *arguments)

    @property
    def package(self):
        return next(self.folder.glob("env/lib/*/site-packages/tallow"))

    def installed_bytes(self):
        """With its bytecode and its metadata."""
        folders = self.package.parent.glob("tallow*")
        return sum(file.stat().st_size for folder in folders for file in folder.rglob("*"))

    def check_standing_in_for_torch(self):
        (self.folder / "script.py").write_text("import torch; print(torch.ones(2).sum().item())")
        assert self.tallow("run", "script.py") == "2.0\n"
        self.tallow("activate")
        assert self.run(self.python, "script.py") == "2.0\n"

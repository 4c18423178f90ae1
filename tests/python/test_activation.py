"""`tallow activate`, in an empty environment that finds tallow and pip through a .pth file."""

import importlib.util
import os
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

import tallow

WHOSE = """
import importlib.metadata, torch
print(torch.Tensor.__module__.split(".")[0], importlib.metadata.version("torch"))
"""
LOADED = "import sys; print(*sys.modules)"
INHERITED = {k: v for k, v in os.environ.items() if not k.startswith(("PIP_", "PYTHONPATH"))}


class Environment:
    def __init__(self, folder):
        self.folder, self.python = folder, folder / "my env/bin/python"
        venv.create(folder / "my env", symlinks=True)
        self.site = Path(sysconfig.get_path("purelib", "venv", {"base": folder / "my env"}))
        (folder / "borrowed").mkdir()
        (folder / "borrowed/pip").symlink_to(Path(importlib.util.find_spec("pip").origin).parent)
        (folder / "borrowed/tallow").symlink_to(Path(tallow.__file__).parent)
        (self.site / "borrowed.pth").write_text(f"{folder}/borrowed\n")

    def run(self, *arguments):
        command = [self.python, *arguments]
        return subprocess.run(
            command, cwd=self.folder, env=INHERITED, capture_output=True, text=True
        )

    def succeed(self, *arguments):
        result = self.run(*arguments)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def tallow(self, command):
        return self.succeed("-m", "tallow", command)

    def files(self):
        paths = (path for path in self.site.rglob("*") if "__pycache__" not in path.parts)
        return {path: path.is_file() and path.read_bytes() for path in paths}

    def offer(self, name, version, requires=None, source=""):
        """Puts a wheel in the folder that `install` takes for the index."""
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        record = f"{name}-{version}.dist-info"
        with zipfile.ZipFile(self.folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{name}/__init__.py", source)
            wheel.writestr(
                f"{record}/METADATA", metadata + f"Requires-Dist: {requires}\n" * bool(requires)
            )
            wheel.writestr(f"{record}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{record}/RECORD", "")

    def install(self, *arguments):
        return self.run("-m", "pip", "--isolated", "install", "--no-index", "-f.", *arguments)


@pytest.fixture
def env(tmp_path):
    return Environment(tmp_path)


def test_torch_is_tallow_until_deactivated_and_then_nothing_is_left(env):
    before, loaded_before = env.files(), set(env.succeed("-c", LOADED).split())
    assert "torch is tallow" in env.tallow("activate")
    once = env.files()
    env.tallow("activate")
    assert env.files() == once
    assert env.succeed("-I", "-c", WHOSE) == "tallow 2.14.1\n"
    assert set(env.succeed("-c", LOADED).split()) - loaded_before == {"tallow_activation"}
    env.succeed("-c", "import functorch")
    assert "no longer" in env.tallow("deactivate") and "is not tallow" in env.tallow("deactivate")
    assert env.files() == before and "No module named 'torch'" in env.run("-c", WHOSE).stderr


def test_pip_takes_a_release_that_accepts_this_torch_and_fetches_no_pytorch(env):
    env.offer("torch", "9.0")
    env.offer("models", "1.0", "torch==2.14.1")
    env.offer("models", "2.0", "torch==9.0")
    env.tallow("activate")
    assert "Successfully installed models-1.0\n" in env.install("models").stdout
    assert "(constraint) torch==2.14.1" in env.install("models==2.0").stdout
    assert not (env.site / "torch").exists()


def test_pip_is_not_constrained_in_another_environment(env):
    env.offer("torch", "9.0")
    env.tallow("activate")
    venv.create(env.folder / "other", symlinks=True)
    options = "--isolated", "--python", "other", "install", "--no-index", "-f.", "torch"
    assert "Successfully installed torch-9.0" in env.succeed("-m", "pip", *options)


@pytest.mark.parametrize("is_pytorch_first", [True, False])
def test_an_installed_pytorch_is_hidden_and_left_alone(env, is_pytorch_first):
    env.offer("torch", "2.14.1", source="class Tensor: pass")
    if not is_pytorch_first:
        env.tallow("activate")
    assert env.install("--force-reinstall", "torch").returncode == 0
    pytorchs = {path: data for path, data in env.files().items() if "tallow_act" not in str(path)}
    assert "PyTorch 2.14.1 stays installed" in env.tallow("activate")
    assert env.succeed("-c", WHOSE) == "tallow 2.14.1\n"
    env.tallow("deactivate")
    assert env.files() == pytorchs and env.succeed("-c", WHOSE) == "torch 2.14.1\n"


def test_once_tallow_is_uninstalled_torch_says_how_to_deactivate(env):
    before = env.files()
    env.tallow("activate")
    (env.folder / "borrowed/tallow").unlink()
    assert "`python -m tallow_activation`" in env.run("-c", WHOSE).stderr
    env.succeed("-m", "tallow_activation")
    assert env.files() == before


@pytest.mark.parametrize("is_active", [False, True])
def test_a_failure_leaves_the_environment_as_it_was(env, is_active):
    if is_active:
        env.tallow("activate")
    before = env.files()
    code = """if True:
        import pathlib, sys, tallow.__main__
        rename = pathlib.Path.rename
        def fail_last(source, target):
            if source.parts[-2:] == ("new", "tallow_activation.pth"):
                raise OSError("the disk is full")
            return rename(source, target)
        pathlib.Path.rename = fail_last
        sys.exit(tallow.__main__.main(["activate"]))
    """
    result = env.run("-c", code)
    assert (result.returncode, result.stderr) == (1, "tallow activate: the disk is full\n")
    assert env.files() == before


def test_only_a_virtual_or_conda_environment_is_activated(monkeypatch, tmp_path):
    from tallow import _activation

    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path))
    with pytest.raises(RuntimeError, match="not in a virtual or conda environment"):
        _activation.site_packages()
    (tmp_path / "conda-meta").mkdir()
    assert _activation.site_packages().name == "site-packages"

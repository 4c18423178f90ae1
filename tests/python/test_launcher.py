"""`tallow run` and install_as_torch, each in an interpreter of its own."""

import functools
import os
import signal
import textwrap

import pytest

REPORT = """
import sys
print(__name__, __file__, __package__, __spec__ and __spec__.name, sys.argv, sys.path[0])
"""


@pytest.fixture
def launch(run_python):
    return functools.partial(run_python, "-m", "tallow", "run")


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, source):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source))
        return name

    return write


@pytest.fixture
def beside_pytorch(write, tmp_path):
    """The environment of someone who has another torch installed."""
    write("site/torch/__init__.py", "origin = 'the other torch'")
    return {"PYTHONPATH": f"{tmp_path}/site:{os.environ.get('PYTHONPATH', '')}"}


@pytest.fixture
def passes(launch, write):
    def passes(source, *options, **variables):
        result = launch(*options, write("program.py", source), **variables)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return passes


def outcome(result):
    return result.returncode, result.stdout, result.stderr


@pytest.mark.parametrize(
    "command",
    [
        ["app/train.py", "--cpu", "-m", "two words", "--", "-h"],
        ["-m", "app.train", "--nproc", "2"],
        ["-mapp.train"],
        ["-c", "import sys; print(sys.argv, repr(sys.path[0]))", "--help"],
        ["absent.py"],
    ],
    ids=" ".join,
)
def test_a_program_starts_as_it_does_under_python(command, write, launch, run_python):
    write("app/train.py", REPORT)
    assert outcome(launch(*command)) == outcome(run_python(*command))


@pytest.mark.parametrize(
    ("ending", "status"),
    [("sys.exit(7)", 7), ("1 / 0", 1), ("os.kill(os.getpid(), 15)", -signal.SIGTERM)],
)
def test_a_program_ends_as_it_does_under_python(ending, status, write, launch, run_python):
    script = write("end.py", f"import os, sys\ndef main():\n    {ending}\nmain()")
    result = launch(script)
    assert result.returncode == status and outcome(result) == outcome(run_python(script))


@pytest.mark.parametrize("start", [["-O", "-X", "dev", "-m"], ["-X", "dev", "-Om"]], ids=" ".join)
def test_the_interpreter_keeps_its_options(start, run_python):
    code = "import sys; print(sys.flags.optimize, sys.flags.dev_mode)"
    assert run_python(*start, "tallow", "run", "-c", code).stdout == "1 True\n"


@pytest.mark.parametrize(
    ("words", "complaint"),
    [([], "name a script"), (["-m"], "name a script"), (["--gpu", "x.py"], "--gpu")],
)
def test_a_wrong_command_line_is_explained(words, complaint, launch):
    result = launch(*words)
    assert result.returncode == 2 and complaint in result.stderr


def test_each_module_of_torch_is_tallows_own(passes, beside_pytorch):
    source = """
        import importlib.util, pkgutil, sys
        import torch, tallow
        import torch.nn.functional as F
        from torch.nn.modules.conv import Conv2d
        from torch.utils.checkpoint import checkpoint

        assert F is tallow.nn.functional and Conv2d is tallow.nn.Conv2d
        assert checkpoint is tallow.utils.checkpoint.checkpoint and torch.Tensor is tallow.Tensor
        assert F.__spec__.name == "tallow.nn.functional" and "zeros" in dir(torch)
        for package in tallow.nn, tallow.optim, tallow.autograd, tallow.backends:
            for found in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
                module = importlib.import_module(found.name)
                parent, _, last = found.name.rpartition(".")
                bound = getattr(sys.modules[parent], last)
                assert importlib.import_module("torch" + found.name[6:]) is module, found.name
                assert getattr(sys.modules[parent], last) is bound, found.name
        assert importlib.util.find_spec("torch.nn.nonsense") is None
        from torch import *
        assert zeros is tallow.zeros
    """
    passes(source, **beside_pytorch)


def test_child_processes_get_tallow_too(passes, beside_pytorch):
    source = """
        import multiprocessing, subprocess, sys

        def report():
            import torch
            print(torch.Tensor.__module__.split(".")[0], flush=True)

        if __name__ == "__main__":
            for method in "fork", "spawn", "forkserver":
                child = multiprocessing.get_context(method).Process(target=report)
                child.start()
                child.join()
            subprocess.run([sys.executable, "-c", "import program; program.report()"])
    """
    assert passes(source, **beside_pytorch).split() == ["tallow"] * 4


def test_install_as_torch_serves_this_process_and_its_children(run_python, beside_pytorch):
    code = (
        "import subprocess, sys, tallow; tallow.install_as_torch(); tallow.install_as_torch()\n"
        "check = 'import torch, tallow; assert torch.nn is tallow.nn'\n"
        "exec(check); subprocess.run([sys.executable, '-c', check], check=True)"
    )
    assert outcome(run_python("-c", code, **beside_pytorch)) == (0, "", "")


def test_install_as_torch_refuses_once_another_torch_is_imported(run_python, beside_pytorch):
    result = run_python("-c", "import torch, tallow; tallow.install_as_torch()", **beside_pytorch)
    assert "is imported already" in result.stderr and "restart the kernel" in result.stderr


def test_the_version_satisfies_checks_however_they_are_written(passes):
    passes("""
        import importlib.metadata, pickle
        import torch, tallow
        from packaging.version import Version

        version = torch.__version__
        assert version == importlib.metadata.version("torch") != tallow.__version__
        assert version > "2.9" and version >= (2, 14) and version < "10" and version != "2.14.0"
        assert version > Version("2.9.1") and Version(version) >= Version("2.14")
        assert tuple(map(int, version.split("."))) >= (2, 14) and "1.7.0+cpu" < version
        assert type(pickle.loads(pickle.dumps(version))) is str
    """)


def test_private_names_are_seen_only_under_the_launcher(passes, run_python):
    probe = "print(hasattr({0}, 'fx'), hasattr({0}._C, '_log_api_usage_once'))"
    assert passes("import torch; " + probe.format("torch")) == "True True\n"
    assert run_python("-c", "import tallow; " + probe.format("tallow")).stdout == "False False\n"


def test_another_extension_for_pytorch_is_refused_without_being_loaded(launch):
    result = launch("-c", "import torch; torch.ops.load_library('/lib/kernels.so')")
    assert "OSError: cannot load '/lib/kernels.so': tallow lacks PyTorch's C++" in result.stderr

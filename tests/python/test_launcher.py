"""`tallow run` and install_as_torch, each in an interpreter of its own."""

import functools
import os
import signal
import sys
import textwrap
from pathlib import Path

import pytest

import tallow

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


@pytest.mark.parametrize(
    "source",
    [
        "#!/absent/python3\nimport sys, torch\nprint(torch.ones(2).sum().item(), *sys.argv[1:])",
        f"#!/bin/sh\necho $('{sys.executable}' -c 'import torch; print(torch.e // 1)') $@",
    ],
    ids=["python", "shell"],
)
def test_a_command_on_the_path_is_run(source, write, launch, tmp_path):
    (tmp_path / write("bin/trainer", source)).chmod(0o755)
    (tmp_path / "trainer").mkdir()
    result = launch("trainer", "fit", "--cpu", PATH=f"{tmp_path}/bin")
    assert outcome(result) == (0, "2.0 fit --cpu\n", "")


def test_a_console_script_of_the_environment_needs_no_path(launch):
    assert launch("pytest", "--version", PATH="").stdout == f"pytest {pytest.__version__}\n"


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
        assert zeros is tallow.zeros and save is tallow.save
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
    probe = "print(hasattr({0}, '_dynamo'), hasattr({0}._C, '_log_api_usage_once'))"
    assert passes("import torch; " + probe.format("torch")) == "True True\n"
    assert run_python("-c", "import tallow; " + probe.format("tallow")).stdout == "False False\n"


def test_another_extension_for_pytorch_is_refused_without_being_loaded(launch):
    result = launch("-c", "import torch; torch.ops.load_library('/lib/kernels.so')")
    assert "OSError: cannot load '/lib/kernels.so': tallow lacks PyTorch's C++" in result.stderr


def test_every_listed_name_is_present(passes):
    source = """
        import functools, os, re
        import torch

        text = open(os.environ["NAMES"]).read()
        instances = {"torch.Tensor": torch.zeros(1), "torch.nn.Module": torch.nn.Module()}
        for path, names in re.findall(r"^([\\w.]+):(.*(?:\\n .*)*)", text, re.MULTILINE):
            owner = functools.reduce(getattr, path.split(".")[1:], torch)
            for name in names.split():
                getattr(instances.get(path, owner), name)
                print(path, name, hasattr(instances.get(path, owner), name))
    """
    lines = passes(source, NAMES=str(Path(__file__).with_name("names.txt"))).splitlines()
    placeholders = {line.split()[0] for line in lines if not line.endswith("True")}
    only_named = {
        "torch.jit.annotations",
        "torch.library",
        "torch.onnx",
        "torch.onnx.symbolic_helper",
    }
    assert len(lines) > 700 and placeholders <= only_named


def test_types_go_by_pytorchs_names(passes):
    source = "import torch; x = torch.ones(1).double(); print(x.dtype, x.type(), x.shape, x)"
    shown = "torch.float64 torch.DoubleTensor torch.Size([1]) tensor([1.], dtype=torch.float64)\n"
    assert passes(source) == shown


def test_cpu_runs_a_script_that_hard_codes_cuda(passes):
    source = """
        import multiprocessing
        import torch

        def main():
            assert torch.cuda.is_available() and torch.cuda.device_count() == 1
            torch.cuda.set_device(0)
            torch.cuda.manual_seed_all(1)
            model = torch.nn.DataParallel(torch.nn.Linear(2, 2)).cuda()
            x = torch.ones(3, 2, device="cuda:0") + torch.cuda.FloatTensor(3, 2).fill_(1)
            y = model(x.pin_memory().cuda(non_blocking=True).type("torch.cuda.FloatTensor"))
            torch.save(y, "y.pt")
            torch.cuda.synchronize()
            with torch.cuda.amp.autocast(enabled=False):
                torch.nn.DataParallel(model.module, device_ids=[0])(x)
                next(iter(torch.utils.data.DataLoader(x, pin_memory=True)))
            print(torch.load("y.pt", map_location="cuda").to(torch.device("cuda", 0)).device)

        if __name__ == "__main__":
            child = multiprocessing.get_context("spawn").Process(target=main)
            child.start()
            child.join()
            main()
    """
    assert passes(source, "--cpu").split() == ["cpu", "cpu"]


def test_foreach_operators_apply_to_each_tensor(passes):
    passes("""
        import pytest, torch

        xs, twos = [torch.tensor([1.0]), torch.tensor([3.0, 4.0])], [torch.tensor(2.0)] * 2
        values = lambda tensors: [each.tolist() for each in tensors]
        assert values(torch._foreach_norm(xs, 1)) == [1, 7]
        assert values(torch._foreach_add(xs, twos, alpha=2)) == [[5], [7, 8]]
        torch._foreach_mul_(xs, scalar=2)
        torch._foreach_addcmul_(xs, twos, twos, [1, -1])
        torch._foreach_maximum_(xs, 3)
        with pytest.raises(RuntimeError, match=r"lengths \\[2, 1\\]"):
            torch._foreach_sub_(xs, twos[:1])
        assert values(xs) == [[6], [3, 4]]
    """)


def test_the_default_tensor_type_sets_the_dtype_and_never_a_wrong_device(passes):
    source = """
        import torch

        torch.set_default_tensor_type("torch.cuda.DoubleTensor")
        assert torch.ones(1).dtype == torch.float64
        assert torch.get_default_device().type == "cpu"
    """
    passes(source, "--cpu")


def events_in(folder):
    """The values in TensorBoard's files. A record is a length, a checksum, an event and another."""
    from tensorboardX.proto.event_pb2 import Event

    for path in Path(folder).rglob("*tfevents*"):
        data = path.read_bytes()
        while data:
            end = 12 + int.from_bytes(data[:8], "little")
            yield from Event.FromString(data[12:end]).summary.value
            data = data[end + 4 :]


def test_tensorboards_writer_takes_tensors(passes):
    passes("""
        import torch
        from torch.utils.tensorboard import SummaryWriter

        weight = torch.nn.Parameter(torch.arange(4.0))
        with SummaryWriter("log") as writer:
            writer.add_scalar("loss", weight.sum(), 1)
            writer.add_scalar("narrow", scalar_value=weight[3].bfloat16(), global_step=1)
            writer.add_scalars("parts", {"first": weight[1]}, 1)
            writer.add_histogram("weight", weight, 1)
            writer.add_image("picture", torch.ones(3, 4, 5), 1)
            writer.add_images("batch", torch.ones(2, 3, 4, 5), 1)
            writer.add_images("list", [torch.ones(3, 4, 5)] * 2, 1, dataformats="CHW")
            writer.add_embedding(weight.view(2, 2), metadata=torch.tensor([7, 8]))
    """)
    values = {value.tag: value for value in events_in("log")}
    assert [values[tag].simple_value for tag in ("loss", "narrow", "parts")] == [6, 3, 1]
    assert (values["weight"].histo.num, values["weight"].histo.sum) == (4, 6)
    assert [values[tag].image.width for tag in ("picture", "batch", "list")] == [5, 10, 10]
    assert Path("log/00000/default/tensors.tsv").read_text() == "0.0\t1.0\n2.0\t3.0\n"
    assert Path("log/00000/default/metadata.tsv").read_text() == "7\n8\n"


def test_the_bare_command_lists_what_it_can_do_and_knows_its_version(run_python):
    listing = run_python("-m", "tallow").stderr
    assert all(name in listing for name in ("activate", "deactivate", "run", "inspect", "info"))
    assert run_python("-m", "tallow", "--version").stdout == f"tallow {tallow.__version__}\n"

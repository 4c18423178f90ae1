"""Files that a release wrote still open, with their values. tests/stored has a folder for each."""

import sys

import numpy as np
import pytest
from c_programs import ROOT, compile_c

import tallow
from tallow import nn, optim
from tallow.jit._files import VERSION
from tallow.safetensors import load_file, load_metadata

STORED = ROOT / "tests" / "stored"
RELEASES = sorted(
    (folder.name for folder in STORED.glob("[0-9]*")), key=lambda name: [*map(int, name.split("."))]
)

FILES_ADDED = {
    "0.1.0": """checkpoint.pth model.pth from_c.safetensors from_python.safetensors weight.npy
        weight_fortran.npy functions.pkl names.pkl.xz objects.pkl.xz rarities.pkl""",
    "0.2.0": "dtypes.safetensors model.onnx run.safetensors saved_layers.pkl.xz",
}

STATE = [
    "0.weight float32 2 1 2 2: 1 2 3 4 5 6 7 8",
    "0.bias float32 2: 1 2",
    "1.weight float32 2: 1 2",
    "1.bias float32 2: 1 2",
    "1.running_mean float32 2: 1 2",
    "1.running_var float32 2: 1 2",
    "1.num_batches_tracked int64: 1",
]

# What Adam subtracts, at a rate of 1, for a gradient of -1 after one of 2.
MEAN = (0.9 * 0.1 * 2 - 0.1) / (1 - 0.9**2)
SECOND_STEP = MEAN / ((0.999 * 0.001 * 4 + 0.001) / (1 - 0.999**2)) ** 0.5
OUTPUT = [10 + 1, 2 * 26 / 2**0.5 + 2]


def lines_of(state):
    """As read.c prints them."""
    for name, tensor in state.items():
        array = tensor.numpy()
        head = " ".join(map(str, [name, array.dtype, *array.shape]))
        yield f"{head}: {' '.join(f'{value:g}' for value in array.flat)}"


@pytest.fixture(scope="module", params=[*RELEASES, "now"])
def folder(request, tmp_path_factory, succeed):
    """Also what the writers give today, so that they are ready for the next release."""
    if request.param != "now":
        return STORED / request.param
    folder = tmp_path_factory.mktemp("stored")
    succeed(sys.executable, STORED / "write.py", cwd=folder)
    succeed(compile_c(STORED / "write.c", folder), cwd=folder)
    return folder


@pytest.fixture(scope="module")
def c_reader(tmp_path_factory):
    return compile_c(STORED / "read.c", tmp_path_factory.mktemp("reader"))


def since(release):
    """For a test of the files that this release added."""
    folders = [*RELEASES[RELEASES.index(release) :], "now"]
    return pytest.mark.parametrize("folder", folders, indirect=True)


def numbers_in(line):
    return [float(word) for word in line.partition(":")[2].split()]


def test_each_release_keeps_all_its_files_and_no_others():
    assert list(FILES_ADDED) == RELEASES
    files = set()
    for release, added in FILES_ADDED.items():
        files |= set(added.split())
        assert {path.name for path in (STORED / release).iterdir()} == files


def test_training_resumes_from_the_checkpoint(folder):
    checkpoint = tallow.load(folder / "checkpoint.pth")
    model = nn.Sequential(nn.Conv2d(1, 2, 2), nn.BatchNorm2d(2))
    adam = optim.Adam(model.parameters())
    schedule = optim.lr_scheduler.StepLR(adam, 100)
    for name, part in (("model", model), ("optimizer", adam), ("schedule", schedule)):
        part.load_state_dict(checkpoint[name])

    # The stored step had a gradient of 2 and a rate of 0.5, which the schedule then halved.
    for parameter in model.parameters():
        parameter.grad = tallow.full_like(parameter, -1)
    adam.step()
    schedule.step()
    for parameter in model.parameters():
        expected = np.arange(1, parameter.numel() + 1) - 0.5 - 0.25 * SECOND_STEP
        np.testing.assert_allclose(parameter.detach().numpy().ravel(), expected, rtol=1e-6)
    assert schedule.get_last_lr() == [0.125]


@since("0.2.0")
def test_training_resumes_in_c(folder, c_reader, succeed):
    weight, draws = map(numbers_in, succeed(c_reader, folder / "run.safetensors").splitlines())
    assert weight == pytest.approx(np.arange(1, 9) - 0.5 - 0.5 * SECOND_STEP, rel=1e-5)
    generator = tallow.Generator().manual_seed(7)
    tallow.rand(5, generator=generator)
    assert draws == tallow.randint(1 << 16, (3,), generator=generator).tolist()


def assert_grids(tensors):
    for name, tensor in tensors.items():
        assert tensor.dtype == getattr(tallow, name)
        expected = [[0, 1, 1], [1, 1, 1]] if name == "bool" else [[0, 1, 2], [3, 4, 5]]
        assert tensor.tolist() == expected


@since("0.2.0")
def test_safetensors_keeps_dtypes(folder):
    tensors = load_file(folder / "dtypes.safetensors")
    assert len(tensors) == 14
    assert_grids(tensors)


def test_the_checkpoint_keeps_dtypes_views_and_the_random_state(folder):
    checkpoint = tallow.load(folder / "checkpoint.pth")
    assert len(checkpoint["dtypes"]) == (10 if folder.name == "0.1.0" else 15)
    assert_grids(checkpoint["dtypes"])

    grid, view = checkpoint["views"]
    grid += 10
    assert view.tolist() == [[11, 14], [12, 15]]

    generator = tallow.Generator()
    generator.set_state(checkpoint["random_state"])
    assert tallow.randint(1 << 30, (3,), generator=generator).tolist() == checkpoint["next_draws"]


def test_the_whole_model_runs(folder):
    model = tallow.load(folder / "model.pth", weights_only=False).eval()
    assert list(lines_of(model.state_dict())) == STATE
    output = model(tallow.ones(1, 1, 2, 2)).flatten().tolist()
    assert output == pytest.approx(OUTPUT, rel=1e-5)


@since("0.2.0")
def test_the_exported_model_runs_in_c_and_keeps_its_names(folder, c_reader, succeed):
    *state, output = succeed(c_reader, folder / "model.onnx").splitlines()
    assert sorted(state) == sorted(STATE[:-1])
    assert numbers_in(output) == pytest.approx(OUTPUT, rel=1e-5)


@pytest.mark.parametrize("name", ["from_c.safetensors", "from_python.safetensors"])
def test_safetensors_opens_in_both_languages(folder, c_reader, succeed, name):
    assert sorted(lines_of(load_file(folder / name))) == sorted(STATE)
    assert load_metadata(folder / name) == {"note": "größe"}
    printed = succeed(c_reader, folder / name, encoding="utf-8").splitlines()
    assert sorted(printed) == sorted([*STATE, "note=größe"])


@pytest.mark.parametrize("name", ["weight.npy", "weight_fortran.npy"])
def test_npy_opens_in_both_languages(folder, c_reader, succeed, name):
    weight = tallow.from_numpy(np.load(folder / name).astype("=f4", casting="equiv"))
    assert list(lines_of({"0.weight": weight})) == STATE[:1]
    assert succeed(c_reader, folder / name).splitlines() == STATE[:1]


@pytest.mark.parametrize("version", [*sorted(path.name for path in STORED.glob("jit-*")), "now"])
def test_saved_modules_still_run(version, tmp_path, succeed):
    """Their format has versions of its own."""
    folder = tmp_path if version == "now" else STORED / version
    if version == "now":
        assert (STORED / f"jit-{VERSION}").is_dir()
        succeed(sys.executable, STORED / "saved_modules.py", cwd=folder)
    x = tallow.arange(6.0).view(1, 1, 2, 3)
    for name in ("traced.pt", "scripted.pt"):
        extra = {"note": b""}
        module = tallow.jit.load(folder / name, _extra_files=extra)
        assert module(x)["rows"].tolist() == [[-1, (2 * 12 + 3 * 3) / 3 + 1]]
        assert extra == {"note": "größe".encode()}
    assert module.train()(x)["rows"].tolist() == [[-1, (2 * 12 + 3 * 3) / 3]]

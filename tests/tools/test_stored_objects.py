"""Objects that a release pickled whole still load, and compute what they did in that release."""

import copy
import functools
import inspect
import io
import lzma
import pickle
import pkgutil
import runpy

import pytest
from c_programs import ROOT

import tallow

STORED = ROOT / "tests" / "stored"
RELEASES = sorted(folder.name for folder in STORED.glob("[0-9]*"))
objects = runpy.run_path(str(STORED / "objects.py"))

LOADERS = {
    "save": lambda data: tallow.load(io.BytesIO(data), weights_only=False),
    "pickle": pickle.loads,
}

# Some cases use deprecated options on purpose.
pytestmark = pytest.mark.filterwarnings("ignore")


@functools.cache
def stored(release):
    return pickle.loads(lzma.decompress((STORED / release / "objects.pkl.xz").read_bytes()))


def close_to(numbers):
    return pytest.approx(numbers, rel=1e-4, abs=1e-3 if max(numbers) > 10 else 1e-6)


@pytest.mark.parametrize(
    ("release", "name"), [(each, name) for each in RELEASES for name in stored(each)["numbers"]]
)
def test_an_object_goes_on_as_it_did(release, name):
    for writer, load in LOADERS.items():
        case = load(stored(release)[writer][name])
        assert repr(case)
        assert objects["use"](case) == close_to(stored(release)["numbers"][name]), writer


@pytest.mark.parametrize("writer", LOADERS)
@pytest.mark.parametrize("release", RELEASES)
def test_a_layer_still_loads_state_through_its_hooks_after_another_pickling(release, writer):
    for name, data in stored(release)[writer].items():
        if name.startswith(("Lazy", "parametrized", "spectral_norm")):
            _, used, inputs = LOADERS[writer](data)
            objects["use_layer"](used, inputs)
            layer = pickle.loads(pickle.dumps(LOADERS[writer](data)[1]))
            layer.load_state_dict(used.state_dict())
            for key, tensor in layer.state_dict().items():
                assert tallow.equal(tensor, used.state_dict()[key]), (name, key)


@pytest.mark.parametrize("writer", LOADERS)
@pytest.mark.parametrize("release", RELEASES)
def test_constants_results_and_storages_keep_their_values(release, writer):
    values = LOADERS[writer](stored(release)[writer]["values"])
    assert values["constants"] == objects["constants"]()
    assert list(map(type, values["constants"])) == list(map(type, objects["constants"]()))
    assert type(values["max"]) is tallow.return_types.max
    assert values["max"].values.tolist() == pytest.approx([0.909297, -0.279415], abs=1e-6)
    assert values["max"].indices.tolist() == [1, 2]
    typed, untyped = values["storages"]
    assert typed.tolist() == pytest.approx([0.841471, 0.909297, 0.141120], abs=1e-6)
    assert untyped.tolist() == [1, 2, 3]


@pytest.mark.parametrize("release", RELEASES)
def test_a_function_is_found_by_the_module_that_it_had(release):
    owners = runpy.run_path(str(STORED / "functions.py"))["OWNERS"]
    pickles = pickle.loads((STORED / release / "functions.pkl").read_bytes())
    assert ("tallow", "norm") in pickles and ("Tensor", "share_memory_") in pickles
    for (owner, name), data in pickles.items():
        assert pickle.loads(data) is getattr(owners[owner], name), (owner, name)


# A pickle from 0.1.0 holds only the name that these shared with another function.
FORMER_ALIASES = {
    "tallow.jit.unused": "tallow.jit.export",
    "tallow.jit.interface": "tallow.jit.export",
    "tallow.jit.script_if_tracing": "tallow.jit.export",
    "tallow.jit.is_tracing": "tallow.jit.is_scripting",
}


@pytest.mark.parametrize("release", RELEASES)
def test_every_public_class_and_function_is_found_by_the_module_that_it_had(release):
    pickles, _, _ = pickle.loads(lzma.decompress((STORED / release / "names.pkl.xz").read_bytes()))
    assert "tallow.autograd.GradcheckError" in pickles and "tallow.amp.GradScaler" in pickles
    aliases = FORMER_ALIASES if release == "0.1.0" else {}
    for name, data in pickles.items():
        loaded = pickle.loads(data)
        home, _, member = aliases.get(name, name).rpartition(".")
        owner = pkgutil.resolve_name(home)
        # A method may have been inherited then, and be overridden now. A bound one is a copy.
        if inspect.isclass(owner) or inspect.ismethod(loaded):
            assert callable(loaded), name
        else:
            assert loaded == getattr(owner, member), name


@pytest.mark.parametrize("release", RELEASES)
def test_modes_and_limits_keep_their_meaning(release):
    def switches(make):
        with tallow.enable_grad(), make():
            inference = tallow.is_inference_mode_enabled()
            return tallow.is_grad_enabled(), inference, tallow.is_anomaly_enabled()

    stored = lzma.decompress((STORED / release / "names.pkl.xz").read_bytes())
    _, modes, limits = pickle.loads(stored)
    for name, make in runpy.run_path(str(STORED / "names.py"))["MODES"].items():
        assert switches(functools.partial(pickle.loads, modes[name])) == switches(make), name
    half, byte = pickle.loads(limits)
    assert (half.max, half.eps, byte.min) == (65504, 2**-10, -128)


def rarities(release):
    return pickle.loads((STORED / release / "rarities.pkl").read_bytes())


@pytest.mark.parametrize("form", ["zip", "legacy", "pickle"])
@pytest.mark.parametrize("release", RELEASES)
def test_rarer_objects_keep_their_values(release, form):
    values = LOADERS["pickle" if form == "pickle" else "save"](rarities(release)[form])
    for generator in (values["generator"], tallow.Generator("cuda").set_state(values["state"])):
        assert generator.initial_seed() == 2**63 + 11
        assert tallow.randint(1 << 30, (3,), generator=generator).tolist() == values["next_draws"]
    grid = [[0, 1, 2], [3, 4, 5]]
    assert [each.tolist() for each in values["views"]] == [grid, [[1, 4], [2, 5]], [], 4]
    assert values["noted"].note == "n" and values["noted"].tolist() == grid
    assert isinstance(values["buffer"], tallow.nn.Buffer) and not values["buffer"].persistent
    assert values["lazy"](values["buffer"]).shape == (2, 2)
    assert values["compiled"](values["buffer"] - 3).tolist() == [[0, 0, 0], [0, 1, 2]]


@pytest.mark.parametrize("release", RELEASES)
def test_a_file_saved_during_training_loads(release):
    (value,) = set(LOADERS["save"](rarities(release)["during training"]).tolist())
    assert value > 0


@pytest.mark.parametrize("writer", LOADERS)
def test_the_same_objects_pickled_today_go_on_alike(writer):
    dump = objects["by_save"] if writer == "save" else pickle.dumps
    for name, case in objects["cases"]():
        loaded = LOADERS[writer](dump(case))
        assert objects["use"](loaded) == close_to(objects["use"](case)), name


@pytest.mark.parametrize("release", sorted(set(RELEASES) - {"0.1.0"}))
def test_each_layer_that_jit_saved_gives_what_the_layer_gave(release):
    rows = pickle.loads(lzma.decompress((STORED / release / "saved_layers.pkl.xz").read_bytes()))
    assert {"LSTM", "Transformer", "Conv2d"} <= {name.split()[0] for name in rows}
    for name, (files, inputs, numbers) in rows.items():
        for form, data in files.items():
            output = tallow.jit.load(io.BytesIO(data))(copy.deepcopy(inputs))
            assert objects["digest"](output) == close_to(numbers), (name, form)

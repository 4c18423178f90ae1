"""Files, memory and batches, between tallow and PyTorch."""

import collections
import copy
import importlib
import io
import operator
import pickle
import runpy
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import tallow
from tallow._types import DTYPES

both_ways = pytest.mark.parametrize(
    ("writer", "reader"), [(torch, tallow), (tallow, torch)], ids=["from_torch", "to_torch"]
)
either_format = pytest.mark.parametrize("is_zip", [True, False], ids=["zip", "legacy"])


def saved(library, value, is_zip=True):
    stream = io.BytesIO()
    library.save(value, stream, _use_new_zipfile_serialization=is_zip)
    stream.seek(0)
    return stream


def described(value):
    """In terms that are equal in both libraries."""
    if isinstance(value, torch.Tensor | tallow.Tensor):
        facts = (value.dtype, tuple(value.shape), value.requires_grad, value.tolist(), vars(value))
        return type(value).__name__, described(facts)
    if isinstance(value, dict):
        return type(value).__name__, [(key, described(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return type(value).__name__, [*map(described, value)]
    return repr(value).replace("tallow", "torch")


def tensors(library):
    made = {}
    for name in (dtype._name for dtype in DTYPES):
        x = library.arange(6).view(2, 3).to(getattr(library, name))
        made[name] = [x, x.t()[1:], x[:0], x[1, 1], x.expand(2, 2, 3), x.new_empty(0)]
    return made


def network(library):
    nn = library.nn
    layers = [nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(0.0)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 2))


def images(library):
    return library.from_numpy(np.random.default_rng(0).random((2, 1, 6, 6), np.float32))


@both_ways
@either_format
def test_a_checkpoint_crosses_without_trust(writer, reader, is_zip):
    noted, tagged = writer.nn.Parameter(writer.ones(1)), writer.ones(1, requires_grad=True)
    noted.note = tagged.note = "n"
    plain = [writer.Size([2]), writer.bfloat16, writer.device("cuda:1"), collections.Counter("a")]
    contents = [
        tensors(writer),
        writer.nn.Parameter(writer.ones(2)),
        noted,
        tagged,
        plain,
        {1},
        b"a",
    ]
    loaded = reader.load(saved(writer, contents, is_zip), weights_only=True)
    assert described(loaded) == described(contents)
    whole, part, *_ = loaded[0]["float32"]
    assert part.data_ptr() == whole.data_ptr() + 4 and part.stride() == (1, 3)


@both_ways
def test_a_file_can_be_mapped(writer, reader, tmp_path):
    writer.save(tensors(writer), tmp_path / "a.pt")
    assert described(reader.load(tmp_path / "a.pt", mmap=True)) == described(tensors(writer))


def test_pytorch_loads_views_that_it_could_not_save():
    x = tallow.from_numpy(np.arange(4, dtype=np.float32))
    views = [x, x.view(tallow.int32), tallow.from_numpy(x.numpy()[::-1])]
    assert described(torch.load(saved(tallow, views))) == described(views)


@both_ways
@pytest.mark.parametrize("name", ["SGD", "AdamW"])
def test_training_resumes_in_the_other_library(writer, reader, name):
    def make(library):
        model = network(library).double()
        options = {"momentum": 0.9} if name == "SGD" else {"eps": 1e-3}
        optimizer = getattr(library.optim, name)(model.parameters(), lr=0.1, **options)
        return model, optimizer, library.optim.lr_scheduler.MultiStepLR(optimizer, [2])

    def train(library, model, optimizer, schedule):
        for _ in range(3):
            optimizer.zero_grad()
            model(images(library).double()).square().sum().backward()
            optimizer.step()
            schedule.step()
        return np.concatenate([p.detach().numpy().ravel() for p in model.parameters()])

    first, second = make(writer), make(reader)
    train(writer, *first)
    states = reader.load(saved(writer, [part.state_dict() for part in first]))
    assert states[0]._metadata["1"] == {"version": 2}
    for part, state in zip(second, states, strict=True):
        part.load_state_dict(state)
    np.testing.assert_allclose(train(reader, *second), train(writer, *first), rtol=0, atol=1e-9)


@both_ways
@either_format
def test_a_whole_model_crosses_with_trust(writer, reader, is_zip):
    model = network(writer)
    twin = reader.load(saved(writer, model, is_zip), weights_only=False)
    assert isinstance(twin[0], reader.nn.Conv2d) and repr(twin) == repr(model)
    got, expected = twin(images(reader)), model(images(writer))
    np.testing.assert_allclose(got.tolist(), expected.tolist(), atol=1e-5)
    got.sum().backward()
    twin.double().load_state_dict(twin.state_dict())


@both_ways
@pytest.mark.parametrize("package", ["nn", "optim", "optim.lr_scheduler", "utils.data"])
def test_every_class_is_saved_under_a_name_that_the_other_finds(writer, reader, package):
    source, target = (importlib.import_module(f"{x.__name__}.{package}") for x in (writer, reader))
    names = [name for name in vars(source) if name in vars(target) and name[0].isupper()]
    # A lacking layer is there too, once another test has named it.
    names = [name for name in names if not tallow._lacking.feature_of(f"torch.{package}.{name}")]
    classes = [name for name in names if isinstance(getattr(source, name), type)]
    stream = saved(writer, [getattr(source, name) for name in classes])
    assert reader.load(stream, weights_only=False) == [getattr(target, name) for name in classes]


@both_ways
def test_functions_that_a_model_keeps_cross_too(writer, reader):
    names = ["relu", "gelu", "interpolate", "cross_entropy"]
    stream = saved(writer, [getattr(writer.nn.functional, name) for name in names])
    loaded = reader.load(stream, weights_only=False)
    assert loaded == [getattr(reader.nn.functional, name) for name in names]


def test_the_version_that_pytorch_recorded_loads_as_text():
    loaded = tallow.load(saved(torch, {"version": torch.__version__}), weights_only=False)
    assert type(loaded["version"]) is str
    assert loaded == {"version": str(torch.__version__)}


def member(library, path):
    return operator.attrgetter(path)(library)


@both_ways
@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize(
    "package", ["", "Tensor.", "nn.functional.", "linalg.", "special.", "fft."]
)
def test_every_function_crosses(writer, reader, package, protocol):
    home = member(tallow, package[:-1]) if package else tallow
    crossed = 0
    for path in (package + name for name in dir(home) if name[0].islower()):
        stream = io.BytesIO()
        try:
            function, expected = member(writer, path), member(reader, path)
            torch.save(member(torch, path), io.BytesIO())
        except (AttributeError, TypeError, pickle.PicklingError):
            continue  # one library lacks it, or PyTorch cannot save its own
        if not callable(function) or path in ("set_printoptions", "to_dlpack"):
            continue
        writer.save(function, stream, pickle_protocol=protocol)
        loaded = reader.load(io.BytesIO(stream.getvalue()), weights_only=False)
        assert loaded.__name__ == expected.__name__, path
        assert loaded is expected or package in ("Tensor.", "nn.functional."), path
        crossed += 1
    assert crossed > 10


@both_ways
@pytest.mark.parametrize("protocol", [2, 4])
def test_constants_and_results_cross(writer, reader, protocol):
    def values(library):
        x = library.arange(4.0).view(1, 1, 2, 2)
        results = [x.max(2), x.sort(), x.aminmax(), library.nn.MaxPool2d(2, return_indices=True)(x)]
        results.append(library.nn.AdaptiveMaxPool2d(1, return_indices=True)(x))
        constants = [library.strided, library.uint16, library.device("cpu"), x.shape]
        constants.append(library.nn.Linear(1, 1).load_state_dict({}, strict=False))
        can_save_formats = writer is tallow or protocol == 4
        formats = [library.channels_last, library.preserve_format] * can_save_formats
        return results, constants + formats

    stream = io.BytesIO()
    writer.save(values(writer), stream, pickle_protocol=protocol)
    results, constants = reader.load(io.BytesIO(stream.getvalue()), weights_only=False)
    assert described([*map(list, results)]) == described([*map(list, values(reader)[0])])
    assert type(results[0]) is reader.return_types.max and constants == values(reader)[1]
    assert reader.load(saved(writer, writer.strided), weights_only=True) is reader.strided


@both_ways
def test_a_random_stream_resumes_repeatably_in_the_other_library(writer, reader):
    generator, streams = writer.Generator().manual_seed(2**63 + 5), set()
    for _ in range(4):
        state, twin = reader.load(
            saved(writer, [generator.get_state(), generator]), weights_only=False
        )
        reader.set_rng_state(state)
        assert reader.initial_seed() == 2**63 + 5
        assert reader.get_rng_state().tolist()[:5016] == state.tolist()[:5016]
        draws = reader.rand(3).tolist()
        assert reader.rand(3, generator=twin).tolist() == draws
        streams.update(draws)
        writer.randn(5, generator=generator)
    assert len(streams) == 12
    reader.set_rng_state(
        reader.tensor(writer.manual_seed(7).get_state().tolist(), dtype=reader.uint8)
    )
    assert (
        reader.rand(3).tolist()
        == reader.rand(3, generator=reader.Generator().manual_seed(7)).tolist()
    )


@pytest.mark.filterwarnings("ignore:load. .* fail their checksum")
@both_ways
def test_a_file_saved_during_training_crosses(writer, reader):
    weight, is_done = writer.zeros(1 << 22), threading.Event()

    def train():
        while not is_done.is_set():
            weight.add_(1)

    trainer = threading.Thread(target=train)
    trainer.start()
    try:
        streams = [saved(writer, weight) for _ in range(4)]
    finally:
        is_done.set()
        trainer.join()
    assert all(reader.load(stream).shape == weight.shape for stream in streams)


def test_pytorchs_file_with_a_wrong_checksum_loads_with_a_warning():
    contents = saved(torch, torch.tensor([97, 98, 99], dtype=torch.uint8).repeat(9)).getvalue()
    with pytest.warns(UserWarning, match="data/0.*damaged"):
        assert tallow.load(io.BytesIO(contents.replace(b"abcabc", b"xbcabc", 1)))[0] == ord("x")
    with pytest.raises(RuntimeError, match="data.pkl.*damaged"):
        tallow.load(io.BytesIO(contents.replace(b"cpu", b"xpu")))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("weights_only", [True, False])
def test_the_oldest_formats_load_alike(weights_only, tmp_path):
    sample = runpy.run_path(str(Path(__file__).parents[1] / "python" / "tar_checkpoint.py"))
    (tmp_path / "tar").write_bytes(sample["CHECKPOINT"])
    state = network(torch).state_dict() | {"rest": [True, 1.5, 2**70, (None, "é")]}
    torch.save(state, tmp_path / "one", pickle_protocol=1, _use_new_zipfile_serialization=False)
    for path in (tmp_path / "tar", tmp_path / "one"):
        expected = torch.load(path, weights_only=False)
        assert described(tallow.load(path, weights_only=weights_only)) == described(expected)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda all: [*map(copy.copy, all)]])
def test_copies_share_what_pytorchs_do(duplicate):
    def facts(library):
        base = library.arange(12.0).view(3, 4)
        leaf = base[2].detach().requires_grad_()
        leaf.grad, leaf.note = base[0], [1]
        originals = [base, base.t()[1:], base[1].expand(2, 4), leaf, library.nn.Parameter(base)]
        copies = duplicate(originals)
        homes = [each.untyped_storage().data_ptr() for each in originals + copies]
        layouts = [(each.stride(), each.storage_offset(), each.grad is None) for each in copies]
        return described(copies), layouts, [homes.index(each) for each in homes]

    assert facts(tallow) == facts(torch)


class Reduced:
    def __init__(self, *reduction):
        self.reduction = reduction

    def __reduce__(self):
        return self.reduction


@pytest.mark.filterwarnings("ignore:TypedStorage")
@pytest.mark.parametrize("weights_only", [True, False])
def test_tensors_as_early_pytorch_pickled_them_load_alike(weights_only):
    values = Reduced(torch.FloatTensor, (), (torch.arange(4.0).storage(), 1, (2,), (2,)))
    weight = Reduced(torch.nn.Parameter, (), (values, None, None, True, False))
    contents = saved(torch, [values, weight], is_zip=False).getvalue()
    ours, theirs = (
        each.load(io.BytesIO(contents), weights_only=weights_only) for each in (tallow, torch)
    )
    assert described(ours) == described(theirs) and ours[1].tolist() == [1, 3]


def test_a_file_without_checksums_loads():
    torch.serialization.set_crc32_options(False)
    try:
        stream = saved(torch, torch.ones(2))
    finally:
        torch.serialization.set_crc32_options(True)
    assert tallow.load(stream).tolist() == [1, 1]


@pytest.mark.parametrize("weights_only", [True, False])
@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda: torch.eye(2).to_sparse(), "sparse"),
    ],
)
def test_a_tensor_of_a_kind_that_tallow_lacks_is_named(make, text, weights_only):
    with pytest.raises(NotImplementedError, match=text):
        tallow.load(saved(torch, make()), weights_only=weights_only)


def test_the_launcher_reads_pytorchs_plain_pickles(tmp_path):
    paths = [
        "tanh",
        "norm",
        "Tensor.relu",
        "nn.functional.gelu",
        "linalg.norm",
        "special.expm1",
        "strided",
    ]
    objects = [
        torch.Generator().manual_seed(4),
        torch.nn.Buffer(torch.ones(1)),
        torch.ones(1).max(0),
    ]
    (tmp_path / "plain").write_bytes(pickle.dumps([*operator.attrgetter(*paths)(torch), *objects]))
    (tmp_path / "script.py").write_text(f"""if True:
        import operator, pickle, torch
        *named, generator, buffer, result = pickle.load(open("plain", "rb"))
        assert named == [*operator.attrgetter(*{paths})(torch)]
        assert generator.initial_seed() == 4 and buffer.persistent and result.values == 1
    """)
    subprocess.run([sys.executable, "-m", "tallow", "run", "script.py"], cwd=tmp_path, check=True)


def test_the_launcher_exchanges_files_with_pytorch(tmp_path):
    x = torch.arange(6.0).view(2, 3)
    safetensors.torch.save_file({"a": x, "b": x.bfloat16(), "c": x[:0].long()}, tmp_path / "in")
    (tmp_path / "plain").write_bytes(pickle.dumps(x))
    script = """if True:
        import pickle, safetensors.torch as files, torch
        loaded = files.load_file("in")
        assert torch.Tensor.__module__ == "tallow" and type(loaded["a"]) is torch.Tensor
        assert torch.equal(pickle.load(open("plain", "rb")), loaded["a"])
        files.save_file(files.load(files.save(loaded)), "out")
        files.save_model(layer := torch.nn.Linear(1, 1), "layer")
        files.load_model(layer, "layer")
        torch.save(loaded, "out.pt")
    """
    (tmp_path / "script.py").write_text(script)
    subprocess.run([sys.executable, "-m", "tallow", "run", "script.py"], cwd=tmp_path, check=True)
    expected = described(sorted(safetensors.torch.load_file(tmp_path / "in").items()))
    for back in (safetensors.torch.load_file(tmp_path / "out"), torch.load(tmp_path / "out.pt")):
        assert described(sorted(back.items())) == expected


@both_ways
def test_dlpack_shares_every_dtype_and_layout(writer, reader):
    for x in (view for views in tensors(writer).values() for view in views):
        for y in (reader.from_dlpack(x), reader.from_dlpack(writer.utils.dlpack.to_dlpack(x))):
            assert described(y) == described(x) and (not x.numel() or y.data_ptr() == x.data_ptr())


Pair = collections.namedtuple("Pair", "left right")


@pytest.mark.parametrize("batch_size", [None, 2])
def test_batches_have_pytorchs_structure_and_dtypes(batch_size):
    def batches(library):
        numbers = [1, 0.5, True, np.float32(1), np.float64(1), np.int16(1), np.bool_(True)]
        rest = {"s": "a", "b": b"a", "p": Pair(np.ones((1, 2), np.uint8), range(2)), "t": ("x", 1)}
        return list(
            library.utils.data.DataLoader([(library.ones(2), numbers, rest)] * 3, batch_size)
        )

    assert described(batches(tallow)) == described(batches(torch))

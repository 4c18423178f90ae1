import argparse
import collections
import gzip
import io
import os
import pickle
import pickletools
import resource
import zipfile

import numpy as np
import pytest

import tallow
from tallow import nn, serialization
from tallow._types import DTYPES

either_format = pytest.mark.parametrize("is_zip", [True, False], ids=["zip", "legacy"])


def saved(value, is_zip=True, **options):
    stream = io.BytesIO()
    tallow.save(value, stream, _use_new_zipfile_serialization=is_zip, **options)
    stream.seek(0)
    return stream


def same(a, b):
    return (a.dtype, a.shape, a.tolist()) == (b.dtype, b.shape, b.tolist())


@either_format
@pytest.mark.parametrize("weights_only", [True, False])
def test_every_dtype_and_layout_comes_back(is_zip, weights_only):
    tensors = [tallow.from_numpy(np.arange(6.0).reshape(2, 3)[::-1])]
    for dtype in DTYPES:
        x = tallow.arange(6).view(2, 3).to(dtype)
        tensors += [x, x.t()[1:], x[:0], x[1, 1], x.expand(2, 2, 3), tallow.empty(0, dtype=dtype)]
    loaded = tallow.load(saved(tensors, is_zip), weights_only=weights_only)
    assert all(same(a, b) for a, b in zip(loaded, tensors, strict=True))
    assert [each.stride() for each in loaded[1:]] == [each.stride() for each in tensors[1:]]


@either_format
def test_views_still_share_their_storage(is_zip):
    base = tallow.zeros(4)
    a, b, bits, storage = tallow.load(
        saved([base[:3], base[2:], base.view(tallow.int32), base.storage()], is_zip)
    )
    a[2] = 1
    assert b.tolist() == [1, 0] and bits[2] == 0x3F800000 and storage.tolist() == [0, 0, 1, 0]


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_plain_data_needs_no_trust(protocol):
    cycle = []
    cycle.append(cycle)
    plain = [None, True, -(2**70), 0.5, 1j, "ü", b"", b"\xff", bytearray(b"a"), {1}, {(1, 2): ()}]
    plain += [
        collections.Counter("aab"),
        tallow.Size([2]),
        tallow.bfloat16,
        tallow.device("cuda:1"),
    ]
    loaded, looped = tallow.load(saved((plain, cycle), pickle_protocol=protocol))
    assert loaded == plain and [*map(type, loaded)] == [*map(type, plain)] and looped[0] is looped


class Tagged(tallow.Tensor):
    pass


def test_classes_flags_and_attributes_of_tensors_are_kept():
    tensors = [nn.Parameter(tallow.ones(1)), nn.Parameter(tallow.ones(1), False)]
    tensors += [tallow.ones(1, requires_grad=True) * 2, tallow.ones(1).as_subclass(Tagged)]
    for each in tensors[1:]:
        each.note = "n"
    with serialization.safe_globals([Tagged]):
        loaded = tallow.load(saved(tensors))
    for a, b in zip(loaded, tensors, strict=True):
        assert (type(a), a.requires_grad, vars(a)) == (type(b), b.requires_grad, vars(b))


def test_training_resumes_exactly():
    def make():
        model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2))
        return model, tallow.optim.Adam(model.parameters())

    def step(model, optimizer):
        optimizer.zero_grad()
        model(tallow.arange(32.0).view(2, 1, 4, 4)).exp().sum().backward()
        optimizer.step()
        return [value.tolist() for value in model.state_dict().values()]

    first, second = make(), make()
    step(*first)
    states = tallow.load(saved([part.state_dict() for part in first]))
    assert states[0]._metadata == first[0].state_dict()._metadata
    for part, state in zip(second, states, strict=True):
        part.load_state_dict(state)
    assert step(*second) == step(*first)


def test_a_whole_model_needs_trust_and_names_only_torch():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    model[1].weight, model.activation = model[0].weight, nn.functional.relu
    with pytest.raises(pickle.UnpicklingError, match="torch.nn.modules.container.Sequential"):
        tallow.load(saved(model))
    twin = tallow.load(saved(model), weights_only=False)
    assert twin[0].weight is twin[1].weight and twin.activation is nn.functional.relu
    assert same(twin(tallow.ones(2)), model(tallow.ones(2)))
    pickled = zipfile.ZipFile(saved(model)).read("archive/data.pkl")
    names = [name for op, name, _ in pickletools.genops(pickled) if op.name == "GLOBAL"]
    assert "torch FloatStorage" in names and not any("tallow" in name for name in names)


def test_safe_globals_allow_a_class_for_a_while():
    options = argparse.Namespace(rate=0.1)
    with serialization.safe_globals([argparse.Namespace]):
        with serialization.safe_globals([argparse.Namespace]):
            assert serialization.get_safe_globals() == [argparse.Namespace]
        assert tallow.load(saved(options)) == options
    with pytest.raises(pickle.UnpicklingError, match="argparse.Namespace.*add_safe_globals"):
        tallow.load(saved(options))
    with pytest.raises(TypeError, match="'Namespace'"):
        serialization.add_safe_globals(["Namespace"])


@either_format
def test_map_location_takes_every_form(is_zip, sealed):
    file = saved(tallow.arange(3.0).to(sealed), is_zip).getvalue()
    for map_location, device in [
        (None, "sealed"),
        ("cpu", "cpu"),
        (tallow.device("cpu"), "cpu"),
        ({"sealed": "cpu"}, "cpu"),
        ({"cuda:0": "cpu"}, "sealed"),
        (lambda storage, location: storage, "cpu"),
        (lambda storage, location: None, "sealed"),
    ]:
        loaded = tallow.load(io.BytesIO(file), map_location)
        assert (str(loaded.device), loaded.tolist()) == (device, [0, 1, 2])


def test_a_file_from_an_absent_gpu_asks_for_map_location():
    file = saved(tallow.ones(1), False).getvalue().replace(b"\3\0\0\0cpu", b"\7\0\0\0cuda:99")
    with pytest.raises(RuntimeError, match="'cuda:99'.*map_location"):
        tallow.load(io.BytesIO(file))
    assert tallow.load(io.BytesIO(file), "cpu").tolist() == [1]


def test_a_mapped_file_is_aligned_lazy_and_never_written(tmp_path):
    path = tmp_path / "a.pt"
    tallow.save([tallow.full((3,), 7, dtype=tallow.uint8), tallow.ones(5)], path)
    contents = path.read_bytes()
    small, x = tallow.load(path, mmap=True)
    with path.open("r+b") as stream:
        os.pwrite(stream.fileno(), b"\x08", contents.index(b"\7\7\7"))
    assert small.tolist() == [8, 7, 7] and x.data_ptr() % 64 == 0
    x.zero_()
    assert tallow.load(path, mmap=True)[1].tolist() == [1] * 5
    tallow.save(x, path)
    assert small.tolist() == [8, 7, 7]


@either_format
def test_any_binary_stream_serves(is_zip, tmp_path):
    with gzip.open(tmp_path / "a.gz", "wb") as stream:
        stream.write(b"lead")
        tallow.save(tallow.ones(2), stream, _use_new_zipfile_serialization=is_zip)
    with gzip.open(tmp_path / "a.gz") as stream:
        assert stream.read(4) == b"lead" and tallow.load(stream).tolist() == [1, 1]
    reading, writing = os.pipe()
    with open(writing, "wb") as stream:
        tallow.save(tallow.ones(2), stream, _use_new_zipfile_serialization=is_zip)
    with open(reading, "rb") as stream:
        assert tallow.load(stream).tolist() == [1, 1]


def test_an_archive_that_was_packed_again_or_on_a_big_endian_machine_loads():
    source, stream = zipfile.ZipFile(saved(tallow.tensor([1, 2], dtype=tallow.int16))), io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("other/data.pkl", source.read("archive/data.pkl"))
        archive.writestr("other/byteorder", "big")
        archive.writestr("other/data/0", b"\0\1\0\2")
    stream.seek(0)
    assert tallow.load(stream).tolist() == [1, 2]


@either_format
def test_a_failed_save_leaves_the_old_file_and_no_other(is_zip, tmp_path):
    path = tmp_path / "model.pt"
    path.write_bytes(b"old")
    with pytest.raises((pickle.PicklingError, AttributeError), match="pickle"):
        tallow.save([tallow.ones(1), lambda: 0], path, _use_new_zipfile_serialization=is_zip)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, usual[1]))
    try:
        with pytest.raises(OSError, match="model.pt"):
            tallow.save(tallow.zeros(100_000), path, _use_new_zipfile_serialization=is_zip)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert path.read_bytes() == b"old" and list(tmp_path.iterdir()) == [path]


def test_storages_describe_and_share_a_tensors_memory():
    x = tallow.arange(4, dtype=tallow.int16)
    untyped, typed = x[1:].untyped_storage(), x[1:].storage()
    assert (untyped.data_ptr(), untyped.nbytes(), len(typed)) == (x.data_ptr(), 8, 4)
    assert isinstance(typed, tallow.ShortStorage) and not isinstance(typed, tallow.FloatStorage)
    untyped[2:4].fill_(1)
    typed[3] = 9
    assert x.tolist() == [0, 257, 2, 9] and tallow.is_storage(untyped)
    assert pickle.loads(pickle.dumps(typed)).tolist() == typed.clone().tolist() == x.tolist()
    assert x.new_empty(0).set_(untyped).tolist() == x.tolist()
    assert tallow.ShortStorage.from_buffer(b"\0\1", "big").tolist() == [1]


def test_a_storage_maps_a_file(tmp_path):
    path = tmp_path / "bytes"
    tallow.UntypedStorage.from_file(path, True, 3).fill_(5)
    assert tallow.UntypedStorage.from_file(path, False, 2).fill_(6).tolist() == [6, 6]
    assert path.read_bytes() == b"\5\5\5"
    with pytest.raises(RuntimeError, match="4 bytes.*has 3"):
        tallow.UntypedStorage.from_file(path, False, 4)


def test_entries_too_large_for_plain_zip_are_aligned_too(tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    tallow.save([tallow.ones(99), tallow.ones(77)], tmp_path / "a.pt")
    for each in tallow.load(tmp_path / "a.pt", mmap=True):
        assert each.data_ptr() % 64 == 0 and each.min() == 1
    assert (tmp_path / "a.pt").read_bytes().index(tallow.ones(77).numpy().tobytes()) % 64 == 0


def test_a_trusted_file_finds_what_tallow_has_of_a_family_that_it_partly_lacks():
    def naming(module, name):
        stream = io.BytesIO()
        tallow.save(tallow.relu, stream, _use_new_zipfile_serialization=False)
        changed = stream.getvalue().replace(b"ctorch\nrelu\n", f"c{module}\n{name}\n".encode())
        return tallow.load(io.BytesIO(changed), weights_only=False)

    assert naming("torch.linalg", "norm") is tallow.linalg.norm
    with pytest.raises(NotImplementedError, match="sparse tensors"):
        naming("torch.sparse", "FloatTensor")


@pytest.mark.parametrize("weights_only", [True, False])
def test_an_object_in_a_legacy_file_finds_its_tensors_filled(weights_only):
    generator, stream = tallow.Generator().manual_seed(5), io.BytesIO()
    for value in (generator, "next"):
        tallow.save(value, stream, _use_new_zipfile_serialization=False)
    stream.seek(0)
    with tallow.serialization.safe_globals([tallow.Generator]):
        assert tallow.load(stream, weights_only=weights_only).initial_seed() == 5
    assert tallow.load(stream) == "next"

import os
import resource

import pytest

import tallow
from arrays import DTYPES
from tallow.safetensors import load_file, load_metadata, save_file


def compose(header, data):
    text = header.replace("'", '"').encode("latin-1")
    return len(text).to_bytes(8, "little") + text + data


EXAMPLE = compose(
    "{'__metadata__':{'epoch':'3'},"
    "'z':{'dtype':'F32','shape':[],'data_offsets':[0,4]},"
    "'a':{'dtype':'U8','shape':[1,2],'data_offsets':[4,6]},"
    "'b':{'dtype':'BOOL','shape':[1],'data_offsets':[6,7]}}  ",
    b"\0\0\xc0\xbf\7\x09\1",
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def test_a_saved_file_is_sorted_aligned_and_dense(path):
    columns = tallow.tensor([[7, 8], [9, 10]], dtype=tallow.uint8).t()
    tensors = {
        "b": tallow.tensor([True]),
        "a": columns[:1],
        "z": tallow.tensor(-1.5, requires_grad=True),
    }
    save_file(tensors, path, {"epoch": "3"})
    assert path.read_bytes() == EXAMPLE
    assert load_metadata(path) == {"epoch": "3"}


@pytest.mark.parametrize("name", DTYPES)
def test_every_dtype_and_layout_comes_back_the_same(path, name):
    x = tallow.arange(6).view(2, 3).to(getattr(tallow, name))
    saved = {
        "dense": x,
        "empty": x[:0],
        "expanded": x.expand(2, 2, 3),
        '"ü"': x.t()[1:],
        "one": x[1, 1],
    }
    save_file(saved, path)
    loaded = load_file(path)
    assert loaded.keys() == saved.keys()
    assert all(
        loaded[key].dtype == x.dtype and tallow.equal(loaded[key], saved[key]) for key in saved
    )


def test_every_truncation_is_refused(path):
    for length in range(1, len(EXAMPLE)):
        path.write_bytes(EXAMPLE[:length])
        with pytest.raises(RuntimeError, match="model.safetensors.*truncated"):
            load_file(path)


@pytest.mark.parametrize(
    ("header", "text"),
    [
        ("[]", "must be an object"),
        ("{} x", "Extra data"),
        ("{'\xff':1}", "utf-8"),
        ("{'a':1,'a':1}", "duplicate"),
        pytest.param("{'a':" + "[" * 100_000, "too deeply", id="nested"),
        ("{}", "too long"),
        ("{'a':{'dtype':'U8','shape':[2.0],'data_offsets':[0,2]}}", "natural numbers"),
        ("{'a':{'dtype':'U8','shape':[-1,-2],'data_offsets':[0,2]}}", "natural numbers"),
        ("{'a':{'dtype':'I16','shape':[2],'data_offsets':[0,2]}}", "invalid shape"),
        ("{'a':{'dtype':'U8','shape':[1],'data_offsets':[1,2]}}", "offset for tensor `a`"),
        ("{'a':{'dtype':'F8_E4M3','shape':[2],'data_offsets':[0,2]}}", "dtype F8_E4M3"),
        ("{'a':{'dtype':'BOOL','shape':[2],'data_offsets':[0,2]}}", "more than 0 and 1"),
        ("{'__metadata__':{'k':1}}", "strings to strings"),
    ],
)
def test_a_bad_header_is_explained(path, header, text):
    path.write_bytes(compose(header, b"\1\2"))
    with pytest.raises(RuntimeError) as caught:
        load_file(path)
    assert text in str(caught.value).replace(str(path), "")


def test_a_failed_save_leaves_the_old_file_and_no_other(path):
    path.write_bytes(EXAMPLE)
    with pytest.raises(TypeError, match="'a' maps to list"):
        save_file({"a": [1]}, path)
    with pytest.raises(NotImplementedError, match="'a' is complex128"):
        save_file({"a": tallow.ones(1, dtype=tallow.complex128)}, path)
    with pytest.raises(TypeError, match="strings to strings"):
        save_file({}, path, {"epoch": 3})
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, usual[1]))
    try:
        with pytest.raises(OSError, match="model.safetensors"):
            save_file({"large": tallow.zeros(100_000)}, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert path.read_bytes() == EXAMPLE and list(path.parent.iterdir()) == [path]


def test_saving_keeps_links_and_permissions_and_replaces_only_files(path):
    link, pipe = path.with_name("link"), path.with_name("pipe")
    path.touch(0o600)
    link.symlink_to(path)
    save_file({"a": tallow.ones(1)}, link)
    assert list(load_file(path)) == ["a"] and path.stat().st_mode & 0o777 == 0o600
    os.mkfifo(pipe)
    with pytest.raises(OSError, match="not a regular file"):
        save_file({}, pipe)


def test_load_takes_the_format_too(path, sealed):
    path.write_bytes(EXAMPLE)
    loaded = tallow.load(path, sealed)
    assert (
        loaded["a"].device == sealed
        and loaded["a"].tolist() == [[7, 9]]
        and loaded["z"].item() == -1.5
    )

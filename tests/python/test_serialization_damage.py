"""Files that are damaged, foreign or hostile, and `tallow inspect`."""

import argparse
import collections
import contextlib
import gzip
import io
import os
import pickle
import struct
import tarfile
import zipfile

import pytest

import tallow
from tallow.safetensors import load_file, save_file
from tallow.serialization._inspect import describe_file
from tar_checkpoint import CHECKPOINT


def file_of(value, is_zip=True):
    stream = io.BytesIO()
    tallow.save(value, stream, _use_new_zipfile_serialization=is_zip)
    return stream.getvalue()


def load(contents):
    return tallow.load(io.BytesIO(contents))


def archive_of(body, **entries):
    """Around the opcodes of a pickle, with one storage of four float32 elements."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, data in {
            "data.pkl": b"\x80\2" + body + b".",
            "data/0": bytes(16),
            **entries,
        }.items():
            archive.writestr(f"a/{name}", data)
    return stream.getvalue()


def literal(value):
    return pickle.dumps(value, 2)[2:-1]


def call(module, name, *arguments):
    return f"c{module}\n{name}\n(".encode() + b"".join(arguments) + b"tR"


def tensor(offset=0, shape=(4,), strides=(1,), count=4, kind="Float", key="0"):
    fields = [
        literal("storage"),
        f"ctorch\n{kind}Storage\n".encode(),
        *map(literal, (key, "cpu", count)),
    ]
    layout = map(literal, (offset, shape, strides, False, None))
    return call("torch._utils", "_rebuild_tensor_v2", b"(" + b"".join(fields) + b"tQ", *layout)


# 2**17 items when unfolded, in slot 0 of the memo.
WIDE_TUPLE = b"K\0\x85q\0" + b"h\0\x86q\0" * 17


def test_the_handmade_file_is_sound():
    assert load(archive_of(tensor(1, (3,)))).tolist() == [0, 0, 0]


@pytest.mark.parametrize("read", [tallow.load, load_file, describe_file])
@pytest.mark.parametrize(
    ("contents", "text"),
    [
        (b"", "empty"),
        (bytes(4096), "zeros"),
        (b"\n<!DOCTYPE html><html>404", "HTML"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS"),
        (b"Entry not found", "plain text.*Entry not found"),
        (gzip.compress(b"x", mtime=1), "gzip"),
        (tarfile.TarInfo("storages").tobuf(), "tar archive"),
        (pickle.dumps(["some", "list"]), "pickle"),
        (b"\x1b[2J\xff" * 4, r"unknown kind.*\\x1b"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_foreign_file_is_named_for_what_it_is(read, contents, text, tmp_path):
    (tmp_path / "model.bin").write_bytes(contents)
    with pytest.raises(RuntimeError, match=f"model.bin.*{text}"):
        read(tmp_path / "model.bin")


@pytest.mark.parametrize("is_zip", [True, False])
def test_every_truncation_is_refused(is_zip):
    contents = file_of({"a": tallow.ones(3)}, is_zip)
    for length in range(4, len(contents)):
        with pytest.raises(RuntimeError, match="truncated|cut short"):
            load(contents[:length])


@pytest.mark.parametrize("is_zip", [True, False])
def test_no_changed_byte_escapes_as_another_error_or_passes_the_checksum(is_zip):
    contents = file_of({"a": tallow.ones(3)}, is_zip)
    for position in range(len(contents)):
        for flip in (0x01, 0x80):
            damaged = bytearray(contents)
            damaged[position] ^= flip
            with contextlib.suppress(RuntimeError, pickle.UnpicklingError):
                loaded = load(damaged)
                assert not is_zip or loaded["a"].tolist() == [1, 1, 1]


@pytest.mark.parametrize("weights_only", [True, False])
def test_a_tar_checkpoint_loads_with_its_sharing(weights_only):
    state = tallow.load(io.BytesIO(CHECKPOINT), weights_only=weights_only)
    assert state["weight"].tolist() == [[1, 3], [2, 4]] and state["weight"].requires_grad
    assert state["view"].data_ptr() == state["weight"].data_ptr() + 8


def test_a_damaged_tar_checkpoint_gives_no_other_error():
    end = CHECKPOINT.rindex(b"u.") + 2
    for position in range(263, end):
        if CHECKPOINT[position] or position % 512 < 160:
            with pytest.raises(RuntimeError, match="truncated|cut short"):
                load(CHECKPOINT[:position])
            for flip in (0x01, 0x80):
                damaged = bytearray(CHECKPOINT)
                damaged[position] ^= flip
                with contextlib.suppress(pickle.UnpicklingError, NotImplementedError):
                    tallow.load(io.BytesIO(damaged), "cpu")


def test_a_wrong_checksum_is_damage_unless_its_writer_could_have_raced():
    ours = file_of(tallow.tensor(list(b"values"), dtype=tallow.uint8))
    with pytest.raises(RuntimeError, match="'data/0' is damaged"):
        load(ours.replace(b"values", b"valves"))
    theirs = archive_of(tensor(0, (6,), count=6, kind="Byte"), **{"data/0": b"values"})
    with pytest.warns(UserWarning, match="1 of 1 storages fail their checksum.*damaged"):
        assert bytes(load(theirs.replace(b"values", b"valves")).tolist()) == b"valves"


def test_the_environment_decides_trust(monkeypatch):
    def load_options(**options):
        return tallow.load(io.BytesIO(file_of(argparse.Namespace(lr=1))), **options).lr

    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "Yes")
    with pytest.warns(UserWarning, match="may run any code"):
        assert load_options() == 1
    with pytest.raises(pickle.UnpicklingError):
        load_options(weights_only=True)
    monkeypatch.setenv("TORCH_FORCE_WEIGHTS_ONLY_LOAD", "1")
    with pytest.raises(RuntimeError, match="both set"):
        load_options()
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "0")
    with pytest.raises(pickle.UnpicklingError):
        load_options(weights_only=False)
    with pytest.raises(RuntimeError, match="TORCH_FORCE_WEIGHTS_ONLY_LOAD .* pickle_module"):
        load_options(pickle_module=pickle)


@pytest.mark.parametrize(
    ("body", "text"),
    [
        (tensor(offset=1), "outside a storage of 4"),
        (tensor(offset=-1), "outside"),
        (tensor(strides=(-1,)), "outside"),
        (tensor(strides=(2**62,)), "outside"),
        (tensor(shape=(0, 9), strides=(1, 2**62)), "outside"),
        (tensor(shape=(2**62, 2**62), strides=(0, 0)), "damaged"),
        (tensor(shape=(1,) * 17, strides=(1,) * 17), "17 entries"),
        (tensor(strides=()), "one stride for each"),
        (tensor(count=2**40), "has 16 bytes, but is said to have"),
        (tensor(count=-1), "malformed"),
        (tensor(key="1"), "lacks the entry 'data/1'"),
        (tensor(kind="QInt8"), "lacks quantisation"),
        (b"\x8e" + struct.pack("<Q", 2**40), "truncated"),
        (b"\x96" + struct.pack("<Q", 2**40), "truncated"),
        (b")" + b"\x85" * 100_000, "nested"),
        (b"]" * 100_000 + b"a" * 99_999, "nested"),
        (b"K\0\x85q\0" + b"h\0\x86q\0" * 60, "unfolds"),
        (
            literal("x" * 100_000)
            + b"q\x09"
            + call("_codecs", "encode", b"h\x09", literal("latin1")) * 99,
            "unfolds",
        ),
        (WIDE_TUPLE + b"}" + b"h\0Ns" * 1000, "unfolds"),
        (WIDE_TUPLE + b"(h\0\x91" * 1000, "unfolds"),
        (WIDE_TUPLE + call("builtins", "set", b"]h\0a") * 1000, "unfolds"),
        (WIDE_TUPLE + call("collections", "OrderedDict", b"]](h\0Nea") * 1000, "unfolds"),
        (literal(1 << 800_000) + b"q\0}" + b"h\0Ns" * 1000, "unfolds"),
        (
            literal({f"k{i}": 0 for i in range(10_000)})
            + (call("collections", "OrderedDict") + b"h\0b") * 1000,
            "unfolds",
        ),
        (b"h\7", "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_sizes_that_lie_are_refused(body, text):
    with pytest.raises(RuntimeError, match=text):
        load(archive_of(body))


def test_sizes_that_lie_in_either_container_are_refused():
    contents = bytearray(archive_of(tensor()))
    struct.pack_into("<I", contents, contents.rindex(b"PK\1\2") + 24, 2**32 - 2)
    with pytest.raises(RuntimeError, match="claims 4294967294 bytes"):
        load(contents)
    legacy = file_of(tallow.ones(77), False).replace(b"K\x4d", literal(2**50), 1)
    with pytest.raises(RuntimeError, match="truncated: its storages take at least"):
        load(legacy)


def safetensors_of(header, length=None):
    return struct.pack("<Q", length or len(header)) + header


def packed_pickle(body):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a/data.pkl", body)
    return stream.getvalue()


def test_the_stated_limits_hold_under_a_memory_cap(run_python, tmp_path):
    entry = b'{"w":{"dtype":"U8","data_offsets":[0,0],"shape":[%b]}}'
    files = {
        "at most 16": archive_of(tensor(shape=(1,) * 10_000, strides=(1,) * 10_000)),
        "at most 16 natural": safetensors_of(entry % b",".join([b"0"] * 17)),
        "more than 1000 deep": archive_of(b")" + b"\x85" * 1001),
        "too deeply": safetensors_of(b'{"w":' + b"[" * 1_000_000),
        "the most is 4000000": packed_pickle(b"]" * 4_000_001),
        "more than 100000000 bytes": safetensors_of(b"{}", 100_000_001),
        "truncated": safetensors_of(b"{}", 100_000_000),
        "said to have": archive_of(tensor(count=2**31)),
    }
    for text, contents in files.items():
        (tmp_path / text).write_bytes(contents)
    script = """if True:
        import resource, sys, tallow.safetensors, tallow.serialization
        held = tallow.empty(1 << 20)  # the allocator has now reserved its addresses
        cap = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + (32 << 20)
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        for name in sys.argv[1:]:
            try:
                tallow.load(name)
            except RuntimeError as error:
                print(str(error).partition("as a checkpoint")[2])
        print(tallow.cpu.max_memory_allocated() < 5 << 20)"""
    result = run_python("-c", script, *(tmp_path / text for text in files))
    for text, line in zip([*files, "True"], result.stdout.splitlines(), strict=True):
        assert text in line
    assert load(archive_of(b")" + b"\x85" * 999)) and load(packed_pickle(b"K\1." + bytes(10**6)))


def test_sharing_that_nothing_copies_or_hashes_is_free():
    shared = (tuple(range(1000)),) * 10_000
    assert len(load(file_of(shared))) == 10_000


def test_a_far_memo_slot_costs_nothing():
    assert load(archive_of(b"K\5r\xff\xff\xff\xff")) == 5


def test_a_file_runs_nothing(tmp_path):
    target = literal(str(tmp_path / "made"))
    hidden = literal({"items": None})
    for body in [
        call("os", "mkdir", target),
        b"(" + target + b"ios\nmkdir\n",
        call("builtins", "bytearray", literal(2**40)),
        call("_codecs", "encode", literal("x"), literal("rot13")),
        call("torch", "Size", tensor(shape=(2**40,), strides=(0,))),
        call("torch", "Tensor", literal(2**40)),
        call(
            "torch._tensor",
            "_rebuild_from_type_v2",
            b"cbuiltins\nbytearray\nctorch\nTensor\n",
            literal((2**40,)),
            b"N",
        ),
        call("collections", "OrderedDict") + hidden + b"b",
        b"ctorch\nTensor\n" + literal((None, {"add": None})) + b"b",
        call("collections", "OrderedDict") + literal({"__deepcopy__": None}) + b"b",
        b"ctorch\nTensor\n)\x81",
        tensor() + b"K\0K\1s",
    ]:
        with pytest.raises(pickle.UnpicklingError, match="Weights only load failed"):
            load(archive_of(body))
    assert not os.listdir(tmp_path) and tallow.Tensor.add is not None


def test_torchscript_is_named():
    with pytest.raises(NotImplementedError, match="TorchScript"):
        load(archive_of(b"N", **{"constants.pkl": b""}))


@pytest.mark.parametrize("is_zip", [True, False])
def test_inspect_lists_tensors_even_inside_classes_that_it_does_not_run(is_zip, tmp_path):
    history = collections.deque([tallow.ones(2, dtype=tallow.bfloat16)])
    contents = {"net": tallow.nn.Sequential(tallow.nn.Linear(3, 400)), "\x1b[2J\n": history}
    contents |= {"options": argparse.Namespace(), "again": contents}
    (tmp_path / "a.pt").write_bytes(file_of(contents, is_zip))
    *lines, refused = describe_file(tmp_path / "a.pt").splitlines()
    assert lines == [
        "net.0.weight  float32   [400, 3]",
        "net.0.bias    float32   [400]",
        r"\x1b[2J\n.0   bfloat16  [2]",
        "tensors: 3, elements: 1,602",
    ]
    assert "torch.nn.modules.linear.Linear" in refused and "argparse.Namespace" in refused


def test_inspect_lines_up_the_shapes_after_a_long_dtype(tmp_path):
    tallow.save([tallow.ones(2), tallow.ones(3, dtype=tallow.cdouble)], tmp_path / "a")
    lines = describe_file(tmp_path / "a").splitlines()
    assert lines[:2] == ["0  float32     [2]", "1  complex128  [3]"]


def test_inspect_reads_safetensors(tmp_path):
    save_file({"w": tallow.ones(2, 3)}, tmp_path / "a")
    assert describe_file(tmp_path / "a") == "w  float32   [2, 3]\ntensors: 1, elements: 6\n"


def test_inspect_needs_only_the_header_of_safetensors_and_lists_any_dtype(tmp_path):
    size = 1 << 28
    header = f'{{"w":{{"dtype":"F8_E4M3","shape":[{size}],"data_offsets":[0,{size}]}}}}'.encode()
    (tmp_path / "a").write_bytes(safetensors_of(header))
    os.truncate(tmp_path / "a", 8 + len(header) + size)
    assert describe_file(tmp_path / "a").startswith(f"w  F8_E4M3   [{size}]")


def test_the_inspect_command_prints_the_list_or_the_cause(run_python, tmp_path):
    tallow.save({"w": tallow.ones(2)}, tmp_path / "sound")
    (tmp_path / "page").write_text("<html>")
    sound, page = (run_python("-m", "tallow", "inspect", tmp_path / n) for n in ("sound", "page"))
    assert (sound.returncode, sound.stdout) == (0, describe_file(tmp_path / "sound"))
    assert page.returncode == 1 and "HTML" in page.stderr and "Traceback" not in page.stderr

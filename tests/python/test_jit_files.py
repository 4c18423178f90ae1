"""What jit.load does with foreign and damaged files."""

import copy
import io
import json
import zipfile

import pytest

import tallow
from jit_models import Net, image, saved
from tallow import jit, nn, safetensors
from tallow._files import FormatError
from tallow.jit import _files

pytestmark = pytest.mark.filterwarnings("error")


def edited(contents, edit, **changes):
    """With a right checksum."""
    tensors = safetensors.read_tensors(io.BytesIO(contents))
    metadata = safetensors._read_header(io.BytesIO(contents))["__metadata__"]
    text = edit(metadata["module"])
    assert changes or text != metadata["module"]
    metadata |= {"module": text, "crc32": _files._checksum(text, tensors)} | changes
    return safetensors._serialized(tensors, metadata)


def archive(*names):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as file:
        for name in names:
            file.writestr(f"model/{name}", "")
    return stream.getvalue()


def test_other_files_and_damaged_ones_get_a_clear_message():
    traced, script = saved(jit.trace(Net().eval(), image())), saved(jit.script(Net()))
    for contents, complaint in [
        (archive("data.pkl", "constants.pkl"), "it is TorchScript"),
        (archive("data.pkl"), "it is a checkpoint"),
        (safetensors._serialized({"x": tallow.ones(1)}, None), "only tensors"),
        (b"", "it is empty"),
        (traced[:-5], "truncated"),
        (traced[:-5] + b"12345", "checksum"),
        (traced.replace(b"conv2d", b"conv3d"), "checksum"),
        (edited(traced, str, version="2"), "version '2'"),
        (edited(traced, lambda text: text[:-9]), "damaged"),
        (edited(traced, lambda text: "[" * 10**5), "damaged"),
        (edited(traced, lambda text: text.replace('puts":1', 'puts":65536')), "too many outputs"),
        (edited(traced, lambda text: text.replace('"conv2d"', '"load_module"')), "no operator"),
        (edited(traced, lambda text: text.replace('{"value":0}', '{"value":900}')), "damaged"),
        (edited(traced, lambda text: text.replace('["features.0.w', '["__class__.w')), "damaged"),
        (edited(traced, lambda text: text.replace('"Conv2d","s', '"DataParallel","s')), "damaged"),
        (edited(script, lambda text: text.replace("F.dropout", "tallow.load")), "no function"),
        (edited(script, lambda text: text.replace("Tensor.view", "Tensor.apply_")), "no function"),
    ]:
        with pytest.raises(FormatError, match=complaint):
            jit.load(io.BytesIO(contents))


def test_a_script_reads_only_a_tensors_plain_attributes():
    contents = edited(saved(jit.script(Net())), lambda text: text.replace('"shape"', '"__class__"'))
    with pytest.raises(TypeError, match="cannot read .__class__"):
        jit.load(io.BytesIO(contents))(image())


def test_any_item_of_the_description_may_be_wrong():
    contents = saved(jit.trace(nn.Sequential(nn.Linear(2, 2)), tallow.ones(1, 2)))
    whole = json.loads(safetensors._read_header(io.BytesIO(contents))["__metadata__"]["module"])

    def variants(tree):
        yield from (x for x in (None, -7, "x", [], {"value": 99}) if x != tree)
        for key in (
            tree if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ()
        ):
            for variant in variants(tree[key]):
                twin = copy.copy(tree)
                twin[key] = variant
                yield twin

    refusals = 0
    for variant in variants(whole):
        try:
            jit.load(io.BytesIO(edited(contents, lambda _, x=variant: json.dumps(x))))
        except FormatError:
            refusals += 1
    assert refusals > 200

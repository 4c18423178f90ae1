"""Memory is marked as exposed when its address leaves tallow, and only then."""

import copy
import io
import pickle

import numpy as np
import pytest

import tallow
from tallow import _C, safetensors


@pytest.mark.parametrize(
    "use",
    [
        tallow.Tensor.numpy,
        tallow.Tensor.data_ptr,
        tallow.Tensor.share_memory_,
        np.from_dlpack,
        memoryview,
        lambda x: x.untyped_storage().data_ptr(),
        lambda x: x[1:].numpy(),
    ],
)
def test_handing_out_the_address_exposes_the_whole_storage(use):
    x = tallow.tensor([1.0, 2.0])
    assert not _C._has_exposed_memory(x)
    use(x)
    assert _C._has_exposed_memory(x)


def test_borrowed_memory_is_exposed_and_its_copy_is_not():
    x = tallow.from_numpy(np.ones(3))
    assert _C._has_exposed_memory(x) and not _C._has_exposed_memory(x.clone())


@pytest.mark.parametrize(
    "use",
    [
        repr,
        copy.deepcopy,
        pickle.dumps,
        tallow.Tensor.tolist,
        tallow.Tensor.is_shared,
        lambda x: x[0].item(),
        lambda x: float(x[0]),
        lambda x: x.is_set_to(x),
    ],
)
def test_reading_the_values_does_not_expose_them(use):
    x = tallow.tensor([1.0, 2.0])
    use(x)
    assert not _C._has_exposed_memory(x)


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_checkpoint_exposes_neither_what_is_saved_nor_what_is_loaded(is_zip):
    x, stream = tallow.randn(300), io.BytesIO()
    tallow.save({"x": x}, stream, _use_new_zipfile_serialization=is_zip)
    loaded = tallow.load(io.BytesIO(stream.getvalue()))["x"]
    assert tallow.equal(loaded, x)
    assert not _C._has_exposed_memory(x) and not _C._has_exposed_memory(loaded)


def test_nor_does_a_safetensors_file(tmp_path):
    x = tallow.randn(300)
    safetensors.save_file({"x": x}, tmp_path / "x")
    loaded = safetensors.load_file(tmp_path / "x")["x"]
    assert tallow.equal(loaded, x)
    assert not _C._has_exposed_memory(x) and not _C._has_exposed_memory(loaded)

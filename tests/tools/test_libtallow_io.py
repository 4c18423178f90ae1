"""libtallow-io against the formats' own libraries: NumPy, and the safetensors package."""

import ctypes
import itertools
from ctypes import POINTER, Structure, c_bool, c_char_p, c_int, c_int64, c_void_p
from pathlib import Path

import numpy as np
import pytest

import tallow
from tallow._types import DTYPES
from tallow.safetensors import load_file, load_metadata, save_file


class List(Structure):
    _fields_ = [("items", c_void_p), ("count", c_int)]


class NpyOptions(Structure):
    _fields_ = [("fortran_order", c_bool), ("big_endian", c_bool), ("reserved", c_int64 * 4)]


@pytest.fixture(scope="module")
def io():
    library = ctypes.CDLL(Path(tallow.__file__).parents[2] / "libtallow-io.so")
    library.tl_load_npy.restype = c_void_p
    library.tl_save_npy.argtypes = [c_char_p, c_void_p, POINTER(NpyOptions)]
    library.tl_load_safetensors.restype = List
    return library


@pytest.mark.parametrize("code", ["b1", "u1", "i1", "i2", "i4", "i8", "f2", "f4", "f8"])
def test_npy_passes_from_numpy_through_c_and_back(io, code, tmp_path):
    path = tmp_path / "array.npy"
    forms = list(itertools.product("CF", "<>"))
    shapes = [((), (1, 0)), ((0, 3), (1, 0)), ((5,), (2, 0)), ((2, 3, 4), (3, 0))]
    for (shape, version), (order, endian) in itertools.product(shapes, forms):
        array = np.arange(np.prod(shape)).reshape(shape).astype(endian + code, order)
        with path.open("wb") as stream:
            np.lib.format.write_array(stream, array, version)
        tensor = io.tl_load_npy(bytes(path))
        for order, endian in forms:
            assert io.tl_save_npy(bytes(path), tensor, NpyOptions(order == "F", endian == ">")) == 0
            back = np.load(path)
            assert back.dtype == np.dtype(endian + code) and back.flags[order]
            assert np.array_equal(back, array) and (path.stat().st_size - back.nbytes) % 64 == 0


def test_safetensors_passes_from_the_package_through_c_and_back(io, tmp_path):
    first, second, notes = tmp_path / "first", tmp_path / "second", List()
    tensors = {f"ü{dtype}": tallow.arange(6).view(2, 3).t().to(dtype) for dtype in DTYPES}
    tensors |= {"one": tallow.tensor(1.5), "none": tallow.empty(0, 2)}
    save_file(tensors, first, {"note": '"é"'})
    loaded = io.tl_load_safetensors(bytes(first), ctypes.byref(notes))
    assert io.tl_save_safetensors(bytes(second), loaded, notes) == 0
    back = load_file(second)
    assert back.keys() == tensors.keys() and load_metadata(second) == {"note": '"é"'}
    for name, tensor in tensors.items():
        assert back[name].dtype == tensor.dtype and tallow.equal(back[name], tensor)

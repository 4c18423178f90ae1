"""uint16, uint32 and uint64, in which scans and depth maps come."""

import copy
import io
import operator
import pickle

import numpy as np
import pytest

import tallow
from tallow._types import DTYPES
from tallow.safetensors import load_file, save_file
from tallow.utils.data import DataLoader

OTHERS = [dtype._name for dtype in DTYPES if dtype not in (tallow.float16, tallow.bfloat16)]


@pytest.fixture(params=["uint16", "uint32", "uint64"])
def array(request):
    """Both halves of the range, in enough elements for the vector loops."""
    largest = np.iinfo(request.param).max
    values = np.random.default_rng(0).integers(largest, size=(5, 67), dtype=request.param)
    values[0, :4] = [0, 1, largest // 2 + 1, largest]
    return values


def assert_same(tensor, array):
    assert tensor.dtype is getattr(tallow, array.dtype.name)
    assert tensor.tolist() == array.tolist() and tensor.numpy().dtype == array.dtype


def test_every_way_in_keeps_the_values(array):
    dtype = getattr(tallow, array.dtype.name)
    for make in (tallow.from_numpy, tallow.as_tensor, tallow.tensor, tallow.from_dlpack):
        assert_same(make(array), array)
    assert_same(tallow.tensor(array.tolist(), dtype=dtype), array)
    assert_same(tallow.tensor(list(array[0])), array[0])
    assert_same(tallow.as_tensor(array.astype(array.dtype.newbyteorder(">"))), array)
    assert_same(tallow.frombuffer(array.tobytes(), dtype=dtype), array.ravel())
    assert_same(next(iter(DataLoader(list(array), 5))), array)
    assert_same(next(iter(DataLoader(list(array), 5, num_workers=1))), array)
    assert (np.from_dlpack(tallow.tensor(array)) == array).all()


@pytest.mark.parametrize("other", OTHERS)
def test_conversions_agree_with_numpy(array, other):
    for view in (array, array.T, array[:, ::2]):
        assert_same(tallow.from_numpy(view).to(getattr(tallow, other)), view.astype(other))
    source = (array * 0.75 if "float" in other else array).astype(other)
    dtype = getattr(tallow, array.dtype.name)
    assert_same(tallow.from_numpy(source).to(dtype), source.astype(array.dtype))
    expected = other if "float" in other else np.promote_types(array.dtype, other).name
    assert tallow.promote_types(dtype, getattr(tallow, other)) is getattr(tallow, expected)


def test_moving_and_choosing_elements(array):
    x, largest = tallow.from_numpy(array), np.iinfo(array.dtype).max
    assert_same(x[[3, 0], 1:], array[[3, 0], 1:])
    assert_same(x[x != 1], array[array != 1])
    assert_same(x.t().contiguous().flip(0), array.T[::-1])
    assert_same(tallow.cat([x, x]), np.concatenate([array, array]))
    assert_same(tallow.where(x == largest, 7, x), np.where(array == largest, 7, array))
    assert_same(x.sort().values, np.sort(array))
    assert_same(x.unique(), np.unique(array))
    assert_same(tallow.full((2,), largest, dtype=x.dtype), np.full(2, largest, array.dtype))
    assert x[0, 3].item() == largest == tallow.iinfo(x.dtype).max and not x.is_signed()
    assert repr(x[0, 3:4]) == f"tensor([{largest}], dtype=tallow.{array.dtype})"
    with pytest.raises(RuntimeError, match="overflow"):
        tallow.tensor([largest + 1], dtype=x.dtype)


def test_arithmetic_wraps_and_reals_see_the_whole_range(array):
    x = tallow.from_numpy(array)
    for function in (operator.add, operator.sub, operator.mul, operator.xor, operator.and_):
        assert_same(function(x, x[1]), function(array, array[1]))
    np.testing.assert_allclose((x / 4).numpy(), array / 4, rtol=1e-6)
    np.testing.assert_allclose(x.sum(dtype=tallow.float64).item(), array.sum(dtype=float))
    assert_same(x.sum(0), array.sum(0, dtype=np.int64))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x > 9,
        lambda x: x // 3,
        lambda x: x >> 1,
        lambda x: x.max(),
        lambda x: x.clip(2, 9),
    ],
)
def test_order_is_right_or_refused(array, function):
    if array.dtype != np.uint64:
        assert_same(function(tallow.from_numpy(array)), function(array))
        return
    with pytest.raises(NotImplementedError, match="uint64"):
        function(tallow.from_numpy(array))


def test_a_number_beyond_int64_fills_only_uint64():
    with pytest.raises(RuntimeError, match="overflow"):
        tallow.full((1,), 2**63, dtype=tallow.int64)


def test_files_and_copies_keep_the_values(array, tmp_path):
    x = tallow.tensor(array)
    for is_zip in (True, False):
        stream = io.BytesIO()
        tallow.save([x, x[1], x.untyped_storage()], stream, _use_new_zipfile_serialization=is_zip)
        whole, row, storage = tallow.load(io.BytesIO(stream.getvalue()))
        assert_same(whole, array)
        assert row.data_ptr() == whole[1].data_ptr() and storage.data_ptr() == whole.data_ptr()
    save_file({"x": x}, tmp_path / "x")
    for twin in (load_file(tmp_path / "x")["x"], copy.deepcopy(x), pickle.loads(pickle.dumps(x))):
        assert_same(twin, array)

"""DLPack and the buffer protocol, with NumPy on the other side."""

import hashlib
import io
import weakref

import numpy as np
import pytest

import tallow
from tallow.utils.dlpack import from_dlpack, to_dlpack

VIEWS = {
    "dense": lambda a: a,
    "transposed": lambda a: a.T,
    "reversed": lambda a: a[::-1, ::-2],
    "repeated": lambda a: np.broadcast_to(a[1], (3, 4)),
    "empty": lambda a: a[:0],
    "single": lambda a: a[1, 2, ...],
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("code", ["?", "u1", "i1", "i2", "i4", "i8", "f2", "f4", "f8"])
def test_memory_goes_out_and_comes_back_without_a_copy(view, code):
    array = VIEWS[view](np.arange(12).reshape(3, 4).astype(code))
    tensor = tallow.from_dlpack(array)
    assert tensor.tolist() == array.tolist()
    for back in (np.from_dlpack(tensor), np.asarray(memoryview(tensor))):
        assert (back.dtype, back.shape) == (array.dtype, array.shape)
        assert back.flags.writeable == array.flags.writeable
        assert not array.size or (back.ctypes.data, back.strides) == (
            array.ctypes.data,
            array.strides,
        )


def test_read_only_memory_stays_so():
    tensor = from_dlpack(np.frombuffer(bytes(8)))
    with pytest.raises(RuntimeError, match="read-only"):
        tensor.add_(1)
    with pytest.raises(BufferError, match="read-only"):
        to_dlpack(tensor)
    with pytest.raises(TypeError):
        io.BytesIO(b"x").readinto(tensor)
    assert from_dlpack(tensor, copy=True).add_(1).tolist() == [1]


def test_lent_memory_lives_exactly_as_long_as_it_is_used():
    array = np.ones(3)
    alive = weakref.ref(array)
    tensor = from_dlpack(array)
    users = [tensor.__dlpack__(), tensor.__dlpack__(max_version=(1, 0)), memoryview(tensor)]
    tensor.data = tallow.zeros(1)
    del array
    while users:
        assert alive() is not None
        users.pop()
    assert alive() is None


def test_a_capsule_serves_once():
    x = tallow.ones(2, dtype=tallow.bfloat16, requires_grad=True)
    capsule = to_dlpack(x)
    y = from_dlpack(capsule)
    assert (y.dtype, y.data_ptr(), y.requires_grad) == (x.dtype, x.data_ptr(), False)
    with pytest.raises(RuntimeError, match="not been used before"):
        from_dlpack(capsule)


def test_a_producer_from_before_version_one_serves():
    class Old:
        def __dlpack__(self, stream=None):
            return np.ones(1).__dlpack__()

        def __dlpack_device__(self):
            return 1, 0

    assert from_dlpack(Old()).tolist() == [1]


def test_a_copy_is_made_only_on_request():
    x = tallow.ones(2)
    assert np.from_dlpack(x, copy=True).ctypes.data != x.data_ptr()
    assert np.from_dlpack(x, copy=False, device="cpu").ctypes.data == x.data_ptr()


def test_what_cannot_be_shared_is_refused(sealed):
    for tensor in (tallow.ones(1, requires_grad=True), tallow.ones(1).to(sealed)):
        for share in (np.from_dlpack, memoryview):
            with pytest.raises(BufferError, match="requires grad|sealed|CPU"):
                share(tensor)
    with pytest.raises(BufferError, match="bfloat16"):
        memoryview(tallow.ones(1, dtype=tallow.bfloat16))
    with pytest.raises(NotImplementedError, match="no dtype"):
        from_dlpack(np.ones(1, complex))
    with pytest.raises(ValueError, match="copy=False"):
        from_dlpack(np.ones(1), device=sealed, copy=False)


def test_a_dense_tensor_serves_wherever_bytes_do():
    x = tallow.zeros(2, 2, dtype=tallow.uint8)
    assert io.BytesIO(b"abcd").readinto(x) == 4 and x.tolist() == [[97, 98], [99, 100]]
    assert hashlib.sha256(x).digest() == hashlib.sha256(b"abcd").digest()
    with pytest.raises(BufferError, match="contiguous"):
        hashlib.sha256(x.t())

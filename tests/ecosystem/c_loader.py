"""libtallow-io's ONNX loader through ctypes, on NumPy arrays. It imports neither framework."""

import contextlib
import ctypes
import importlib.util
import os
from ctypes import POINTER, Structure, c_bool, c_char_p, c_int, c_int64, c_size_t
from ctypes import c_void_p as handle
from pathlib import Path

import ml_dtypes
import numpy as np

# In the order of tl_dtype.
DTYPES = [None, "?", "u1", "i1", "i2", "i4", "i8", "f2", ml_dtypes.bfloat16, "f4", "f8", "u2"]
DTYPES = [dtype and np.dtype(dtype) for dtype in [*DTYPES, "u4", "u8"]]
UNSUPPORTED = 12


class Ints(Structure):
    _fields_ = [("values", POINTER(c_int64)), ("count", c_int)]


class Named(Structure):
    _fields_ = [("name", c_char_p), ("tensor", handle)]


class NamedList(Structure):
    _fields_ = [("items", POINTER(Named)), ("count", c_int)]


class Options(Structure):
    _fields_ = [("dtype", c_int), ("device", handle), ("others", c_int64 * 5)]


SIGNATURES = {
    "tl_load_onnx": (handle, c_char_p),
    "tl_forward_onnx": (NamedList, handle, NamedList),
    "tl_named_parameters": (NamedList, handle),
    "tl_named_buffers": (NamedList, handle),
    "tl_module_to": (handle, handle, POINTER(Options)),
    "tl_set_training": (c_int, handle, c_bool),
    "tl_is_training": (c_bool, handle),
    "tl_set_grad_enabled": (c_bool, c_bool),
    "tl_from_values": (handle, handle, c_int, Ints),
    "tl_read": (c_int, handle, c_int, handle, c_int64),
    "tl_shape": (Ints, handle),
    "tl_dtype_of": (c_int, handle),
    "tl_square": (handle, handle),
    "tl_mean": (handle, handle),
    "tl_backward": (c_int, handle),
    "tl_grad": (handle, handle),
    "tl_retain": (handle, handle),
    "tl_release": (None, handle),
    "tl_scope_open": (c_size_t,),
    "tl_scope_close": (None, c_size_t),
    "tl_last_error": (handle,),
    "tl_error_message": (c_char_p, handle),
}

BUILD = Path(importlib.util.find_spec("tallow").origin).parents[2]
c = ctypes.CDLL(BUILD / "libtallow-io.so")
for name, (result, *arguments) in SIGNATURES.items():
    getattr(c, name).restype, getattr(c, name).argtypes = result, arguments


class Refusal(Exception):
    def __init__(self):
        super().__init__(c.tl_error_message(c.tl_last_error()).decode())
        self.kind = c.tl_last_status()


def check(holds):
    if not holds:
        raise Refusal
    return holds


@contextlib.contextmanager
def scope(grad=False):
    mark, before = c.tl_scope_open(), c.tl_set_grad_enabled(grad)
    try:
        yield
    finally:
        c.tl_set_grad_enabled(before)
        c.tl_scope_close(mark)


def to_c(array):
    array = np.asarray(array, order="C")
    shape = Ints((c_int64 * array.ndim)(*array.shape), array.ndim)
    return check(c.tl_from_values(array.ctypes.data, DTYPES.index(array.dtype, 1), shape))


def from_c(tensor):
    shape, dtype = c.tl_shape(tensor), c.tl_dtype_of(tensor)
    array = np.empty(shape.values[: shape.count], DTYPES[dtype])
    check(c.tl_read(tensor, dtype, array.ctypes.data, array.size) == 0)
    return array


def entries(named):
    check(named.count >= 0)
    return {item.name.decode(): item.tensor for item in named.items[: named.count]}


class Model:
    def __init__(self, path):
        self.module = None
        with scope():
            self.module = c.tl_retain(check(c.tl_load_onnx(os.fsencode(path))))

    def __del__(self):
        c.tl_release(self.module)

    def forward(self, arrays):
        inputs = (Named * len(arrays))(*(Named(None, to_c(array)) for array in arrays))
        outputs = c.tl_forward_onnx(self.module, NamedList(inputs, len(arrays)))
        check(outputs.count >= 0)
        return [item.tensor for item in outputs.items[: outputs.count]]

    def __call__(self, *arrays):
        with scope():
            return [from_c(tensor) for tensor in self.forward(arrays)]

    def tensors(self, kind):
        """The "parameters" or the "buffers"."""
        with scope():
            named = entries(getattr(c, f"tl_named_{kind}")(self.module))
            return {name: from_c(tensor) for name, tensor in named.items()}

    def gradients(self, *arrays):
        """Of the first output's mean square."""
        with scope(grad=True):
            check(c.tl_backward(c.tl_mean(c.tl_square(self.forward(arrays)[0]))) == 0)
            named = entries(c.tl_named_parameters(self.module))
            return {name: from_c(c.tl_grad(tensor)) for name, tensor in named.items()}

    def train(self, mode=True):
        check(c.tl_set_training(self.module, mode) == 0)

    def to(self, dtype):
        with scope():
            check(c.tl_module_to(self.module, Options(DTYPES.index(np.dtype(dtype), 1))))

"""Making, converting and overwriting tensors."""

import numpy as np

from .row import given, real, refuses, row

X = real(2, 3, 4, 5)
MODEL = X.constant()


def of_default_dtype(*args, **kwargs):
    return row(*args, **kwargs).only("float32")


of_default_dtype("zeros", lambda *size: np.zeros(size), 2, 3)
of_default_dtype("ones", np.ones, (2, 0, 3))
of_default_dtype("full", np.full, (2, 3), 1.5)
of_default_dtype("full", np.full, (), 7)
of_default_dtype("full", np.full, (2,), True)
of_default_dtype("arange", np.arange, 37)
of_default_dtype("arange", np.arange, 5, -3, -2)
of_default_dtype("arange", np.arange, -1.0, 2.1, 0.25)
of_default_dtype("linspace", np.linspace, -1.0, 3.0, 37)
of_default_dtype("linspace", np.linspace, 2.0, 3.0, 1)
of_default_dtype("eye", np.eye, 3)
of_default_dtype("eye", np.eye, 4, 2)
refuses(RuntimeError, "zeros", 2, -1).saying("has a negative size")
refuses(RuntimeError, "zeros", 2**40, 2**40).saying("overflows 64 bits")
refuses(TypeError, "ones", 2.0).saying("'size' must be an int")
refuses(RuntimeError, "arange", 0, 5, 0).saying("steps of 0 do not lead")
refuses(RuntimeError, "arange", 2).saying("dtype is bool").via(
    lambda T, end: T.arange(end, dtype=T.bool)
)
refuses(RuntimeError, "arange", 0, 5, -1).saying("steps of -1 do not lead")
refuses(RuntimeError, "arange", 0.0, np.inf).saying("from 0 to inf")
refuses(RuntimeError, "linspace", 0.0, 1.0, -1).saying("steps is -1")
refuses(RuntimeError, "eye", -1).saying("has a negative size")

row("zeros_like", np.zeros_like, MODEL).integers()
row("ones_like", np.ones_like, MODEL).integers()
row("full_like", np.full_like, MODEL, 3).integers()
row("Tensor.new_zeros", lambda x, *size: np.zeros(size, x.dtype), MODEL, 2, 3).integers()
row("Tensor.new_ones", lambda x, size: np.ones(size, x.dtype), MODEL, (4,)).integers()
row("Tensor.new_full", lambda x, size, v: np.full(size, v, x.dtype), MODEL, (2, 2), 3).integers()

of_default_dtype("empty", np.zeros, (2, 3)).via(lambda T, s: T.empty(s).zero_()).covers("empty")
row("empty_like", np.zeros_like, MODEL).via(lambda T, x: T.empty_like(x).zero_()).covers(
    "empty_like"
)
row("new_empty", lambda x: np.zeros(3), MODEL).via(lambda T, x: x.new_empty(3).zero_()).covers(
    "Tensor.new_empty"
)

row("clone", np.copy, X).integers()
row("Tensor.contiguous", np.copy, X).integers()
row("channels_last", np.copy, X).via(lambda T, x: x.contiguous(memory_format=T.channels_last))
refuses(RuntimeError, "channels_last", real(2, 3)).saying(
    "channels_last needs 4", by="contiguous"
).via(lambda T, x: x.contiguous(memory_format=T.channels_last))
row("to", np.copy, X).via(lambda T, x: x.to(T.float64).to(x.dtype)).covers("_to")
for dtype in ("bool", "int8", "int64", "float16", "float64"):
    row("to", lambda x, dtype=dtype: x.astype(dtype), MODEL).via(
        lambda T, x, dtype=dtype: x.to(getattr(T, dtype))
    ).gives(dtype).integers()

row("copy_", lambda x, y: np.broadcast_to(y, x.shape), X, real(3, 1, 5)).via(
    lambda T, x, y: x.clone().copy_(y)
).covers("Tensor.copy_")
row("Tensor.copy_", lambda x, y: y, X.written(), MODEL).integers()
row("Tensor.fill_", np.full_like, X.written(), 3).integers()
row("fill_", np.full_like, X, real()).via(lambda T, x, y: x.clone().fill_(y))
row("Tensor.zero_", np.zeros_like, X.written()).integers()
refuses(RuntimeError, "Tensor.copy_", real(3), real(2, 3)).saying(
    "does not broadcast to the destination"
)
refuses(RuntimeError, "Tensor.fill_", real(3), real(3)).saying("must have no dimensions")

row("Tensor.type_as", lambda x, y: x.astype("int64"), MODEL, given([1])).gives("int64")
of_default_dtype("scalar_tensor", np.float32, 3)
of_default_dtype("logspace", np.logspace, -1.0, 2.0, 5, base=3.0)
of_default_dtype("empty_strided", lambda size, _: np.zeros(size), (2, 3), (1, 4)).via(
    lambda T, *layout: T.empty_strided(*layout).zero_()
).covers("empty_strided")
refuses(RuntimeError, "empty_strided", (2, 3), (1, -1)).saying("but got [1, -1]")

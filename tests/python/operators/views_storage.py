"""Operators that address the storage, or change a tensor's layout in place."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .row import given, real, refuses, row

X, THIN = real(3, 4), real(3, 1, 4, 1)


def on_copy(name, reference, *args):
    """What such an operator shows depends on the layout, so it runs on a row-major copy."""

    def run(T, x, *args):
        return getattr(x.clone(memory_format=T.contiguous_format), name)(*args)

    return row(f"Tensor.{name}", reference, *args).via(run).covers(f"Tensor.{name}")


def strided(x, size, stride, offset=0):
    return as_strided(x.ravel()[offset:], size, [x.itemsize * step for step in stride])


for name in ("as_strided", "as_strided_"):
    on_copy(name, strided, X, (2, 3), (1, 4), 1).integers()
    on_copy(name, strided, X, (4, 2, 3), (2, 0, 1))
    on_copy(name, strided, X, (), (), 5)
on_copy("as_strided", strided, X, (3, 2), (-4, 1), 9).unlike_pytorch(
    everything="it has no negative strides"
)
refuses(RuntimeError, "as_strided", X, (3, 4), (4, 1), 1).saying("from offset 1 is out of bounds")
refuses(RuntimeError, "as_strided", X, (3, 4), (1,)).saying("one stride for each dimension")
refuses(RuntimeError, "as_strided", X, (2,), (-1,)).saying("[-1] from offset 0 is out of bounds")
refuses(RuntimeError, "as_strided", X, (2,), (1,), -1).saying("from offset -1 is out of bounds")

on_copy("squeeze_", np.squeeze, THIN)
on_copy("squeeze_", np.squeeze, THIN, 1)
on_copy("unsqueeze_", np.expand_dims, X, -1)
on_copy("transpose_", np.swapaxes, THIN, 0, 2)
on_copy("t_", np.transpose, X)
refuses(IndexError, "Tensor.unsqueeze_", X, 3).saying("dimension 3 is out of range")
refuses(RuntimeError, "Tensor.t_", THIN).saying("more than 2 dimensions")

on_copy("resize_", lambda x, *size: np.resize(x, size), X.constant(), 2, 5).integers()
on_copy("resize_as_", lambda x, y: np.resize(x, y.shape), X.constant(), real(2, 2).constant())
row("Tensor.set_", lambda x, y: y, X.constant(), THIN.constant()).via(
    lambda T, x, y: x.detach().set_(y)
).covers("_set_")
refuses(RuntimeError, "Tensor.resize_", X, -1).saying("has a negative size")
refuses(RuntimeError, "Tensor.set_", X, given([1])).saying("source is int64")

WORDS = given([[1, -2], [3, 2**40]])
row("Tensor.view", lambda x: x.view("int32"), WORDS).via(
    lambda T, x: x.contiguous().view(T.int32)
).covers("Tensor.view").only("int64").gives("int32")
refuses(RuntimeError, "Tensor.view", real(2, 3)).saying("has no view as float64").via(
    lambda T, x: x.view(T.float64)
)
refuses(RuntimeError, "Tensor.view", X).saying("has no view as uint8").via(
    lambda T, x: x.t().view(T.uint8)
)

"""Views, joining and splitting."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .row import real, refuses, row

X, THIN = real(2, 3, 4, 5), real(3, 1, 4, 1)


def reshaped(*shape):
    return lambda x, *_: x.reshape(shape)


# Splitting a dimension is a view in every layout.
row("Tensor.view", reshaped(2, 3, 2, 2, 5), X, 2, 3, 2, -1, 5).integers()
row("Tensor.view_as", reshaped(3, 2, 2), real(3, 4), real(3, 2, 2).constant())
row("reshape", np.reshape, X, (6, -1))
row("Tensor.reshape", reshaped(4, 30), X, 4, 30)
row("Tensor.reshape_as", reshaped(12, 10), X, real(12, 10).constant())
row("flatten", reshaped(-1), X)
row("flatten", reshaped(2, 12, 5), X, 1, 2)
row("flatten", reshaped(1), real())
row("unflatten", reshaped(2, 3, 2, 2, 5), X, 2, (-1, 2))
row("squeeze", np.squeeze, THIN)
row("squeeze", reshaped(3, 4, 1), THIN, (0, 1))
row("unsqueeze", np.expand_dims, X, -2)
refuses(RuntimeError, "Tensor.view", X, 7, -1).saying("invalid for input of size 120")
refuses(RuntimeError, "Tensor.view", X, -1, -1).saying("more than one -1")
refuses(RuntimeError, "Tensor.view", X).saying("has no view of shape [-1]").via(
    lambda T, x: x.transpose(0, 1).view(-1)
)
refuses(RuntimeError, "reshape", real(0, 3), (0, -1)).saying("is ambiguous")
refuses(RuntimeError, "flatten", X, 2, 1).saying("comes after end_dim")
refuses(RuntimeError, "unflatten", X, 1, (2, 2)).saying("invalid for input of size 3")
refuses(IndexError, "squeeze", X, 4).saying("dimension 4 is out of range")
refuses(IndexError, "unsqueeze", X, 5).saying("dimension 5 is out of range")

row("permute", np.transpose, X, (2, 0, -1, 1))
row("Tensor.permute", lambda x, *dims: x.transpose(dims), X, 3, 2, 1, 0)
row("transpose", np.swapaxes, X, 1, -1)
row("t", np.transpose, real(3, 4))
row("movedim", np.moveaxis, X, (0, 1), (-1, 0))
refuses(RuntimeError, "permute", X, (0, 1, 2)).saying("[0, 1, 2] names 3")
refuses(RuntimeError, "permute", X, (0, 1, 2, 2)).saying("name dimension 2 twice")
refuses(IndexError, "transpose", X, 0, 4).saying("dimension 4 is out of range")
refuses(RuntimeError, "t", X).saying("more than 2 dimensions")
refuses(RuntimeError, "movedim", X, (0, 1), (2,)).saying("must be equally long")

row("Tensor.expand", lambda x, *_: np.broadcast_to(x, (2, 3, 5, 4, 1)), THIN, 2, -1, 5, 4, -1)
row("broadcast_to", np.broadcast_to, THIN, (3, 2, 4, 2))
row("Tensor.expand_as", lambda x, y: np.broadcast_to(x, y.shape), real(4, 1), X.constant())
refuses(RuntimeError, "Tensor.expand", X, 4, 3, 4, 5).saying("only sizes of 1 can grow")
refuses(RuntimeError, "Tensor.expand", X, 4, 5).saying("cannot become [4, 5]")

row("select", lambda x, dim, index: x.take(index, dim), X, 2, -1)
row("narrow", lambda x, *_: x[..., 2:4], X, 3, -3, 2)
row("Tensor.unfold", lambda x, *_: sliding_window_view(x, 3, 3)[:, :, :, ::2], X, 3, 3, 2)
row("Tensor.unfold", lambda x, *_: sliding_window_view(x, 2, 1), X, 1, 2, 1)
refuses(IndexError, "select", X, 1, 3).saying("index 3 is out of bounds")
refuses(RuntimeError, "narrow", X, 1, 2, 2).saying("do not fit dimension 1")
refuses(RuntimeError, "Tensor.unfold", X, 1, 4, 1).saying("size is 4")
refuses(RuntimeError, "Tensor.unfold", X, 1, 2, 0).saying("step 0")

row("unbind", lambda x, dim: list(np.moveaxis(x, dim, 0)), X, 1)
row("split", lambda x, *_: np.split(x, [2, 4], 3), X, 2, 3)
row("split", lambda x, *_: np.split(x, [1, 1], 2), X, [1, 0, 3], 2)
row("chunk", lambda x, *_: np.split(x, [2], 2), X, 3, 2)
refuses(RuntimeError, "split", X, [1, 1], 1).saying("must add up to dimension 1")
refuses(RuntimeError, "split", X, 0).saying("split_size is 0")
refuses(RuntimeError, "chunk", X, 0).saying("chunks is 0")

for dim in (0, 1, -1):
    row("cat", np.concatenate, [X, X, X], dim).integers()
row("cat", np.concatenate, [real(2, 1, 5), real(2, 0, 5), real(2, 3, 5)], 1)
row("stack", np.stack, [X, X], 2)
row("stack", np.stack, [real(), real(), real()])
row("flip", np.flip, X, (1, -1)).integers()
row("Tensor.repeat", lambda x, *repeats: np.tile(x, repeats), real(2, 3), 2, 1, 3)
refuses(RuntimeError, "cat", [real(2, 3), real(2, 4)]).saying("must match except in dimension 0")
refuses(RuntimeError, "cat", [real(), real()]).saying("no dimensions to join along")
refuses(ValueError, "cat", []).saying("needs at least one tensor")
refuses(IndexError, "cat", [X, X], 4).saying("dimension 4 is out of range")
refuses(RuntimeError, "stack", [real(2), real(3)]).saying("all must have one shape")
refuses(RuntimeError, "flip", X, (1, 1)).saying("name dimension 1 twice")
refuses(RuntimeError, "Tensor.repeat", X, 2, 2).saying("at least as many entries")

"""Indexing by slices, integers, tensors and masks."""

import numpy as np

from .row import below, given, mask, real, refuses, row

X = real(4, 5, 6)
REPEATS, UNIQUE = given([3, 0, 3, 1]), given([3, 0, 2])
PERMUTED = given([[[2, 0, 1], [0, 1, 2]], [[1, 2, 0], [4, 3, 0]]])
SOME = given([[True, False, True, False, False]] * 2 + [[False, True, False, False, True]] * 2)


def assigned(x, key, values):
    y = x.copy()
    y[key] = values
    return y


def accumulated(x, key, values):
    y = x.copy()
    np.add.at(y, key, values)
    return y


def assign(T, x, key, values):
    y = x.clone()
    y[key] = values
    return y


def along(dim, index):
    key = list(np.indices(index.shape))
    key[dim] = index
    return tuple(key)


for key in [
    np.s_[1, ..., 1:5:2],
    np.s_[None, :, -1, None],
    np.s_[2:100, 3:1],
    (REPEATS,),
    (slice(None), below(5, 2, 1), below(6, 3)),
    (REPEATS, slice(1, 4), given([-1, 0, -6, 5])),
    (Ellipsis, mask(6)),
    (mask(4, 5),),
    (mask(4), None, slice(2, 4)),
]:
    row("getitem", lambda x, key: x[key], X, key).via(lambda T, x, key: x[key]).integers()
row("getitem", lambda x: x[::-1, 4:0:-2], X).via(lambda T, x: x[::-1, 4:0:-2]).unlike_pytorch(
    everything="it has no negative steps"
)
for key, values in [
    (np.s_[1:3, ..., ::2], real(5, 1)),
    (np.s_[2], 1.5),
    ((UNIQUE,), real(3, 5, 6)),
    ((slice(None), UNIQUE, UNIQUE), real(3)),
    ((mask(4, 5),), real(6)),
    ((mask(4, 5, 6),), -2.0),
]:
    row("setitem", assigned, X, key, values).via(assign)
for key, complaint in [
    (4, "index 4 is out of bounds"),
    ((0, 0, 0, 0), "too many indices"),
    (given([4]), "index 4 is out of range"),
    (given([-5]), "index -5 is out of range"),
    (mask(5), "mask [5] does not match"),
    ((UNIQUE, REPEATS), "do not broadcast together"),
    (given([0.0]), "an index is float32"),
]:
    refuses(IndexError, "getitem", X, key).saying(complaint, by="index").via(
        lambda T, x, key: x[key]
    )
refuses(ValueError, "getitem", X, np.s_[::0]).saying(
    "step of a slice cannot be zero", by="index"
).via(lambda T, x, key: x[key])
refuses(IndexError, "Tensor.__setitem__", X, given([0, 4]), 1.0).saying(
    "index 4 is out of range", by="setitem"
)
refuses(RuntimeError, "Tensor.__setitem__", X, SOME, real(3, 6)).saying(
    "to the indexed shape [8, 6]", by="setitem"
)

row("index_put", assigned, X, (UNIQUE, UNIQUE), real(3, 6)).integers()
row("index_put", lambda *a: accumulated(*a[:3]), X, (REPEATS,), real(5, 1), True).integers()
row("index_put", lambda *a: accumulated(*a[:3]), X, (below(4, 2, 3),), real(6), True)
refuses(RuntimeError, "index_put", X, (UNIQUE,), real(2, 5, 6)).saying(
    "to the indexed shape [3, 5, 6]"
)

for dim in (0, -1):
    row("index_select", lambda x, dim, index: x.take(index, dim), X, dim, REPEATS).integers()
row("index_add", lambda x, _, i, y: accumulated(x, np.s_[:, i], y), X, 1, REPEATS, real(4, 4, 6))
refuses(IndexError, "index_select", X, 0, given([4])).saying("index 4 is out of range")
refuses(RuntimeError, "index_select", X, 0, given([0.0])).saying("the index is float32")
refuses(RuntimeError, "index_add", X, 0, UNIQUE, X).saying("need [3, 5, 6]")

row("gather", lambda x, dim, i: x[along(dim, i)], X, 1, below(5, 3, 7, 6)).integers()
row("scatter", lambda x, d, i, y: assigned(x, along(d, i), y), X, 2, PERMUTED, real(2, 2, 3))
row("scatter", lambda x, d, i, y: assigned(x, along(d, i), y), X, 2, PERMUTED, 1.5)
row(
    "scatter_add",
    lambda x, d, i, y: accumulated(x, along(d, i), y),
    X,
    0,
    below(4, 7, 5, 2),
    real(7, 5, 2),
).integers()
refuses(RuntimeError, "gather", X, 0, UNIQUE).saying("must have the dimensions of input")
refuses(RuntimeError, "gather", X, 0, below(4, 1, 6, 1)).saying("no larger except in dimension 0")
refuses(RuntimeError, "scatter", X, 2, PERMUTED, real(1, 1, 1)).saying("and be no smaller")

row("masked_select", lambda x, m: x[np.broadcast_to(m, x.shape)], X, mask(5, 6)).integers()
row("nonzero", np.argwhere, mask(3, 4, 19))
row("nonzero", np.argwhere, given([0.0, np.nan, -0.0, 2.0]))
row("nonzero", np.argwhere, given([[0, 0]])).covers("_nonzero")
refuses(RuntimeError, "masked_select", X, X).saying("the mask is float32")
row("argwhere", np.argwhere, mask(3, 4))

row(
    "index_add",
    lambda x, _, i, y, alpha: accumulated(x, i, alpha * y),
    X,
    0,
    REPEATS,
    real(4, 5, 6),
    alpha=-2,
).integers()
row("index_copy", lambda x, _, i, y: assigned(x, np.s_[:, i], y), X, 1, UNIQUE, real(4, 3, 6))
row(
    "index_fill", lambda x, _, i, y: assigned(x, np.s_[..., i], y), X, 2, given([-1, 2]), 3
).integers()
row("index_fill", lambda x, _, i, y: assigned(x, i, y), X, 0, REPEATS, real())
refuses(IndexError, "index_copy", X, 0, UNIQUE, X).saying("need [3, 5, 6]")
refuses(IndexError, "Tensor.index_fill_", X, 0, given([1, 4]), 1.0).saying(
    "index 4 is out of range"
)


def put(x, index, values, accumulate=False):
    return (accumulated if accumulate else assigned)(x.ravel(), index, values).reshape(x.shape)


def masked_scatter(x, chosen, source):
    chosen = np.broadcast_to(chosen, x.shape)
    return assigned(x, chosen, source.ravel()[: chosen.sum()])


row("take", np.take, X, given([[-1, 7], [7, 60]])).integers()
row("put", put, X, given([-1, 7, 60]), real(3))
row("put", put, X, REPEATS, real(4), True)
row("take_along_dim", np.take_along_axis, X, below(5, 1, 7, 6), 1).integers()
row("take_along_dim", np.take, X, REPEATS)
row("masked_scatter", masked_scatter, X, mask(5, 6), real(11, 11)).integers()
refuses(IndexError, "take", X, given([120])).saying("index 120 is out of range")
refuses(IndexError, "put", X, UNIQUE, real(2)).saying("equally many elements")
refuses(RuntimeError, "take_along_dim", X, UNIQUE, 0).saying("equally many dimensions")
refuses(RuntimeError, "Tensor.masked_scatter_", X, given([True]), real(3)).saying(
    "the mask chooses 120 elements"
)

REDUCTIONS = {"sum": np.sum, "prod": np.prod, "mean": np.mean, "amax": np.max, "amin": np.min}
REDUCTIONS |= {"add": np.sum, "multiply": np.prod}


def scatter_reduce(x, dim, index, src, reduce, include_self=True):
    groups, y = {}, x.copy()
    for at in np.ndindex(index.shape):
        place = (*at[:dim], index[at], *at[dim + 1 :])
        groups.setdefault(place, [x[place]] * include_self).append(np.broadcast_to(src, (5, 3))[at])
    for place, values in groups.items():
        y[place] = REDUCTIONS[reduce](values)
    return y


MEETING = real(4, 3), 0, below(3, 4, 2)
for reduce in ("sum", "prod", "mean", "amax", "amin"):
    for include_self in (True, False):
        row(
            "scatter_reduce",
            scatter_reduce,
            *MEETING,
            real(5, 3),
            reduce,
            include_self=include_self,
        ).only("float32", "float64").unlike_pytorch(
            gradients="it has none for a source larger than the index"
        )
row("scatter", scatter_reduce, real(4, 3).constant(), *MEETING[1:], 2.0, reduce="multiply")
refuses(RuntimeError, "scatter_reduce", *MEETING, real(5, 3), "median").saying("reduce is 'median'")
refuses(RuntimeError, "scatter_reduce", *MEETING, real(2, 2), "amax").saying("and be no smaller")

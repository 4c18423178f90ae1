"""Reductions, running sums and sorting."""

import numpy as np

from .row import between, distinct, given, mask, positive, real, refuses, row

X, DISTINCT = real(3, 4, 37), distinct(3, 4, 19)
WITH_NAN = given([[1.0, np.nan, 3.0, np.nan], [2.0, 5.0, 5.0, -np.inf]])
EVERY_WAY = [(), (0,), (-1,), ((0, 2),), (1, True)]


def reducer(function, **options):
    return lambda x, dim=None, keepdim=False: function(x, dim, keepdims=keepdim, **options)


for how in EVERY_WAY:
    row("sum", reducer(np.sum), X, *how).integers()
    row("mean", reducer(np.mean), X, *how)
    row("amax", reducer(np.max), DISTINCT, *how).integers()
    row("amin", reducer(np.min), DISTINCT, *how).integers()
    row("any", reducer(np.any), mask(3, 2, 2), *how)
    row("all", reducer(np.all), mask(3, 2, 2), *how)
row("sum", np.sum, real())
row("sum", reducer(np.sum), real(0, 3), 0)
row("sum", np.sum, mask(5, 37))
row("sum", lambda x: x.sum(1), X.constant()).via(lambda T, x: x.sum(1, dtype=T.float64)).gives(
    "float64"
)
row("mean", lambda x, dim: np.full(3, np.nan), real(0, 3).constant(), 0)
row("max", np.max, DISTINCT).integers()
row("min", np.min, DISTINCT).integers()
row("amax", reducer(np.max), WITH_NAN, 1)
row("count_nonzero", np.count_nonzero, mask(3, 4, 37), (0, 2))
row("Tensor.sum_to_size", lambda x, *size: x.sum((0, 2))[:, None], X, 4, 1)
refuses(IndexError, "sum", X, 3).saying("dimension 3 is out of range")
refuses(RuntimeError, "sum", X, (1, 1)).saying("name dimension 1 twice")
refuses(RuntimeError, "mean", given([1, 2])).saying("needs a floating point input")
refuses(RuntimeError, "max", real(0)).saying("no elements to choose from", by="amax")
refuses(IndexError, "amax", real(0, 3), 0).saying("no elements to choose from")
refuses(RuntimeError, "Tensor.sum_to_size", X, 2, 1).saying("does not broadcast to input")

WITH_ZEROS = np.array([[1.5, 0.0, 2.0], [0.0, 0.0, 3.0], [0.5, -1.0, 2.0]])
row("prod", reducer(np.prod), between(0.8, 1.2, 2, 5)).integers()
row("prod", reducer(np.prod), positive(3, 4, 5), 1, True)
row("prod", reducer(np.prod), between(WITH_ZEROS, WITH_ZEROS, 3, 3), 1)


def norm(x, p=2, dim=None, keepdim=False):
    if np.isinf(p):
        return (np.max if p > 0 else np.min)(abs(x), dim, keepdims=keepdim)
    return (abs(x) ** p).sum(dim, keepdims=keepdim) ** (1 / p)


row("norm", norm, X)
for p in (1, 2, 3, 1.5):
    row("norm", norm, X, p, (0, 2), True)
for p in (np.inf, -np.inf):
    row("norm", norm, distinct(2, 5).constant(), p, 1)
row("norm", norm, positive(3, 4), np.inf, 0).only("float32", "float64")
refuses(RuntimeError, "norm", given([1, 2])).saying("input is int64", by="vector_norm")

for name in ("var", "std"):
    function = getattr(np, name)
    row(name, reducer(function, ddof=1), X).covers(f"_{name}")
    row(name, reducer(function, ddof=1), X, (0, 2), keepdim=True)
    row(name, lambda x, dim, correction, f=function: f(x, dim), X, 1, correction=0)
    refuses(RuntimeError, name, given([1, 2])).saying("input is int64")

for how in EVERY_WAY[1:]:
    row("logsumexp", lambda x, d, k=False: np.log(np.exp(x).sum(d, keepdims=k)), X, *how)
row(
    "logsumexp",
    np.logaddexp.reduce,
    given([[-np.inf, -np.inf], [1000.0, 1000.0], [np.inf, 0.0]]),
    1,
)

for dim in (0, -1):
    row("cumsum", np.cumsum, X, dim).integers()
refuses(IndexError, "cumsum", X, -4).saying("dimension -4 is out of range")

for word in ("max", "min"):
    find, locate = reducer(getattr(np, word)), reducer(getattr(np, f"arg{word}"))
    for data, *how in [(DISTINCT, 0), (DISTINCT, -1, True), (WITH_NAN, 1)]:
        row(word, lambda *a, f=find, g=locate: (f(*a), g(*a)), data, *how)
        row(f"arg{word}", locate, data, *how)
    row(f"arg{word}", locate, X).integers()
    refuses(IndexError, word, X, 3).saying("dimension 3 is out of range")
    refuses(IndexError, f"arg{word}", real(2, 0), 1).saying("no elements to choose from")


def sort(x, dim=-1, descending=False, stable=False):
    order = np.argsort(-x if descending else x, dim, kind="stable")
    return np.take_along_axis(x, order, dim), order


def topk(x, k, dim=-1, largest=True):
    return [part.take(range(k), dim) for part in sort(x, dim, largest)]


UNSTABLE = "the order of equal values is unspecified there"
row("sort", sort, DISTINCT).integers().unlike_pytorch(ties=UNSTABLE)
row("sort", sort, DISTINCT, dim=1, descending=True, stable=True)
row("sort", sort, X.constant(), dim=-1, descending=True, stable=True).only("int64", "bfloat16")
row("sort", sort, WITH_NAN, stable=True)
row("topk", topk, DISTINCT, 5).integers().unlike_pytorch(ties=UNSTABLE)
row("topk", topk, DISTINCT, 2, 0, False).unlike_pytorch(ties=UNSTABLE)
refuses(RuntimeError, "topk", X, 38).saying("allows 0 to 37")
refuses(IndexError, "sort", X, 3).saying("dimension 3 is out of range")

for name in ("any", "all"):
    row(name, lambda x, dim: x, mask(3, 2), ())
row("nansum", reducer(np.nansum), WITH_NAN, 0)
row("nansum", reducer(np.nansum), X, 1).integers()
row("nanmean", reducer(np.nanmean), WITH_NAN, 1, True)
row("nanmean", reducer(np.nanmean), X, (0, 2))
row("aminmax", lambda x, dim: (x.min(dim), x.max(dim)), DISTINCT, dim=1).integers()
row("var_mean", lambda x, dim: (x.var(dim, ddof=1), x.mean(dim)), X, 1)
row("std_mean", lambda x, unbiased: (x.std(), x.mean()), X, False)

row("cumprod", np.cumprod, between(0.8, 1.2, 3, 7), 1)
row("cumprod", np.cumprod, between(WITH_ZEROS, WITH_ZEROS, 3, 3), 1).integers()
row("logcumsumexp", np.logaddexp.accumulate, X, 1)
row("logcumsumexp", np.logaddexp.accumulate, given([-np.inf, -np.inf, 1000.0, 1000.0]), 0)
refuses(IndexError, "cumprod", X, 3).saying("dimension 3 is out of range")


def running(extreme):
    def reference(x, dim):
        values = extreme.accumulate(x, dim)
        places = np.indices(x.shape)[dim] * ((x == values) | (x != x))
        return values, np.maximum.accumulate(places, dim)

    return reference


for name, extreme in [("cummax", np.maximum), ("cummin", np.minimum)]:
    row(name, running(extreme), DISTINCT, -1).integers()
    row(name, running(extreme), WITH_NAN, 1)

row("diff", np.diff, X, 2, 1).integers()
row("diff", np.diff, X, 1, 0, real(1, 4, 37), real(2, 4, 37))
row("diff", np.diff, mask(3, 7))
row("diff", np.diff, real(3), 5)
refuses(RuntimeError, "diff", real()).saying("got input []")
refuses(RuntimeError, "diff", X, -1).saying("n = -1")


def trapezoid(y, x=None, dx=1.0, dim=-1):
    return np.trapezoid(y, x, dx, dim)


row("trapezoid", trapezoid, real(3, 7), dx=0.5).integers()
row("trapezoid", trapezoid, real(3, 5, 4), real(5), dim=1)
row("trapezoid", trapezoid, real(3, 7), real(3, 7), dim=0)
row("trapezoid", trapezoid, real(3, 1))
refuses(RuntimeError, "trapezoid", real(3, 7), real(3)).saying(
    "one value for each along dimension 1"
)
refuses(RuntimeError, "trapezoid", mask(3)).saying("y is bool")

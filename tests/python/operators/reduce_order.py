"""Order statistics, distinct values, histograms and searches."""

import numpy as np

from .row import Data, below, between, distinct, given, real, refuses, row

X, DISTINCT = real(3, 4, 10), distinct(3, 4, 10)
WITH_NAN = given([[4.0, np.nan, 3.0, np.nan, 1.0], [2.0, 5.0, 6.0, -np.inf, 0.0]])
UNSTABLE = "the order of equal values is unspecified there"
WIDE = ("float32", "float64")


def kthvalue(x, k, dim=-1, keepdim=False):
    order = np.argsort(x, dim, kind="stable")
    parts = np.take_along_axis(x, order, dim), order
    return [part.take([k - 1] if keepdim else k - 1, dim) for part in parts]


def median(x, dim=None, keepdim=False):
    if dim is None:
        return np.sort(x, None)[(x.size - 1) // 2]
    return kthvalue(x, (x.shape[dim] + 1) // 2, dim, keepdim)


row("argsort", lambda x, dim, descending: np.argsort(-x, dim), DISTINCT, 1, True).integers()
row("msort", lambda x: np.sort(x, 0), DISTINCT).unlike_pytorch(ties=UNSTABLE)
row("kthvalue", kthvalue, DISTINCT, 3).integers().unlike_pytorch(ties=UNSTABLE)
row("kthvalue", kthvalue, DISTINCT, 1, 0, True).unlike_pytorch(ties=UNSTABLE)
for name in ("median", "nanmedian"):
    row(name, median, DISTINCT).integers()
    row(name, median, DISTINCT, 1, True).integers()
row("median", lambda x: np.nan, WITH_NAN)
row("median", lambda x, dim: ([np.nan, 2], [1, 0]), WITH_NAN, 1)
row("nanmedian", lambda x: 2.0, WITH_NAN)
row("nanmedian", lambda x, dim: ([3.0, 2], [2, 0]), WITH_NAN, 1)
refuses(RuntimeError, "kthvalue", X, 11).saying("allows 1 to 10")
refuses(IndexError, "median", real(2, 0), 1).saying("no elements to choose from")


def quantile_by(function):
    def quantile(x, q, dim=None, keepdim=False, interpolation="linear"):
        return function(x, q, dim, keepdims=keepdim, method=interpolation)

    return quantile


quantile = quantile_by(np.quantile)
row("quantile", quantile, X, 0.3).only(*WIDE).unlike_pytorch(ties=UNSTABLE)
row("quantile", quantile, X, between(0.1, 0.9, 2), 1, True).only(*WIDE).unlike_pytorch(
    ties=UNSTABLE
)
for how in ("lower", "higher", "nearest", "midpoint"):
    row("quantile", quantile, X.constant(), given([0.0, 0.3, 1.0]), -1, interpolation=how).only(
        *WIDE
    )
row("quantile", quantile, WITH_NAN, 0.6, 1).only(*WIDE)
row("nanquantile", quantile_by(np.nanquantile), WITH_NAN, 0.6, 1).only(*WIDE)
row(
    "quantile",
    lambda x, q: np.array([1, np.inf, np.inf]),
    given([1.0, np.inf]),
    given([0.0, 0.5, 1.0]),
).only(*WIDE).unlike_pytorch(everything="it gives NaN beside an infinity")
refuses(RuntimeError, "quantile", X, 1.5).saying("in [0, 1]")
refuses(RuntimeError, "quantile", real(0), 0.5).saying("not empty")
refuses(RuntimeError, "quantile", X, 0.5, interpolation="cubic").saying('interpolation is "cubic"')


def unique(x, return_inverse, return_counts, dim=None):
    values, inverse, counts = np.unique(x, False, return_inverse, return_counts, dim)
    return values, inverse.reshape(x.shape if dim is None else -1), counts


EVERYTHING = {"return_inverse": True, "return_counts": True}
row("unique", np.unique, X.constant()).covers("_unique").integers()
row("unique", unique, below(5, 3, 7), **EVERYTHING)
row("unique", unique, below(2, 2, 9, 2), **EVERYTHING, dim=1)
row("unique", unique, below(2, 0, 3), **EVERYTHING)
row(
    "unique_consecutive",
    lambda x, **_: ([3, 1, 3], [0, 0, 1, 2, 2, 2], [2, 1, 3]),
    given([3, 3, 1, 3, 3, 3]),
    **EVERYTHING,
)
refuses(IndexError, "unique", X, dim=3).saying("dimension 3 is out of range")

row("bincount", np.bincount, below(9, 37), minlength=12)
row("bincount", np.bincount, below(9, 37), real(37)).only(*WIDE).unlike_pytorch(
    gradients="it has none there"
)
refuses(RuntimeError, "bincount", given([1, -1])).saying("input runs from -1 to 1")
refuses(RuntimeError, "bincount", real(3)).saying("input is float32")
refuses(RuntimeError, "bincount", given([1, 2]), real(3)).saying("as many weights")


def histc(x, bins, min=0, max=0):
    return np.histogram(x, bins, None if min == max else (min, max))[0].astype("f8")


row("histc", histc, X.constant(), 7).only(*WIDE)
row("histc", histc, given([-2.0, -1.0, 0.0, 0.4, 1.0, np.nan, np.inf]), 4, -1, 1).only(*WIDE)
refuses(RuntimeError, "histc", X, 0).saying("got 0 bins")
refuses(RuntimeError, "histc", given([np.inf, 0.0])).saying("from 0 to inf")
refuses(RuntimeError, "histc", X, 3, 1.0, -1.0).saying("from 1 to -1")


def rising(*shape):
    return Data(lambda rng: np.sort(rng.standard_normal(shape)), None, False)


def searchsorted(sequence, values, right=False, sorter=None):
    if sequence.ndim > 1:
        return np.stack([searchsorted(*pair, right) for pair in zip(sequence, values, strict=True)])
    return np.searchsorted(sequence, values, "right" if right else "left", sorter)


for right in (False, True):
    row("searchsorted", searchsorted, rising(3, 11), real(3, 7).constant(), right=right).integers()
    row(
        "bucketize",
        lambda x, b, right: searchsorted(b, x, right),
        X.constant(),
        rising(8),
        right=right,
    ).integers()
row("searchsorted", searchsorted, given([3.0, 1.0, 2.0]), 2, sorter=given([1, 2, 0]))
row("searchsorted", searchsorted, given([1.0, 2.0]), given([np.nan, np.inf, -np.inf]))
refuses(RuntimeError, "searchsorted", rising(3, 4), real(2, 4)).saying(
    "have the leading dimensions"
)
refuses(RuntimeError, "searchsorted", rising(4), real(2), right=True, side="left").saying(
    'side is "left"'
)
refuses(RuntimeError, "bucketize", real(2, 4), rising(2, 4)).saying("must be a vector")

row("isin", np.isin, below(9, 3, 7), below(9, 2, 2))
row("isin", np.isin, WITH_NAN, given([np.nan, 6.0, -np.inf, 1.0]), invert=True)
row("isin", np.isin, below(3, 7), 2)
row("isin", np.isin, below(3, 7), below(3, 0))

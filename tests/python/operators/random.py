"""Random numbers and dropout, which are held to their distributions."""

import numpy as np

from .row import Holds, between, given, positive, real, refuses, row

SHAPE = (4, 25, 20)
MODEL, TARGET = real(*SHAPE).constant(), real(*SHAPE).written()


def distributed(mean, deviation, low=-np.inf, high=np.inf):
    """Within five standard errors."""

    def test(y, *args, **kwargs):
        y, margin = y.astype("f8"), 5 * deviation / np.sqrt(y.size)
        is_bounded = low <= y.min() and y.max() <= high
        return is_bounded and abs(y.mean() - mean) < margin and abs(y.std() - deviation) < margin

    return Holds(test)


def uniform(low, high):
    return distributed((low + high) / 2, (high - low) / 12**0.5, low, np.nextafter(high, low))


def after(transform, holds):
    return Holds(lambda y, *args: holds.test(transform(y.astype("f8")), *args))


def follows_weights(y, weights, *args):
    """Over all the rows, and never with an outcome of weight zero in its own."""
    shares = weights / weights.sum(1, keepdims=True)
    seen = np.bincount(y.ravel(), minlength=shares.shape[1]) / y.size
    return np.take_along_axis(shares, y, 1).all() and np.allclose(seen, shares.mean(0), atol=0.04)


def whole(low, high):
    return Holds(lambda y, *args: set(y.flat) == set(range(low, high)))


row("rand", uniform(0, 1), *SHAPE).only("float32")
row("randn", distributed(0, 1), SHAPE).only("float32")
row("randint", whole(0, 7), 7, SHAPE).only("int64")
row("randint", whole(-3, 4), -3, 4, SHAPE).only("int64")
row("randperm", Holds(lambda y, n: sorted(y) == list(range(n)) != list(y)), 50).only("int64")
row("rand_like", uniform(0, 1), MODEL)
row("randn_like", distributed(0, 1), MODEL)
row("randint_like", whole(2, 9), MODEL, 2, 9).integers()
row("bernoulli", distributed(0.25, 0.1875**0.5, 0, 1), between(0, 0.5, *SHAPE).constant()).via(
    lambda T, p: T.bernoulli(p)
).covers("bernoulli")
row("bernoulli", distributed(0.75, 0.1875**0.5, 0, 1), MODEL, 0.75)
row("Tensor.uniform_", uniform(-2, 6), TARGET, -2.0, 6.0)
row("Tensor.normal_", distributed(3, 0.5), TARGET, 3.0, 0.5)
row("Tensor.bernoulli_", distributed(0.75, 0.1875**0.5, 0, 1), TARGET, 0.75).integers()
row("Tensor.random_", whole(0, 5), TARGET, 5).integers()
row("Tensor.random_", whole(-2, 5), TARGET, -2, 5)
row("Tensor.exponential_", distributed(0.5, 0.5, 0), TARGET, 2.0)
row("Tensor.geometric_", distributed(2, 2**0.5, 1), TARGET, 0.5).integers()
row("Tensor.log_normal_", after(np.log, distributed(1, 0.5)), TARGET, 1.0, 0.5)
row(
    "Tensor.cauchy_",
    after(lambda y: np.arctan((y - 1) / 2) / 2, uniform(-0.79, 0.79)),
    TARGET,
    1.0,
    2.0,
)
row("normal", distributed(3, 0.5), 3.0, 0.5, SHAPE).only("float32")
for mean, std in ((between(3, 3, *SHAPE).constant(), 2.0), (3.0, between(2, 2, *SHAPE).constant())):
    row("normal", distributed(3, 2), mean, std).via(lambda T, *a: T.normal(*a)).covers("normal")
row("multinomial", Holds(follows_weights), given([[1.0, 0, 3, 4, 0], [0, 2, 2, 0, 4]]), 4000, True)
row("multinomial", Holds(follows_weights), given([[1.0, 0, 3, 4]] * 4000), 1)
row("multinomial", Holds(lambda y, *_: sorted(y) == [0, 2, 3]), given([1.0, 0, 3, 4]), 3)
for rate in (3, 200):
    row("poisson", distributed(rate, rate**0.5, 0), between(rate, rate, *SHAPE).constant())
for n in (8, 800):
    trials = between(n, n, *SHAPE).constant()
    row("binomial", distributed(n / 4, (n * 0.1875) ** 0.5, 0, n), trials, given([0.25] * 20))
for shape in (0.75, 9):
    row(
        "_standard_gamma",
        distributed(shape, shape**0.5, 0),
        between(shape, shape, *SHAPE).constant(),
    ).via(lambda T, a: T._standard_gamma(a)).covers("_standard_gamma")
row(
    "_sample_dirichlet",
    distributed(0.05, (0.0475 / 11) ** 0.5, 0, 1),
    between(0.5, 0.5, *SHAPE).constant(),
).via(lambda T, a: T._sample_dirichlet(a)).covers("_sample_dirichlet")
refuses(RuntimeError, "poisson", given([1.0, -1])).saying("input holds -1")
refuses(RuntimeError, "Tensor.exponential_", TARGET, 0.0).saying("got lambd=0")
refuses(RuntimeError, "Tensor.geometric_", TARGET, 1.0).saying("got p=1")
refuses(RuntimeError, "normal", MODEL, MODEL).saying("std holds -")
refuses(RuntimeError, "multinomial", given([1.0, -1]), 1).saying("input holds -1")
refuses(RuntimeError, "multinomial", given([0.0, 0]), 1, True).saying("is all zeros")
refuses(RuntimeError, "multinomial", given([1.0, 1]), 3).saying("at most the 2 outcomes")
refuses(RuntimeError, "randint", 3, 3, (2,)).saying("needs low < high")
refuses(RuntimeError, "randperm", -1).saying("has a negative size")
refuses(RuntimeError, "rand_like", given([1])).saying("the result is int64")
refuses(RuntimeError, "bernoulli", given([1.5])).saying("input holds 1.5")
refuses(RuntimeError, "Tensor.uniform_", TARGET, 1.0, 0.0).saying("got a=1 and b=0")
refuses(RuntimeError, "Tensor.normal_", TARGET, 0.0, -1.0).saying("got std=-1")
refuses(RuntimeError, "Tensor.bernoulli_", TARGET, 2.0).saying("p holds 2")


def drops(axes):
    """Each group that spans the last `axes` is all zero or all scaled, and about p are zero."""

    def test(y, x, p):
        ratio = (y.astype("f8") * (1 - p) / x).reshape(np.prod(x.shape[: x.ndim - axes]), -1)
        is_kept = ratio[:, :1] != 0
        is_fair = abs(is_kept.mean() - (1 - p)) < 2 / np.sqrt(len(ratio))
        return is_fair and np.allclose(ratio, is_kept, atol=0.02)

    return Holds(test)


row("F.dropout", drops(0), positive(*SHAPE), 0.25)
row("F.dropout1d", drops(1), positive(8, 25, 3), 0.25)
row("F.dropout2d", drops(2), positive(8, 25, 2, 3), 0.25)
row("F.dropout3d", drops(3), positive(8, 25, 2, 1, 2), 0.75)
row("F.dropout", lambda x, *_: x, real(3, 4), 0.5, False)
row("F.dropout", lambda x, p: 0 * x, real(3, 4), 1.0)
refuses(ValueError, "F.dropout", MODEL, 1.5).saying("got p=1.5")
refuses(RuntimeError, "F.dropout1d", real(2, 2, 2, 2)).saying("needs 2 or 3 dimensions")

"""Losses, but for those with a margin."""

import itertools

import numpy as np

from .row import below, between, given, positive, real, refuses, row
from .softmax import log_softmax

X, LOGITS = real(3, 4, 37), real(6, 5)
CLASSES = given([1, 4, -100, 0, 4, 2])
REDUCTIONS = {"mean": np.mean, "sum": np.sum, "none": np.asarray}


def loss(name, *args, **options):
    """A loss is a Python function over a private entry."""
    return row(name, *args, **options).covers("_" + name.removeprefix("F."))


def nll_loss(x, target, weight=None, ignore_index=-100, reduction="mean", label_smoothing=0.0):
    x = np.moveaxis(x, min(1, x.ndim - 1), -1)
    classes = x.shape[-1]
    weight = np.ones(classes) if weight is None else weight
    if target.dtype.kind == "f":
        shares, counts = np.moveaxis(target, 1, -1), np.ones(x.shape[:-1])
        total = counts.sum()
    else:
        shares, counts = target[..., None] == np.arange(classes), target != ignore_index
        total = (shares @ weight * counts).sum()
    losses = -(((1 - label_smoothing) * shares + label_smoothing / classes) * x) @ weight * counts
    return losses.sum() / total if reduction == "mean" else REDUCTIONS[reduction](losses)


def cross_entropy(x, *args, **options):
    return nll_loss(log_softmax(x, min(1, x.ndim - 1)), *args, **options)


def pairwise(each):
    return lambda *args, reduction="mean", **options: REDUCTIONS[reduction](each(*args, **options))


def huber(x, y, delta):
    return np.where(abs(x - y) < delta, (x - y) ** 2 / 2, delta * (abs(x - y) - delta / 2))


def binary(p, y, weight=1, pos_weight=1):
    logs = np.maximum(np.log([p, 1 - p]), -100)
    return -weight * (pos_weight * y * logs[0] + (1 - y) * logs[1])


def binary_with_logits(x, *args, **options):
    return binary(1 / (1 + np.exp(-x)), *args, **options)


WEIGHT, SHARES = positive(5).constant(), between(0.1, 0.9, 6, 5)
for reduction in REDUCTIONS:
    how = {"reduction": reduction}
    loss("F.nll_loss", nll_loss, LOGITS, CLASSES, WEIGHT, **how)
    loss("F.cross_entropy", cross_entropy, LOGITS, CLASSES, **how)
    loss("F.cross_entropy", cross_entropy, LOGITS, CLASSES, WEIGHT, label_smoothing=0.2, **how)
    loss("F.cross_entropy", cross_entropy, LOGITS, SHARES, WEIGHT, label_smoothing=0.1, **how)
    loss("F.mse_loss", pairwise(lambda x, y: (x - y) ** 2), X, X, **how)
    loss("F.l1_loss", pairwise(lambda x, y: abs(x - y)), LOGITS, LOGITS, **how)
    loss("F.huber_loss", pairwise(huber), LOGITS, LOGITS, delta=0.7, **how)
    loss(
        "F.smooth_l1_loss",
        pairwise(lambda x, y, beta: huber(x, y, beta) / beta),
        LOGITS,
        LOGITS,
        beta=0.7,
        **how,
    )
    loss("F.binary_cross_entropy", pairwise(binary), SHARES, SHARES, WEIGHT, **how).unlike_pytorch(
        ties="its least denominator, 1e-12, is rounded to float32"
    )
    loss(
        "F.binary_cross_entropy_with_logits",
        pairwise(binary_with_logits),
        LOGITS,
        SHARES,
        WEIGHT,
        pos_weight=WEIGHT,
        **how,
    )
for name, reference in {"F.nll_loss": nll_loss, "F.cross_entropy": cross_entropy}.items():
    loss(name, reference, real(2, 5, 3, 4), below(5, 2, 3, 4), ignore_index=2)
    loss(name, reference, real(5), given(3))
    refuses(IndexError, name, real(2, 5), given([0, 5])).saying("target 5 is out of bounds")
    refuses(IndexError, name, real(2, 5), given([-1, 0])).saying("target -1 is out of bounds")
    refuses(ValueError, name, LOGITS, given([0, 1])).saying("needs classes of shape [6]")
    refuses(ValueError, name, LOGITS, CLASSES, reduction="median").saying('got reduction "median"')
    refuses(RuntimeError, name, LOGITS, CLASSES, real(4)).saying("one for each of its 5 classes")
    refuses(RuntimeError, name, real(2, 5), given([0.0, 1.0])).saying("must be int64 or uint8")
loss("F.binary_cross_entropy", pairwise(binary), given([0.0, 1.0, 1.0]), given([1.0, 0.0, 1.0]))
refuses(RuntimeError, "F.cross_entropy", LOGITS, CLASSES, label_smoothing=1.5).saying(
    "label_smoothing=1.5"
)
row("F.mse_loss", lambda x, y: ((x - y) ** 2).mean(), real(2), given([True, False]))
refuses(RuntimeError, "F.mse_loss", real(3), real(4)).saying("do not broadcast")
refuses(RuntimeError, "F.huber_loss", X, X, delta=0.0).saying("got delta=0")
refuses(RuntimeError, "F.smooth_l1_loss", X, X, beta=-1.0).saying("got beta=-1")
refuses(RuntimeError, "F.binary_cross_entropy", given([1.5]), given([1.0])).saying(
    "input holds 1.5"
)
refuses(ValueError, "F.binary_cross_entropy", SHARES, given([1.0])).saying("one shape for both")
refuses(ValueError, "F.binary_cross_entropy_with_logits", LOGITS, given([1.0])).saying(
    "one shape for both"
)


def weighed(each, divides_by_weight):
    def reference(x, y, weight):
        return (each(x, y) * weight).sum() / (weight.sum() if divides_by_weight else weight.size)

    return reference


for name, reference in {
    "F.mse_loss": weighed(lambda x, y: (x - y) ** 2, True),
    "F.l1_loss": weighed(lambda x, y: abs(x - y), True),
    "F.huber_loss": weighed(lambda x, y: huber(x, y, 1), False),
}.items():
    row(name, reference, LOGITS, LOGITS, weight=positive(6, 5)).covers("_reduce_weighted")
    refuses(ValueError, name, LOGITS, LOGITS, weight=positive(5)).saying(
        "the losses need one each", by="reduce_weighted"
    )
row("F.mse_loss", lambda x, y, *legacy: ((x - y) ** 2).sum(), LOGITS, LOGITS, False)
row("F.l1_loss", lambda x, y, *legacy: abs(x - y), LOGITS, LOGITS, True, False)


def kl_div(x, y, log_target=False):
    return np.exp(y) * (y - x) if log_target else y * (np.log(y) - x)


def poisson(x, y, log_input=True, full=False):
    stirling = np.where(y > 1, y * np.log(y) - y + np.log(2 * np.pi * y) / 2, 0)
    return (np.exp(x) - y * x if log_input else x - y * np.log(x + 1e-8)) + full * stirling


def gaussian(x, y, var, full=False):
    var = var[..., None] if np.ndim(var) == x.ndim - 1 else var
    return (np.log(var) + (x - y) ** 2 / var + full * np.log(2 * np.pi)) / 2


def ctc(x, targets, steps, lengths, blank=0, reduction="mean", zero_infinity=False):
    """Tries every path."""
    if targets.ndim == 1:
        targets = np.split(targets, np.cumsum(lengths))
    losses = []
    for n, (count, length) in enumerate(zip(steps, lengths, strict=True)):
        total = 0.0
        for path in itertools.product(range(x.shape[2]), repeat=count):
            if [c for c, _ in itertools.groupby(path) if c != blank] == [*targets[n][:length]]:
                total += np.exp(x[range(count), n, path].sum())
        losses.append(-np.log(total) if total or not zero_infinity else 0.0)
    return REDUCTIONS[reduction](losses / np.maximum(lengths, 1) if reduction == "mean" else losses)


RATES = between(0.6, 4, 6, 5)
loss("F.kl_div", pairwise(kl_div), LOGITS, RATES, reduction="none")
loss("F.kl_div", pairwise(kl_div), LOGITS, LOGITS, reduction="sum", log_target=True)
loss("F.kl_div", lambda x, y, **how: kl_div(x, y).sum() / 6, LOGITS, RATES, reduction="batchmean")
loss("F.poisson_nll_loss", pairwise(poisson), LOGITS, RATES, reduction="none")
loss("F.poisson_nll_loss", pairwise(poisson), RATES, RATES, log_input=False, full=True)
row("F.gaussian_nll_loss", pairwise(gaussian), LOGITS, LOGITS, RATES, reduction="none")
row("F.gaussian_nll_loss", pairwise(gaussian), LOGITS, LOGITS, between(0.6, 2, 6), full=True)
row("F.gaussian_nll_loss", pairwise(gaussian), LOGITS, LOGITS, 0.7)
for targets, lengths, options in [
    ([[1, 1], [2, 1], [2, 2]], (2, 1, 0), {}),
    ([0, 1, 0, 1, 1, 0], (3, 2, 1), {"blank": 2, "zero_infinity": True, "reduction": "none"}),
    ([1, 1, 1, 2, 2], (3, 1, 1), {"zero_infinity": True, "reduction": "sum"}),
]:
    loss(
        "F.ctc_loss", ctc, real(4, 3, 3), given(targets), (4, 3, 2), lengths, **options
    ).unlike_pytorch(gradients="its gradient is right only once it has gone through log_softmax")
refuses(ValueError, "F.kl_div", LOGITS, RATES, reduction="median").saying('got reduction "median"')
refuses(ValueError, "F.gaussian_nll_loss", LOGITS, LOGITS, LOGITS).saying(
    "a variance is at least 0"
)
refuses(ValueError, "F.gaussian_nll_loss", LOGITS, LOGITS, positive(5)).saying("got var [5]")
refuses(RuntimeError, "F.ctc_loss", real(4, 1, 3), given([[1]]), (5,), (1,)).saying(
    "input_lengths holds 5"
)
refuses(RuntimeError, "F.ctc_loss", real(4, 1, 3), given([[1]]), (4,), (2,)).saying(
    "target_lengths holds 2"
)
refuses(RuntimeError, "F.ctc_loss", real(4, 1, 3), given([[1]]), (4,), (1,), blank=3).saying(
    "blank is 3"
)

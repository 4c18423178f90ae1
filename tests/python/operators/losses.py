"""Softmax and losses."""

import numpy as np

from .row import below, between, given, positive, real, refuses, row

X, LOGITS = real(3, 4, 37), real(6, 5)
CLASSES = given([1, 4, -100, 0, 4, 2])
REDUCTIONS = {"mean": np.mean, "sum": np.sum, "none": np.asarray}


def log_softmax(x, dim):
    return x - np.logaddexp.reduce(x, dim, keepdims=True)


for dim in (0, 1, -1):
    row("softmax", lambda x, dim: np.exp(log_softmax(x, dim)), X, dim)
    row("log_softmax", log_softmax, X, dim)
row("log_softmax", log_softmax, given([[-np.inf, 1000.0, 1001.0], [0.0, -np.inf, -np.inf]]), 1)
refuses(IndexError, "softmax", X, 3)
refuses(RuntimeError, "softmax", given([1, 2]), 0)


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


def pairwise(loss):
    return lambda *args, reduction="mean", **options: REDUCTIONS[reduction](loss(*args, **options))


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
    row("F.nll_loss", nll_loss, LOGITS, CLASSES, WEIGHT, **how)
    row("F.cross_entropy", cross_entropy, LOGITS, CLASSES, **how)
    row("F.cross_entropy", cross_entropy, LOGITS, CLASSES, WEIGHT, label_smoothing=0.2, **how)
    row("F.cross_entropy", cross_entropy, LOGITS, SHARES, WEIGHT, label_smoothing=0.1, **how)
    row("F.mse_loss", pairwise(lambda x, y: (x - y) ** 2), X, X, **how)
    row("F.l1_loss", pairwise(lambda x, y: abs(x - y)), LOGITS, LOGITS, **how)
    row("F.huber_loss", pairwise(huber), LOGITS, LOGITS, delta=0.7, **how)
    row(
        "F.smooth_l1_loss",
        pairwise(lambda x, y, beta: huber(x, y, beta) / beta),
        LOGITS,
        LOGITS,
        beta=0.7,
        **how,
    )
    row("F.binary_cross_entropy", pairwise(binary), SHARES, SHARES, WEIGHT, **how).unlike_pytorch(
        ties="its least denominator, 1e-12, is rounded to float32"
    )
    row(
        "F.binary_cross_entropy_with_logits",
        pairwise(binary_with_logits),
        LOGITS,
        SHARES,
        WEIGHT,
        pos_weight=WEIGHT,
        **how,
    )
for name, reference in {"F.nll_loss": nll_loss, "F.cross_entropy": cross_entropy}.items():
    row(name, reference, real(2, 5, 3, 4), below(5, 2, 3, 4), ignore_index=2)
    row(name, reference, real(5), given(3))
    refuses(IndexError, name, real(2, 5), given([0, 5]))
    refuses(IndexError, name, real(2, 5), given([-1, 0]))
    refuses(ValueError, name, LOGITS, given([0, 1]))
    refuses(ValueError, name, LOGITS, CLASSES, reduction="median")
    refuses(RuntimeError, name, LOGITS, CLASSES, real(4))
    refuses(RuntimeError, name, real(2, 5), given([0.0, 1.0]))
row("F.binary_cross_entropy", pairwise(binary), given([0.0, 1.0, 1.0]), given([1.0, 0.0, 1.0]))
refuses(RuntimeError, "F.cross_entropy", LOGITS, CLASSES, label_smoothing=1.5)
refuses(RuntimeError, "F.mse_loss", real(3), real(4))
refuses(RuntimeError, "F.huber_loss", X, X, delta=0.0)
refuses(RuntimeError, "F.smooth_l1_loss", X, X, beta=-1.0)
refuses(RuntimeError, "F.binary_cross_entropy", given([1.5]), given([1.0]))
refuses(ValueError, "F.binary_cross_entropy", SHARES, given([1.0]))
refuses(ValueError, "F.binary_cross_entropy_with_logits", LOGITS, given([1.0]))

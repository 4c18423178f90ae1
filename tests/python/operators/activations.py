"""The activation functions that are built from other operators, and alpha dropout."""

import numpy as np

from .losses import log_softmax
from .row import Holds, between, given, real, refuses, row

X, IMAGES = real(3, 37), real(2, 3, 4, 5)
SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def celu(x, alpha=1.0):
    return np.where(x > 0, x, alpha * np.expm1(x / alpha))


def prelu(x, weight):
    return np.where(x > 0, x, x * weight.reshape([-1] + [1] * (x.ndim - 2) if x.ndim > 1 else []))


def glu(x, dim=-1):
    value, gate = np.split(x, 2, dim)
    return value / (1 + np.exp(-gate))


def has_slopes_between(y, x, lower, upper, training):
    slopes = (y / x)[x < -0.1]
    is_spread = lower - 0.01 < slopes.min() < slopes.max() - 0.1 < upper - 0.09
    return is_spread and np.array_equal(y[x > 0], x[x > 0])


def is_a_draw(y, logits, tau, hard):
    return np.allclose(y.sum(-1), 1, atol=0.02) and (not hard or set(y.flat) == {0, 1})


def keeps_mean_and_variance(y, x, p, training):
    scale = ((1 + p * (SELU_ALPHA * SELU_SCALE) ** 2) * (1 - p)) ** -0.5
    shift = SELU_ALPHA * SELU_SCALE * scale
    is_kept = np.isclose(y, scale * x + shift * p, atol=0.03)
    return 0 < is_kept.mean() < 1 and np.allclose(y[~is_kept], shift * (p - 1), atol=0.03)


row("F.selu", lambda x: SELU_SCALE * np.where(x > 0, x, SELU_ALPHA * np.expm1(x)), X)
row("F.celu", celu, X)
row("F.celu", celu, X, -2.0)
row("F.mish", lambda x: x * np.tanh(np.logaddexp(0, x)), X)
row("F.prelu", prelu, IMAGES, real(3))
row("F.prelu", prelu, real(7), real(1))
row("F.rrelu", lambda x, low, high: np.where(x > 0, x, x * (low + high) / 2), X, 0.1, 0.5)
row("F.rrelu", Holds(has_slopes_between), X, 0.1, 0.5, True)
row("F.threshold", lambda x, bar, value: np.where(x > bar, x, value), X, 1, 7).integers()
row("F.hardshrink", lambda x, bar: np.where(abs(x) > bar, x, 0), X, 1.0)
row("F.softshrink", lambda x, bar: x - np.clip(x, -bar, bar), X, 1.0)
row("F.tanhshrink", lambda x: x - np.tanh(x), X)
row("F.tanhshrink", lambda x: x - np.tanh(x), between(-0.11, 0.11, 20))
row("F.softsign", lambda x: x / (1 + abs(x)), X)
row("F.glu", glu, real(3, 38))
row("F.glu", glu, IMAGES, 2)
row("F.softmin", lambda x, dim: np.exp(log_softmax(-x, dim)), X, 0).covers("_softmin")
row("F.softmax", lambda x: np.exp(log_softmax(x, 1)), IMAGES)
row("F.log_softmax", lambda x: log_softmax(x, 0), real(3, 4, 5))
row("F.gumbel_softmax", Holds(is_a_draw), X, 0.5, False).covers("_gumbel_softmax")
row("F.gumbel_softmax", Holds(is_a_draw), X.constant(), 2.0, True)
row("F.alpha_dropout", Holds(keeps_mean_and_variance), X, 0.3, True)
row("F.feature_alpha_dropout", Holds(keeps_mean_and_variance), real(4, 6, 3), 0.3, True)

refuses(RuntimeError, "F.celu", X, 0.0)
refuses(RuntimeError, "F.mish", given([1, 2]))
refuses(RuntimeError, "F.prelu", IMAGES, real(2))
refuses(RuntimeError, "F.rrelu", X, 0.5, 0.1)
refuses(RuntimeError, "F.softshrink", X, -1.0)
refuses(RuntimeError, "F.glu", X)
refuses(ValueError, "F.alpha_dropout", X, 1.5)

"""Activation functions, and alpha dropout."""

import math

import numpy as np

from .row import EXTREMES, Holds, between, given, of_reals, positive, real, refuses, row
from .softmax import log_softmax

# Long enough for whole vectors and a remainder.
X, POSITIVE = real(2, 3, 37), positive(2, 3, 37)
erf = np.vectorize(math.erf, otypes=[float])


def sigmoid(x):
    return 1 / (1 + np.exp(-1.0 * x))


row("relu", lambda x: np.maximum(x, 0), X).integers()
row("tanh", of_reals(np.tanh), X).integers()
row("sigmoid", sigmoid, X).integers()
row("tanh", np.tanh, EXTREMES)
row("sigmoid", sigmoid, EXTREMES)
row("relu", lambda x: np.maximum(x, 0), EXTREMES)


def hardsigmoid(x):
    return np.clip(x / 6 + 0.5, 0, 1)


def gelu(x, approximate="none"):
    if approximate == "tanh":
        return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    return x * (1 + erf(x / math.sqrt(2))) / 2


def softplus(x, beta=1.0, threshold=20.0):
    return np.where(beta * x > threshold, x, np.logaddexp(0, beta * x) / beta)


WIDE = between(-8, 8, 2, 3, 37)
row("F.leaky_relu", lambda x, slope: np.where(x > 0, x, slope * x), X, 0.2)
row("F.hardtanh", np.clip, X, -0.5, 0.75)
row("F.relu6", lambda x: np.clip(x, 0, 6), WIDE)
row("F.elu", lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x)), X, 1.3)
row("F.silu", lambda x: x * sigmoid(x), WIDE)
row("F.hardsigmoid", hardsigmoid, WIDE).unlike_pytorch(
    gradients="its slope is a sixth in float32, whatever the dtype"
)
row("F.hardswish", lambda x: x * hardsigmoid(x), WIDE)
row("F.gelu", gelu, WIDE)
row("F.gelu", gelu, WIDE, approximate="tanh")
row("F.softplus", softplus, WIDE)
row("F.softplus", softplus, WIDE, 2.0, 3.0)
row("F.logsigmoid", lambda x: -np.logaddexp(0, -x), between(-40, 40, 3, 37))
refuses(RuntimeError, "F.gelu", X, approximate="roughly").saying('approximate is "roughly"')
refuses(RuntimeError, "F.gelu", given([1, 2])).saying("is not defined for int64")
refuses(RuntimeError, "F.elu", given([1, 2])).saying("is not defined for int64")
refuses(ValueError, "F.hardtanh", X, 1.0, -1.0).saying("greater than max_val")

MATRIX, IMAGES = real(3, 37), real(2, 3, 4, 5)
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


row("F.selu", lambda x: SELU_SCALE * np.where(x > 0, x, SELU_ALPHA * np.expm1(x)), MATRIX)
row("F.celu", celu, MATRIX)
row("F.celu", celu, MATRIX, -2.0)
row("F.mish", lambda x: x * np.tanh(np.logaddexp(0, x)), MATRIX)
row("F.prelu", prelu, IMAGES, real(3))
row("F.prelu", prelu, real(7), real(1))
row("F.rrelu", lambda x, low, high: np.where(x > 0, x, x * (low + high) / 2), MATRIX, 0.1, 0.5)
row("F.rrelu", Holds(has_slopes_between), MATRIX, 0.1, 0.5, True)
row("F.threshold", lambda x, bar, value: np.where(x > bar, x, value), MATRIX, 1, 7).integers()
row("F.hardshrink", lambda x, bar: np.where(abs(x) > bar, x, 0), MATRIX, 1.0)
row("F.softshrink", lambda x, bar: x - np.clip(x, -bar, bar), MATRIX, 1.0)
row("F.tanhshrink", lambda x: x - np.tanh(x), MATRIX)
row("F.tanhshrink", lambda x: x - np.tanh(x), between(-0.11, 0.11, 20))
row("F.softsign", lambda x: x / (1 + abs(x)), MATRIX)
row("F.glu", glu, real(3, 38))
row("F.glu", glu, IMAGES, 2)
row("F.softmin", lambda x, dim: np.exp(log_softmax(-x, dim)), MATRIX, 0).covers("_softmin")
row("F.softmax", lambda x: np.exp(log_softmax(x, 1)), IMAGES)
row("F.log_softmax", lambda x: log_softmax(x, 0), real(3, 4, 5))
row("F.gumbel_softmax", Holds(is_a_draw), MATRIX, 0.5, False).covers("_gumbel_softmax")
row("F.gumbel_softmax", Holds(is_a_draw), MATRIX.constant(), 2.0, True)
row("F.alpha_dropout", Holds(keeps_mean_and_variance), MATRIX, 0.3, True)
row("F.feature_alpha_dropout", Holds(keeps_mean_and_variance), real(4, 6, 3), 0.3, True)

refuses(RuntimeError, "F.celu", MATRIX, 0.0).saying("alpha is 0")
refuses(RuntimeError, "F.mish", given([1, 2])).saying("input is int64")
refuses(RuntimeError, "F.prelu", IMAGES, real(2)).saying("one for each of its 3 channels")
refuses(RuntimeError, "F.rrelu", MATRIX, 0.5, 0.1).saying("must be at most upper")
refuses(RuntimeError, "F.softshrink", MATRIX, -1.0).saying("lambd is -1")
refuses(RuntimeError, "F.glu", MATRIX).saying("its size must be even")
refuses(ValueError, "F.alpha_dropout", MATRIX, 1.5).saying("got p=1.5")

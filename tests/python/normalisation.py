"""Batch norm and its gradients in float64, for the tests of layouts and of accuracy."""

import numpy as np


def batch_norm(x, weight, bias, grad, running=None):
    """The output, then the gradients for x, weight and bias. `running` is a mean and a variance."""
    axes = (0, *range(2, x.ndim))
    x, grad = x.astype("f8"), grad.astype("f8")
    mean, variance = running or (x.mean(axes), x.var(axes))
    mean, variance, weight, bias = (
        np.expand_dims(np.asarray(v, "f8"), axes) for v in (mean, variance, weight, bias)
    )
    inverse = (variance + 1e-5) ** -0.5
    z = (x - mean) * inverse
    through_statistics = grad.mean(axes, keepdims=True) + z * (grad * z).mean(axes, keepdims=True)
    dx = weight * inverse * (grad if running else grad - through_statistics)
    return z * weight + bias, dx, (grad * z).sum(axes), grad.sum(axes)

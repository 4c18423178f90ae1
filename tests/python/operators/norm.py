"""Batch, instance, group and layer norm."""

import numpy as np

from .row import below, positive, real, refuses, row


def standardised(x, axes, eps):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


def per_channel(vector, x):
    return vector.reshape(-1, *[1] * (x.ndim - 2))


def affine(z, weight, bias):
    z = z if weight is None else z * per_channel(weight, z)
    return z if bias is None else z + per_channel(bias, z)


def evaluated(x, mean, variance, weight=None, bias=None, *_, eps=1e-5, **__):
    z = (x - per_channel(mean, x)) / np.sqrt(per_channel(variance, x) + eps)
    return affine(z, weight, bias)


def batch_norm(x, mean, variance, weight=None, bias=None, training=True, eps=1e-5):
    return affine(standardised(x, (0, *range(2, x.ndim)), eps), weight, bias) if x.size else x


def instance_norm(x, weight=None, bias=None, eps=1e-5):
    return affine(standardised(x, tuple(range(2, x.ndim)), eps), weight, bias) if x.size else x


def group_norm(x, groups, weight=None, bias=None, eps=1e-5):
    z = standardised(x.reshape(len(x), groups, -1), 2, eps) if x.size else x
    return affine(z.reshape(x.shape), weight, bias)


def layer_norm(x, shape, weight=None, bias=None, eps=1e-5):
    z = standardised(x, tuple(range(-len(shape), 0)), eps)
    return z * (1 if weight is None else weight) + (0 if bias is None else bias)


def tracking_row(name, axes):
    """The output, and both running statistics after a step."""

    def reference(x, mean, variance, momentum):
        goals = (goal.reshape(-1, 3).mean(0) for goal in (x.mean(axes), x.var(axes, ddof=1)))
        pairs = zip((mean, variance), goals, strict=True)
        return standardised(x, axes, 1e-5), *(old + momentum * (new - old) for old, new in pairs)

    def run(T, x, mean, variance, momentum):
        y = getattr(T.nn.functional, name)(x, mean, variance, None, None, True, momentum)
        return y, mean, variance

    data = real(4, 3, 2, 5).constant(), real(3).written(), positive(3).written()
    return row(f"{name}, tracking", reference, *data, 0.25).via(run)


LONE_BIAS = "PyTorch fails for a bias without a weight"

IMAGES, VECTOR = real(3, 6, 4, 5), real(6)
MEAN, VARIANCE = real(6).constant(), positive(6).constant()

row("F.batch_norm", batch_norm, IMAGES, None, None, VECTOR, VECTOR, True, eps=0.01)
row("F.batch_norm", batch_norm, real(9, 6), None, None, VECTOR, training=True)
row("F.batch_norm", batch_norm, real(2, 6, 19), None, None, None, VECTOR, True).unlike_pytorch(
    second_order=LONE_BIAS
)
row("F.batch_norm", batch_norm, real(2, 2, 3, 2, 3), None, None, training=True)
row("F.batch_norm", batch_norm, real(0, 6, 2, 2), None, None, VECTOR, VECTOR, True)
row("F.batch_norm", evaluated, IMAGES, MEAN, VARIANCE, VECTOR, VECTOR, eps=0.01)
row("F.batch_norm", evaluated, real(1, 6), MEAN, VARIANCE)
tracking_row("batch_norm", (0, 2, 3))


def counted(T, x):
    """The module's output, running mean and count after a step."""
    dtype = x.dtype if x.is_floating_point() else None
    norm = T.nn.BatchNorm2d(6, momentum=1.0, affine=False, device=x.device, dtype=dtype)
    norm._check_input_dim = lambda x: None  # leaves every complaint to the operator
    return norm(x), norm.running_mean, norm.num_batches_tracked.to(x.dtype)


row(
    "batch_norm, counted",
    lambda x: (batch_norm(x, None, None), x.mean((0, 2, 3)), np.ones(())),
    real(3, 6, 4, 5).constant(),
).via(counted).covers("_counted_batch_norm")

row("F.instance_norm", instance_norm, IMAGES, weight=VECTOR, bias=VECTOR)
row("F.instance_norm", instance_norm, real(2, 3, 17), eps=0.1)
row("F.instance_norm", evaluated, IMAGES, MEAN, VARIANCE, VECTOR, VECTOR, False)
tracking_row("instance_norm", (2, 3))

row("F.group_norm", group_norm, IMAGES, 2, VECTOR, VECTOR)
row("group_norm", lambda *args: group_norm(*args[:-1]), IMAGES, 2, VECTOR, VECTOR, 0.1, True)
row("layer_norm", lambda *args: layer_norm(*args[:-1]), real(3, 7), (7,), None, None, 0.1, True)
row("F.group_norm", group_norm, real(3, 12), 3, eps=0.1)
row("F.group_norm", group_norm, real(2, 6, 2, 3, 2), 1, VECTOR)
row("F.group_norm", group_norm, real(0, 6, 3), 3)

row("F.layer_norm", layer_norm, IMAGES, (4, 5), real(4, 5), real(4, 5))
row("F.layer_norm", layer_norm, real(3, 2, 19), (19,), bias=real(19), eps=0.1).unlike_pytorch(
    second_order=LONE_BIAS
)
row("F.layer_norm", layer_norm, real(7), (7,), real(7))
row("F.layer_norm", layer_norm, real(0, 6), (6,))

refuses(RuntimeError, "F.batch_norm", IMAGES, None, None).saying("evaluation needs them")
refuses(RuntimeError, "F.batch_norm", IMAGES, MEAN, VARIANCE, real(5), None, True).saying(
    "weight has shape [5]"
)
refuses(RuntimeError, "F.batch_norm", IMAGES, MEAN, positive(7), None, None, True).saying(
    "running_var has shape [7]"
)
refuses(RuntimeError, "F.batch_norm", below(4, 3, 6), None, None, training=True).saying(
    "input is int64"
)
refuses(ValueError, "F.batch_norm", IMAGES, MEAN, None, training=True).saying(
    "got only running_mean"
)
refuses(ValueError, "F.batch_norm", real(1, 6, 1), MEAN, VARIANCE, training=True).saying(
    "one value per channel"
)
refuses(ValueError, "F.batch_norm", IMAGES, MEAN, VARIANCE, training=True, eps=-1.0).saying(
    "eps is -1"
)
refuses(ValueError, "F.instance_norm", real(3, 6, 1, 1)).saying("one value per channel of a sample")
refuses(RuntimeError, "F.group_norm", IMAGES, 4).saying("num_groups is 4")
refuses(RuntimeError, "F.group_norm", VECTOR, 2).saying("needs at least 2")
refuses(RuntimeError, "F.layer_norm", IMAGES, (4,)).saying("normalized_shape is [4]")
refuses(RuntimeError, "F.layer_norm", IMAGES, (4, 5), real(5)).saying("weight has shape [5]")

"""The normalisations that only rescale, and the total norm of a list."""

import numpy as np

from .row import positive, real, refuses, row

IMAGES = real(2, 5, 3, 4)


def norm(x, p, axes):
    return (abs(x) ** p).sum(axes, keepdims=True) ** (1 / p)


def rms_norm(x, shape, weight=1, eps=None):
    return x / np.sqrt((x * x).mean(tuple(range(-len(shape), 0)), keepdims=True) + eps) * weight


def local_response_norm(x, size, alpha=1e-4, beta=0.75, k=1.0):
    runs = [x[:, max(c - size // 2, 0) : c + (size + 1) // 2] for c in range(x.shape[1])]
    return x / (k + alpha / size * np.stack([(run**2).sum(1) for run in runs], 1)) ** beta


def normalize(x, p=2.0, dim=1, eps=1e-12):
    return x / np.maximum(norm(x, p, dim), eps)


def norm_except_dim(v, p, dim):
    others = tuple(axis for axis in range(v.ndim) if axis != dim)
    return norm(v, p, others).reshape(()) if dim == -1 else norm(v, p, others)


def unscaled(T, x, factor):
    grad = x.clone()
    return grad, T._C._unscale_([grad], factor).to(x.dtype)


row("F.rms_norm", rms_norm, IMAGES, (3, 4), real(3, 4), 0.1)
row("F.rms_norm", rms_norm, real(3, 37), (37,), eps=1e-5)
row("F.local_response_norm", local_response_norm, IMAGES, 3, 2.0, 0.6, 0.5)
row("F.local_response_norm", local_response_norm, real(2, 5, 3), 4, 1.0)
row("F.normalize", normalize, IMAGES).covers("_normalize")
row("F.normalize", normalize, IMAGES, 3.0, (2, 3), 2.5)
for dim in (0, 1, -1):
    row("norm_except_dim", norm_except_dim, IMAGES, 2, dim)
row("norm_except_dim", norm_except_dim, real(5), 2, 0)
row(
    "_weight_norm",
    lambda v, g, dim: v * g / norm_except_dim(v, 2, dim),
    IMAGES,
    positive(1, 5, 1, 1),
    1,
).unlike_pytorch(everything="it is not in its _C")
row(
    "_total_norm",
    lambda tensors, p: np.linalg.norm(np.concatenate([x.ravel() for x in tensors]), p),
    [IMAGES.constant(), real(7).constant()],
    3.0,
).unlike_pytorch(everything="it is not in its _C")
row(
    "_unscale_",
    lambda x, factor: (x * np.float32(factor), np.float32(0)),
    IMAGES.constant(),
    positive().constant(),
).via(unscaled).covers("_unscale_").unlike_pytorch(everything="it is not in its _C")

refuses(RuntimeError, "F.rms_norm", IMAGES, (3,)).saying("must be one or more last sizes")
refuses(RuntimeError, "F.rms_norm", IMAGES, (4,), real(3)).saying("must have the normalized_shape")
refuses(ValueError, "F.local_response_norm", real(3, 4), 2).saying("at least 3 dimensions")
refuses(IndexError, "F.normalize", real(3)).saying("dimension 1 is out of range")

"""Max, average and adaptive pooling, and unpooling."""

import itertools
import math
from functools import partial

import numpy as np

from .row import distinct, given, real, refuses, row


def sliding(size, kernel, stride, padding, dilation, ceil_mode):
    """For each window along one axis, its positions in the padded input."""
    span = dilation * (kernel - 1) + 1
    count = (math.ceil if ceil_mode else math.floor)((size + 2 * padding - span) / stride) + 1
    starts = [start for i in range(count) if (start := i * stride - padding) < size]
    return [range(start, min(start + span, size + padding), dilation) for start in starts]


def windows(sizes, kernel, stride=None, padding=0, dilation=1, ceil_mode=False):
    options = kernel, stride or kernel, padding, dilation
    per_axis = zip(sizes, *(np.broadcast_to(v, len(sizes)) for v in options), strict=True)
    return [sliding(*axis, ceil_mode) for axis in per_axis]


def adaptive_windows(sizes, counts):
    counts = counts if isinstance(counts, tuple) else [counts] * len(sizes)
    return [
        [range(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]
        for size, count in ((size, n or size) for size, n in zip(sizes, counts, strict=True))
    ]


def pooled(x, axes, reduce):
    """`reduce` takes a window's values, their places, and its size with the padding."""
    sizes = x.shape[-len(axes) :]
    planes = x.reshape(*x.shape[: -len(axes)], math.prod(sizes))
    results = []
    for window in itertools.product(*axes):
        inside = [[i for i in taps if 0 <= i < n] for taps, n in zip(window, sizes, strict=True)]
        places = np.ravel_multi_index(np.ix_(*inside), sizes).ravel()
        results.append(reduce(planes[..., places], places, math.prod(map(len, window))))
    return np.stack(results, -1).reshape(*planes.shape[:-1], *map(len, axes))


def maxima(x, axes, return_indices):
    values = pooled(x, axes, lambda values, *_: values.max(-1))
    indices = pooled(x, axes, lambda values, places, _: places[values.argmax(-1)])
    return (values, indices) if return_indices else values


def max_pool(rank, x, *args, return_indices=False, **options):
    return maxima(x, windows(x.shape[-rank:], *args, **options), return_indices)


def adaptive_max_pool(rank, x, size, return_indices=False):
    return maxima(x, adaptive_windows(x.shape[-rank:], size), return_indices)


def avg_pool(rank, x, *args, count_include_pad=True, divisor_override=None, **options):
    def average(values, places, padded):
        return values.sum(-1) / (divisor_override or (padded if count_include_pad else len(places)))

    return pooled(x, windows(x.shape[-rank:], *args, **options), average)


def adaptive_avg_pool(rank, x, size):
    return pooled(x, adaptive_windows(x.shape[-rank:], size), lambda values, *_: values.mean(-1))


def max_unpool(x, indices, kernel, stride=None, padding=0, output_size=None):
    size = output_size or (np.array(x.shape[2:]) - 1) * (stride or kernel) + kernel - 2 * padding
    y = np.zeros((*x.shape[:2], math.prod(size)))
    np.put_along_axis(y, indices.reshape(*x.shape[:2], -1), x.reshape(*x.shape[:2], -1), -1)
    return y.reshape(*x.shape[:2], *size)


SHAPES = {1: (2, 9, 13), 2: (2, 3, 7, 6), 3: (1, 2, 4, 5, 6)}

for rank, shape in SHAPES.items():
    unlike = {"strides": "PyTorch does not keep channels-last in 3-D"} if rank == 3 else {}

    name, reference = f"F.max_pool{rank}d", partial(max_pool, rank)
    row(name, reference, distinct(*shape), 2).covers(f"max_pool{rank}d")
    row(name, reference, distinct(*shape[1:]), 2, 1, dilation=2).unlike_pytorch(**unlike)
    row(name, reference, distinct(*shape), 3, 2, 1, ceil_mode=True, return_indices=True).covers(
        f"_max_pool{rank}d_with_indices"
    )

    name, reference = f"F.avg_pool{rank}d", partial(avg_pool, rank)
    row(name, reference, real(*shape), 3, 2, 1, ceil_mode=True).unlike_pytorch(**unlike)
    row(name, reference, real(*shape[1:]), 2, padding=1, count_include_pad=False)

    sizes = (5, 3, 7)[:rank]
    for name, reference, *args in [
        (f"adaptive_avg_pool{rank}d", adaptive_avg_pool, real(*shape), sizes),
        (f"adaptive_max_pool{rank}d", adaptive_max_pool, distinct(*shape), sizes, True),
    ]:
        entry = row(f"F.{name}", partial(reference, rank), *args)
        entry.covers(f"_{name}").unlike_pytorch(**unlike)

row("F.max_pool2d", partial(max_pool, 2), distinct(1, 2, 5, 6), (2, 3), (1, 2)).integers()
row("F.max_pool2d", partial(max_pool, 2), real(0, 3, 4, 4), 2)
row("F.avg_pool2d", partial(avg_pool, 2), real(2, 3, 7, 6), (2, 3), (3, 1), divisor_override=5)
row("F.avg_pool2d", partial(avg_pool, 2), real(0, 3, 4, 4), 2)
row("F.adaptive_avg_pool2d", partial(adaptive_avg_pool, 2), real(2, 3, 17, 16), 1)
row("F.adaptive_avg_pool2d", partial(adaptive_avg_pool, 2), real(3, 4, 5), (None, 2))

PLACES = given([[[[0, 3], [9, 14]], [[5, 2], [12, 11]]]])

row("F.max_unpool1d", max_unpool, real(1, 2, 3), given([[[0, 2, 4], [1, 3, 2]]]), 3, 2, 1)
row("F.max_unpool2d", max_unpool, real(1, 2, 2, 2), PLACES, 2)
row("F.max_unpool2d", max_unpool, real(1, 2, 2, 2), PLACES, 2, output_size=(5, 4))
row("F.max_unpool3d", max_unpool, real(1, 1, 1, 1, 2), given([[[[[13, 2]]]]]), 2)

IMAGES = real(2, 3, 7, 6)

for name in ("F.max_pool2d", "F.avg_pool2d"):
    refuses(RuntimeError, name, IMAGES, 0).saying("kernel_size is [0]")
    refuses(RuntimeError, name, IMAGES, 7).saying("larger than the padded input")
    refuses(RuntimeError, name, IMAGES, (2, 2, 2)).saying("kernel_size is [2, 2, 2]")
    refuses(RuntimeError, name, IMAGES, 2, (1, 0)).saying("stride is [1, 0]")
    refuses(RuntimeError, name, IMAGES, 3, 1, 2).saying("padding exceeds half the kernel")
    refuses(RuntimeError, name, real(2, 0, 7, 6), 2).saying("has no channels")
    refuses(RuntimeError, name, real(1, 2, 3, 7, 6), 2).saying("has 5 dimensions")
refuses(RuntimeError, "F.max_pool1d", real(2, 3, 7), 2**32 + 1, dilation=2**32).saying(
    "overflow 64 bits"
).unlike_pytorch(everything="PyTorch crashes")
refuses(RuntimeError, "F.avg_pool2d", IMAGES, 2, divisor_override=0).saying("divisor_override is 0")
refuses(RuntimeError, "F.adaptive_avg_pool2d", IMAGES, (2, -1)).saying("output_size is [2, -1]")
refuses(RuntimeError, "F.adaptive_max_pool2d", real(2, 3, 0, 6), 2).saying(
    "is empty along dimension 2"
)
refuses(RuntimeError, "F.max_unpool2d", real(1, 2, 2, 3), PLACES, 2).saying(
    "indices has shape [1, 2, 2, 2]"
)
refuses(ValueError, "F.max_unpool2d", real(1, 2, 2, 2), PLACES, 2, output_size=(6, 4)).saying(
    "needs 3 to 5"
)


def lp_pool(x, p, kernel, stride):
    axes = tuple(range(2, x.ndim))
    windows = np.lib.stride_tricks.sliding_window_view(x, (kernel,) * len(axes), axes)
    windows = windows[:, :, *(slice(None, None, stride) for _ in axes)]
    return np.linalg.norm(windows.reshape(*windows.shape[: x.ndim], -1), p, -1)


def fractional_max_pool(x, kernel, output_size, return_indices, _random_samples):
    rank, shape = x.ndim - 2, (*x.shape[:2], *output_size)
    samples = _random_samples[..., ::-1] if rank == 2 else _random_samples
    places = np.arange(math.prod(x.shape[2:])).reshape(x.shape[2:])
    values, indices = np.empty(shape), np.empty(shape, "int64")
    for n, c, *window in np.ndindex(shape):
        box = []
        for i, u, size, count in zip(window, samples[n, c], x.shape[2:], output_size, strict=True):
            step = (size - kernel) / (count - 1)
            start = size - kernel if i == count - 1 else int((i + u) * step) - int(u * step)
            box.append(slice(start, start + kernel))
        indices[n, c, *window] = places[*box].flat[x[n, c, *box].argmax()]
        values[n, c, *window] = x[n, c, *box].max()
    return values, indices


for rank in (1, 2, 3):
    row(f"F.lp_pool{rank}d", lp_pool, real(2, 3, *(5, 4, 3)[:rank]), 2.0, 3, 2)
row("F.lp_pool2d", lp_pool, distinct(1, 2, 5, 4).constant(), np.inf, 2, 1)
for sizes, wanted, samples in [
    ((9, 8), (4, 5), [[[0.125, 0.75], [0.875, 0.375]]]),
    ((4, 5, 6), (2, 3, 4), [[[0.125, 0.75, 0.5], [0.875, 0.375, 0.25]]]),
]:
    row(
        f"F.fractional_max_pool{len(sizes)}d",
        fractional_max_pool,
        distinct(1, 2, *sizes),
        2,
        wanted,
        return_indices=True,
        _random_samples=given(samples),
    ).covers("_fractional_max_pool")
row(
    "F.avg_pool1d",
    lambda x, k: np.trunc(x.reshape(1, 2, 3, k).mean(-1)).astype(x.dtype),
    real(1, 2, 21),
    7,
).only("int64")
refuses(RuntimeError, "F.fractional_max_pool2d", IMAGES, 3, 6).saying(
    "too small for output_size", by="fractional_max_pool"
)
refuses(ValueError, "F.fractional_max_pool2d", IMAGES, 3).saying(
    "an output_size or an output_ratio"
)

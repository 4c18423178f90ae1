"""Padding, shuffling pixels and channels, unfold and fold."""

import numpy as np

from .row import real, refuses, row


def pad(x, amounts, mode="constant", value=None):
    pairs = np.reshape([*amounts, *[0] * (2 * x.ndim - len(amounts))], (-1, 2))[::-1]
    crop = tuple(slice(max(-before, 0), after if after < 0 else None) for before, after in pairs)
    options = {"constant_values": value} if value else {}
    if mode == "circular":
        return np.pad(x[crop], pairs.clip(0), "wrap")
    return np.pad(x, pairs.clip(0), "edge" if mode == "replicate" else mode, **options)[crop]


def pixel_shuffle(x, r):
    *batch, channels, height, width = x.shape
    y = np.zeros((*batch, channels // r**2, height * r, width * r), x.dtype)
    for i, j in np.ndindex(r, r):
        y[..., i::r, j::r] = x[..., i * r + j :: r * r, :, :]
    return y


def pixel_unshuffle(x, r):
    y = np.stack([x[..., i::r, j::r] for i, j in np.ndindex(r, r)], -3)
    return y.reshape(*x.shape[:-3], x.shape[-3] * r * r, *y.shape[-2:])


def patch_matrix(size, kernel, dilation=1, padding=0, stride=1):
    """[taps, patches, H, W]: true where that tap of that patch lies on that pixel."""
    axes = []
    for n, k, d, p, s in np.broadcast(size, kernel, dilation, padding, stride):
        starts = np.arange(-p, n + p - d * (k - 1), s)
        axes.append((np.arange(k)[:, None] * d + starts)[..., None] == np.arange(n))
    hits = np.einsum("iah,jbw->ijabhw", *axes)
    return hits.reshape(len(axes[0]) * len(axes[1]), -1, *size)


def unfold(x, *args, **options):
    hits = patch_matrix(x.shape[-2:], *args, **options)
    columns = np.einsum("...hw,tphw->...tp", x, hits)
    return columns.reshape(*x.shape[:-3], x.shape[-3] * len(hits), hits.shape[1])


def fold(columns, size, *args, **options):
    hits = patch_matrix(size, *args, **options)
    shape = *columns.shape[:-2], columns.shape[-2] // len(hits), *hits.shape[:2]
    return np.einsum("...tp,tphw->...hw", columns.reshape(shape), hits)


IMAGES = real(2, 3, 4, 5)

row("F.pad", pad, IMAGES, (1, 2, 0, 3), value=3.0).integers()
row("F.pad", pad, IMAGES, (-1, 2, 1, -2, 0, 0, 1, 0))
row("constant_pad_nd", lambda x, by, value: pad(x, by, value=value), IMAGES, (1, -2), 3).integers()
row("F.pad", pad, real(2, 0), (1, 2), "constant", 1.5)
for mode in ("reflect", "replicate", "circular"):
    unlike = {"strides": "PyTorch does not keep channels-last here"} if mode == "circular" else {}
    for x, amounts in [
        (real(3, 5), (4, 1)),
        (IMAGES, (2, 1, 3, 2)),
        (IMAGES, (-1, 2, 2, -1)),
        (real(1, 2, 3, 2, 4), (1, 2, 1, 1, 2, 0)),
    ]:
        row("F.pad", pad, x, amounts, mode).unlike_pytorch(**unlike)

row("F.pixel_shuffle", pixel_shuffle, real(2, 8, 3, 2), 2).integers()
row("F.pixel_shuffle", pixel_shuffle, real(9, 1, 2), 3)
row("F.pixel_unshuffle", pixel_unshuffle, real(2, 2, 4, 6), 2).integers()
row("F.pixel_unshuffle", pixel_unshuffle, real(2, 1, 1, 2, 3, 6), 3)

row("F.unfold", unfold, IMAGES, (2, 3), dilation=(2, 1), padding=1, stride=(1, 2))
row("F.unfold", unfold, real(2, 4, 5), 4)
row("F.unfold", unfold, real(0, 2, 4, 5), 2)
row("F.fold", fold, real(2, 12, 12), (4, 5), (2, 3), dilation=(2, 1), padding=1, stride=(1, 2))
row("F.fold", fold, real(32, 2), (4, 5), 4)

refuses(RuntimeError, "F.pad", IMAGES, (1, 2, 3)).saying("needs an even number")
refuses(RuntimeError, "F.pad", IMAGES, (-3, -3)).saying("more is cropped than there is")
refuses(RuntimeError, "F.pad", IMAGES, (5, 0, 0, 0), "reflect").saying("less than the size")
refuses(RuntimeError, "F.pad", IMAGES, (6, 0, 0, 0), "circular").saying(
    "wrap around more than once"
)
refuses(RuntimeError, "F.pad", IMAGES, (1, 1, 1, 1), "replicate", 2.0).saying("takes none")
refuses(NotImplementedError, "F.pad", IMAGES, (1, 1), "reflect").saying("pad covers 1 dimensions")
refuses(NotImplementedError, "F.pad", IMAGES, (1, 1), "mirror").saying('mode is "mirror"')
refuses(RuntimeError, "F.pixel_shuffle", IMAGES, 2).saying("its square must divide the channels")
refuses(RuntimeError, "F.pixel_unshuffle", IMAGES, 2).saying("divide the height and width")
refuses(RuntimeError, "F.pixel_unshuffle", IMAGES, 0).saying("downscale_factor is 0")
refuses(RuntimeError, "F.unfold", IMAGES, 5).saying("larger than the padded image")
refuses(RuntimeError, "F.unfold", IMAGES, 2, stride=0).saying("stride is [0]")
refuses(RuntimeError, "F.fold", real(2, 8, 11), (4, 5), 2).saying("input has shape [2, 8, 11]")
refuses(RuntimeError, "F.fold", real(2, 7, 12), (4, 5), 2).saying("a multiple of 4")


def channel_shuffle(x, groups):
    return x[:, np.arange(x.shape[1]).reshape(groups, -1).T.ravel()]


row("F.channel_shuffle", channel_shuffle, real(2, 6, 3, 4), 2).integers()
row("F.channel_shuffle", channel_shuffle, real(2, 6, 5), 3)
refuses(RuntimeError, "F.channel_shuffle", real(2, 6, 5), 4).saying("divide the channels")

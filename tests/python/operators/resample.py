"""Interpolation, and sampling at the points of a grid."""

import itertools
import math

import numpy as np

from .row import between, real, refuses, row


def triangle(distance):
    return np.maximum(1 - abs(distance), 0)


def cubic(distance, a=-0.75):
    t = abs(distance)
    near, far = (a + 2) * t**3 - (a + 3) * t**2 + 1, a * (t - 1) * (t - 2) ** 2
    return np.where(t < 1, near, np.where(t < 2, far, 0))


def resizing_matrix(size, count, step, mode, align_corners, antialias):
    """[count, size]: the weight of each input in each output."""
    i, pixels = np.arange(count)[:, None], np.arange(size)
    if mode.startswith("nearest"):
        return pixels == np.minimum((i + (mode != "nearest") / 2) * step // 1, size - 1)
    centres = i * (size - 1) / max(count - 1, 1) if align_corners else (i + 0.5) * step - 0.5
    if mode == "area":
        weights = (pixels >= i * size // count) & (pixels * count < (i + 1) * size)
    elif antialias:
        distances = (pixels - centres) / max(step, 1)
        weights = cubic(distances, -0.5) if mode == "bicubic" else triangle(distances)
    else:
        extended = np.arange(-3, size + 3)
        weights = (cubic if mode == "bicubic" else triangle)(extended - centres)
        weights = weights @ (extended.clip(0, size - 1)[:, None] == pixels)
    return weights / weights.sum(1, keepdims=True)


def interpolate(x, size=None, scale_factor=None, mode="nearest", **flags):
    for axis, given in enumerate(np.broadcast_to(size or scale_factor, x.ndim - 2), 2):
        length = x.shape[axis]
        count = given if size else math.floor(length * given)
        step = length / count if size or flags.get("recompute_scale_factor") else 1 / given
        options = mode, flags.get("align_corners"), flags.get("antialias")
        matrix = resizing_matrix(length, count, step, *options)
        x = np.moveaxis(np.tensordot(matrix, x, (1, axis)), 0, axis)
    return x


def grid_sample(x, grid, mode="bilinear", padding_mode="zeros", align_corners=False):
    def confined(place, size):
        if padding_mode == "reflection":
            low, high = (0, size - 1) if align_corners else (-0.5, size - 0.5)
            while not low <= place <= high:
                place = 2 * (low if place < low else high) - place
        return place if padding_mode == "zeros" else min(max(place, 0), size - 1)

    def taps(coordinate, size):
        place = (coordinate + 1) / 2 * (size - align_corners) - (not align_corners) / 2
        if mode == "bicubic":
            pixels = range(math.floor(place) - 1, math.floor(place) + 3)
            found = [(int(confined(i, size)), cubic(i - place)) for i in pixels]
        elif mode == "nearest":
            found = [(round(confined(place, size)), 1)]
        else:
            found = [(i, triangle(i - confined(place, size))) for i in range(size)]
        return [(i, weight) for i, weight in found if 0 <= i < size and weight]

    y = np.zeros((*grid.shape[:-1], x.shape[1]))
    for point in np.ndindex(grid.shape[:-1]):
        for choice in itertools.product(*map(taps, grid[point][::-1], x.shape[2:])):
            pixel, weights = zip(*choice, strict=True)
            y[point] += math.prod(weights) * x[(point[0], slice(None), *pixel)]
    return np.moveaxis(y, -1, 1)


def affine_grid(theta, size, align_corners):
    axes = [(2 * np.arange(n) + 1 - n) / (n - align_corners) for n in size[2:]]
    points = np.stack([*np.meshgrid(*axes, indexing="ij")[::-1], np.ones(size[2:])], -1)
    return np.einsum("...k,nik->n...i", points, theta)


LINES, IMAGES, VOLUMES = real(2, 3, 9), real(2, 3, 5, 7), real(1, 2, 3, 4, 5)

row("F.interpolate", interpolate, IMAGES, scale_factor=2.0).covers("_interpolate")
row("F.interpolate", interpolate, VOLUMES, (5, 3, 7))
row("F.interpolate", interpolate, LINES, 4, mode="nearest-exact")
row("F.interpolate", interpolate, IMAGES, (3, 9), mode="area")
row("F.interpolate", interpolate, LINES, scale_factor=1.7, mode="linear")
row("F.interpolate", interpolate, LINES, None, 1.7, "linear", recompute_scale_factor=True)
row("F.interpolate", interpolate, IMAGES, scale_factor=(2.5, 0.6), mode="bilinear")
row("F.interpolate", interpolate, IMAGES, (1, 10), mode="bilinear", align_corners=True)
row("F.interpolate", interpolate, IMAGES, (8, 3), mode="bicubic")
row("F.interpolate", interpolate, IMAGES, 6, mode="bicubic", align_corners=True)
row("F.interpolate", interpolate, VOLUMES, (4, 7, 2), mode="trilinear")
row("F.interpolate", interpolate, real(0, 3, 5, 7), 4, mode="bilinear")
for mode in ("bilinear", "bicubic"):
    row("F.interpolate", interpolate, IMAGES, (7, 3), mode=mode, antialias=True).unlike_pytorch(
        second_order="PyTorch cannot differentiate the antialiased gradient"
    )

for i, (mode, padding) in enumerate(
    itertools.product(("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection"))
):
    grid = between(-1.6, 1.6, 2, 3, 4, 2)
    row("F.grid_sample", grid_sample, IMAGES, grid, mode, padding, i % 2 == 1)
row("F.grid_sample", grid_sample, VOLUMES, between(-1.2, 1.2, 1, 2, 3, 2, 3), align_corners=False)
row("F.grid_sample", grid_sample, real(0, 3, 5, 7), real(0, 3, 4, 2), align_corners=True)

row("F.affine_grid", affine_grid, real(2, 2, 3), (2, 3, 4, 5), False)
row("F.affine_grid", affine_grid, real(2, 3, 4), (2, 1, 2, 3, 4), True)

refuses(ValueError, "F.interpolate", IMAGES).saying("neither size nor scale_factor")
refuses(ValueError, "F.interpolate", IMAGES, 4, 2.0).saying("both size and scale_factor")
refuses(ValueError, "F.interpolate", IMAGES, (4, 4, 4)).saying("one value for each spatial axis")
refuses(ValueError, "F.interpolate", IMAGES, 4, align_corners=False).saying(
    "takes no align_corners"
)
refuses(ValueError, "F.interpolate", IMAGES, 4, antialias=True).saying("antialias is set")
refuses(RuntimeError, "F.interpolate", IMAGES, (4, 0)).saying(
    "size is [4, 0], but must be at least 1"
)
refuses(RuntimeError, "F.interpolate", IMAGES, scale_factor=0.1).saying("turns a size of 5 into 0")
refuses(NotImplementedError, "F.interpolate", IMAGES, 4, mode="linear").saying(
    'mode "linear" needs 3'
)
refuses(NotImplementedError, "F.interpolate", IMAGES, 4, mode="smooth").saying('mode is "smooth"')
refuses(RuntimeError, "F.grid_sample", IMAGES, real(3, 3, 4, 2), align_corners=True).saying(
    "needs [2, h, w, 2]"
)
refuses(
    RuntimeError, "F.grid_sample", VOLUMES, real(1, 2, 2, 2, 3), "bicubic", "zeros", True
).saying('mode "bicubic" needs 4')
refuses(ValueError, "F.grid_sample", IMAGES, real(2, 3, 4, 2), "bilinear", "wrap", True).saying(
    'padding_mode is "wrap"'
)
refuses(ValueError, "F.affine_grid", real(2, 3, 3), (2, 3, 4, 5), True).saying(
    "theta has shape [2, 3, 3]"
)
refuses(NotImplementedError, "F.affine_grid", real(2, 2, 3), (2, 3, 4), True).saying("needs 4 or 5")

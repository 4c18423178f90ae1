"""Boxes, and the features inside them."""

import math

import numpy as np

from .row import Data, distinct, given, real, refuses, row


def numbered(boxes):
    if isinstance(boxes, list):
        return [(sample, *box) for sample, own in enumerate(boxes) for box in own]
    return boxes


def bilinear(image, y, x):
    """Zero from one pixel outside the image on; nearer than that, the edge repeats."""
    height, width = image.shape[1:]
    if not (-1 <= y <= height and -1 <= x <= width):
        return np.zeros(len(image))
    down, across = (
        np.maximum(1 - abs(np.arange(n) - np.clip(at, 0, n - 1)), 0)
        for at, n in ((y, height), (x, width))
    )
    return down @ image @ across


def roi_align(x, boxes, size, spatial_scale=1.0, sampling_ratio=-1, aligned=False):
    boxes, size = numbered(boxes), np.broadcast_to(size, 2)
    y = np.zeros((len(boxes), x.shape[1], *size))
    for k, (sample, *box) in enumerate(boxes):
        start, end = np.reshape(box, (2, 2))[:, ::-1] * spatial_scale - aligned / 2
        bins = (end - start if aligned else np.maximum(end - start, 1)) / size
        counts = [sampling_ratio if sampling_ratio > 0 else max(math.ceil(n), 0) for n in bins]
        for i, j, *within in np.ndindex(*size, *counts):
            place = start + bins * ((i, j) + (np.array(within) + 0.5) / counts)
            y[k, :, i, j] += bilinear(x[int(sample)], *place) / math.prod(counts)
    return y


def roi_pool(x, boxes, size, spatial_scale=1.0):
    size = np.broadcast_to(size, 2)
    y = np.zeros((len(boxes), x.shape[1], *size))
    for k, (sample, *box) in enumerate(boxes):
        scaled = np.reshape(box, (2, 2))[:, ::-1] * spatial_scale
        start, end = np.trunc(scaled + np.copysign(0.5, scaled)).astype(int)
        length = np.maximum(end - start + 1, 1)
        for i, j in np.ndindex(*size):
            top, left = np.maximum(start + (i, j) * length // size, 0)
            bottom, right = np.maximum(start - (-i - 1, -j - 1) * length // size, 0)
            pixels = x[int(sample), :, top:bottom, left:right]
            y[k, :, i, j] = pixels.max((1, 2)) if pixels.size else 0
    return y


def box_area(boxes):
    return (boxes[..., 2:] - boxes[..., :2]).prod(-1)


def box_iou(a, b):
    a, b = a[:, None], b[None]
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared = sides.clip(0).prod(-1)
    return shared / (box_area(a) + box_area(b) - shared)


def nms(boxes, scores, threshold):
    overlaps, kept = box_iou(boxes, boxes), []
    for i in np.argsort(-scores, kind="stable"):
        if not (overlaps[i, kept] > threshold).any():
            kept.append(i)
    return np.array(kept, "int64")


def deform_conv2d(x, offset, weight, bias=None, stride=1, padding=0, dilation=1, mask=None):
    (batch, channels, *sides), kernel, places = x.shape, weight.shape[2:], offset.shape[2:]
    offset = offset.reshape(batch, offset.shape[1] // (2 * math.prod(kernel)), *kernel, 2, *places)
    mask = np.ones_like(offset[:, :, :, :, 0]) if mask is None else mask
    mask = mask.reshape(offset[:, :, :, :, 0].shape)
    samples = np.zeros((batch, channels, *kernel, *places))
    for n, c, i, j, p, q in np.ndindex(samples.shape):
        group = c * offset.shape[1] // channels
        at = np.multiply((p, q), stride) - padding + np.multiply((i, j), dilation)
        at = at + offset[n, group, i, j, :, p, q]
        down, across = (np.maximum(1 - abs(np.arange(sides[k]) - at[k]), 0) for k in (0, 1))
        samples[n, c, i, j, p, q] = mask[n, group, i, j, p, q] * (down @ x[n, c] @ across)
    groups = channels // weight.shape[1]
    samples = samples.reshape(batch, groups, *weight.shape[1:], *places)
    y = np.einsum("ngcijpq,gocij->ngopq", samples, weight.reshape(groups, -1, *weight.shape[1:]))
    return y.reshape(batch, len(weight), *places) + (0 if bias is None else bias[:, None, None])


def moves(*shape):
    """Some go far outside the image. None is near a whole number, where the slope jumps."""
    return Data(lambda rng: rng.integers(-4, 4, shape) + rng.uniform(0.2, 0.8, shape))


def scattered(count):
    return Data(lambda rng: rng.uniform(0, 4, (count, 4)) + np.array([0, 0, 5, 5]))


def vision_row(name, reference, *args, **options):
    entry = row(f"vision.ops.{name}", reference, *args, **options).covers(f"_{name}")
    return entry.unlike_pytorch(everything="it belongs to torchvision")


def vision_refuses(exception, name, *args):
    entry = refuses(exception, f"vision.ops.{name}", *args)
    return entry.unlike_pytorch(everything="it belongs to torchvision")


FEATURES = distinct(2, 3, 6, 7)
# Inside, across the edges, smaller than a pixel, wholly outside, and inside out.
BOXES = given(
    [
        [0, 0.75, 1.25, 5.5, 4.0],
        [1, -3.25, -2.5, 9.0, 8.25],
        [1, 2.25, 2.5, 2.5, 2.75],
        [0, 20.0, 1.0, 24.0, 3.0],
        [1, 5.0, 4.25, 1.5, 1.0],
    ]
)
PER_SAMPLE = [given([[1.0, 0.5, 4.0, 3.25]]), given([[0.0, 0.0, 6.0, 5.0], [2.5, 1.0, 3.0, 4.5]])]
NO_BOXES = given(np.zeros((0, 5)))

vision_row("roi_align", roi_align, FEATURES, BOXES, (2, 3))
vision_row("roi_align", roi_align, FEATURES, BOXES, 2, aligned=True)
vision_row("roi_align", roi_align, FEATURES, BOXES, 3, 0.5, 2, True)
vision_row("roi_align", roi_align, FEATURES, PER_SAMPLE, 2, sampling_ratio=3)
vision_row("roi_align", roi_align, FEATURES, NO_BOXES, 2)
vision_row("roi_pool", roi_pool, FEATURES, BOXES, (2, 4))
vision_row("roi_pool", roi_pool, FEATURES, BOXES, 2, 0.5)
vision_row("roi_pool", roi_pool, FEATURES, NO_BOXES, 2)
vision_row("box_iou", box_iou, scattered(4), scattered(3)).only("float32", "float64")
vision_row("nms", nms, scattered(30).constant(), distinct(30).constant(), 0.4)
vision_row("nms", nms, scattered(0).constant(), real(0).constant(), 0.4)
IMAGE, KERNEL = real(1, 2, 4, 3), real(3, 2, 2, 2)
vision_row("deform_conv2d", deform_conv2d, IMAGE, moves(1, 8, 3, 2), KERNEL)
vision_row("deform_conv2d", deform_conv2d, real(0, 2, 4, 3), moves(0, 8, 3, 2), KERNEL)
vision_row(
    "deform_conv2d",
    deform_conv2d,
    *(real(2, 6, 3, 3), moves(2, 12, 2, 2), real(2, 3, 1, 2), real(2), (2, 1), (0, 1), (1, 3)),
    mask=real(2, 6, 2, 2),
)

for offset, complaint in [
    (real(1, 8, 3, 3), "needs [1, 8, 3, 2]"),
    (real(1, 9, 3, 2), "needs [1, 8, 3, 2]"),
    (real(1, 24, 3, 2), "groups that divides the input's 2 channels"),
    (real(8, 3, 2), "needs [batch, 8 * groups, height, width]"),
]:
    vision_refuses(RuntimeError, "deform_conv2d", IMAGE, offset, KERNEL).saying(complaint)
vision_refuses(RuntimeError, "deform_conv2d", real(2, 4, 3), real(1, 8, 3, 2), KERNEL).saying(
    "has 3 dimensions"
)
vision_refuses(
    RuntimeError, "deform_conv2d", IMAGE, real(1, 8, 3, 2), KERNEL, None, 1, 0, 1, IMAGE
).saying("mask has shape")
for name in ("roi_align", "roi_pool"):
    vision_refuses(IndexError, name, FEATURES, given([[2.0, 0, 0, 1, 1]]), 2).saying(
        "box 0 names sample 2"
    )
    vision_refuses(ValueError, name, FEATURES, given([[0, 0, np.nan, 1, 1]]), 2).saying(
        "must be finite"
    )
    vision_refuses(RuntimeError, name, FEATURES, real(3, 4), 2).saying("needs [count, 5]")
    vision_refuses(RuntimeError, name, FEATURES, [real(3, 5)], 2).saying("needs [count, 4]")
    vision_refuses(RuntimeError, name, FEATURES, BOXES, 0).saying("output_size is [0]")
vision_refuses(RuntimeError, "nms", scattered(3), real(4), 0.5).saying("scores has shape [4]")
vision_refuses(RuntimeError, "box_iou", scattered(3), real(3, 5)).saying(
    "each needs [..., count, 4]"
)

"""Data that needs no download: noisy images whose class is the row of a bright stripe."""

import tallow
from tallow import Tensor

CLASSES = 8


def stripes(count: int, seed: int) -> tuple[Tensor, Tensor]:
    """Images of [1, 8, 8] and their labels. Every rank gets the same from one seed."""
    generator = tallow.Generator().manual_seed(seed)
    labels = tallow.randint(CLASSES, (count,), generator=generator)
    images = tallow.randn(count, 1, CLASSES, CLASSES, generator=generator)
    images[tallow.arange(count), 0, labels] += 2
    return images, labels

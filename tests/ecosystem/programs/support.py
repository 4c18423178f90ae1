"""The marks of a case, and data and models that are the same in either framework."""

import random

import numpy as np
import torch
from everyday.support import gradients, rand, randint, randn, seeded
from torch import nn

__all__ = ["gradients", "rand", "randint", "randn", "seeded"]


def compared(case=None, *, tolerance=1e-4):
    """Marks a case that runs under both frameworks, and must return the same in each."""

    def mark(case):
        case.tolerance = tolerance
        return case

    return mark(case) if case else mark


def tallow_only(case):
    """Marks a case that runs under tallow alone, and asserts what it expects."""
    return compared(case)


def restart():
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)


def stripes(count, size=8):
    """Noisy colour images, of horizontal stripes (class 0), vertical ones (1) or neither (2)."""
    labels = torch.arange(count) % 3
    images = 0.5 * randn(count, 3, size, size)
    images[labels == 0, :, ::2] += 1
    images[labels == 1, :, :, ::2] += 1
    return images, labels


def small_cnn(norm=nn.BatchNorm2d):
    """For `stripes`."""
    layers = [nn.Conv2d(3, 6, 3, padding=1, bias=False), norm(6), nn.SiLU()]
    layers += [nn.Conv2d(6, 8, 3, stride=2), nn.SiLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return seeded(nn.Sequential(*layers, nn.Linear(8, 3)))

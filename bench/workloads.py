"""Eight training workloads, written against the API that tallow and PyTorch share.

TALLOW_BENCH_FRAMEWORK names the one to import. Data comes from NumPy, so both see the same.
"""

import importlib
import itertools
import os
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

framework = importlib.import_module(os.environ.get("TALLOW_BENCH_FRAMEWORK", "tallow"))
nn, F = framework.nn, framework.nn.functional


class Workload(NamedTuple):
    model: nn.Module
    batch: framework.Tensor
    loss_of: Callable[[framework.Tensor], framework.Tensor]


def noise(*shape, seed=0):
    return framework.from_numpy(np.random.default_rng(seed).standard_normal(shape, np.float32))


def classification(layers, shape, classes):
    model = nn.Sequential(*layers)
    labels = framework.from_numpy(np.random.default_rng(1).integers(classes, size=shape[0]))
    return Workload(model, noise(*shape), lambda batch: F.cross_entropy(model(batch), labels))


def imagenet(features, width):
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 1000)]
    return classification(features + head, (16, 3, 224, 224), 1000)


def unit(inputs, outputs, kernel, activation=None, rank=2, **options):
    """A convolution padded by half its kernel, batch norm, and perhaps an activation."""
    conv, norm = getattr(nn, f"Conv{rank}d"), getattr(nn, f"BatchNorm{rank}d")
    layers = [
        conv(inputs, outputs, kernel, padding=kernel // 2, bias=False, **options),
        norm(outputs),
    ]
    return layers + [activation(inplace=True)] if activation else layers


class Residual(nn.Module):
    def __init__(self, branch, shortcut=()):
        super().__init__()
        self.branch, self.shortcut = nn.Sequential(*branch), nn.Sequential(*shortcut)

    def forward(self, x):
        return self.branch(x).add_(self.shortcut(x))


def small_cnn():
    """The classic MNIST network: 64 images of 28x28."""
    features = [nn.Conv2d(1, 32, 3), nn.ReLU(), nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2)]
    head = [nn.Flatten(), nn.Linear(64 * 12 * 12, 128), nn.ReLU(), nn.Linear(128, 10)]
    return classification(features + head, (64, 1, 28, 28), 10)


def resnet18():
    """Mostly 3x3 convolutions: 16 images of 224x224."""
    layers = [*unit(3, 64, 7, nn.ReLU, stride=2), nn.MaxPool2d(3, stride=2, padding=1)]
    for inputs, outputs in itertools.pairwise([64, 64, 64, 128, 128, 256, 256, 512, 512]):
        stride = outputs // inputs
        branch = unit(inputs, outputs, 3, nn.ReLU, stride=stride) + unit(outputs, outputs, 3)
        shortcut = unit(inputs, outputs, 1, stride=stride) if stride > 1 else []
        layers += [Residual(branch, shortcut), nn.ReLU(inplace=True)]
    return imagenet(layers, 512)


def mobilenet_v2():
    """Depthwise and 1x1 convolutions, bound by memory: 16 images of 224x224."""
    widths = [32, 16] + [24] * 2 + [32] * 3 + [64] * 4 + [96] * 3 + [160] * 3 + [320]
    layers = unit(3, 32, 3, nn.ReLU6, stride=2)
    for position, (inputs, outputs) in enumerate(itertools.pairwise(widths)):
        hidden = 6 * inputs if position else inputs
        stride = 2 if inputs != outputs and outputs in (24, 32, 64, 160) else 1
        block = unit(inputs, hidden, 1, nn.ReLU6) if position else []
        block += unit(hidden, hidden, 3, nn.ReLU6, stride=stride, groups=hidden)
        block += unit(hidden, outputs, 1)
        layers.append(Residual(block) if inputs == outputs else nn.Sequential(*block))
    return imagenet(layers + unit(320, 1280, 1, nn.ReLU6), 1280)


def text_cnn():
    """One input channel under kernels as wide as the embedding: 6400 sentences of 25 words."""
    filters = nn.ModuleList(nn.Conv2d(1, 64, (words, 16)) for words in range(1, 9))

    def strongest(conv, sentences):
        responses = conv(sentences).squeeze(3).tanh()
        return F.max_pool1d(responses, responses.size(2)).squeeze(2)

    def loss_of(sentences):
        return framework.cat([strongest(conv, sentences) for conv in filters], 1).mean()

    return Workload(filters, noise(6400, 1, 25, 16), loss_of)


class ULevel(nn.Module):
    """One resolution of a U-Net, with all the coarser ones inside it."""

    def __init__(self, rank, inputs, width, *coarser):
        super().__init__()

        def two_units(first):
            return nn.Sequential(
                *unit(first, width, 3, nn.ReLU, rank), *unit(width, width, 3, nn.ReLU, rank)
            )

        self.encode, self.inner = two_units(inputs), None
        if coarser:
            pool, widen = getattr(nn, f"MaxPool{rank}d"), getattr(nn, f"ConvTranspose{rank}d")
            self.inner = nn.Sequential(
                pool(2), ULevel(rank, width, *coarser), widen(coarser[0], width, 2, stride=2)
            )
            self.decode = two_units(2 * width)

    def forward(self, x):
        x = self.encode(x)
        return x if self.inner is None else self.decode(framework.cat([x, self.inner(x)], 1))


def segmentation(shape, widths):
    count, channels, *sizes = shape
    head = getattr(nn, f"Conv{len(sizes)}d")(widths[0], 1, 1)
    model = nn.Sequential(ULevel(len(sizes), channels, *widths), head)
    mask = (noise(count, 1, *sizes, seed=1) > 0).float()
    return Workload(
        model, noise(*shape), lambda batch: F.binary_cross_entropy_with_logits(model(batch), mask)
    )


def unet_2d():
    """Transposed convolutions and joined channels: 4 images of 128x128."""
    return segmentation((4, 3, 128, 128), [32, 64, 128, 256])


def unet_3d():
    """The same in three dimensions: 2 volumes of 48x48x48."""
    return segmentation((2, 1, 48, 48, 48), [16, 32, 64])


def gradient_penalty():
    """Second derivatives of strided convolutions, as in a WGAN critic: 32 images of 64x64."""
    critic = nn.Sequential()
    for inputs, outputs in itertools.pairwise([3, 32, 64, 128, 256]):
        critic.extend([nn.Conv2d(inputs, outputs, 4, stride=2, padding=1), nn.LeakyReLU(0.2)])
    critic.append(nn.Conv2d(256, 1, 4))

    def loss_of(batch):
        images = batch.detach().requires_grad_()
        scores = critic(images)
        slopes = framework.autograd.grad(scores.sum(), images, create_graph=True)[0]
        return scores.mean() + 10 * ((slopes.flatten(1).norm(2, 1) - 1) ** 2).mean()

    return Workload(critic, noise(32, 3, 64, 64), loss_of)


def tiny_ops():
    """Only overhead: a recurrence of width 16, unrolled 200 times."""
    cell = nn.Linear(16, 16)

    def loss_of(state):
        weight, bias = cell.weight, cell.bias
        for _ in range(200):
            state = 0.5 * state + framework.tanh(state @ weight + bias)
        return (state * state).mean()

    return Workload(cell, noise(4, 16), loss_of)


ALL = {
    build.__name__: build
    for build in (
        small_cnn,
        resnet18,
        mobilenet_v2,
        text_cnn,
        unet_2d,
        unet_3d,
        gradient_penalty,
        tiny_ops,
    )
}

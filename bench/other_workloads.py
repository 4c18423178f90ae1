"""Networks beyond the main eight, which show whether the gains are general."""

import itertools

from workloads import Residual, Workload, classification, nn, noise, unit


def regression(layers, shape):
    model = nn.Sequential(*layers)
    return Workload(model, noise(*shape), lambda batch: model(batch).square().mean())


def pooled_head(width):
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 10)]


def odd_sizes():
    """Channel counts and image sizes that fit no vector: 13 images of 75x53."""
    layers = []
    for inputs, outputs in itertools.pairwise([3, 19, 37, 75, 131]):
        layers += [*unit(inputs, outputs, 3, nn.ReLU), *unit(outputs, outputs, 3, nn.ReLU)]
        layers.append(nn.MaxPool2d(2))
    return classification(layers + pooled_head(131), (13, 3, 75, 53), 10)


def grouped():
    """Bottlenecks with 32 groups, as in ResNeXt: 8 images of 112x112."""
    layers = unit(3, 128, 3, nn.ReLU, stride=2)
    for width in (128, 256):
        branch = unit(width, width, 1, nn.ReLU) + unit(width, width, 3, nn.ReLU, groups=32)
        layers += [Residual(branch + unit(width, width, 1)), nn.ReLU()]
        layers += unit(width, 2 * width, 1, nn.ReLU, stride=2)
    return classification(layers + pooled_head(512), (8, 3, 112, 112), 10)


def wide_depthwise():
    """7x7 depthwise blocks, as in ConvNeXt: 8 images of 160x160."""
    layers = [nn.Conv2d(3, 96, 4, stride=4)]
    for width in (96, 192):
        for _ in range(2):
            mixer = [nn.Conv2d(width, 4 * width, 1), nn.GELU(), nn.Conv2d(4 * width, width, 1)]
            layers.append(Residual(unit(width, width, 7, groups=width) + mixer))
        layers.append(nn.Conv2d(width, 2 * width, 2, stride=2))
    return classification(layers + pooled_head(384), (8, 3, 160, 160), 10)


def dilated_1d():
    """Ten layers whose dilation doubles, as in WaveNet: 4 signals of 16,000 samples."""
    blocks = [
        Residual([nn.Tanh(), nn.Conv1d(48, 48, 3, padding=2**i, dilation=2**i)]) for i in range(10)
    ]
    return regression([nn.Conv1d(1, 48, 1), *blocks, nn.Conv1d(48, 1, 1)], (4, 1, 16000))


def generator():
    """Transposed convolutions from noise to 64x64, as in DCGAN: batch 32."""
    layers = [nn.ConvTranspose2d(100, 512, 4)]
    for inputs, outputs in itertools.pairwise([512, 256, 128, 64, 3]):
        layers += [nn.BatchNorm2d(inputs), nn.ReLU(inplace=True)]
        layers.append(nn.ConvTranspose2d(inputs, outputs, 4, stride=2, padding=1))
    return regression([*layers, nn.Tanh()], (32, 100, 1, 1))


def large_image():
    """Super-resolution of one image of 540x960."""
    layers = [nn.Conv2d(3, 32, 5, padding=2), nn.ReLU(), nn.Conv2d(32, 32, 3, padding=1), nn.ReLU()]
    layers += [nn.Conv2d(32, 12, 3, padding=1), nn.PixelShuffle(2)]
    return regression(layers, (1, 3, 540, 960))


def resnet50(batch=256):
    """For a GPU: bottlenecks, on 256 images of 224x224."""
    layers, inputs = [*unit(3, 64, 7, nn.ReLU, stride=2), nn.MaxPool2d(3, stride=2, padding=1)], 64
    for width in [64] * 3 + [128] * 4 + [256] * 6 + [512] * 3:
        outputs, stride = 4 * width, 2 if inputs == 2 * width else 1
        branch = unit(inputs, width, 1, nn.ReLU) + unit(width, width, 3, nn.ReLU, stride=stride)
        shortcut = unit(inputs, outputs, 1, stride=stride) if inputs != outputs else []
        layers += [Residual(branch + unit(width, outputs, 1), shortcut), nn.ReLU(inplace=True)]
        inputs = outputs
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 1000)]
    return classification(layers + head, (batch, 3, 224, 224), 1000)


OTHERS = {
    build.__name__: build
    for build in (odd_sizes, grouped, wide_depthwise, dilated_1d, generator, large_image)
}

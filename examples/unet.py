"""Labels each pixel as background, disc or square, with a U-Net. The images are drawn on the spot.

The two shapes are equally bright, so a pixel's class shows only in the outline around it.
"""

import argparse

import tallow
from tallow import Tensor, nn, optim
from tallow.nn import functional as F

SIZE, CLASSES, SHAPES_PER_IMAGE = 32, 3, 2


def draw(batch: int) -> tuple[Tensor, Tensor]:
    """Noisy images [batch, 1, SIZE, SIZE], and the class of each pixel."""
    labels = tallow.zeros(batch, SIZE, SIZE, dtype=tallow.int64)
    for _ in range(SHAPES_PER_IMAGE):
        kind = tallow.randint(1, CLASSES, (batch, 1, 1))
        radius = 4 + 3 * tallow.rand(batch, 1, 1)
        x, y = (tallow.arange(SIZE) - SIZE * tallow.rand(2, batch, 1)).abs()
        x, y = x[:, None, :], y[:, :, None]
        distance = tallow.where(kind == 1, (x * x + y * y).sqrt(), tallow.maximum(x, y))
        labels = tallow.where(distance < radius, kind, labels)
    return (labels > 0)[:, None] + 0.2 * tallow.randn(batch, 1, SIZE, SIZE), labels


def two_convolutions(inputs: int, outputs: int) -> nn.Module:
    layers: list[nn.Module] = []
    for channels in inputs, outputs:
        conv = nn.Conv2d(channels, outputs, 3, padding=1, bias=False)
        layers += conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)
    return nn.Sequential(*layers)


class UNet(nn.Module):
    """One resolution of the network. The coarser ones are a smaller U-Net inside it."""

    def __init__(self, inputs: int, width: int, depth: int) -> None:
        super().__init__()
        self.encode = two_convolutions(inputs, width)
        self.inner = (
            UNet(width, 2 * width, depth - 1) if depth > 1 else two_convolutions(width, 2 * width)
        )
        self.enlarge = nn.ConvTranspose2d(2 * width, width, 2, stride=2)
        self.decode = two_convolutions(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        fine = self.encode(x)
        coarse = self.enlarge(self.inner(F.max_pool2d(fine, 2)))
        features: Tensor = self.decode(tallow.cat([fine, coarse], 1))
        return features


def mean_overlap(guesses: Tensor, labels: Tensor) -> float:
    """Intersection over union, averaged over the classes."""
    a, b = F.one_hot(guesses, CLASSES).bool(), F.one_hot(labels, CLASSES).bool()
    return float(((a & b).sum((0, 1, 2)) / (a | b).sum((0, 1, 2))).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--width", type=int, default=16, help="channels at full resolution")
    args = parser.parse_args()

    tallow.manual_seed(0)
    model = nn.Sequential(UNet(1, args.width, depth=2), nn.Conv2d(args.width, CLASSES, 1))
    adam = optim.Adam(model.parameters())
    schedule = optim.lr_scheduler.OneCycleLR(adam, 2e-2, total_steps=args.steps)
    for step in range(args.steps):
        images, labels = draw(16)
        loss = F.cross_entropy(model(images), labels)
        adam.zero_grad()
        loss.backward()
        adam.step()
        schedule.step()
        if step % 50 == 0:
            print(f"step {step}: loss {loss.item():.4f}")

    images, labels = draw(128)
    with tallow.no_grad():
        print(f"mean overlap: {mean_overlap(model.eval()(images).argmax(1), labels):.4f}")


if __name__ == "__main__":
    main()

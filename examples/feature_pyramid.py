"""Names the shapes in boxes of very different sizes, from the levels of a feature pyramid.

Each box goes to the level that suits its size. There it is pooled twice, as it is and with its
surroundings, and the two results are joined along the channels. The images are drawn on the spot.
"""

import argparse

import tallow
from tallow import Tensor, nn, optim
from tallow.nn import functional as F
from tallow.vision import ops

SIZE, SHAPES, WIDTH, BINS = 64, 4, 16, 4
STRIDES = (2, 4, 8)
SMALLEST, LARGEST = 8, 32


def draw(batch: int) -> tuple[Tensor, Tensor, Tensor]:
    """Noisy images with a shape in each quarter, their boxes as [count, 5], and their labels."""
    count, half = 4 * batch, SIZE // 2
    labels = tallow.randint(SHAPES, (count,))
    radius = (SMALLEST + (LARGEST - SMALLEST) * tallow.rand(count, 1)) / 2
    centre = radius + (half - 2 * radius) * tallow.rand(count, 2)

    offsets = ((tallow.arange(half) + 0.5 - centre[:, :, None]) / radius[:, :, None]).abs()
    x, y = offsets[:, 0, None, :], offsets[:, 1, :, None]
    square, distance = tallow.maximum(x, y) < 1, (x * x + y * y).sqrt()
    ring, cross = (distance < 1) & (distance > 0.6), square & (tallow.minimum(x, y) < 0.3)
    quarters = tallow.stack([square, x + y < 1, ring, cross])[labels, tallow.arange(count)]
    images = quarters.view(batch, 2, 2, half, half).transpose(2, 3).reshape(batch, 1, SIZE, SIZE)

    centre += tallow.tensor([[0, 0], [half, 0], [0, half], [half, half]]).repeat(batch, 1)
    samples = (tallow.arange(count) // 4)[:, None].float()
    boxes = tallow.cat([samples, centre - radius, centre + radius], 1)
    return images + 0.2 * tallow.randn(images.shape), boxes, labels


class Pyramid(nn.Module):
    """Features at each of STRIDES. Each level also hears from the coarser ones."""

    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(n, WIDTH, 3, 2, 1, bias=False), nn.BatchNorm2d(WIDTH), nn.ReLU()
            )
            for n in (1, WIDTH, WIDTH)
        )
        self.laterals = nn.ModuleList(nn.Conv2d(WIDTH, WIDTH, 1) for _ in STRIDES)

    def forward(self, x: Tensor) -> list[Tensor]:
        levels = []
        for stage, lateral in zip(self.stages, self.laterals, strict=True):
            x = stage(x)
            levels.append(lateral(x))
        for i in reversed(range(len(levels) - 1)):
            levels[i] = levels[i] + F.interpolate(levels[i + 1], scale_factor=2)
        return levels


def with_surroundings(boxes: Tensor) -> Tensor:
    low, high = boxes[:, 1:3], boxes[:, 3:]
    margin = (high - low) / 4
    return tallow.cat([boxes[:, :1], low - margin, high + margin], 1)


def region_features(levels: list[Tensor], boxes: Tensor) -> Tensor:
    side = ops.box_area(boxes[:, 1:]).sqrt()
    level_of = (side / SMALLEST).log2().round().clamp(0, len(levels) - 1)
    features = levels[0].new_zeros(len(boxes), 2 * WIDTH, BINS, BINS)
    for i, (level, stride) in enumerate(zip(levels, STRIDES, strict=True)):
        mask = level_of == i
        pooled = [
            ops.roi_align(level, regions, BINS, 1 / stride, aligned=True)
            for regions in (boxes[mask], with_surroundings(boxes[mask]))
        ]
        features[mask] = tallow.cat(pooled, 1)
    return features


class RegionClassifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.pyramid = Pyramid()
        self.head = nn.Sequential(
            nn.Flatten(), nn.Linear(2 * WIDTH * BINS * BINS, 64), nn.ReLU(), nn.Linear(64, SHAPES)
        )

    def forward(self, images: Tensor, boxes: Tensor) -> Tensor:
        logits: Tensor = self.head(region_features(self.pyramid(images), boxes))
        return logits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200)
    steps = parser.parse_args().steps

    tallow.manual_seed(0)
    model = RegionClassifier()
    adam = optim.Adam(model.parameters(), 3e-3)
    for step in range(steps):
        images, boxes, labels = draw(8)
        loss = F.cross_entropy(model(images, boxes), labels)
        adam.zero_grad()
        loss.backward()
        adam.step()
        if step % 25 == 0:
            print(f"step {step}: loss {loss.item():.4f}")

    images, boxes, labels = draw(128)
    with tallow.no_grad():
        guesses = model.eval()(images, boxes).argmax(1)
    print(f"test accuracy: {(guesses == labels).float().mean().item():.4f}")


if __name__ == "__main__":
    main()

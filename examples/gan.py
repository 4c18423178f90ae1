"""Learns to draw Fashion-MNIST, with a Wasserstein GAN and a gradient penalty.

The penalty is a function of the critic's gradient, so training on it takes second derivatives.
"""

import argparse
from pathlib import Path

from PIL import Image
from support.dataset import load_dataset

import tallow
from tallow import Tensor, nn, optim

NOISE, BATCH, PENALTY, CRITIC_STEPS = 64, 32, 10.0, 2


def make_generator(width: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(NOISE, 2 * width * 7 * 7),
        nn.Unflatten(1, (2 * width, 7, 7)),
        nn.BatchNorm2d(2 * width),
        nn.ReLU(),
        nn.ConvTranspose2d(2 * width, width, 4, 2, 1, bias=False),
        nn.BatchNorm2d(width),
        nn.ReLU(),
        nn.ConvTranspose2d(width, 1, 4, 2, 1),
        nn.Sigmoid(),
    )


def make_critic(width: int) -> nn.Module:
    """It has no batch norm, which would tie each image's gradient to the other images."""
    return nn.Sequential(
        nn.Conv2d(1, width, 4, 2, 1),
        nn.LeakyReLU(0.2),
        nn.Conv2d(width, 2 * width, 4, 2, 1),
        nn.LeakyReLU(0.2),
        nn.Flatten(),
        nn.Linear(2 * width * 7 * 7, 1),
    )


def slopes(critic: nn.Module, real: Tensor, fake: Tensor) -> Tensor:
    """The length of the critic's gradient at a random point between each pair of images."""
    between = real.lerp(fake, tallow.rand(len(real), 1, 1, 1)).requires_grad_()
    (gradient,) = tallow.autograd.grad(critic(between).sum(), between, create_graph=True)
    lengths: Tensor = gradient.flatten(1).norm(dim=1)
    return lengths


def descend(optimizer: optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def save_sheet(images: Tensor, path: str) -> None:
    """Writes 64 images as one of 8 rows and 8 columns."""
    sheet = images.view(8, 8, 28, 28).transpose(1, 2).reshape(8 * 28, 8 * 28)
    Image.fromarray((255 * sheet).round().byte().numpy()).save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("output", nargs="?", default="samples.png")
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--width", type=int, default=32, help="channels in the outer layers")
    args = parser.parse_args()
    try:
        images, _ = load_dataset(args.data_folder, "train")
    except (OSError, ValueError) as error:
        parser.exit(1, f"{error}\n")

    tallow.manual_seed(0)
    generator, critic = make_generator(args.width), make_critic(args.width)
    generator_adam = optim.Adam(generator.parameters(), 2e-3, betas=(0.5, 0.9))
    critic_adam = optim.Adam(critic.parameters(), 2e-3, betas=(0.5, 0.9))

    for step in range(1, args.steps + 1):
        for _ in range(CRITIC_STEPS):
            real = images[tallow.randint(len(images), (BATCH,))]
            with tallow.no_grad():
                fake = generator(tallow.randn(BATCH, NOISE))
            distance, slope = (critic(real) - critic(fake)).mean(), slopes(critic, real, fake)
            descend(critic_adam, PENALTY * (slope - 1).square().mean() - distance)
        descend(generator_adam, -critic(generator(tallow.randn(BATCH, NOISE))).mean())
        if step % 25 == 0:
            print(f"step {step}: distance {distance.item():.3f}, slope {slope.mean().item():.3f}")

    with tallow.no_grad():
        save_sheet(generator.eval()(tallow.randn(64, NOISE)), args.output)
    print(f"saved {args.output}")


if __name__ == "__main__":
    main()

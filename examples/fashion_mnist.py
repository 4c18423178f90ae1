"""Trains a convolutional network on Fashion-MNIST, and saves it. The twin of fashion_mnist.c."""

import argparse
import math
from pathlib import Path

from support.dataset import load_dataset
from support.progress import Progress

import tallow
from tallow import Tensor, nn
from tallow.safetensors import save_file

EPOCHS, BATCH, PEAK_LR = 4, 100, 3e-3


def block(inputs: int, outputs: int) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, 3, padding="same", bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2))


def network() -> nn.Module:
    head = nn.Dropout(0.25), nn.Linear(64 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10)
    return nn.Sequential(block(1, 32), block(32, 64), nn.Flatten(), *head)


def train(model: nn.Module, images: Tensor, labels: Tensor, autocast: bool = False) -> None:
    adam = tallow.optim.AdamW(model.parameters(), PEAK_LR)
    bar = Progress(EPOCHS, math.ceil(len(labels) / BATCH))
    for _ in range(EPOCHS):
        for rows in tallow.randperm(len(labels)).split(BATCH):
            adam.param_groups[0]["lr"] = PEAK_LR * (1 - bar.fraction)
            with tallow.autocast("cpu", enabled=autocast):
                loss = nn.functional.cross_entropy(model(images[rows]), labels[rows])
            adam.zero_grad()
            loss.backward()
            adam.step()
            bar.advance(loss.item())


def accuracy(model: nn.Module, images: Tensor, labels: Tensor) -> float:
    model.eval()
    with tallow.no_grad():
        guesses = tallow.cat([model(batch).argmax(1) for batch in images.split(BATCH)])
    return int((guesses == labels).sum()) / len(labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("output", nargs="?", default="fashion_mnist.safetensors")
    parser.add_argument("--autocast", action="store_true", help="train in bfloat16 and float32")
    args = parser.parse_args()
    try:
        training, test = (load_dataset(args.data_folder, part) for part in ("train", "t10k"))
    except (OSError, ValueError) as error:
        parser.exit(1, f"{error}\n")

    tallow.manual_seed(0)
    model = network()
    train(model, *training, args.autocast)
    save_file(model.state_dict(), args.output)
    print(f"saved {args.output}\ntest accuracy: {accuracy(model, *test):.4f}")


if __name__ == "__main__":
    main()

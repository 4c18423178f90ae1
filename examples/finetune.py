"""Fine-tunes a pretrained ResNet-18 on a folder that has one subfolder of images for each class.

The weights come from the Hugging Face Hub: pip install huggingface_hub pillow numpy
"""

import argparse
import json
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps

import tallow
from tallow import Tensor, nn, optim
from tallow.nn import functional as F
from tallow.safetensors import load_file, save_file
from tallow.utils.data import DataLoader, Dataset, random_split

MODEL = "timm/resnet18.a1_in1k"
MEAN, STD = tallow.tensor([0.485, 0.456, 0.406]), tallow.tensor([0.229, 0.224, 0.225])


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        y = F.relu(self.bn1(self.conv1(x)))
        return F.relu(self.bn2(self.conv2(y)) + self.downsample(x))


class ResNet18(nn.Module):
    """Its members have the names that the checkpoint uses."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(Block(64, 64, 1), Block(64, 64, 1))
        self.layer2 = nn.Sequential(Block(64, 128, 2), Block(128, 128, 1))
        self.layer3 = nn.Sequential(Block(128, 256, 2), Block(256, 256, 1))
        self.layer4 = nn.Sequential(Block(256, 512, 2), Block(512, 512, 1))
        self.fc = nn.Linear(512, 1000)

    def forward(self, x: Tensor) -> Tensor:
        x = F.max_pool2d(F.relu(self.bn1(self.conv1(x))), 3, 2, 1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        logits: Tensor = self.fc(x.mean((2, 3)))
        return logits


def pretrained() -> ResNet18:
    model = ResNet18()
    model.load_state_dict(load_file(hf_hub_download(MODEL, "model.safetensors")))
    return model


class ImageFolder(Dataset[tuple[Tensor, int]]):
    def __init__(self, folder: Path, size: int) -> None:
        suffixes = Image.registered_extensions()
        self.paths = sorted(p for p in folder.glob("*/*") if p.suffix.lower() in suffixes)
        self.classes = sorted({path.parent.name for path in self.paths})
        self.size = size

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        path = self.paths[index]
        with Image.open(path) as image:
            square = ImageOps.fit(image.convert("RGB"), (self.size, self.size))
        pixels = (tallow.from_numpy(np.array(square)) / 255 - MEAN) / STD
        return pixels.permute(2, 0, 1), self.classes.index(path.parent.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("output", nargs="?", default="finetuned.safetensors")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--size", type=int, default=224, help="the side of an image, in pixels")
    parser.add_argument("--workers", type=int, default=1, help="processes that decode images")
    args = parser.parse_args()

    images = ImageFolder(args.folder, args.size)
    if len(images.classes) < 2 or len(images) < 5:
        parser.exit(
            1, f"'{args.folder}' must hold five images or more, in two subfolders or more\n"
        )
    tallow.manual_seed(0)
    training, held_out = random_split(images, [0.8, 0.2])
    batches = DataLoader(training, 16, shuffle=True, num_workers=args.workers)

    # Batches this small give poor statistics, so batch norm keeps the pretrained ones.
    model = pretrained().eval()
    model.fc = nn.Linear(512, len(images.classes))
    body = [p for name, p in model.named_parameters() if not name.startswith("fc.")]
    adam = optim.AdamW(model.fc.parameters(), 3e-3)
    adam.add_param_group({"params": body, "lr": 1e-4})
    schedule = optim.lr_scheduler.CosineAnnealingLR(adam, args.epochs * len(batches))

    for epoch in range(1, args.epochs + 1):
        total = 0.0
        for inputs, labels in batches:
            loss = F.cross_entropy(model(inputs), labels)
            adam.zero_grad()
            loss.backward()
            adam.step()
            schedule.step()
            total += loss.item()
        print(f"epoch {epoch}: loss {total / len(batches):.4f}")

    save_file(model.state_dict(), args.output, {"classes": json.dumps(images.classes)})
    with tallow.no_grad():
        correct = sum(int((model(x).argmax(1) == y).sum()) for x, y in DataLoader(held_out, 16))
    print(f"saved {args.output}\ntest accuracy: {correct / len(held_out):.4f}")


if __name__ == "__main__":
    main()

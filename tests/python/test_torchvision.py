"""Unmodified torchvision under the launcher, with no PyTorch. tests/parity compares its results."""

import struct
import textwrap

import numpy as np
import pytest

MNIST_SCRIPT = """
    import sys
    import torch
    import torch.nn.functional as F
    from torch import nn, optim
    from torch.utils.data import DataLoader
    from torchvision import datasets, transforms

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.manual_seed(1)
    prepare = transforms.Compose([transforms.ToTensor(), transforms.Normalize((0.13,), (0.31,))])
    training, test = (datasets.MNIST(sys.argv[1], train, prepare) for train in (True, False))
    model = nn.Sequential(
        nn.Conv2d(1, 8, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(0.25),
        nn.Flatten(), nn.Linear(8 * 13 * 13, 10), nn.LogSoftmax(dim=1),
    ).to(device)
    optimizer = optim.Adadelta(model.parameters(), lr=1.0)
    scheduler = optim.lr_scheduler.StepLR(optimizer, step_size=1, gamma=0.7)
    for epoch in range(2):
        for images, labels in DataLoader(training, batch_size=32, shuffle=True, num_workers=2):
            optimizer.zero_grad()
            F.nll_loss(model(images.to(device)), labels.to(device)).backward()
            optimizer.step()
        scheduler.step()

    torch.save(model.state_dict(), sys.argv[1] + "/model.pt")
    model.eval().load_state_dict(torch.load(sys.argv[1] + "/model.pt"))
    correct = 0
    with torch.no_grad():
        for images, labels in DataLoader(test, batch_size=50):
            guesses = model(images.to(device)).argmax(dim=1, keepdim=True).cpu()
            correct += guesses.eq(labels.view_as(guesses)).sum().item()
    print(correct / len(test))
"""


@pytest.fixture
def passes(run_python, tmp_path):
    def passes(source):
        script = tmp_path / "program.py"
        script.write_text(textwrap.dedent(source))
        result = run_python("-m", "tallow", "run", str(script), str(tmp_path))
        assert result.returncode == 0, result.stderr
        return result.stdout

    return passes


def test_an_ordinary_mnist_script_trains(passes, tmp_path):
    rng, folder = np.random.default_rng(0), tmp_path / "MNIST" / "raw"
    folder.mkdir(parents=True)
    for part, count in ("train", 640), ("t10k", 100):
        labels = rng.integers(0, 10, count, np.uint8)
        images = rng.integers(0, 64, (count, 28, 28), np.uint8)
        images[np.arange(count), :, 2 * labels + 4] = 255
        for name, array in ("images", images), ("labels", labels):
            header = struct.pack(f">{1 + array.ndim}I", 0x0800 + array.ndim, *array.shape)
            (folder / f"{part}-{name}-idx{array.ndim}-ubyte").write_bytes(header + array.tobytes())
    assert float(passes(MNIST_SCRIPT)) > 0.95


def test_its_operators_run_without_its_library(passes):
    passes("""
        import pytest, torch
        from torchvision import ops

        boxes = torch.tensor([[0.0, 0, 4, 4], [0, 0, 4, 3], [5, 5, 7, 7]])
        assert ops.nms(boxes, torch.tensor([0.5, 0.9, 0.7]), 0.5).tolist() == [1, 2]
        ramp = torch.arange(8.0).expand(1, 1, 8, 8)
        assert ops.roi_align(ramp, [boxes[:1]], (1, 2)).flatten().tolist() == [1, 3]
        layer = ops.DeformConv2d(1, 2, 3)
        plain = torch.conv2d(ramp, layer.weight, layer.bias)
        torch.testing.assert_close(layer(ramp, torch.zeros(1, 18, 6, 6)), plain)
        with pytest.raises(NotImplementedError, match="ps_roi_pool: tallow lacks"):
            ops.ps_roi_pool(ramp, [boxes], 1)
        maps = open("/proc/self/maps").read()
        assert "/torchvision" not in maps and "libtorch" not in maps
    """)


def test_every_random_transform_runs_and_follows_the_seed(passes):
    passes("""
        import torch
        from torchvision import transforms as v1, tv_tensors
        from torchvision.transforms import v2

        def augmenters(T):
            return [
                T.RandomResizedCrop(24), T.RandomCrop(32, 4), T.ColorJitter(0.4, 0.4, 0.4, 0.1),
                T.RandomAffine(20, (0.1, 0.1), (0.8, 1.2), 5), T.RandomPerspective(p=1),
                T.RandomRotation(30), T.GaussianBlur(3), T.RandomErasing(1), T.ElasticTransform(),
                T.AutoAugment(), T.RandAugment(), T.TrivialAugmentWide(), T.AugMix(),
            ]

        def draws(augment, image):
            torch.manual_seed(0)
            return torch.stack([augment(image) for _ in range(24)])

        image = torch.randint(256, (3, 32, 32), dtype=torch.uint8)
        newer = [v2.RandomPhotometricDistort(), v2.RandomChannelPermutation(), v2.JPEG((5, 95))]
        for augment in augmenters(v1) + augmenters(v2) + newer:
            first = draws(augment, image)
            assert first.dtype == torch.uint8 and (first != first[0]).any(), augment
            assert torch.equal(first, draws(augment, tv_tensors.Image(image))), augment

        images, labels = torch.eye(2).view(2, 2, 1, 1).expand(2, 2, 16, 16), torch.arange(2)
        for mix in v2.MixUp(num_classes=2), v2.CutMix(num_classes=2):
            mixed, shares = mix(images, labels)
            torch.testing.assert_close(mixed.mean((2, 3)), shares)
    """)


def test_mixing_shares_have_the_moments_of_their_distribution(passes):
    passes("""
        import torch

        torch.manual_seed(0)
        for a, b in (2, 6), (0.2, 0.2), (1e-4, 1e-4):
            shares = torch.distributions.Beta(a, b).sample((20000,))
            mean = a / (a + b)
            assert abs(shares.mean() - mean) < 0.02
            assert abs(shares.var() * (a + b + 1) / (mean * (1 - mean)) - 1) < 0.05
    """)


def test_a_folder_of_saved_images_is_a_dataset(passes):
    passes("""
        import pathlib, sys
        import pytest, torch
        from torchvision import datasets, io, utils

        root, pixels = pathlib.Path(sys.argv[1]), torch.randint(256, (2, 3, 5, 7)).byte()
        for name, image in zip("ab", pixels):
            (root / name).mkdir()
            utils.save_image(image / 255, root / name / "0.png")
        folder = datasets.ImageFolder(root, loader=io.read_image)
        images, labels = next(iter(torch.utils.data.DataLoader(folder, 2)))
        assert torch.equal(images, pixels) and labels.tolist() == [0, 1]
        with pytest.raises(RuntimeError, match="not a whole PNG image"):
            io.decode_png(io.read_file(root / "a/0.png")[:60])
    """)


def test_a_detector_takes_a_training_step(passes):
    passes("""
        import torch
        from torchvision.models import detection, resnet18
        from torchvision.models.detection.backbone_utils import BackboneWithFPN

        torch.manual_seed(0)
        levels = {f"layer{i + 1}": str(i) for i in range(4)}
        backbone = BackboneWithFPN(resnet18(), levels, [64, 128, 256, 512], 8)
        model = detection.MaskRCNN(backbone, 3, 64, 64, box_batch_size_per_image=8)
        image, mask = torch.rand(3, 48, 48), torch.zeros(1, 48, 48, dtype=torch.uint8)
        mask[:, 8:30, 4:36] = 1
        target = {"boxes": torch.tensor([[4.0, 8, 36, 30]]), "labels": torch.tensor([2])}
        losses = model([image] * 2, [target | {"masks": mask}] * 2)
        sum(losses.values()).backward()
        assert len(losses) == 5 and all(0 < loss < 100 for loss in losses.values()), losses
        assert backbone.body.conv1.weight.grad.abs().sum() > 0
        model.roi_heads.detections_per_img = 3
        assert model.eval()([image])[0]["masks"].shape == (3, 1, 48, 48)
    """)


@pytest.mark.pretrained
def test_timm_loads_a_pretrained_model_and_trains_it(passes):
    passes("""
        import timm, timm.optim, timm.utils, torch, torchvision

        torch.manual_seed(0)
        model = timm.create_model("resnet18.a1_in1k", pretrained=True)
        images = torch.randn(2, 3, 64, 64)
        twin = torchvision.models.resnet18().eval()
        twin.load_state_dict(model.state_dict())
        torch.testing.assert_close(model.eval()(images), twin(images))

        average = timm.utils.ModelEmaV3(model, decay=0.5)
        lamb, losses = timm.optim.create_optimizer_v2(model, "lamb", lr=1e-3), []
        for step in range(2):
            losses.append(torch.nn.functional.cross_entropy(model(images), torch.arange(2)))
            lamb.zero_grad()
            losses[-1].backward()
            lamb.step()
        average.update(model)
        assert losses[1] < losses[0]
        torch.testing.assert_close(average.module.fc.bias, (model.fc.bias + twin.fc.bias) / 2)
    """)

"""MONAI's transforms on MetaTensors, its networks, losses, inferers and metrics."""

import numpy as np
import torch
from monai import data, inferers, losses, metrics, transforms
from monai.networks import nets

from programs.support import compared, gradients, randn, seeded

KEYS = ["image", "label"]


def scan(shift):
    """A ball in noise, with voxels that are not cubes."""
    grid = np.indices((16, 18, 12)) - np.reshape([8 + shift, 9, 6], (3, 1, 1, 1))
    label = torch.from_numpy((grid**2).sum(0) < 20).float()[None]
    affine = torch.diag(torch.tensor([-1.0, 1.2, 1.6, 1], dtype=torch.float64))
    volumes = label + 0.3 * randn(*label.shape), label
    return {k: data.MetaTensor(v, affine=affine) for k, v in zip(KEYS, volumes, strict=True)}


@compared
def preprocessing_in_workers_and_its_inverse():
    steps = transforms.Compose(
        [
            transforms.Flipd(KEYS, 0),
            transforms.Spacingd(KEYS, (1.27, 1.27, 1.27), mode=["bilinear", "nearest"]),
            transforms.ScaleIntensityRangePercentilesd("image", 1, 99, 0, 1, clip=True),
            transforms.CropForegroundd(KEYS, "label", margin=2),
            transforms.ResizeWithPadOrCropd(KEYS, (12, 12, 12)),
        ]
    )
    scans = data.CacheDataset([scan(0), scan(1)], steps, progress=False)
    batch = next(iter(data.DataLoader(scans, batch_size=2, num_workers=1)))
    restored = steps.inverse(data.decollate_batch(batch)[1])["image"]
    return batch["image"], batch["image"].affine, restored, restored.affine


@compared
def random_augmentation():
    steps = [
        transforms.RandCropByPosNegLabeld(KEYS, "label", (10, 10, 8), num_samples=2),
        transforms.RandRotated(KEYS, 0.4, prob=1),
        transforms.RandZoomd(KEYS, prob=1),
        transforms.Rand3DElasticd(KEYS, (2, 3), (5, 9), prob=1),
        transforms.RandBiasFieldd("image", prob=1),
        transforms.RandGaussianSharpend("image", prob=1),
    ]
    return [each["image"] for each in transforms.Compose(steps).set_random_state(1)(scan(0))]


@compared(tolerance=1e-3)
def training_and_scoring():
    image, label = (volume[None, :, :, :16, :8] for volume in scan(0).values())
    for model, loss in [
        (nets.DynUNet(3, 1, 2, [3] * 3, [1, 2, 2], [2, 2], [4, 4, 8]), losses.DiceFocalLoss),
        (nets.AttentionUnet(3, 1, 2, (4, 8), (2,)), losses.TverskyLoss),
        (nets.UNETR(1, 2, 16, 2, 12, 12, 2), losses.GeneralizedDiceLoss),
    ]:
        sizes = (16, 16, 16) if isinstance(model, nets.UNETR) else (16, 16, 8)
        pair = [torch.nn.functional.interpolate(each, sizes) for each in (image, label)]
        pair = [torch.cat([each, each.flip(2)]) for each in pair]
        value = loss(to_onehot_y=True, softmax=True)(seeded(model).eval()(pair[0]), pair[1])
        value.backward()
        yield value, [grad for grad in gradients(model).values() if grad is not None][:3]
    model = seeded(nets.UNet(3, 1, 2, (4, 8), (2,))).eval()
    with torch.no_grad():
        yield inferers.SlidingWindowInferer(8, 3, 0.25, "gaussian")(image, model)
    guess = transforms.AsDiscrete(threshold=0.6)(image)
    for metric in metrics.DiceMetric(), metrics.MeanIoU(), metrics.SurfaceDistanceMetric(True):
        yield metric(guess, label)

"""An ordinary torchvision program, run once on PyTorch and once under the launcher.

    vision_program.py FOLDER RESULTS [PATTERN]

Each case returns tensors by name, and RESULTS gets them as arrays, or else the case's traceback.
Checkpoints are written to FOLDER by the first run and read by both.
"""

import functools
import pickle
import sys
import traceback
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import torch
import torchvision
from PIL import Image
from torch import nn
from torchvision import io, ops, tv_tensors
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms import functional as functional_v1
from torchvision.transforms.v2 import functional as functional_v2

CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def noise(*shape, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).standard_normal(shape))


def picture():
    """Smooth colours with some grain, as uint8 [3, 37, 46]."""
    coarse = np.random.default_rng(0).integers(0, 256, (5, 6, 3), np.uint8)
    smooth = np.array(Image.fromarray(coarse).resize((46, 37), Image.Resampling.BICUBIC))
    grain = np.random.default_rng(1).integers(0, 8, smooth.shape, np.uint8)
    return torch.from_numpy(smooth ^ grain).permute(2, 0, 1).contiguous()


def boxes(count, side, seed=0):
    corners = np.random.default_rng(seed).uniform(-0.1 * side, 1.1 * side, (count, 2, 2))
    return torch.from_numpy(np.sort(corners, 1).reshape(count, 4))


def load_or_make_checkpoint(model, name, warm_up):
    """Moves every bias, scale and statistic off its starting value, so that each one counts."""
    path = Path(sys.argv[1], f"{name}.pth")
    if not path.exists():
        with torch.no_grad():
            for parameter in model.parameters():
                if parameter.squeeze().dim() == 1:
                    parameter += 0.1 * torch.randn_like(parameter)
            for layer in model.modules():
                if isinstance(layer, nn.modules.batchnorm._BatchNorm):
                    layer.momentum = 0.9
            warm_up()
        torch.save(model.state_dict(), path)
    model.load_state_dict(torch.load(path))


def gradients(model):
    """Some elements of each parameter's gradient, and a length that depends on all of them."""
    grads = [p.grad.flatten() for p in model.parameters() if p.grad is not None]
    samples = [grad[:: 1 + len(grad) // 101] for grad in grads]
    return {"gradients": torch.cat(samples), "lengths": torch.stack([g.norm() for g in grads])}


def classifier(name, shape):
    model, x = torchvision.models.get_model(name, num_classes=10), noise(*shape)
    load_or_make_checkpoint(model, name, lambda: model(noise(*shape, seed=1).float()))
    with torch.no_grad():
        logits = model.eval()(x.float())

    # In float32, a ReLU that rounding tips over changes gradients far more than rounding does.
    model.double().train()
    for layer in model.modules():
        if isinstance(layer, nn.Dropout | ops.StochasticDepth):
            layer.eval()
    trained = model(x.requires_grad_())
    nn.functional.cross_entropy(trained, torch.arange(len(x))).backward()
    return {"logits": logits, "training logits": trained, "input": x.grad, **gradients(model)}


for name in (
    *("resnet18", "mobilenet_v2", "mobilenet_v3_small", "efficientnet_b0", "convnext_tiny"),
    *("densenet121", "shufflenet_v2_x0_5", "mnasnet0_5"),
):
    CASES[f"model {name}"] = functools.partial(classifier, name, (3, 3, 64, 64))
CASES["model r3d_18"] = functools.partial(classifier, "r3d_18", (2, 3, 4, 32, 32))


@case
def detector():
    backbone = nn.Sequential(nn.Conv2d(3, 8, 5, 4, 2), nn.ReLU(), nn.Conv2d(8, 8, 3, 2, 1))
    backbone.out_channels = 8
    detection = torchvision.models.detection
    anchors = detection.rpn.AnchorGenerator(((16, 32),), ((0.5, 1.0, 2.0),))
    model = detection.FasterRCNN(backbone, 3, 64, 96, rpn_anchor_generator=anchors)
    load_or_make_checkpoint(model, "detector", lambda: None)
    with torch.no_grad():
        (found,) = model.double().eval()([picture().double() / 255])
    return found


BILINEAR, BICUBIC = InterpolationMode.BILINEAR, InterpolationMode.BICUBIC
CORNERS = [[0, 0], [45, 0], [45, 36], [0, 36]], [[3, 2], [40, 5], [43, 30], [1, 35]]
TRANSFORMS = {
    "resize": lambda F, x: F.resize(x, [20, 31]),
    "resize bicubic": lambda F, x: F.resize(x, 50, BICUBIC),
    "resize nearest": lambda F, x: F.resize(x, [20, 61], InterpolationMode.NEAREST_EXACT),
    "resized_crop": lambda F, x: F.resized_crop(x, -2, 5, 30, 30, [24, 24]),
    "center_crop": lambda F, x: F.center_crop(x, [41, 20]),
    "ten_crop": lambda F, x: torch.stack(F.ten_crop(x, [9, 9], vertical_flip=True)),
    "pad": lambda F, x: F.pad(x, [1, 2, 3, 4], fill=1),
    "pad reflect": lambda F, x: F.pad(x, [3], padding_mode="reflect"),
    "pad symmetric": lambda F, x: F.pad(x, [3, 5], padding_mode="symmetric"),
    "rotate": lambda F, x: F.rotate(x, 23.0, BILINEAR, expand=True, fill=[1.0]),
    "affine": lambda F, x: F.affine(x, 11.0, [2, -3], 1.2, [5.0, 0.0], BILINEAR),
    "perspective": lambda F, x: F.perspective(x, *CORNERS),
    "elastic": lambda F, x: F.elastic_transform(x, noise(1, 37, 46, 2).float() / 20),
    "erase": lambda F, x: F.erase(x, 2, 3, 10, 11, torch.ones(3, 1, 1, dtype=x.dtype)),
    "gaussian_blur": lambda F, x: F.gaussian_blur(x, [5, 3], [1.3, 0.7]),
    "brightness": lambda F, x: F.adjust_brightness(x, 1.3),
    "contrast": lambda F, x: F.adjust_contrast(x, 0.6),
    "saturation": lambda F, x: F.adjust_saturation(x, 1.7),
    "hue": lambda F, x: F.adjust_hue(x, 0.21),
    "gamma": lambda F, x: F.adjust_gamma(x, 0.7),
    "sharpness": lambda F, x: F.adjust_sharpness(x, 1.9),
    "grayscale": lambda F, x: F.rgb_to_grayscale(x, 3),
    "invert": lambda F, x: F.invert(x),
    "solarize": lambda F, x: F.solarize(x, 0.5),
    "autocontrast": lambda F, x: F.autocontrast(x[:, :9, :9]),
    "posterize": lambda F, x: F.posterize(F.convert_image_dtype(x, torch.uint8), 3),
    "equalize": lambda F, x: F.equalize(F.convert_image_dtype(x, torch.uint8)),
    "to int16": lambda F, x: F.convert_image_dtype(x, torch.int16),
    "normalize": lambda F, x: F.normalize(F.convert_image_dtype(x), [0.4, 0.5, 0.6], [0.2] * 3),
    "through PIL": lambda F, x: F.to_tensor(F.hflip(F.to_pil_image(x))),
}


def transform(apply):
    versions = {"v1": functional_v1, "v2": functional_v2}
    images = {"bytes": picture(), "reals": torch.from_numpy(picture().numpy() / np.float32(255))}
    return {f"{v} {i}": apply(versions[v], images[i]) for v in versions for i in images}


for name, apply in TRANSFORMS.items():
    CASES[f"transform {name}"] = functools.partial(transform, apply)


@case
def tv_tensors_move_together():
    sample = {
        "image": tv_tensors.Image(picture()),
        "mask": tv_tensors.Mask(picture()[0] // 64),
        "boxes": tv_tensors.BoundingBoxes(
            boxes(9, 37).float(), format="XYXY", canvas_size=(37, 46)
        ),
        "labels": torch.arange(9),
    }
    steps = v2.Compose(
        [
            v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}, scale=True),
            v2.RandomHorizontalFlip(1),
            v2.Resize((50, 40)),
            v2.RandomAffine((15, 15), interpolation=BILINEAR),
            v2.CenterCrop(20),
            v2.ClampBoundingBoxes(),
            v2.SanitizeBoundingBoxes(),
            v2.ConvertBoundingBoxFormat("CXCYWH"),
        ]
    )
    moved = steps(sample)
    assert all(type(moved[key]) is type(sample[key]) for key in sample)
    assert (
        type(moved["image"] + 1) is torch.Tensor and type(moved["mask"].clone()) is tv_tensors.Mask
    )
    return moved


def with_gradients(operator, *inputs):
    output = operator(*(each.requires_grad_() for each in inputs))
    grads = torch.autograd.grad(output, inputs, noise(*output.shape, seed=9).to(output.dtype))
    return {"output": output} | {f"gradient {i}": grad for i, grad in enumerate(grads)}


def regions(operator, *options):
    rois = [boxes(7, 24), boxes(4, 24, seed=1)]
    return with_gradients(lambda x: operator(x, rois, (3, 2), 0.5, *options), noise(2, 12, 12, 13))


CASES["roi_align"] = functools.partial(regions, ops.roi_align)
CASES["roi_align aligned"] = functools.partial(regions, ops.roi_align, 2, True)
CASES["roi_pool"] = functools.partial(regions, ops.roi_pool)


@case
def deform_conv2d():
    def convolve(x, offset, weight, bias, mask):
        return ops.deform_conv2d(x, offset, weight, bias, (2, 1), 1, (1, 2), mask)

    # A layer's offsets start as zeros, where the slope jumps.
    offset = 2 * noise(2, 24, 4, 8) * (noise(2, 24, 4, 8, seed=1) > 0)
    others = noise(4, 2, 3, 2), noise(4), noise(2, 12, 4, 8)
    return with_gradients(convolve, noise(2, 4, 7, 8), offset, *others)


@case
def box_operators():
    some, scores = boxes(300, 100).float(), noise(300).float()
    return {
        **{f"nms {limit}": ops.nms(some, scores, limit) for limit in (0.0, 0.3, 0.7)},
        "nms of none": ops.nms(some[:0], scores[:0], 0.5),
        "batched_nms": ops.batched_nms(some, scores, torch.arange(300) % 3, 0.3),
        "box_iou": ops.box_iou(some[:9], some[9:20]),
        "complete_box_iou_loss": ops.complete_box_iou_loss(some[:9], some[9:18]),
        "masks_to_boxes": ops.masks_to_boxes(picture() > 230),
        "focal loss": ops.sigmoid_focal_loss(scores, (scores.roll(1) > 0).float()),
    }


@case
def pictures():
    path = Path(sys.argv[2]).with_suffix(".png")
    batch = noise(5, 3, 6, 7).float()
    torchvision.utils.save_image(batch, path, nrow=3, normalize=True)
    return {
        "grid": torchvision.utils.make_grid(batch, 2, normalize=True, scale_each=True, pad_value=1),
        "saved": functional_v1.pil_to_tensor(Image.open(path)),
        "boxes": torchvision.utils.draw_bounding_boxes(picture(), boxes(3, 30), colors="red"),
        "masks": torchvision.utils.draw_segmentation_masks(picture(), picture() > 200),
    }


@case
def image_files():
    png, jpeg = io.encode_png(picture()), io.encode_jpeg(picture(), 90)
    modes = "UNCHANGED", "RGB", "RGB_ALPHA", "GRAY"
    return {mode: io.decode_image(png, mode) for mode in modes} | {"jpeg": io.decode_jpeg(jpeg)}


def outcome(function):
    try:
        return {key: value.detach().numpy() for key, value in function().items()}
    except Exception:
        return traceback.format_exc()


if __name__ == "__main__":
    torch.manual_seed(0)
    pattern = sys.argv[3] if len(sys.argv) > 3 else "*"
    results = {name: outcome(run) for name, run in CASES.items() if fnmatch(name, pattern)}
    Path(sys.argv[2]).write_bytes(pickle.dumps((torch.Tensor.__module__, results)))

"""timm's models and training tools, and einops' layers."""

import einops
import timm
import torch
from einops.layers.torch import Rearrange, Reduce
from timm.loss import LabelSmoothingCrossEntropy
from timm.optim import create_optimizer_v2
from timm.utils import ModelEmaV3
from torch import nn

from programs.support import compared, gradients, randn, seeded, stripes


@compared
def fine_tuning_with_an_average():
    model = seeded(timm.create_model("test_convnext", num_classes=3))
    optimizer = create_optimizer_v2(model, "sgd", lr=0.01, weight_decay=0.01)
    average = ModelEmaV3(model, decay=0.5)
    images, labels = stripes(6, 32)
    losses = []
    for _ in range(3):
        losses.append(LabelSmoothingCrossEntropy()(model(images), labels))
        optimizer.zero_grad()
        losses[-1].backward()
        optimizer.step()
        average.update(model)
    with torch.no_grad():
        return losses, average(images)


@compared
def feature_pyramid():
    model = seeded(timm.create_model("test_efficientnet", features_only=True)).eval()
    return model(randn(1, 3, 32, 32))


@compared
def patches_by_einops():
    patches = Rearrange("b c (h p) (w q) -> b (h w) (p q c)", p=4, q=4)
    model = seeded(nn.Sequential(patches, nn.Linear(48, 5), Reduce("b n d -> b d", "max")))
    features = model(randn(2, 3, 8, 8))
    einops.einsum(features, features, "a d, b d -> a b").sum().backward()
    return features, gradients(model)

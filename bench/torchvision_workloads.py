"""Training steps of torchvision's own models, unchanged."""

import functools

import numpy as np
from workloads import F, Workload, classification, framework, nn, noise

CLASSIFIERS = ["resnet50", "densenet121", "efficientnet_b0", "mobilenet_v3_large"]
CLASSIFIERS += ["convnext_tiny", "regnet_y_800mf"]
SEGMENTERS = ["deeplabv3_mobilenet_v3_large"]


def build_model(name, **options):
    """Without dropout of any kind, since the frameworks draw different numbers."""
    if framework.__name__ == "tallow":
        framework.install_as_torch()
    import torchvision

    model = torchvision.models.get_model(name, **options)
    for module in model.modules():
        if isinstance(module, (nn.Dropout, torchvision.ops.StochasticDepth)):
            module.p = 0.0
    return model


def classifier(name):
    """8 images of 224x224."""
    return classification([build_model(name, num_classes=100)], (8, 3, 224, 224), 100)


def segmenter(name):
    """4 images of 320x320."""
    model = build_model(name, num_classes=5, weights_backbone=None)
    labels = framework.from_numpy(np.random.default_rng(1).integers(5, size=(4, 320, 320)))
    return Workload(
        model, noise(4, 3, 320, 320), lambda batch: F.cross_entropy(model(batch)["out"], labels)
    )


TORCHVISION = {
    name: functools.update_wrapper(functools.partial(build, name), build)
    for build, names in ((classifier, CLASSIFIERS), (segmenter, SEGMENTERS))
    for name in names
}

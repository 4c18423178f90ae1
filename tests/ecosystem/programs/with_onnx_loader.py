"""What either framework exports gives its own results in libtallow-io, at other sizes too."""

import c_loader
import numpy as np
import timm
import torch
import torchvision
from torch import nn

from programs.support import compared, randn, seeded

IMAGES = {0: "batch", 2: "height", 3: "width"}
OLD = {"dynamo": False}


def assert_close(ours, theirs):
    theirs = theirs.detach().numpy()
    assert ours.shape == theirs.shape and ours.dtype == theirs.dtype
    assert np.abs(ours - theirs).max() <= 1e-4 * np.abs(theirs).max()


def through_c(model, traced, other, axes=IMAGES, **options):
    """The loaded model, and its first output for an input of the `other` shape."""
    model = seeded(model).eval()
    names = {"input_names": ["x"], "dynamic_axes": {"x": axes}}
    torch.onnx.export(model, (randn(*traced),), "model.onnx", verbose=False, **names, **options)
    loaded, x = c_loader.Model("model.onnx"), randn(*other)
    expected = model(x)
    expected = list(expected.values()) if isinstance(expected, dict) else [expected]
    for ours, theirs in zip(loaded(x.numpy()), expected, strict=True):
        assert_close(ours, theirs)
    return loaded, expected[0]


def small_resnet():
    return timm.create_model("test_resnet", num_classes=5)


@compared
def classifiers_of_the_older_exporter():
    models = [torchvision.models.shufflenet_v2_x0_5(), torchvision.models.squeezenet1_1()]
    names = ["test_convnext", "test_efficientnet", "test_efficientnet_gn", "test_nfnet"]
    models += [timm.create_model(name) for name in names]
    return [
        through_c(model, (1, 3, 64, 64), (2, 3, 96, 64), opset_version=opset, **OLD)[1]
        for model, opset in zip(models, [14, 20, 13, 13, 18, 17], strict=True)
    ]


@compared
def a_transformer_and_a_segmenter():
    vit = timm.create_model("test_vit", img_size=32, depth=2)
    lraspp = torchvision.models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None)
    return [
        through_c(vit, (2, 3, 32, 32), (3, 3, 32, 32), {0: "batch"}, **OLD)[1],
        through_c(lraspp, (1, 3, 32, 32), (2, 3, 40, 56), **OLD)[1],
    ]


class UNet(nn.Module):
    """With the layers of generators."""

    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.ReflectionPad2d(1), nn.Conv2d(3, 8, 3), nn.PReLU(8))
        self.inner = nn.Sequential(
            *(nn.MaxPool2d(2), nn.Conv2d(8, 16, 3, 2, 1), nn.InstanceNorm2d(16, affine=True)),
            *(nn.Mish(), nn.PixelShuffle(2), nn.ConvTranspose2d(4, 8, 4, 2, 1), nn.GroupNorm(2, 8)),
        )
        self.last = nn.Sequential(
            nn.Conv2d(16, 3, 1), nn.Upsample(scale_factor=2, mode="bicubic"), nn.Tanh()
        )

    def forward(self, x):
        x = self.first(x)
        return self.last(torch.cat([x, self.inner(x)], 1))


class CRNN(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(1, 8, (8, 3)), nn.BatchNorm2d(8), nn.LeakyReLU())
        self.lstm, self.gru = nn.LSTM(8, 6, 2, bidirectional=True), nn.GRU(12, 7)
        self.head = nn.Linear(7, 5)
        for weight in self.parameters():  # seeded() does not know these layers' biases
            weight.data.copy_(randn(*weight.shape) / 4)

    def forward(self, x):
        columns = self.features(x).squeeze(2).permute(2, 0, 1)
        return self.head(self.gru(self.lstm(columns)[0])[0]).log_softmax(2)


@compared
def a_u_net_and_a_crnn():
    return [
        through_c(UNet(), (2, 3, 8, 8), (3, 3, 16, 12), **OLD)[1],
        through_c(CRNN(), (1, 1, 8, 9), (1, 1, 8, 14), {3: "width"}, **OLD)[1],
    ]


@compared
def the_newer_exporter_with_external_data():
    return [
        through_c(model, (2, 3, 32, 32), (3, 3, 64, 48), external_data=True, **options)[1]
        for model, options in [(small_resnet(), {}), (UNet(), {"opset_version": 23})]
    ]


@compared
def it_has_the_state_and_the_gradients_of_the_python_model():
    model, x = small_resnet(), randn(2, 3, 32, 32)
    loaded, _ = through_c(model, x.shape, x.shape, do_constant_folding=False, **OLD)
    running = {name for name, _ in model.named_buffers() if "running" in name}
    assert loaded.tensors("buffers").keys() == running

    model.train()(x).square().mean().backward()
    loaded.train()
    gradients = loaded.gradients(x.numpy())
    assert gradients.keys() == dict(model.named_parameters()).keys()
    ours = np.concatenate([gradients[name].ravel() for name, _ in model.named_parameters()])
    assert_close(ours, torch.cat([each.grad.ravel() for each in model.parameters()]))
    for name, statistic in loaded.tensors("buffers").items():
        assert_close(statistic, model.get_buffer(name))
    return [gradients["fc.weight"]]

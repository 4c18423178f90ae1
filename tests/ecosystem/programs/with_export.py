"""Whole models through onnx.export, jit and fx."""

import copy
import pickle
import warnings
from pathlib import Path

import einops
import timm
import torch
import torch.nn.functional as F
from torch import nn
from torchvision import models, ops
from torchvision.models.feature_extraction import create_feature_extractor, get_graph_node_names

from programs.support import compared, randn, seeded, tallow_only

IMAGES = (1, 3, 64, 64), (2, 3, 96, 72)


def assert_exports(model, *shapes, **options):
    import exporting  # which imports tallow

    if isinstance(model, nn.Module):
        seeded(model)(torch.randn(2, *shapes[0][1:]))  # for running statistics that matter
        model.eval()
    return exporting.assert_exports(model, *shapes, **options)


def small_resnet():
    return models.ResNet(models.resnet.BasicBlock, [1, 1, 1, 1], 10)


def small_vit():
    return models.VisionTransformer(32, 8, 2, 2, 16, 32, num_classes=4)


def small_swin():
    return models.SwinTransformer([4, 4], 8, [2, 2], [2, 2], [7, 7], num_classes=4)


@tallow_only
def torchvision_classifiers_in_onnx():
    for model in small_resnet(), models.shufflenet_v2_x0_5(), models.squeezenet1_1(num_classes=4):
        assert_exports(model, *IMAGES)
    assert_exports(small_vit(), (1, 3, 32, 32), (3, 3, 32, 32), opset_version=14)
    assert_exports(small_swin(), (1, 3, 64, 64), (3, 3, 64, 64))


@tallow_only
def a_torchvision_segmenter_in_onnx():
    assert_exports(models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None), *IMAGES)


@tallow_only
def timm_models_in_onnx():
    for name in ("test_convnext", "test_nfnet", "test_efficientnet_gn"):
        assert_exports(timm.create_model(name), *IMAGES)
    assert_exports(timm.create_model("test_efficientnet", pad_type="same"), *IMAGES, (1, 3, 67, 45))


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(3, 4, 3, padding="same"), nn.InstanceNorm2d(4))
        self.down = nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(4, 8, 3, padding=1), nn.PReLU(8))
        self.up, self.last = nn.ConvTranspose2d(8, 4, 2, 2), nn.Conv2d(8, 2, 1)

    def forward(self, x):
        skip = self.first(x)
        y = self.up(self.down(skip))
        dy, dx = skip.size()[2] - y.size()[2], skip.size()[3] - y.size()[3]
        y = F.pad(y, [dx // 2, dx - dx // 2, dy // 2, dy - dy // 2])
        return self.last(torch.cat([skip, y], 1))


@tallow_only
def a_unet_and_a_generator_in_onnx():
    assert_exports(UNet(), (1, 3, 16, 16), (2, 3, 21, 13), opset_version=13)
    layers = [
        nn.utils.spectral_norm(nn.ConvTranspose2d(6, 8, 4)),
        nn.BatchNorm2d(8),
        nn.LeakyReLU(),
    ]
    layers += [nn.ReflectionPad2d(1), nn.Conv2d(8, 12, 3), nn.PixelShuffle(2), nn.Tanh()]
    assert_exports(nn.Sequential(*layers, nn.Upsample(scale_factor=2)), (1, 6, 1, 1), (3, 6, 2, 5))


class CRNN(nn.Module):
    def __init__(self, recurrent):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(1, 6, 3), nn.ReLU(), nn.AdaptiveMaxPool2d((1, None))
        )
        self.recurrent, self.head = recurrent, nn.Linear(8, 5)

    def forward(self, x):
        columns = self.features(x)
        batch, channels, height, width = columns.size()
        assert height == 1
        steps, state = self.recurrent(columns.squeeze(2).permute(2, 0, 1))
        return self.head(steps.reshape(width * batch, -1)).view(width, batch, -1).log_softmax(
            2
        ), state


@tallow_only
def a_crnn_in_onnx_and_in_jit():
    for recurrent in (
        nn.LSTM(6, 4, 2, bidirectional=True, dropout=0.5),
        nn.GRU(6, 8, 2, batch_first=True),
        nn.RNN(6, 4, nonlinearity="relu", bias=False, bidirectional=True),
    ):
        model, x = CRNN(recurrent), randn(3, 1, 8, 17)
        assert_exports(model, (1, 1, 8, 12), x.shape)
        for module in torch.jit.trace(model, x[:2, ..., :9]), torch.jit.script(model):
            torch.testing.assert_close(reloaded(module)(x), model(x))


@tallow_only
def boxes_and_einops_in_onnx():
    def detect(x):
        corners = x[0, :2].flatten(1).t().sigmoid() * 4
        boxes = torch.cat([corners, corners + 3], 1)
        kept = boxes[ops.nms(boxes, x[0, 2].flatten(), 0.5)]
        return ops.roi_align(x, [kept], 2, aligned=True)

    assert_exports(detect, (1, 3, 8, 8), (2, 3, 9, 11))
    pattern = "b c (h p) w -> b (h w) (p c)"
    einops.rearrange(randn(1, 3, 8, 8), pattern, p=2)
    assert_exports(lambda x: einops.rearrange(x, pattern, p=2), (1, 3, 8, 8), (2, 3, 12, 5))


def reloaded(module):
    with warnings.catch_warnings(action="ignore"):
        module.save("module.pt")
    return torch.jit.load("module.pt")


@tallow_only
def libraries_models_in_jit():
    for model in small_resnet(), models.shufflenet_v2_x0_5(), timm.create_model("test_convnext"):
        model, x = seeded(model).eval(), randn(*IMAGES[1])
        for module in torch.jit.trace(model, randn(*IMAGES[0])), torch.jit.script(model):
            torch.testing.assert_close(reloaded(module)(x), model(x))


@compared
def the_names_of_nodes():
    found = [small_resnet(), small_vit(), small_swin(), models.shufflenet_v2_x0_5(), UNet()]
    found += [models.GoogLeNet(init_weights=False), timm.create_model("test_convnext")]
    with warnings.catch_warnings(action="ignore"):
        return [" ".join(names) for model in found for names in get_graph_node_names(model)]


@compared
def extracted_features():
    model, x = seeded(small_resnet()), randn(2, 3, 32, 32)
    extractor = create_feature_extractor(model, {"layer1": "early", "layer2.0.add": "sum"})
    features = extractor(x)
    features["sum"].square().mean().backward()
    extractor.eval()
    twins = copy.deepcopy(extractor).eval(), pickle.loads(pickle.dumps(extractor))
    state = [type(extractor).__name__, *extractor.state_dict()]
    return features, model.conv1.weight.grad, [twin(x) for twin in twins], state


@tallow_only
def the_graph_in_tensorboard():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from torch.utils.tensorboard import SummaryWriter

    model = UNet()
    with SummaryWriter("run") as writer:
        writer.add_graph(model, randn(2, 3, 9, 8))
    nodes = {node.name: node for node in EventAccumulator(str(Path("run"))).Reload().Graph().node}
    assert all(name.partition(":")[0] in nodes for node in nodes.values() for name in node.input)
    convolution = nodes["UNet/Sequential[first]/Conv2d[0]/conv2d_0"]
    assert convolution.input[:2] == ["input/x", "UNet/Sequential[first]/Conv2d[0]/weight"]
    [shape] = nodes["output/output.1"].attr["_output_shapes"].list.shape
    assert [dim.size for dim in shape.dim] == [2, 2, 9, 8] and model.training

"""Whole training steps: the CPU's numbers, with no trip to the host."""

import copy

import pytest
import workloads

import tallow
import tallow.nn.functional as F
from arrays import assert_close
from tallow import nn

pytestmark = pytest.mark.filterwarnings("error:.*runs on the CPU")


def classify(model, x):
    return F.cross_entropy(model(x), tallow.arange(len(x), device=x.device), label_smoothing=0.1)


def segment(model, x):
    return F.binary_cross_entropy_with_logits(model(x), (x[:, :1] > 0).float().to(x.dtype))


def penalise(model, x):
    x = x.detach().requires_grad_()
    scores = model(x)
    (slopes,) = tallow.autograd.grad(scores.sum(), x, create_graph=True)
    return scores.mean() + 10 * ((slopes.flatten(1).norm(2, 1) - 1) ** 2).mean()


def classifier(*features):
    return nn.Sequential(
        *features, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(), nn.Linear(8, 5)
    )


def resnet():
    unit = workloads.unit
    block = workloads.Residual(
        unit(4, 8, 3, nn.ReLU, stride=2) + unit(8, 8, 3), unit(4, 8, 1, stride=2)
    )
    stem = *unit(3, 4, 7, nn.ReLU, stride=2), nn.MaxPool2d(3, stride=2, padding=1)
    return classifier(*stem, block, nn.ReLU(inplace=True)), classify


def mobilenet():
    unit = workloads.unit
    block = unit(8, 16, 1, nn.ReLU6) + unit(16, 16, 3, nn.Hardswish, groups=16) + unit(16, 8, 1)
    return classifier(*unit(3, 8, 3, nn.ReLU6, stride=2), workloads.Residual(block)), classify


def unet():
    head = nn.Upsample(scale_factor=2, mode="bilinear"), nn.Conv2d(4, 1, 2, stride=2)
    return nn.Sequential(workloads.ULevel(2, 3, 4, 8), *head), segment


def critic():
    first = nn.Conv2d(3, 4, 4, stride=2, padding=1), nn.GroupNorm(2, 4), nn.LeakyReLU(0.2)
    return nn.Sequential(*first, nn.Conv2d(4, 1, 8)), penalise


def discriminate(model, x):
    labels = F.one_hot(tallow.arange(len(x), device=x.device) % 2, 2).to(x.dtype)
    return F.binary_cross_entropy(model(x), labels)


def discriminator():
    first = (
        nn.Conv2d(3, 4, 4, stride=2, padding=1, bias=False),
        nn.BatchNorm2d(4),
        nn.LeakyReLU(0.2),
    )
    return nn.Sequential(*first, nn.Conv2d(4, 2, 8), nn.Flatten(), nn.Sigmoid()), discriminate


def train(model, loss_of, optimiser_class, x):
    """The losses, and how many transfers the steps made."""
    tallow.manual_seed(1)
    options = {"momentum": 0.9} if optimiser_class is tallow.optim.SGD else {"eps": 1e-4}
    optimiser = optimiser_class(model.parameters(), lr=1e-3, weight_decay=0.01, **options)
    before, losses = tallow.backends.transfer_count(), []
    for _ in range(3):
        optimiser.zero_grad()
        losses.append(loss_of(model, x))
        losses[-1].backward()
        nn.utils.clip_grad_norm_(model.parameters(), 5.0)
        optimiser.step()
    return tallow.stack(losses), tallow.backends.transfer_count() - before


@pytest.mark.parametrize("layout", [tallow.contiguous_format, tallow.channels_last], ids=str)
@pytest.mark.parametrize("optimiser_class", [tallow.optim.SGD, tallow.optim.AdamW])
@pytest.mark.parametrize("build", [resnet, mobilenet, unet, critic, discriminator])
def test_a_step_matches_the_cpu_and_makes_no_trip_to_the_host(build, optimiser_class, layout):
    tallow.manual_seed(0)
    model, loss_of = build()
    model.double().to(memory_format=layout)
    x = tallow.randn(3, 3, 16, 16).double().contiguous(memory_format=layout)
    moved = copy.deepcopy(model).cuda()
    expected, _ = train(model, loss_of, optimiser_class, x)
    actual, transfers = train(moved, loss_of, optimiser_class, x.to("cuda"))
    assert transfers == 0
    assert_close(actual, expected, "the losses", 1e-9)
    for name, tensor in moved.state_dict().items():
        assert_close(tensor, model.state_dict()[name], name, 1e-9, scale=1)


@pytest.mark.parametrize("layout", [tallow.contiguous_format, tallow.channels_last], ids=str)
@pytest.mark.parametrize(
    ("dtype", "allows_tf32", "tolerance"),
    [
        (tallow.float32, False, 1e-4),
        (tallow.float32, True, 5e-3),
        (tallow.float16, True, 1e-2),
        (tallow.bfloat16, True, 5e-2),
    ],
    ids=["float32", "tf32", "float16", "bfloat16"],
)
@pytest.mark.parametrize("build", [resnet, mobilenet, unet, critic])
def test_sgd_in_lower_precision_follows_the_cpu(build, dtype, allows_tf32, tolerance, layout):
    tallow.manual_seed(0)
    tallow.backends.cudnn.allow_tf32 = allows_tf32
    model, loss_of = build()
    model.to(memory_format=layout)
    x = tallow.randn(3, 3, 16, 16).contiguous(memory_format=layout)
    moved = copy.deepcopy(model).cuda()
    is_half = dtype != tallow.float32
    mixed = tallow.autocast("cuda", dtype if is_half else None, enabled=is_half)(loss_of)
    expected, _ = train(model, loss_of, tallow.optim.SGD, x)
    actual, transfers = train(moved, mixed, tallow.optim.SGD, x.to("cuda"))
    assert transfers == 0
    assert_close(actual, expected, "the losses", tolerance)
    for name, tensor in moved.state_dict().items():
        assert_close(tensor, model.state_dict()[name], name, tolerance, scale=1)

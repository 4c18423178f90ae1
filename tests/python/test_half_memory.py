"""Half precision is read, written and saved as it is, by the allocator's count of bytes."""

import pytest

import tallow
import tallow.nn.functional as F
from tallow import backends, nn

SHAPE = (16, 32, 64, 64)


class Residual(nn.Sequential):
    def forward(self, x):
        return super().forward(x).add_(x).relu_()


class Product(nn.Module):
    def forward(self, x):
        return x @ x


LAYERS = {
    "conv 3x3": lambda: nn.Conv2d(32, 32, 3, padding=1),
    "conv 1x1": lambda: nn.Conv2d(32, 32, 1),
    "conv strided": lambda: nn.Conv2d(32, 128, 3, 2, 1),
    "conv depthwise": lambda: nn.Conv2d(32, 32, 3, padding=1, groups=32),
    "conv transposed": lambda: nn.ConvTranspose2d(32, 8, 2, 2),
    "linear": lambda: nn.Linear(64, 64),
    "matmul": Product,
    "batch norm": lambda: nn.BatchNorm2d(32),
    "frozen batch norm": lambda: nn.BatchNorm2d(32).eval(),
    "batch norm and SiLU": lambda: nn.Sequential(nn.BatchNorm2d(32), nn.SiLU()),
    "batch norm, add and ReLU": lambda: Residual(nn.BatchNorm2d(32)),
    "group norm": lambda: nn.GroupNorm(4, 32),
    "instance norm": lambda: nn.InstanceNorm2d(32, affine=True),
    "layer norm": lambda: nn.LayerNorm((64, 64)),
    "RMS norm": lambda: nn.RMSNorm((64, 64)),
    "max pool": lambda: nn.MaxPool2d(3, 1, 1),
    "average pool": lambda: nn.AvgPool2d(3, 1, 1),
    "adaptive average pool": lambda: nn.AdaptiveAvgPool2d(64),
    "global average pool": lambda: nn.AdaptiveAvgPool2d(1),
}
# Arrays of the input's size that are kept as indices, and that hold the steps of a fused gradient
# when its layout is not the input's.
INDICES = {"max pool": 1}
STEPS = {"batch norm and SiLU": 2, "batch norm, add and ReLU": 3}


@pytest.fixture(autouse=True)
def one_workspace(settings):
    settings(tallow.get_num_threads, tallow.set_num_threads, 1)
    with backends.mkldnn.flags(enabled=False):
        yield
    tallow.cpu.empty_cache()


def measured(function):
    """The result, and the bytes that the call kept and took at its peak."""
    allocated, peak = tallow.cpu.memory_allocated, tallow.cpu.max_memory_allocated
    # The peak cannot be reset, so memory that is never touched raises the count to it.
    _ballast = tallow.empty(peak() - allocated() + 2**18, dtype=tallow.uint8)
    before = allocated()
    assert before == peak()
    result = function()
    return result, allocated() - before, peak() - before


def settled(tensor):
    """A result that is still pending takes no memory yet."""
    tensor[(0,) * tensor.ndim].item()
    return tensor


@pytest.mark.parametrize(
    ("dtype", "grad_layout"),
    [(tallow.bfloat16, tallow.contiguous_format), (tallow.float16, tallow.channels_last)],
)
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_makes_and_saves_no_float32_copy(name, grad_layout, dtype):
    """Such a copy would take twice the input's bytes."""
    layer, x = LAYERS[name](), tallow.randn(SHAPE, dtype=dtype, requires_grad=True)
    with tallow.autocast("cpu", dtype):
        y, kept, peak = measured(lambda: settled(layer(x)))
    assert y.dtype == dtype
    assert kept < y.nbytes + (INDICES.get(name, 0) + 0.1) * x.nbytes
    assert peak < kept + x.nbytes

    grad = tallow.randn_like(y, memory_format=grad_layout)
    _, _, peak = measured(lambda: y.backward(grad))
    steps = STEPS.get(name, 0) if grad_layout == tallow.channels_last else 0
    assert peak < (3 + steps) * x.nbytes


def block(channels):
    wide = 4 * channels
    return Residual(
        *(nn.Conv2d(channels, wide, 1), nn.BatchNorm2d(wide), nn.ReLU(inplace=True)),
        *(nn.Conv2d(wide, wide, 3, padding=1, groups=wide), nn.GroupNorm(4, wide), nn.GELU()),
        *(nn.Conv2d(wide, channels, 3, padding=1), nn.BatchNorm2d(channels)),
    )


@pytest.mark.parametrize("dtype", [tallow.bfloat16, tallow.float16])
@pytest.mark.parametrize("layout", [tallow.contiguous_format, tallow.channels_last])
def test_a_step_under_autocast_keeps_little_over_half_the_memory(layout, dtype):
    model = nn.Sequential(
        *(nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.SiLU(), nn.MaxPool2d(3, 2, 1)),
        *(block(16), block(16), nn.AvgPool2d(2), nn.Flatten(2), nn.LayerNorm(256)),
        *(nn.Linear(256, 32), nn.Dropout(), nn.Flatten(), nn.Linear(512, 10)),
    )
    images, labels = tallow.randn(8, 3, 64, 64).to(memory_format=layout), tallow.arange(8)

    def kept_by_forward(enabled):
        with tallow.autocast("cpu", dtype, enabled):
            return measured(lambda: F.cross_entropy(model(images), labels))[1]

    assert kept_by_forward(True) <= 0.6 * kept_by_forward(False)

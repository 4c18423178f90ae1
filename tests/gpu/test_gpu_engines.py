"""The engines that users get: tensor cores, in TF32 and half precision, at real layers' sizes."""

import numpy as np
import pytest

import tallow
import tallow.nn.functional as F
from arrays import array_of
from gpu import IS_REAL, figure

DTYPES = [tallow.float32, tallow.bfloat16, tallow.float16]
LAYOUTS = [tallow.contiguous_format, tallow.channels_last]

# Channels in and out, the image's side, the filter's side, the stride and the groups.
LAYERS = [(3, 16, 12, 7, 2, 1), (16, 32, 6, 1, 1, 1), (16, 16, 6, 3, 2, 1), (5, 7, 5, 3, 1, 1)]
if IS_REAL:
    LAYERS += [(3, 64, 224, 7, 2, 1), (64, 64, 56, 3, 1, 1), (64, 256, 56, 1, 1, 1)]
    LAYERS += [(128, 128, 56, 3, 2, 1), (512, 1024, 28, 1, 2, 1), (512, 512, 7, 3, 1, 1)]
    LAYERS += [(2048, 512, 7, 1, 1, 1), (128, 128, 28, 3, 1, 32), (144, 144, 28, 3, 2, 144)]
    LAYERS += [(96, 96, 14, 7, 1, 96), (37, 75, 19, 3, 1, 1)]


def exact_in_all(*shape):
    """Values that TF32, bfloat16 and float16 all hold, so that only the sums can be wrong."""
    return (tallow.randn(shape) * 32).round().clamp(-127, 127).double() / 64


def with_gradients(function, operands):
    *inputs, incoming = (operand.detach().requires_grad_() for operand in operands)
    result = function(*inputs)
    return result, *tallow.autograd.grad(result, inputs, incoming)


def check_sums(function, operands, dtype, layout=tallow.preserve_format):
    """Each result is a float32 sum of its own terms, rounded once."""
    moved = [operand.to("cuda", dtype, memory_format=layout) for operand in operands]
    magnitudes = [operand.abs() for operand in operands]
    outcomes = (with_gradients(function, each) for each in (moved, operands, magnitudes))
    for number, (actual, expected, terms) in enumerate(zip(*outcomes, strict=True)):
        assert actual.dtype == dtype
        limit = 1e-4 * terms + tallow.finfo(dtype).eps / 2 * expected.abs()
        strays = ~((actual.cpu().double() - expected).abs() <= limit)
        assert not strays.any(), f"{strays.sum().item()} of {strays.numel()} in result {number}"


def convolution(layer, batch):
    inputs, outputs, side, kernel, stride, groups = layer
    result_side = (side - 1) // stride + 1
    operands = [
        exact_in_all(batch, inputs, side, side),
        exact_in_all(outputs, inputs // groups, kernel, kernel),
        exact_in_all(batch, outputs, result_side, result_side),
    ]
    return lambda x, w: F.conv2d(x, w, None, stride, kernel // 2, 1, groups), operands


@pytest.fixture(autouse=True)
def default_settings(exact_and_faultless):
    tallow.backends.cudnn.allow_tf32 = True
    tallow.manual_seed(0)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("layer", LAYERS, ids=str)
def test_a_convolution_accumulates_in_float32(layer, dtype, layout):
    refusals = figure("cudnn_refusals")
    check_sums(*convolution(layer, 4 if IS_REAL else 2), dtype, layout)
    assert figure("cudnn_refusals") == refusals


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("layer", LAYERS, ids=str)
def test_a_nan_spoils_only_the_windows_that_hold_it(layer, dtype):
    function, operands = convolution(layer, 2)
    operands[0][0, 0, 2, 2] = np.nan
    moved = [operand.to("cuda", dtype) for operand in operands]
    outcomes = (with_gradients(function, each) for each in (moved, operands))
    for actual, expected in zip(*outcomes, strict=True):
        assert np.array_equal(np.isnan(array_of(actual)), np.isnan(array_of(expected)))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(
    "sizes", [(3, 5, 7), (8, 64, 16), *([(256, 2048, 1000), (16, 65536, 16)] if IS_REAL else [])]
)
def test_a_linear_layer_accumulates_in_float32(sizes, dtype):
    rows, inputs, outputs = sizes
    shapes = (rows, inputs), (outputs, inputs), (outputs,), (rows, outputs)
    check_sums(F.linear, [exact_in_all(*shape) for shape in shapes], dtype)


@pytest.mark.parametrize("dtype", DTYPES[1:], ids=str)
def test_half_precision_goes_to_the_libraries_as_it_is(dtype):
    x, w = (tallow.ones(size, 8, 1, 1, dtype=dtype, device="cuda") for size in (8192, 8))
    for product in (lambda: F.conv2d(x, w), lambda: x.flatten(1) @ w.flatten(1)):
        held = tallow.cuda.memory_allocated()
        tallow.cuda.reset_peak_memory_stats()
        product()
        assert tallow.cuda.max_memory_allocated() - held < 2 * x.nbytes

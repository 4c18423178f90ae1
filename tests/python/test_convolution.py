"""Convolution and pooling at the shapes that fast kernels tend to get wrong."""

import mmap

import numpy as np
import pytest

import tallow
import tallow.nn.functional as F
from arrays import LAYOUTS, assert_close, leaf_of, normal, tensor_of
from convolutions import Expected, check_convolution
from operators.convolution import conv, conv_transpose
from tallow import nn

pytestmark = pytest.mark.usefixtures("guarded", "either_backend")

MAP_NORESERVE = 0x4000  # which Python names only from 3.13


def test_fewer_filters_than_a_vector_holds():
    check_convolution((2, 64, 23, 30), (3, 64, 11, 11), stride=4)


@pytest.mark.parametrize("height", [2, 9, 27])
def test_a_depthwise_kernel_may_be_taller_than_the_image(height):
    check_convolution((1, 8, height, 11), (8, 1, 9, 1), padding=(4, 0), groups=8)


@pytest.mark.parametrize("multiplier", [1, 2, 3])
def test_a_depthwise_stride_may_leave_a_remainder(multiplier):
    check_convolution((2, 5, 6, 4), (5 * multiplier, 1, 3, 3), stride=2, padding=1, groups=5)


@pytest.mark.parametrize("layout", ["row_major", "channels_last"])
def test_depthwise_volumes(layout):
    check_convolution((2, 6, 5, 4, 7), (6, 1, 3, 1, 5), (layout,) * 4, padding=(1, 0, 2), groups=6)


@pytest.mark.parametrize(("batch", "padding"), [(1, 1), (17, 1), (2, 3)])
def test_padding_wider_than_the_kernel_gives_a_border_of_bias(batch, padding):
    check_convolution((batch, 3, 4, 5), (6, 3, 1, 1), padding=padding)


@pytest.mark.parametrize("layout", ["row_major", "channels_last", "column_major"])
def test_padding_may_dwarf_a_single_pixel(layout):
    layouts = (layout, "row_major", "row_major", "row_major")
    check_convolution((2, 64, 1, 1), (1, 64, 125, 1), layouts, stride=2, padding=63)


@pytest.mark.parametrize("channels", [1, 3, 4, 7, 8, 15, 16])
def test_strided_pointwise_with_few_channels_last(channels):
    check_convolution((32, channels, 32, 32), (8, channels, 1, 1), ("channels_last",) * 4, stride=2)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_weight_and_the_bias_may_be_views(layout):
    check_convolution((2, 3, 5, 6), (4, 3, 2, 2), ("row_major", layout, layout, "row_major"))


@pytest.mark.parametrize(
    ("x_shape", "w_shape", "options"),
    [
        ((1, 1, 3, 3), (1, 1, 3, 3), {"stride": 2, "padding": 2, "dilation": 2}),
        ((2, 3, 5, 4), (3, 2, 2, 3), {"stride": 2, "padding": (1, 2), "dilation": (3, 2)}),
        ((2, 3, 4), (3, 2, 3), {"output_padding": 2, "dilation": 3}),
        ((2, 2, 3, 4), (2, 3, 3, 2), {"padding": 1, "output_padding": (2, 1), "dilation": (3, 2)}),
    ],
)
def test_transposed_with_dilation(x_shape, w_shape, options):
    check_convolution(x_shape, w_shape, transposed=True, **options)


@pytest.mark.parametrize("poison", [np.nan, np.inf])
@pytest.mark.parametrize(
    ("x_shape", "w_shape"),
    [((4, 1, 15), (1, 1, 3)), ((33, 1, 15), (1, 1, 3)), ((16, 32, 14, 14), (32, 32, 3, 3))],
)
def test_a_nan_spoils_only_the_windows_that_cover_it(x_shape, w_shape, poison):
    x, w = normal(0, x_shape, w_shape)
    x[(2, 0) + (6,) * (x.ndim - 2)] = poison
    function = F.conv1d if x.ndim == 3 else F.conv2d
    assert_close(function(tensor_of(tallow, x), tensor_of(tallow, w)), conv(x, w))


@pytest.mark.parametrize("channels", [64, 65])
def test_fast_algorithms_keep_the_accuracy_of_float32(channels):
    check_convolution((2, channels, 24, 24), (channels, channels, 3, 3), padding=1)


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 1, 2)], ids=["row_major", "channels_last"])
def test_an_input_of_more_than_two_billion_elements(axes):
    """Only the pages under the few windows are ever touched."""
    shape, step = (5, 2, 2**14, 2**14), 2**13 - 2
    memory = mmap.mmap(-1, 4 * int(np.prod(shape)), mmap.MAP_PRIVATE | MAP_NORESERVE)
    x = np.frombuffer(memory, np.float32).reshape(np.take(shape, np.argsort(axes))).transpose(axes)
    near = Expected((5, 2, 9, 9), (4, 2, 3, 3), stride=3)
    patches, w, b, g = near.operands
    lines = (step * np.arange(3)[:, None] + np.arange(3)).ravel()
    x[(..., *np.ix_(lines, lines))] = patches

    weight = leaf_of(tallow, w)
    y = F.conv2d(tallow.from_numpy(x), weight, tensor_of(tallow, b), stride=step)
    y.backward(tensor_of(tallow, g))
    assert_close(y, near.output)
    assert_close(weight.grad, near.first[1])


def test_an_empty_batch_gives_zero_gradients_and_keeps_the_statistics():
    model = nn.Sequential(nn.Conv2d(2, 5, 3), nn.BatchNorm2d(5), nn.MaxPool2d(2))
    x = tallow.zeros(0, 2, 6, 8, requires_grad=True)
    y = model(x)
    assert y.shape == (0, 5, 2, 3)
    y.sum().backward()
    for leaf in (x, *model.parameters()):
        assert_close(leaf.grad, np.zeros(leaf.shape))
    assert (model[1].running_mean.tolist(), model[1].running_var.tolist()) == ([0] * 5, [1] * 5)


@pytest.mark.parametrize("groups", [0, -1, -(2**63)])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_groups_must_be_positive(rank, groups):
    arrays = normal(1, (1, 2) + (4,) * rank, (2, 2) + (2,) * rank)
    x, w = (tensor_of(tallow, a) for a in arrays)
    for name, reference in {"conv": conv, "conv_transpose": conv_transpose}.items():
        function = getattr(F, f"{name}{rank}d")
        with pytest.raises(RuntimeError, match="groups"):
            function(x, w, groups=groups)
        assert_close(function(x, w), reference(*arrays))


def test_padding_must_leave_a_transposed_convolution_some_output():
    arrays = normal(2, (1, 1, 2, 2), (1, 1, 2, 2))
    x, w = (tensor_of(tallow, a) for a in arrays)
    for padding in (2, 3):
        with pytest.raises(RuntimeError, match="conv_transpose2d"):
            F.conv_transpose2d(x, w, stride=2, padding=padding)
    options = {"stride": 2, "padding": 1}
    assert_close(F.conv_transpose2d(x, w, **options), conv_transpose(*arrays, **options))


@pytest.mark.parametrize(
    ("length", "kernel", "padding", "last_of_each_window"),
    [(6, 1, 0, [0, 2, 4]), (7, 2, 1, [0, 2, 4, 6]), (6, 2, 1, [0, 2, 4, 5]), (6, 3, 0, [2, 4, 5])],
)
def test_ceil_mode_keeps_a_last_window_only_if_it_starts_inside(
    length, kernel, padding, last_of_each_window
):
    rising = np.arange(length * length, dtype=np.float32).reshape(1, 1, length, length)
    x = leaf_of(tallow, rising)
    y = F.max_pool2d(x, kernel, 2, padding, ceil_mode=True)
    y.sum().backward()
    chosen = (..., *np.ix_(last_of_each_window, last_of_each_window))
    assert_close(y, rising[chosen], tolerance=0)
    assert_close(x.grad, np.isin(rising, rising[chosen]), tolerance=0)


@pytest.mark.parametrize("stride", [0, (2, 0)])
@pytest.mark.parametrize("pool", [F.avg_pool2d, F.max_pool2d])
def test_pooling_needs_a_positive_stride(pool, stride):
    with pytest.raises(RuntimeError, match="stride"):
        pool(tallow.ones(2, 3, 8, 8), 4, stride=stride)


@pytest.mark.parametrize("ceil_mode", [False, True])
@pytest.mark.parametrize(
    ("kernel", "padding", "dilation"),
    [(2**32 + 1, 0, 2**32), (2**62 + 1, 0, 4), (2**63 - 1, 2**40, 2**40)],
)
def test_a_pooling_window_may_not_overflow(kernel, padding, dilation, ceil_mode):
    with pytest.raises(RuntimeError, match="max_pool1d"):
        F.max_pool1d(tallow.ones(1, 2, 3), kernel, None, padding, dilation, ceil_mode)


def test_a_pooling_window_that_holds_only_padding_has_no_maximum_and_no_gradient():
    x = tallow.ones(1, 3, 1, 6, requires_grad=True)
    y = F.max_pool2d(x, 2, stride=1, padding=(1, 0), dilation=(2, 1))
    assert_close(y, np.full((1, 3, 1, 5), -np.inf))
    y.backward(tallow.ones_like(y))
    assert_close(x.grad, np.zeros(x.shape))

"""A result depends on its own window alone, whichever algorithm is chosen."""

import re

import numpy as np
import pytest

import tallow
import tallow.nn.functional as F
from arrays import array_of, normal
from convolutions import ERROR_BOUNDS, FILTERS, IMAGES, Expected
from operators.convolution import conv, plan
from tallow import backends

# Each is large and dense enough for Winograd.
LAYERS = {
    "3x3": ((2, 24, 22, 23), (20, 24, 3, 3), {"padding": 1}),
    "3x3 unpadded": ((1, 40, 20, 20), (33, 40, 3, 3), {}),
    "dilated": ((1, 16, 33, 30), (16, 16, 3, 3), {"padding": 2, "dilation": (2, 3)}),
    "5x5": ((1, 16, 20, 20), (16, 16, 5, 5), {"padding": 2}),
    "4x4 stride 2": ((1, 16, 44, 44), (32, 16, 4, 4), {"padding": 1, "stride": 2}),
    "5x5 stride 2": ((1, 16, 41, 38), (24, 16, 5, 5), {"padding": 2, "stride": 2}),
    "transposed": ((1, 32, 22, 22), (32, 16, 4, 4), {"stride": 2, "transposed": True}),
    "3x3x3 in groups": ((1, 32, 4, 18, 18), (32, 16, 3, 3, 3), {"padding": 1, "groups": 2}),
}


@pytest.fixture
def algorithms(settings, capfd):
    """Prefers Winograd, and returns who has convolved since it was last asked."""
    settings(backends.get_conv_algorithm, backends.set_conv_algorithm, "winograd")
    settings(backends.is_verbose, backends.set_verbose, True)
    return lambda: re.findall(r"(\w+): conv\dd (?:forward|input|weight)", capfd.readouterr().err)


def check(layer, dtype="float32", **values):
    x_shape, w_shape, options = LAYERS[layer]
    Expected(x_shape, w_shape, **values, **options).check(dtype)


@pytest.mark.parametrize("images", IMAGES)
@pytest.mark.parametrize("layer", LAYERS)
def test_uneven_images_keep_the_bound(algorithms, layer, images):
    check(layer, images=images)
    if images in ("even", "hole"):
        assert set(algorithms()) == {"winograd"}


@pytest.mark.parametrize("filters", FILTERS)
@pytest.mark.parametrize("images", ["sparse", "hole", "hole but for one channel"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_uneven_filters_keep_the_bound(algorithms, dtype, images, filters):
    check("3x3", dtype, images=images, filters=filters)
    if filters == "dead channels" and images != "sparse":
        assert set(algorithms()) == {"winograd"}


@pytest.mark.parametrize("images", ["hole", "bright pixels", "sparse"])
def test_a_winner_keeps_the_bound_on_values_unlike_those_of_its_race(settings, images):
    cudnn = backends.cudnn
    settings(lambda: cudnn.benchmark, lambda mode: setattr(cudnn, "benchmark", mode), True)
    check("3x3")
    check("3x3", images=images)


def test_a_channel_that_is_active_only_at_an_edge_has_no_gradient_beyond_it(algorithms):
    x, g = normal(0, (4, 32, 14, 14), (4, 32, 14, 14))
    x[:, 5, 1:] = 0
    gradient = tallow.nn.grad.conv2d_weight(
        tallow.tensor(x), (32, 32, 3, 3), tallow.tensor(g), padding=1
    )
    assert algorithms() == ["winograd"]
    assert not gradient[:, 5, 2].any() and gradient[:, 5, :2].all()


def test_an_empty_window_gives_exactly_the_bias(algorithms):
    x, w, bias = map(tallow.tensor, normal(0, (1, 32, 32, 32), (32, 32, 3, 3), 32))
    x[..., 7:14, 9:15] = 0
    y = F.conv2d(x, w, bias, padding=1)
    assert algorithms() == ["winograd"]
    assert (y[..., 8:13, 10:14] == bias.view(-1, 1, 1)).all()


@pytest.mark.parametrize("zeros", [1, 2, 3])
def test_sources_that_meet_only_zero_weights_give_zero(algorithms, zeros):
    (w,) = map(tallow.tensor, normal(0, (32, 32, 3, 3)))
    w[7, 5, :zeros, 1] = 0
    x = tallow.zeros(1, 32, 26, 26)
    for row in range(zeros):
        x[0, 5, row::3, 1::3] = 1.3
    assert not F.conv2d(x, w)[0, 7, ::3, ::3].any()


def test_a_receptive_field_has_its_true_size(algorithms):
    x, w = map(tallow.tensor, normal(0, (1, 32, 24, 24), (32, 32, 3, 3)))
    y = x.requires_grad_()
    for _ in range(3):
        y = F.conv2d(y, w, padding=1)
    y[0, 0, 11, 12].backward()
    assert set(algorithms()) == {"winograd"}
    assert x.grad[0].any(0).nonzero().tolist() == [
        [row, column] for row in range(8, 15) for column in range(9, 16)
    ]


@pytest.mark.parametrize("largest", [1, 9])
def test_sums_of_small_integers_are_exact(algorithms, largest):
    rng = np.random.default_rng(0)
    values = [value for value in range(-largest, largest + 1) if value]
    x, w, g = (
        rng.choice(values, shape).astype("f4")
        for shape in ((2, 32, 16, 16), (32, 32, 3, 3), (2, 32, 16, 16))
    )
    leaves = [tallow.tensor(a, requires_grad=True) for a in (x, w)]
    y = F.conv2d(*leaves, padding=1)
    y.backward(tallow.tensor(g))
    passes = plan(x.shape, w.shape, padding=1)
    assert np.array_equal(array_of(y), conv(x, w, padding=1))
    assert np.array_equal(array_of(leaves[0].grad), passes.input_gradient(g, w))
    assert np.array_equal(array_of(leaves[1].grad), passes.weight_gradient(x, g))


def test_a_box_filter_leaves_a_flat_image_flat(algorithms):
    y = F.conv2d(tallow.full((1, 32, 20, 20), 0.3), tallow.full((32, 32, 3, 3), 0.1))
    assert y.unique().numel() == 1


@pytest.mark.parametrize(
    ("x_shape", "kernel", "is_deterministic"),
    [((2, 32, 64), (3,), False), ((2, 32, 64, 8), (3, 1), False), ((2, 32, 24, 24), (3, 3), True)],
)
def test_later_inputs_leave_earlier_outputs_bit_for_bit(
    algorithms, settings, x_shape, kernel, is_deterministic
):
    settings(
        tallow.are_deterministic_algorithms_enabled,
        tallow.use_deterministic_algorithms,
        is_deterministic,
    )
    x, other, w = map(tallow.tensor, normal(0, x_shape, x_shape, (32, 32, *kernel)))
    other[:, :, :11] = x[:, :, :11]
    convolve = getattr(F, f"conv{len(kernel)}d")
    assert tallow.equal(convolve(x, w)[:, :, :9], convolve(other, w)[:, :, :9])


def repeated(value, *shape, dtype=tallow.float32):
    return tallow.full((1,) * len(shape), value, dtype=dtype).expand(shape)


@pytest.mark.parametrize(
    ("algorithm", "batch", "channels", "kernel", "dtype"),
    [
        ("gemm", 32, 1, 3, "float32"),
        ("narrow", 64, 1, 3, "float32"),
        ("depthwise", 64, 2, 3, "float32"),
        ("stencil", 64, 2, 3, "float32"),
        ("pointwise", 64, 1, 1, "float32"),
        ("onednn", 1, 1, 3, "float32"),
        ("reference", 1, 1, 1, "float64"),
    ],
)
def test_a_weight_gradient_of_many_equal_terms_does_not_drift(
    algorithms, settings, algorithm, batch, channels, kernel, dtype
):
    settings(tallow.get_num_threads, tallow.set_num_threads, 1)
    backends.set_conv_algorithm(algorithm)
    x = repeated(0.1, batch, channels, 511 + kernel, 511 + kernel, dtype=getattr(tallow, dtype))
    g = repeated(0.7, batch, channels, 512, 512, dtype=x.dtype)
    gradient = tallow.nn.grad.conv2d_weight(x, (channels, 1, kernel, kernel), g, groups=channels)
    assert algorithms() == [algorithm]
    assert np.allclose(array_of(gradient), 0.07 * batch * 512**2, ERROR_BOUNDS[dtype], atol=0)


@pytest.mark.parametrize(
    ("x_shape", "w_shape", "options"),
    [
        ((3, 16, 70, 71), (16, 16, 3, 3), {"padding": 1}),
        ((1, 4, 190, 151), (4, 2, 4, 3), {"padding": 2, "stride": (2, 1), "groups": 2}),
        ((1, 3, 9000), (2, 3, 5), {"padding": 4, "dilation": 3}),
        ((1, 1001, 5, 5), (500, 1001, 3, 3), {"padding": 1}),
    ],
)
def test_sums_that_reach_onednn_in_parts_are_whole(algorithms, x_shape, w_shape, options):
    backends.set_conv_algorithm("onednn")
    Expected(x_shape, w_shape, **options).check("float32")
    assert set(algorithms()) == {"onednn"}


def test_a_part_of_a_sum_may_lie_wholly_in_the_padding():
    x, g = repeated(1.5, 1, 1, 3), repeated(2.0, 1, 1, 2**21 + 2)
    assert tallow.nn.grad.conv1d_weight(x, (1, 1, 2), g, padding=2**20).tolist() == [[[9.0, 9.0]]]

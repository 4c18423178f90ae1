"""What the layers add to their operators. tests/parity holds each of them to PyTorch's."""

import math
import pickle
from statistics import NormalDist

import numpy as np
import pytest

import tallow
from tallow import nn

F = nn.functional


@pytest.mark.parametrize(
    ("mode", "numpy_mode"),
    [("zeros", "constant"), ("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap")],
)
@pytest.mark.parametrize(
    ("padding", "amounts"),
    [((1, 2), [(1, 1), (2, 2)]), ("same", [(1, 2), (0, 1)]), ("valid", [(0, 0)] * 2)],
)
def test_a_convolution_pads_in_each_mode(mode, numpy_mode, padding, amounts):
    conv = nn.Conv2d(2, 3, 2, padding=padding, dilation=(3, 1), padding_mode=mode)
    x = tallow.randn(2, 2, 5, 6)
    padded = tallow.from_numpy(np.pad(x.numpy(), [(0, 0), (0, 0), *amounts], numpy_mode))
    expected = F.conv2d(padded, conv.weight, conv.bias, dilation=(3, 1))
    assert conv(x).shape == expected.shape and tallow.allclose(conv(x), expected, atol=1e-5)


def test_output_size_picks_among_the_sizes_that_a_transposed_convolution_can_give():
    up, x = nn.ConvTranspose2d(2, 1, 3, stride=(2, 3), padding=1), tallow.randn(1, 2, 4, 4)
    assert up(x).shape == (1, 1, 7, 10)
    assert up(x, [8, 12]).shape == up(x, (1, 1, 8, 12)).shape == (1, 1, 8, 12)
    assert up(x[0], [1, 8, 10]).shape == (1, 8, 10)
    with pytest.raises(ValueError, match=r"from \[7, 10\] to \[8, 12\]"):
        up(x, [9, 10])
    with pytest.raises(ValueError, match="needs 2 sizes"):
        up(x, [8])


def test_conv1d_with_a_two_dimensional_kernel_is_conv2d_with_one_warning():
    x = tallow.randn(2, 1, 9, 4)
    with pytest.warns(UserWarning, match="Conv2d") as caught:
        conv = nn.Conv1d(1, 3, (2, 4), stride=2, padding=1)
        outputs = conv(x), nn.Sequential(conv)(x)
    assert [warning.filename for warning in caught] == [__file__]
    assert all(tallow.equal(y, F.conv2d(x, conv.weight, conv.bias, 2, 1)) for y in outputs)


def test_batch_norm_without_momentum_averages_all_its_batches():
    norm = nn.BatchNorm1d(1, momentum=None)
    for low, high in [(0, 2), (1, 5), (8, 8)]:
        norm(tallow.tensor([[low], [high]], dtype=tallow.float32))
    assert norm.running_mean.item() == pytest.approx(4)
    assert norm.running_var.item() == pytest.approx(10 / 3)
    assert norm.eval()(tallow.tensor([[4.0]])).item() == pytest.approx(0, abs=1e-6)
    assert norm.num_batches_tracked.item() == 3


def test_a_refused_batch_is_not_counted():
    norm = nn.BatchNorm1d(2)
    with pytest.raises(RuntimeError):
        norm(tallow.zeros(4, 3))
    assert norm.num_batches_tracked.item() == 0


def test_batch_norm_that_does_not_track_uses_the_batch_and_leaves_its_buffers():
    x, frozen = tallow.tensor([[10.0], [30.0]]), nn.BatchNorm1d(1)
    frozen.track_running_stats = False
    for norm in (frozen, nn.BatchNorm1d(1, track_running_stats=False).eval()):
        assert norm(x).flatten().tolist() == pytest.approx([-1, 1])
    assert frozen.running_mean.item() == frozen.num_batches_tracked.item() == 0


@pytest.mark.parametrize("layer", [nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d])
def test_dropout_acts_only_in_training(layer):
    tallow.manual_seed(0)
    dropout, x = layer(0.75), tallow.ones((8, 8, 2) if layer is nn.Dropout1d else (8, 8, 2, 2, 2))
    assert set(dropout(x).flatten().tolist()) == {0, 4}
    assert tallow.equal(dropout.eval()(x), x)


def test_an_embeddings_padding_row_starts_at_zero_and_gets_no_gradient():
    table = nn.Embedding(3, 2, padding_idx=-1)
    table(tallow.tensor([0, 0, 2])).sum().backward()
    assert table.weight[2].tolist() == [0, 0]
    assert table.weight.grad.tolist() == [[2, 2], [0, 0], [0, 0]]
    frozen = nn.Embedding.from_pretrained(tallow.eye(2))
    assert frozen(tallow.tensor(1)).tolist() == [0, 1] and not frozen.weight.requires_grad


@pytest.mark.parametrize(
    ("misuse", "text"),
    [
        (lambda: nn.Conv2d(3, 4, 1, groups=2), "in_channels=3 must be divisible by groups=2"),
        (lambda: nn.Conv2d(3, 4, 1, groups=0), "groups must be positive"),
        (lambda: nn.Conv2d(3, 4, 1, stride=2, padding="same"), "needs a stride of 1"),
        (lambda: nn.Conv2d(3, 4, 1, padding="full"), "got 'full'"),
        (lambda: nn.ConvTranspose1d(3, 4, 1, padding_mode="reflect"), "got 'reflect'"),
        (lambda: nn.ConvTranspose1d(3, 4, 1, padding="same"), "padding is numbers"),
        (lambda: nn.BatchNorm2d(3)(tallow.zeros(3, 3)), r"expected 4D input, but got \[3, 3\]"),
        (lambda: nn.InstanceNorm1d(3, affine=True)(tallow.zeros(2, 5)), "has 2 channels"),
        (lambda: nn.GroupNorm(2, 3), "divisible"),
        (lambda: nn.Dropout(1.5), "got 1.5"),
        (lambda: nn.init.calculate_gain("swish"), "'swish'"),
        (lambda: nn.init.xavier_normal_(tallow.zeros(3)), "two dimensions"),
        (lambda: nn.init.kaiming_normal_(tallow.zeros(3, 3), mode="fan"), "got 'fan'"),
        (lambda: nn.init.trunc_normal_(tallow.zeros(3), a=1, b=0), "a < b"),
    ],
)
def test_a_bad_setting_is_explained(misuse, text):
    with pytest.raises(ValueError, match=text):
        misuse()


@pytest.mark.parametrize(
    ("fill", "variance", "is_uniform"),
    [
        (lambda w: w, 1 / (3 * 400), True),
        (nn.init.kaiming_uniform_, 2 / 400, True),
        (lambda w: nn.init.kaiming_normal_(w, 2, "fan_out"), 2 / 5 / 1200, False),
        (lambda w: nn.init.xavier_uniform_(w, 2), 4 / 800, True),
        (nn.init.xavier_normal_, 1 / 800, False),
        (lambda w: nn.init.normal_(w, std=3), 9, False),
    ],
)
def test_initialisers_give_the_variance_that_they_promise(fill, variance, is_uniform):
    tallow.manual_seed(0)
    weight = nn.Conv2d(50, 150, (4, 2)).weight
    assert fill(weight) is weight and weight.is_leaf
    assert weight.square().mean().item() == pytest.approx(variance, rel=0.03)
    assert (weight.abs().max().item() <= 1.0001 * math.sqrt(3 * variance)) == is_uniform


@pytest.mark.parametrize(
    ("low", "high"), [(-2, 2), (-0.1, 1), (1, 3), (-3, -1), (4, 4.1), (5, math.inf), (-100, 100)]
)
def test_a_truncated_normal_has_the_right_quantiles_even_far_out(low, high):
    tallow.manual_seed(0)
    x = nn.init.trunc_normal_(tallow.empty(200, 100).t(), 1, 2, 1 + 2 * low, 1 + 2 * high)
    cdf = NormalDist().cdf
    shares = [(cdf((v - 1) / 2) - cdf(low)) / (cdf(high) - cdf(low)) for v in x.flatten().tolist()]
    assert np.abs(np.sort(shares) - np.linspace(0, 1, len(shares))).max() < 0.015


def test_two_bad_settings_are_assertion_errors_as_in_pytorch():
    with pytest.raises(AssertionError, match="must be below"):
        nn.Hardtanh(1, 0)
    with pytest.raises(AssertionError, match="out of range"):
        nn.Embedding(3, 2, padding_idx=3)


@pytest.mark.parametrize("shape", [(5, 3), (3, 2, 2, 2)])
def test_an_orthogonal_start_has_orthonormal_rows_or_columns(shape):
    matrix = nn.init.orthogonal_(nn.Parameter(tallow.empty(shape)), 2).flatten(1)
    gram = matrix.t() @ matrix if len(shape) == 2 else matrix @ matrix.t()
    assert tallow.allclose(gram, 4 * tallow.eye(3), atol=1e-5)
    assert {nn.init.orthogonal(tallow.empty(1, 1)).item() for _ in range(50)} == {-1, 1}


def test_a_sparse_start_has_as_many_zeros_in_each_column():
    assert (nn.init.sparse_(tallow.empty(10, 4), 0.25) == 0).sum(0).tolist() == [3] * 4


@pytest.mark.parametrize(
    ("function", "values", "slopes"),
    [
        (F.mish, [0, math.inf], [0, 1]),
        (F.softsign, [-1, 1], [0, 0]),
        (F.tanhshrink, [-math.inf, math.inf], [1, 1]),
        (F.celu, [-1, math.inf], [0, 1]),
        (F.silu, [0, math.inf], [0, 1]),
        (F.gelu, [0, math.inf], [0, 1]),
        (lambda x: F.gelu(x, approximate="tanh"), [0, math.inf], [0, 1]),
        (F.hardswish, [0, math.inf], [0, 1]),
        (lambda x: F.prelu(x, x.new_full((1,), 0.5)), [-math.inf, math.inf], [0.5, 1]),
    ],
)
@pytest.mark.parametrize("create_graph", [False, True])
def test_an_activation_reaches_its_limits(function, values, slopes, create_graph):
    x = tallow.tensor([-math.inf, math.inf], requires_grad=True)
    y = function(x)
    (gradient,) = tallow.autograd.grad(y, x, tallow.ones(2), create_graph=create_graph)
    assert y.tolist() == values and gradient.tolist() == slopes


def test_losses_and_norms_hold_at_extreme_inputs():
    certain, target = tallow.tensor([[0, -math.inf]]), tallow.tensor([[1.0, 0]])
    assert F.kl_div(certain, target).item() == F.cross_entropy(certain, target).item() == 0
    assert F.binary_cross_entropy_with_logits(tallow.tensor([[math.inf, -math.inf]]), target) == 0
    assert F.soft_margin_loss(tallow.tensor([-1e3]), tallow.ones(1)).item() == 1e3
    for dtype in (tallow.float32, tallow.bfloat16):
        for count in (1, 20):
            huge = tallow.tensor([1e30, -1e30] * count, dtype=dtype)
            assert F.rms_norm(huge, huge.shape).tolist() == [1, -1] * count
    assert F.tanhshrink(tallow.tensor(3e-5)).item() == pytest.approx(9e-15, rel=1e-6, abs=0)


def test_a_loss_warns_at_the_line_that_makes_it_broadcast():
    with pytest.warns(UserWarning, match=r"\[3, 1\] and target \[3\]") as caught:
        nn.MSELoss()(tallow.ones(3, 1), tallow.ones(3))
    assert caught[0].filename == __file__


def test_an_embedding_can_average_the_gradients_of_a_rows_uses():
    table = nn.Embedding(3, 1, scale_grad_by_freq=True)
    table(tallow.tensor([0, 2, 0])).backward(tallow.tensor([[1.0], [5], [2]]))
    assert table.weight.grad.tolist() == [[1.5], [0], [5]]


@pytest.mark.parametrize(
    "name", ["leaky_relu", "hardtanh", "elu", "celu", "selu", "rrelu", "threshold"]
)
def test_a_name_with_an_underscore_works_in_place(name):
    x, args = tallow.linspace(-3, 3, 7), (0.5, 9) if name == "threshold" else ()
    expected = getattr(F, name)(x, *args)
    assert getattr(F, name + "_")(x, *args) is x and tallow.equal(x, expected)


def test_every_function_can_be_taken_over_pickled_and_looked_up():
    class Spy:
        @classmethod
        def __torch_function__(cls, func, types, args, kwargs):
            return func

    own = {name: f for name, f in vars(F).items() if callable(f) and name[0].islower()}
    del own["overridable"]
    assert len(own) > 100
    for name, function in own.items():
        assert function(Spy()) is function, name
        assert pickle.loads(pickle.dumps(function)) is function, name
        assert function.__doc__, name
    assert all(getattr(nn, name).__doc__ for name in nn.modules.__all__)


@pytest.mark.parametrize(
    ("name", "layer"),
    [
        ("conv2d", nn.Conv2d(1, 1, 1)),
        ("conv_transpose2d", nn.ConvTranspose2d(1, 1, 1)),
        ("max_pool2d", nn.MaxPool2d(2)),
        ("adaptive_avg_pool2d", nn.AdaptiveAvgPool2d(1)),
        ("dropout", nn.Dropout()),
    ],
)
def test_a_layer_calls_the_function_that_a_program_has_put_in_functional(name, layer, monkeypatch):
    monkeypatch.setattr(nn.functional, name, lambda *args: name)
    assert layer(tallow.ones(1, 1, 2, 2)) == name

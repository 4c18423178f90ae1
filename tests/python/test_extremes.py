"""Inputs at which the plain formula overflows or gives NaN, and the mathematical value."""

import math

import numpy as np
import pytest

import tallow
import tallow.nn.functional as F
from tallow import inf


def doubles(values):
    return tallow.tensor(values, dtype=tallow.float64)


def gradients(function, *values):
    leaves = [doubles(each).requires_grad_() for each in values]
    return [g.tolist() for g in tallow.autograd.grad(function(*leaves).sum(), leaves)]


@pytest.mark.parametrize("size", [1e-200, 1e200])
@pytest.mark.parametrize("p", [3, -3])
def test_a_norm_holds_where_its_powers_do_not(size, p):
    assert doubles([size, -size]).norm(p).item() / size == pytest.approx(2 ** (1 / p), rel=1e-14)


def test_a_running_product_holds_where_a_run_in_the_middle_overflows():
    assert doubles([0, 1e200, 1e200, 1e200]).cumprod(0).tolist() == [0] * 4
    powers = doubles([2.0**-1074, 2.0**1000, 2.0**1000, 2.0**97, 4]).cumprod(0)
    assert powers.tolist() == [2.0**-1074, 2.0**-74, 2.0**926, 2.0**1023, inf]


def test_infinite_terms_share_the_gradient_of_a_logarithmic_sum():
    rows = [[inf, 1.0], [-inf, -inf], [-inf, 0.0]]
    shares = [[1, 0], [0.5, 0.5], [0, 1]]
    assert gradients(lambda x: x.logsumexp(1), rows) == [shares]
    assert gradients(lambda x: tallow.logaddexp(*x.unbind(1)), rows) == [shares]


def test_polar_coordinates_have_gradients_at_any_distance():
    sizes = [0.0, 2.0**-600, 2.0**600]
    assert gradients(tallow.atan2, [0.0] * 3, sizes) == [[0, 2.0**600, 2.0**-600], [0, 0, 0]]
    assert gradients(tallow.hypot, [0.0] * 3, sizes) == [[0, 0, 0], [0, 1, 1]]


def test_xlogy_is_flat_where_both_are_zero():
    assert gradients(tallow.xlogy, [0.0], [0.0]) == [[0], [0]]


def test_erfinv_keeps_its_digits_at_both_ends():
    tiny, near_one = doubles([1e-300, 1 - 2**-53]).erfinv().tolist()
    assert math.erf(tiny) / 1e-300 == pytest.approx(1, rel=1e-14)
    assert math.erfc(near_one) / 2**-53 == pytest.approx(1, rel=1e-13)


def test_distances_between_close_points_survive_the_matrix_product():
    points = 1000 + tallow.arange(30.0).view(30, 1)
    assert tallow.cdist(points, points).equal((points - points.T).abs())


def test_factorisations_hold_for_huge_matrices():
    a = doubles([[3e200, 0], [4e200, 1e200]])
    assert tallow.linalg.qr(a).R[0, 0].item() == pytest.approx(-5e200, rel=1e-14)
    assert tallow.linalg.svdvals(a).log().sum().item() == pytest.approx(math.log(3 * 10**400))
    assert tallow.linalg.slogdet(a).logabsdet.item() == pytest.approx(math.log(3 * 10**400))


def test_an_infinite_logit_costs_nothing_or_everything():
    logits, classes = doubles([[inf, 0], [inf, 0]]), tallow.tensor([0, 1])

    def losses(**options):
        return F.cross_entropy(logits, classes, reduction="none", **options).tolist()

    assert losses() == [0, inf]
    assert losses(label_smoothing=1.0) == [inf, inf]
    assert losses(weight=doubles([1, 0])) == [0, 0]
    assert losses(weight=doubles([1, 0]), label_smoothing=0.5) == [0, 0]
    assert gradients(lambda x: F.cross_entropy(x, classes[1:]), [[inf, 0]]) == [[[1, -1]]]


@pytest.mark.parametrize("log_input", [False, True])
def test_any_count_is_impossible_at_an_infinite_rate(log_input):
    losses = F.poisson_nll_loss(doubles([inf, inf]), doubles([0, 2]), log_input, reduction="none")
    assert losses.tolist() == [inf, inf]


def test_a_gaussian_loss_holds_where_the_squared_error_does_not():
    huge = tallow.tensor([3e30])
    assert F.gaussian_nll_loss(huge, -huge, huge).item() == pytest.approx(6e30, rel=1e-6)


@pytest.mark.parametrize("p", [2, 30, -3])
@pytest.mark.parametrize(("dtype", "huge"), [(tallow.float32, 3e30), (tallow.float64, 3e300)])
def test_power_pooling_holds_for_huge_and_tiny_windows_side_by_side(p, dtype, huge):
    x = tallow.tensor([[huge, huge, 1 / huge, 1 / huge, 5]], dtype=dtype, requires_grad=True)
    y = F.lp_pool1d(x, p, 2, ceil_mode=True)
    root = 2 ** (1 / p)
    assert (y / x[:, ::2]).tolist() == [pytest.approx([root] * 3, rel=1e-6)]
    (grad,) = tallow.autograd.grad(y.sum(), x)
    assert grad.tolist() == [pytest.approx([root / 2] * 4 + [root], rel=1e-5)]


@pytest.mark.parametrize(("dtype", "huge"), [(tallow.float32, 3e30), (tallow.float64, 3e200)])
def test_local_response_norm_holds_beside_a_huge_value(dtype, huge):
    y = F.local_response_norm(tallow.tensor([[[huge], [1.0]]], dtype=dtype), 1, alpha=1.0)
    assert y.flatten().tolist() == pytest.approx([huge**-0.5, 2**-0.75], rel=1e-6, abs=0)


@pytest.mark.parametrize("create_graph", [False, True])
def test_a_singular_matrix_leaves_the_gradients_of_other_determinants_alone(create_graph):
    singular = [[1.0, 2.0, 3.0], [2.0, 4.0, 6.0], [1.0, 0.0, 5.0]]
    badly_scaled = [[2e-20, 1e-20, 5e-20], [1.0, 3.0, 1.0], [7e20, 1e20, -4e20]]
    batch = [badly_scaled, singular, [[math.nan] * 3] * 3]
    x = tallow.tensor(batch, dtype=tallow.float64, requires_grad=True)
    (grad,) = tallow.autograd.grad(tallow.linalg.det(x).sum(), x, create_graph=create_graph)
    cofactors = [[-13e20, 11e20, -20e20], [9, -43, 5], [-14e-20, 3e-20, 5e-20]]
    np.testing.assert_allclose(grad[0].tolist(), cofactors, rtol=1e-12)
    np.testing.assert_allclose(grad[1].tolist(), [[20, -4, -4], [-10, 2, 2], [0, 0, 0]], atol=1e-12)
    assert grad[2].isnan().all()

"""Tuned kernels against the reference, at sizes that fill their vectors and tiles.

Where a kernel is fused, the reference is its operator's formula."""

# The functions that are made in loops are called at once.
# ruff: noqa: B023
import itertools

import numpy as np
import pytest

import tallow
import tallow.nn.functional as F
from tallow.backends import cpu


@pytest.fixture
def agree(settings):
    """Checks that a function returns the same tensors under every instruction set."""
    settings(cpu.get_isa, cpu.set_isa, "reference")

    def check(function, tolerance=0.0):
        cpu.set_isa("reference")
        expected = [result.detach().numpy() for result in function()]
        for isa in cpu.available_isas().split()[:-1]:
            cpu.set_isa(isa)
            for actual, wanted in zip(function(), expected, strict=True):
                np.testing.assert_allclose(
                    actual.detach().numpy(), wanted, tolerance, tolerance, err_msg=isa
                )

    return check


def with_gradients(result, *leaves):
    seed = tallow.linspace(-1, 2, result.numel(), dtype=result.dtype).view(result.shape)
    return result, *tallow.autograd.grad(result, leaves, seed)


@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_resized_bytes_are_the_same_pixels(agree, mode, antialias):
    rng = np.random.default_rng(0)
    for channels in (1, 2, 3, 3, 3, 4, 5, 70) * 2:
        height, width, *size = rng.integers(1, 30 if channels > 5 else 110, 4).tolist()
        image = tallow.from_numpy(
            rng.choice(np.uint8([0, 255, 7, 130]), (2, height, width + 3, channels))
        )
        image = image.permute(0, 3, 1, 2)
        image = (image.contiguous() if rng.random() < 0.5 else image)[..., rng.integers(4) :]
        corners = bool(rng.integers(2))
        agree(
            lambda: [
                F.interpolate(image, size, mode=mode, antialias=antialias, align_corners=corners)
            ]
        )


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(
    ("mode", "rank"),
    [("bilinear", 2), ("bilinear", 3), ("nearest", 2), ("nearest", 3), ("bicubic", 2)],
)
def test_grid_sample(agree, mode, rank, padding):
    tallow.manual_seed(0)
    for corners, reach in itertools.product([False, True], [0.7, 2.5]):
        x = tallow.randn(2, *(4, 6, 9)[-rank:], 3).movedim(-1, 1)
        x = (x.contiguous() if corners else x).requires_grad_()
        grid = (2 * tallow.rand(2, *(2, 3, 37)[-rank:], rank) - 1) * reach
        grid.view(-1)[[5, 90, 150, 201, 202, 300]] = tallow.tensor(
            [np.nan, np.inf, -1e20, -1, 1, 3e9]
        )
        grid.requires_grad_()
        agree(lambda: with_gradients(F.grid_sample(x, grid, mode, padding, corners), x, grid), 3e-5)


@pytest.mark.parametrize(("dtype", "tolerance"), [(tallow.float32, 2e-5), (tallow.float64, 1e-12)])
@pytest.mark.parametrize("zero_infinity", [False, True])
def test_ctc_loss(agree, dtype, tolerance, zero_infinity):
    tallow.manual_seed(0)
    x = (3 * tallow.randn(7, 45, 5, dtype=dtype)).log_softmax(2).transpose(0, 1)
    x[3, 0, 2] = -np.inf
    x[40:, 1] = np.nan  # past that sample's end
    x.requires_grad_()
    targets = tallow.randint(1, 5, (7, 20))
    steps, labels = [45, 40, 9, 30, 0, 0, 45], [20, 8, 15, 0, 0, 2, 16]
    agree(
        lambda: with_gradients(F.ctc_loss(x, targets, steps, labels, 0, "none", zero_infinity), x),
        tolerance,
    )


@pytest.mark.parametrize("size", [12, 31, 32, 33, 70])
def test_solutions_and_determinants(agree, size):
    tallow.manual_seed(size)
    a = tallow.randn(2, size, size, dtype=tallow.float64, requires_grad=True)
    b = tallow.randn(2, 35, size, dtype=tallow.float64).mT
    agree(
        lambda: [tallow.linalg.solve(a.mT, b), tallow.linalg.det(a), *tallow.linalg.slogdet(a)],
        1e-9,
    )
    agree(lambda: with_gradients(tallow.linalg.inv(a), a), 1e-8)


@pytest.mark.parametrize("rows", [(0, 1), (3, 69), (40, 66)])
def test_a_matrix_with_equal_rows_is_singular(rows):
    a = tallow.from_numpy(np.random.default_rng(0).normal(size=(70, 70)))
    a[rows[0]] = a[rows[1]]
    assert tallow.linalg.det(a) == 0
    with pytest.raises(RuntimeError, match="singular"):
        tallow.linalg.inv(a)


@pytest.mark.parametrize("dtype", [tallow.float16, tallow.float32, tallow.float64])
def test_histc(agree, dtype):
    tallow.manual_seed(0)
    x = tallow.randn(3, 1500).round(decimals=1).to(dtype)
    wild = x.index_fill(1, tallow.tensor([3]), np.nan).index_fill(1, tallow.tensor([700]), np.inf)
    agree(lambda: [x.histc(), x.t()[::2].histc(7), wild.histc(20, -1, 1), wild.histc(1, 0.1, 0.3)])


@pytest.mark.parametrize("dtype", [tallow.uint8, tallow.int32, tallow.int64])
def test_bincount(dtype):
    labels = np.random.default_rng(0).integers(0, 200, 3001)
    counts = tallow.from_numpy(labels).to(dtype)[::3].bincount(minlength=210)
    assert counts.tolist() == np.bincount(labels[::3], minlength=210).tolist()


@pytest.mark.parametrize("bad", [50, -51, -(2**63)])
def test_a_bad_index_among_many_is_named(bad):
    index = tallow.arange(-50, 50)
    assert tallow.arange(50)[index].tolist() == 2 * list(range(50))
    index[-2] = bad
    with pytest.raises(IndexError, match=f"index {bad} is out of range"):
        tallow.arange(50)[index]


@pytest.mark.parametrize("loss", [F.mse_loss, F.huber_loss, F.smooth_l1_loss])
def test_a_target_may_be_overwritten_before_backward(loss):
    x, target = tallow.tensor([0.5, 3.0], requires_grad=True), tallow.ones(2)
    (expected,) = tallow.autograd.grad(loss(x, target), x)
    result = loss(x, target)
    target.zero_()
    assert tallow.equal(*tallow.autograd.grad(result, x), expected)


@pytest.mark.parametrize("offset", [0, 1000])
def test_the_gradient_of_cdist_holds_far_from_the_origin(offset):
    tallow.manual_seed(0)
    a, b = (
        (tallow.randn(2, 30, 8) + offset).requires_grad_(),
        (tallow.randn(40, 8) + offset).requires_grad_(),
    )
    exact = tallow.cdist(
        a.double(), b.double(), compute_mode="donot_use_mm_for_euclid_dist"
    ).float()
    for actual, wanted in zip(
        with_gradients(tallow.cdist(a, b), a, b), with_gradients(exact, a, b), strict=True
    ):
        np.testing.assert_allclose(actual.detach().numpy(), wanted.detach().numpy(), 2e-5, 2e-5)

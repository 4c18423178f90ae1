"""Fusion on the GPU's kernels."""

import pytest

import tallow
from fusion_programs import ForgetfulProgram, Program, assert_fusion_does_not_show, fusion
from tallow import nn
from test_gpu_resting import is_resting, resting


class RestingProgram(Program):
    """Its row-major images rest channels-last."""

    def image(self):
        x = super().image()
        if x.dim() < 3 or x.dtype == tallow.float64 or not x.is_contiguous():
            return x
        weight = x.new_zeros(x.size(1), x.size(1), *(1,) * (x.dim() - 2))
        with fusion(True):
            return getattr(nn.functional, f"conv{x.dim() - 2}d")(x, weight).copy_(x)


@pytest.mark.parametrize("first", range(0, 120, 40))
def test_random_programs_with_observers_see_the_same_bits(first):
    assert_fusion_does_not_show(range(first, first + 40), "cuda")


@pytest.mark.parametrize("first", range(200, 320, 40))
def test_so_do_they_on_images_that_rest(first):
    tallow.backends.cudnn.allow_tf32 = True
    assert_fusion_does_not_show(range(first, first + 40), "cuda", RestingProgram)


def test_so_do_they_with_convolutions_and_cat():
    tallow.backends.cudnn.deterministic = True  # or two runs may differ whatever is fused
    assert_fusion_does_not_show(range(400, 430), "cuda", ForgetfulProgram)


def test_activations_are_stored_and_not_computed_twice():
    x = tallow.randn(2, 16, 64, 64, device="cuda", requires_grad=True)
    before = tallow.cuda.memory_allocated()
    ballast = tallow.empty(512 << 20, dtype=tallow.uint8)  # the CPU would now recompute
    loss = nn.functional.silu(x).square().sum()
    del ballast
    assert loss.requires_grad and tallow.cuda.memory_allocated() - before >= x.nbytes


@pytest.mark.parametrize("activation", [nn.ReLU(inplace=True), nn.SiLU(inplace=True)])
def test_a_residual_block_leaves_its_images_resting(activation):
    tallow.backends.cudnn.allow_tf32 = True
    x, identity, grad = (resting(tallow.randn(2, 8, 4, 5)) for _ in range(3))
    out = nn.BatchNorm2d(8).cuda()(x.requires_grad_())
    out += identity.requires_grad_()
    out = activation(out)
    grads = tallow.autograd.grad([-out, -out], [x, identity], [grad, grad])
    assert [is_resting(each) for each in (x, identity, out, *grads)] == [True] * 5


def test_nothing_starts_to_rest_with_fusion_off():
    tallow.backends.cudnn.allow_tf32 = True
    with fusion(False):
        assert not is_resting(resting(tallow.randn(2, 8, 4, 5)))


@pytest.mark.parametrize("dtype", [tallow.bfloat16, tallow.float16])
@pytest.mark.parametrize(
    "norm", [nn.BatchNorm2d(8), nn.GroupNorm(4, 8), nn.InstanceNorm2d(8), nn.LayerNorm(32)], ids=str
)
def test_norms_make_no_float32_copy_of_half_precision(norm, dtype):
    x, grad = (tallow.randn(4, 8, 32, 32, dtype=dtype, device="cuda") for _ in range(2))
    norm = norm.cuda()
    before = tallow.cuda.memory_allocated()
    tallow.cuda.reset_peak_memory_stats()
    norm(x.requires_grad_()).backward(grad)
    assert tallow.cuda.max_memory_allocated() - before < 2.9 * x.nbytes

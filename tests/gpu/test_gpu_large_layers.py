"""Layers large enough for many blocks to share their sums, held to the CPU's in float64."""

import pytest

import gpu
import tallow
import tallow.nn.functional as F

BATCH = 16 if gpu.IS_REAL else 4
TOLERANCES = {tallow.float32: 1e-5, tallow.float16: 2e-3, tallow.bfloat16: 1.6e-2}
LAYOUTS = [tallow.channels_last, tallow.contiguous_format]


def batch_norm(x, weight, bias):
    return F.batch_norm(x, None, None, weight, bias, training=True)


def depthwise(x, weight, bias, stride):
    taps = tallow.arange(9, dtype=x.dtype, device=x.device).view(3, 3) / 8
    return F.conv2d(x, weight.view(-1, 1, 1, 1) * taps, bias, stride, 1, groups=len(bias))


LAYERS = {
    "batch_norm": batch_norm,
    "norm_silu": lambda x, w, b: F.silu(batch_norm(x, w, b)),
    "norm_add_gelu": lambda x, w, b: F.gelu(batch_norm(x, w, b) + x),
    "group_norm": lambda x, w, b: F.group_norm(x, 2, w, b),
    "layer_norm": lambda x, w, b: F.layer_norm(x.permute(0, 2, 3, 1), w.shape, w, b),
    "max_pool": lambda x, w, b: F.max_pool2d(x, 3, 2, 1),
    "avg_pool": lambda x, w, b: F.avg_pool2d(x, 3, 2, 1),
    "global_pool": lambda x, w, b: F.adaptive_avg_pool2d(x, 1),
    "depthwise": lambda x, w, b: depthwise(x, w, b, 1),
    "strided_depthwise": lambda x, w, b: depthwise(x, w, b, 2),
}


def outcome(layer, values, device, dtype):
    """The result and the gradients that exist."""
    leaves = [value.to(device, dtype).requires_grad_() for value in values]
    y = layer(*leaves)
    noise = tallow.randn(y.shape, generator=tallow.Generator().manual_seed(1)).bfloat16()
    y.backward(tallow.empty_like(y).copy_(noise))
    return [y.detach(), *(leaf.grad for leaf in leaves if leaf.grad is not None)]


@pytest.mark.parametrize("shape", [(24, 40, 40), (58, 14, 14), (320, 7, 7)], ids=str)
@pytest.mark.parametrize("name", LAYERS)
def test_a_large_layer_agrees_with_the_cpu_and_repeats_its_bits(name, shape, monkeypatch):
    monkeypatch.setattr(tallow.backends.cudnn, "enabled", False)
    tallow.manual_seed(0)
    x, weight, bias = (
        (tallow.randn(size) * 32).round().clamp(-127, 127) / 32  # exact in every dtype
        for size in ((BATCH, *shape), shape[:1], shape[:1])
    )
    expected = outcome(LAYERS[name], [x.clone(), weight, bias], "cpu", tallow.float64)
    for layout in LAYOUTS:
        values = [x.contiguous(memory_format=layout), weight, bias]
        for dtype, tolerance in TOLERANCES.items():
            results = outcome(LAYERS[name], values, "cuda", dtype)
            for actual, wanted in zip(results, expected, strict=True):
                error = (actual.cpu().double() - wanted).norm() / wanted.norm()
                assert error < tolerance, (layout, dtype, wanted.shape)
            again = outcome(LAYERS[name], values, "cuda", dtype)
            assert all(map(tallow.equal, results, again)), (layout, dtype)


@pytest.mark.parametrize("shape", [(3, 64, 64), (200, 3, 3), (96, 7, 7), (130, 20, 20)], ids=str)
@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
def test_a_copy_changes_layout_and_dtype_at_once(shape, dtype):
    x = tallow.randn(BATCH, *shape)
    there = x.cuda().to(dtype, memory_format=tallow.channels_last)
    back = there.to(tallow.float32, memory_format=tallow.contiguous_format)
    assert there.cpu().equal(x.to(dtype))
    assert back.cpu().equal(x.to(dtype).float())

"""The strides of results, those of size-1 dimensions included, for images in every layout.

They decide whether the next convolution's result is channels-last, and so whether `view` works.
"""

import itertools
import math
import random

import numpy as np
import pytest
import torch
from samples.judge import is_offered
from samples.record import entry_of
from torch.testing._internal.common_methods_invocations import binary_ufuncs, unary_ufuncs

import tallow

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SHAPES = {
    3: [(2, 4, 6), (1, 4, 6), (2, 1, 6), (2, 4, 1), (1, 1, 6)],
    4: [(2, 4, 6, 8), (1, 4, 6, 8), (2, 1, 6, 8), (1, 1, 6, 8), (2, 4, 1, 1), (1, 4, 1, 8)]
    + [(2, 4, 6, 1), (1, 4, 1, 1)],
    5: [(2, 4, 2, 4, 6), (1, 4, 2, 4, 6), (2, 1, 2, 4, 6), (2, 4, 1, 1, 1), (1, 4, 1, 4, 6)],
}


def layouts_of(shape):
    """Strides: dense in many orders, then with gaps, and with the batch or channels repeated."""
    rank = len(shape)
    usual = [(*range(rank),), (0, *range(2, rank), 1)]
    orders = [*itertools.permutations(range(rank))][:: 1 if rank < 5 else 11]
    for order in dict.fromkeys(usual + orders):
        for margin in (0, 1) if order in usual else (0,):
            sizes = [shape[dim] + margin for dim in order]
            strides = [math.prod(sizes[order.index(dim) + 1 :]) for dim in range(rank)]
            yield strides
            for dim in (0, 1) if order in usual and not margin else ():
                yield [*strides[:dim], 0, *strides[dim + 1 :]]


def filters(T, x, outputs=4, size=1):
    return T.ones(outputs, x.shape[1], *[size] * (x.ndim - 2), dtype=x.dtype)


def channels_last(T, x):
    return x.contiguous(memory_format=T.channels_last if x.ndim == 4 else T.channels_last_3d)


# Each is an expression of the tensor `x`, which has C channels, or of `n`, its like in integers.
# A # stands for the spatial rank.
ANY_RANK = """
    x + x; x * 2; 2 / x; -x; x.exp(); x > 0; x ** 2; x.abs(); x // 2; x % 2; 1 - x; x.square()
    x + x.contiguous(); x.contiguous() + x; x - x[:1]; x[:, :1] * x; x - x.mean()
    x / x.amax(1, True)
    x - T.ones(C, *[1] * (x.ndim - 2)); T.ones(x.shape[-1]) * x; x.long() * 0.5; x.long() + x
    x.clamp(0, 1); x.clamp(min=0); x.clamp(x, x); T.where(x > 0, x, 0); T.where(x > 0, x, x)
    x.masked_fill(x > 0, 1); T.maximum(x, x); x.lerp(x, 0.5); T.addcmul(x, x, x); x.add(x, alpha=2)
    x.nan_to_num(); x.sign(); x.round(); x.isnan(); ~(x > 0); (x > 0) & (x < 1); x.sigmoid()
    F.relu(x); F.relu6(x); F.leaky_relu(x); F.gelu(x); F.silu(x); F.hardswish(x); F.hardsigmoid(x)
    F.hardtanh(x); F.elu(x); F.mish(x); F.softplus(x); F.prelu(x, T.ones(C)); F.logsigmoid(x)
    F.dropout(x); F.dropout(x, training=False); F.dropout#d(x); F.alpha_dropout(x, training=True)
    x.clone(); x.detach(); x.contiguous(); x.double(); x.to(T.uint8); x.to(copy=True); x.half()
    x.clone(memory_format=T.contiguous_format); x.to(memory_format=T.contiguous_format)
    T.zeros_like(x); T.empty_like(x); T.rand_like(x); T.full_like(x, 2); T.tensor(x)
    T.bernoulli(x * 0)
    x.new_zeros(x.shape); x.new_empty(x.shape); T.from_numpy(x.numpy()); T.tensor(x.numpy())
    T.from_dlpack(x); T.add(x, x, out=T.empty(0))
    x[None]; x[:, None]; x[..., None]; x[0]; x[:1]; x[:, :1]; x[..., ::2]; x[...]; x[0][None]
    x.unsqueeze(0); x.unsqueeze(1); x.unsqueeze(-1); x.squeeze(); x.squeeze(0); x.mT
    x.movedim(1, -1)
    x.expand(x.shape); x.expand(1, *x.shape); x.expand(3, *x.shape); x[:, :1].expand_as(x)
    x.reshape(x.shape); x.flatten(1); x.flatten(2); x.reshape(1, *x.shape); x.unflatten(1, (1, -1))
    x.chunk(2, 1); x.unbind(1); x.unfold(-1, 1, 1); x.diagonal(0, -1, -2)
    T.broadcast_tensors(x, x[0])
    x[[0]]; x[:, [0, 0]]; x[..., [0, 0]]; x[[0], [0]]; x[:, [0], [0]]; x[[0], :, [0]]
    x[T.ones(len(x)) > 0]
    x.index_select(1, T.tensor([0])); x.gather(1, x.long() * 0); x.scatter(1, x.long() * 0, x)
    T.cat([x, x]); T.cat([x, x], 1); T.cat([x]); T.cat([x, x.contiguous()], 1)
    T.cat([x, T.ones(0)])
    T.stack([x, x]); T.stack([x, x], 1); T.stack([x, x], -1); T.stack([x[0], x[0]]); T.stack([x[0]])
    x.flip(-1); x.flip(1); x.roll(1, -1); x.roll(1); x.rot90(1, (-2, -1)); x.repeat(*[1] * x.ndim)
    x.repeat_interleave(2, 1); x.tril(); x.cumsum(1); x.sort(1); x.topk(1, 1)
    x.diff(dim=0, append=x)
    x.sum(1); x.sum(0, True); x.sum(1, True); x.mean((-2, -1), True); x.mean(-1); x.amax(1, True)
    x.max(1, True); x.argmax(1, True); x.var(-1, False, True); x.norm(dim=1, keepdim=True)
    x.logsumexp(1, True); x.any(1, True); x.prod(1, True); x.median(1, True)
    x.softmax(1); x.log_softmax(1); F.normalize(x); F.cosine_similarity(x, x); x @ x.mT
    F.linear(x, T.ones(3, x.shape[-1])); F.mse_loss(x, x, reduction='none')
    F.l1_loss(x, x, reduction='none')
    F.smooth_l1_loss(x, x, reduction='none')
    F.binary_cross_entropy_with_logits(x, x, reduction='none')
    F.cross_entropy(x, x[:, 0].long() * 0, reduction='none'); F.one_hot(x.long() * 0, 2)
    F.conv#d(x, filters(T, x)); F.conv#d(x, filters(T, x, 4, 3), padding=1)
    F.conv#d(x, filters(T, x, 1))
    F.conv#d(x, filters(T, x, C, 3)[:, :1].contiguous(), padding=1, groups=C)
    F.conv#d(x, filters(T, x, 4, 2), padding='same'); F.conv#d(x[0], filters(T, x))
    F.conv_transpose#d(x, filters(T, x, C, 2), stride=2)
    F.conv#d(x.double(), filters(T, x.double()))
    F.max_pool#d(x, 1); F.max_pool#d(x, 3, 2, 1, return_indices=True); F.avg_pool#d(x, 1, 2)
    F.adaptive_avg_pool#d(x, 1); F.adaptive_avg_pool#d(x, 2); F.adaptive_max_pool#d(x, 1)
    F.adaptive_max_pool#d(x, 2); F.max_pool#d(x[0], 1); F.avg_pool#d(x[0], 1); F.lp_pool#d(x, 2, 1)
    F.max_unpool#d(x, x.long() * 0, 2)
    F.batch_norm(x, T.zeros(C), T.ones(C)); F.batch_norm(x, None, None, training=True)
    F.instance_norm(x); F.group_norm(x, 1); F.layer_norm(x, x.shape[-1:])
    F.rms_norm(x, x.shape[-1:])
    F.local_response_norm(x, 2); F.channel_shuffle(x, 1)
    F.pad(x, (1, 1)); F.pad(x, (0, 0)); F.pad(x, (0, -1)); F.pad(x, (1, 0) * #, 'replicate')
    F.pad(x, (1, 0) * #, 'reflect'); F.pad(x, (1, 0) * #, 'circular')
    F.pad(x[0], (1, 0) * #, 'replicate')
    F.interpolate(x, scale_factor=2); F.interpolate(x, x.shape[2:]); F.interpolate(x, 1)
    F.interpolate(x, 2, mode='area')
    F.interpolate(x, 3, mode=['linear', 'bilinear', 'trilinear'][# - 1])
"""
PICTURES_AND_VOLUMES = """
    channels_last(T, x); F.conv#d(x, channels_last(T, filters(T, x, 4, 3)), padding=1)
    x.clone().to(memory_format=T.channels_last if # == 2 else T.channels_last_3d)
    x.to(memory_format=T.channels_last if # == 2 else T.channels_last_3d)
    F.grid_sample(x, T.zeros(len(x), *[3] * #, #), align_corners=False)
"""
PICTURES = """
    F.interpolate(x, 3, mode='bicubic'); F.interpolate(x, 3, mode='bilinear', antialias=True)
    F.interpolate(x.byte(), 3, mode='bilinear', antialias=True); F.interpolate(x.byte(), 3)
    F.pixel_shuffle(x, 2); F.pixel_unshuffle(x, 2); F.unfold(x, 1); F.glu(x, 1)
    F.fractional_max_pool2d(x, 1, 1); F.threshold(x, 0, 0); F.huber_loss(x, x, reduction='none')
    F.binary_cross_entropy(x, x, reduction='none'); F.kl_div(x, x, reduction='none'); 2 ** x; 2 // x
    F.soft_margin_loss(x, x, reduction='none'); F.gumbel_softmax(x, dim=1); x.cummax(1)
    x.cumprod(1)
    x.argsort(1); x.index_fill(1, T.tensor([0]), 1); x.masked_scatter(x > 0, x); T.normal(x, x)
"""


def calls_in(text, *ranks):
    expressions = [each.strip() for line in text.splitlines() for each in line.split(";")]
    return [(each.replace("#", str(n - 2)), n) for each in expressions if each for n in ranks]


ARGUMENTS = {"imag": "T.complex(x, x)", "mvlgamma": "x, 1", "polygamma": "1, x"}


def elementwise_calls():
    """Every function on PyTorch's own lists of elementwise ones."""
    for op in unary_ufuncs + binary_ufuncs:
        is_function = entry_of(op) == op.name and is_offered([op.name])
        if not is_function or op.name.endswith(("threshold", "prelu")):
            continue
        x = ARGUMENTS.get(op.name.rpartition(".")[2], "n" if "bitwise" in op.name else "x")
        yield f"T.{op.name}({x})" if op in unary_ufuncs else f"T.{op.name}({x}, {x})"
        if getattr(op, "supports_rhs_python_scalar", False):
            yield f"T.{op.name}({x}, 2)"


CALLS = [
    *calls_in(ANY_RANK, 3, 4, 5),
    *calls_in(PICTURES_AND_VOLUMES, 4, 5),
    *calls_in(PICTURES, 4),
    *calls_in(";".join(dict.fromkeys(elementwise_calls())), 4),
]


@pytest.fixture(autouse=True)
def several_threads():
    """On one thread, PyTorch takes other kernels for 1x1 convolutions."""
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def strides_from(T, code, shape, strides):
    x, n = (T.ones(4000, dtype=dtype).as_strided(shape, strides) for dtype in (T.float32, T.int32))
    result = eval(code, globals() | {"T": T, "F": T.nn.functional, "x": x, "n": n, "C": shape[1]})
    return [y.stride() for y in (result if isinstance(result, tuple) else [result]) if y.numel()]


def disagreements(expression, rank):
    """And the number of inputs that PyTorch takes."""
    code, found, count = compile(expression, "<call>", "eval"), [], 0
    for shape in SHAPES[rank]:
        for strides in layouts_of(shape):
            try:
                theirs = strides_from(torch, code, shape, strides)
            except (RuntimeError, ValueError):
                continue
            count += 1
            if (ours := strides_from(tallow, code, shape, strides)) != theirs:
                found.append(f"{shape} with strides {strides}: {ours}, not {theirs}")
    return found, count


@pytest.mark.parametrize(("expression", "rank"), CALLS)
def test_strides(expression, rank):
    found, count = disagreements(expression, rank)
    assert count > 10
    assert not found, "\n".join([f"{len(found)} of {count}:", *found[:5]])


@pytest.mark.parametrize("index", [np.s_[None], np.s_[:1], np.s_[..., None], np.s_[:, :1]])
def test_strides_of_arrays(index):
    for order in itertools.permutations(range(3)):
        array = np.zeros((3, 4, 5), "f4").transpose(order)[index]
        for name in ("from_numpy", "tensor", "as_tensor"):
            assert getattr(tallow, name)(array).stride() == getattr(torch, name)(array).stride()


@pytest.mark.parametrize(
    "call",
    [
        *(f"F.interpolate(x, 7, mode='{mode}')" for mode in ("nearest", "bilinear", "bicubic")),
        *(
            f"F.interpolate(x, 7, mode='{mode}', antialias=True)"
            for mode in ("bilinear", "bicubic")
        ),
        *("F.interpolate(x, 7, mode='nearest-exact')", "F.interpolate(x, 3, mode='area')"),
        *("F.pad(x, (1, 1))", "F.pad(x, (1, -1))", "F.pad(x, (1, 1, 1, 1), 'reflect')"),
        *(
            "F.pixel_shuffle(x, 2)",
            "F.pixel_unshuffle(x, 2)",
            "F.unfold(x, 2, padding=1)[..., None]",
        ),
        *(
            "F.max_pool2d(x, 2)",
            "F.avg_pool2d(x, 2)",
            "F.conv2d(x, T.ones(3, 4, 3, 3))",
            "F.relu(x)",
        ),
        *("F.batch_norm(x, None, None, training=True)", "F.group_norm(x, 2)"),
    ],
)
def test_strides_of_an_images_gradient(call):
    def strides(T, *formats):
        own, incoming = (getattr(T, name) for name in formats)
        x = T.ones(2, 4, 4, 6).contiguous(memory_format=own).requires_grad_()
        y = eval(call, {"T": T, "F": T.nn.functional, "x": x})
        return T.autograd.grad(y, x, T.ones(y.shape).contiguous(memory_format=incoming))[0].stride()

    for formats in itertools.product(["contiguous_format", "channels_last"], repeat=2):
        assert strides(tallow, *formats) == strides(torch, *formats), formats


@pytest.mark.parametrize("smallest", [1, 2])
def test_strides_of_random_einsums(smallest):
    """PyTorch goes from left to right, as tallow does, unless it can use opt_einsum."""
    rng = random.Random(0)
    for _ in range(1000):
        sizes = {label: rng.randint(smallest, 4) for label in "abcde"}
        terms = ["".join(rng.sample("abcde", rng.randint(1, 3))) for _ in range(rng.randint(2, 4))]
        # An outer product among three operands gets its order from strides that show nowhere.
        if len(terms) > 2 and any(
            set(term).isdisjoint("".join(terms[:i])) for i, term in enumerate(terms) if i
        ):
            continue
        used = sorted(set("".join(terms)))
        kept = rng.sample(used, rng.randint(0, min(3, len(used))))
        equation = f"{','.join(terms)}->{''.join(kept)}"
        with torch.backends.opt_einsum.flags(enabled=False):
            ours, theirs = (
                T.einsum(equation, *(T.ones([sizes[label] for label in term]) for term in terms))
                for T in (tallow, torch)
            )
        assert ours.stride() == theirs.stride(), (equation, sizes)

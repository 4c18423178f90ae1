"""Reductions, sorting, products and losses."""

import math
from typing import Any

import tallow
from tallow import Tensor
from tallow.nn import functional as F
from tallow.onnx._formulas.common import (
    FORMULAS,
    Dims,
    Formula,
    axes_of,
    call,
    formula,
    is_known,
    real,
    sliced,
)


def _spread(input: Tensor, dim: Dims, correction: float, keepdim: bool) -> Tensor:
    centred = input - input.mean(dim, True)
    if not correction:
        return (centred * centred).mean(dim, keepdim)
    count = math.prod(input.size(axis) for axis in axes_of(dim, input.ndim))
    return (centred * centred).sum(dim, keepdim) / max(count - correction, 0)


@formula("logsumexp")
def _logsumexp(input: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    peak = real(input).amax(dim, True)
    peak = peak.masked_fill(peak.isinf(), 0)
    result = (input - peak).exp().sum(dim, True).log() + peak
    return result if keepdim else result.squeeze(axes_of(dim, input.ndim))


@formula("vector_norm")
def _vector_norm(x: Tensor, ord: float, dim: Dims, keepdim: bool, dtype: Any) -> Any:
    x = x.to(dtype)
    if ord == 2:
        return NotImplemented
    if ord in (math.inf, -math.inf):
        return (Tensor.amax if ord > 0 else Tensor.amin)(x.abs(), dim, keepdim)
    if ord in (0, 1):
        return (x.abs() if ord else (x != 0).to(x.dtype)).sum(dim, keepdim)
    return (x.abs() ** ord).sum(dim, keepdim) ** (1 / ord)


def _norm(input: Tensor, order: float, dim: Dims | int, keepdim: bool = True) -> Tensor:
    return tallow.linalg.vector_norm(input, order, dim, keepdim)


@formula("argmax argmin")
def _needs_a_dimension(input: Tensor, dim: int | None, keepdim: bool) -> Any:
    return NotImplemented if input.ndim else tallow.zeros_like(input, dtype=tallow.int64)


@formula("topk")
def _topk(input: Tensor, k: int, dim: int, largest: bool, sorted: bool) -> Any:
    return NotImplemented if input.ndim else (input, tallow.zeros_like(input, dtype=tallow.int64))


@formula("sort")
def _sort(input: Tensor, dim: int, descending: bool, **_: Any) -> Any:
    return input.topk(input.size(dim) if input.ndim else 1, dim, descending)


@formula("kthvalue")
def _kthvalue(input: Tensor, k: int, dim: int, keepdim: bool) -> Any:
    if input.ndim == 0:
        return input.topk(1)
    last = (sliced(each, dim, -1) for each in input.topk(k, dim, largest=False))
    return tuple(each if keepdim else each.squeeze(dim) for each in last)


@formula("diff")
def _diff(input: Tensor, n: int, dim: int, prepend: Any, append: Any) -> Tensor:
    result = tallow.cat([x for x in (prepend, input, append) if x is not None], dim) if n else input
    for _ in range(n):
        later, earlier = sliced(result, dim, 1), sliced(result, dim, 0, -1)
        result = later != earlier if result.dtype is tallow.bool else later - earlier
    return result


@formula("norm_except_dim")
def _norm_except_dim(v: Tensor, pow: float, dim: int) -> Tensor:
    if dim == -1:
        return _norm(v, pow, None, False)
    others = [axis for axis in range(v.ndim) if axis != dim % v.ndim]
    return _norm(v, pow, others) if others else v.abs()


def _count(flags: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    return flags.long() if dim == [] else flags.sum(dim, keepdim)


def _box_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    a, b = boxes1[:, None], boxes2[None]
    shared = (a[..., 2:].minimum(b[..., 2:]) - a[..., :2].maximum(b[..., :2])).clamp(min=0).prod(-1)
    return shared / (sum((x[..., 2:] - x[..., :2]).prod(-1) for x in (a, b)) - shared)


def _cosine_similarity(x1: Tensor, x2: Tensor, dim: int, eps: float) -> Tensor:
    x1, x2 = tallow.broadcast_tensors(x1, x2)
    return (F.normalize(x1, 2, dim, eps) * F.normalize(x2, 2, dim, eps)).sum(dim)


FORMULAS |= {
    "var": _spread,
    "std": lambda **args: _spread(**args).sqrt(),
    "max": lambda input, dim, keepdim: (input.amax(dim, keepdim), input.argmax(dim, keepdim)),
    "min": lambda input, dim, keepdim: (input.amin(dim, keepdim), input.argmin(dim, keepdim)),
    "aminmax": lambda input, dim, keepdim: (input.amin(dim, keepdim), input.amax(dim, keepdim)),
    "count_nonzero": lambda input, dim: (input != 0).sum(dim),
    "any": lambda input, dim, keepdim: _count(input != 0, dim, keepdim) > 0,
    "all": lambda input, dim, keepdim: _count(input == 0, dim, keepdim) == 0,
    "nansum": lambda input, dim, keepdim, dtype: input.masked_fill(input.isnan(), 0).sum(
        dim, keepdim, dtype=dtype
    ),
    "argsort": lambda **args: _sort(**args)[1],
    "median": lambda input: input.reshape(-1).median(0)[0],
    "median_along": lambda input, dim, keepdim: input.kthvalue(
        (input.size(dim) + 1) // 2 if input.ndim else 1, dim, keepdim
    ),
    "dist": lambda input, other, p: _norm(input - other, p, None, False),
    "normalize": lambda input, p, dim, eps: input / _norm(input, p, dim).clamp(min=eps),
    "weight_norm": lambda v, g, dim: v * (g / _norm_except_dim(v, 2, dim)),
    "cosine_similarity": _cosine_similarity,
    "pairwise_distance": lambda x1, x2, p, eps, keepdim: _norm(x1 - x2 + eps, p, -1, keepdim),
    "cdist": lambda x1, x2, p, **_: _norm(x1.unsqueeze(-2) - x2.unsqueeze(-3), p, -1, False),
    "box_iou": _box_iou,
    "outer": lambda input, vec2: input[:, None] * vec2,
    "trace": lambda input: input.diagonal().sum(),
    "mm": lambda input, mat2: input @ mat2,
    "bmm": lambda input, mat2: input @ mat2,
    "mv": lambda input, vec: input @ vec,
    "dot": lambda input, tensor: input @ tensor,
}


@formula("addmm baddbmm addmv")
def _add_product(input: Tensor, beta: float, alpha: float, **factors: Tensor) -> Tensor:
    left, right = factors.values()
    product = left @ right if alpha == 1 else (left @ right) * alpha
    return product if beta == 0 else product + (input if beta == 1 else input * beta)


@formula("linear")
def _linear(input: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
    if input.ndim == weight.ndim == 2 and input.is_floating_point():
        return NotImplemented
    product = input @ weight.t()
    return product if bias is None else product + bias


@formula("bilinear")
def _bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return F.linear((input1[..., None] * input2[..., None, :]).flatten(-2), weight.flatten(1), bias)


@formula("tensordot")
def _tensordot(a: Tensor, b: Tensor, a_dims: list[int], b_dims: list[int]) -> Tensor:
    count = len(a_dims)
    a, b = a.movedim(a_dims, list(range(-count, 0))), b.movedim(b_dims, list(range(count)))
    rows, columns = a.shape[: a.ndim - count], b.shape[count:]
    product = a.reshape(math.prod(rows), -1) @ b.reshape(-1, math.prod(columns))
    return product.reshape(rows + columns)


def _reduced(losses: Tensor, reduction: str) -> Tensor:
    return losses if reduction == "none" else losses.sum() if reduction == "sum" else losses.mean()


def _loss(function: Formula) -> Formula:
    def loss(input: Tensor, target: Tensor, reduction: str, **options: Any) -> Tensor:
        target = target.to(tallow.result_type(input, target))
        return _reduced(function(input, target, **options), reduction)

    return loss


def _weighted(losses: Tensor, weight: Tensor | None) -> Tensor:
    return losses if weight is None else losses * weight


def _with_logits(input: Tensor, target: Tensor, weight: Any, pos_weight: Any) -> Tensor:
    positive = _weighted(target * F.softplus(-input), pos_weight)
    return _weighted(positive + (1 - target) * F.softplus(input), weight)


def _huber(input: Tensor, target: Tensor, delta: float) -> Any:
    gap = (input - target).abs()
    return tallow.where(gap < delta, gap * gap / 2, delta * (gap - delta / 2))


@formula("nll_loss")
def _nll_loss(input: Tensor, target: Tensor, weight: Any, ignore_index: int, reduction: str) -> Any:
    dim, counts = min(input.ndim - 1, 1), target != ignore_index
    classes = target.long().masked_fill(~counts, 0)
    weights = _weighted(counts.to(input.dtype), None if weight is None else weight[classes])
    picked = input.gather(dim, classes.unsqueeze(dim)).squeeze(dim).masked_fill(~counts, 0)
    losses = -picked * weights
    return losses.sum() / weights.sum() if reduction == "mean" else _reduced(losses, reduction)


@formula("cross_entropy")
def _cross_entropy(input: Tensor, target: Tensor, label_smoothing: float, **options: Any) -> Any:
    if target.is_floating_point() or not is_known(label_smoothing, 0):
        return NotImplemented
    return call(
        "nll_loss", input=input.log_softmax(min(input.ndim - 1, 1)), target=target, **options
    )


FORMULAS |= {
    "mse_loss": _loss(lambda input, target: (input - target).square()),
    "l1_loss": _loss(lambda input, target: (input - target).abs()),
    "huber_loss": _loss(_huber),
    "smooth_l1_loss": _loss(
        lambda input, target, beta: (
            _huber(input, target, beta) / beta if beta else (input - target).abs()
        )
    ),
    "binary_cross_entropy_with_logits": _loss(_with_logits),
}

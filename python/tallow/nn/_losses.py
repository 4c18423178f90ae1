"""The losses as functions. `reduction` is "mean", "sum" or "none".

Older programs choose it through `size_average` and `reduce`, which then take precedence.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import tallow
from tallow import _C, Tensor, _autocast
from tallow._overrides import overridable
from tallow.nn._reduction import reduction_of
from tallow.nn._warnings import warn_at_users_line

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cosine_embedding_loss",
    "cross_entropy",
    "ctc_loss",
    "hinge_embedding_loss",
    "huber_loss",
    "kl_div",
    "l1_loss",
    "margin_ranking_loss",
    "mse_loss",
    "multi_margin_loss",
    "multilabel_margin_loss",
    "multilabel_soft_margin_loss",
    "nll_loss",
    "poisson_nll_loss",
    "smooth_l1_loss",
    "soft_margin_loss",
    "triplet_margin_loss",
    "triplet_margin_with_distance_loss",
]

Lengths = Tensor | Sequence[int]


def _warn_of_broadcasting(name: str, input: Tensor, target: Tensor) -> None:
    """[n, 1] against [n] compares every pair, which is seldom meant."""
    if isinstance(input, Tensor) and isinstance(target, Tensor) and input.shape != target.shape:
        warn_at_users_line(
            f"{name}: input {list(input.shape)} and target {list(target.shape)} differ in shape, "
            "so they are broadcast"
        )


@overridable
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """Between logits [batch, classes, ...] and a target of classes or of probabilities.

    With classes, the mean divides by the total `weight` of those that are not `ignore_index`.
    """
    reduction = reduction_of(size_average, reduce, reduction)
    return _C._cross_entropy(input, target, weight, ignore_index, reduction, label_smoothing)


@overridable
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-probability that `input` gives to each target class."""
    reduction = reduction_of(size_average, reduce, reduction)
    return _C._nll_loss(input, target, weight, ignore_index, reduction)


@overridable
def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Between two tensors of probabilities. Logarithms stop at -100, so it is always finite."""
    reduction = reduction_of(size_average, reduce, reduction)
    return _C._binary_cross_entropy(input, target, weight, reduction)


@overridable
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """Between sigmoid(input) and `target`. `pos_weight` scales the term of the positive class."""
    reduction = reduction_of(size_average, reduce, reduction)
    return _C._binary_cross_entropy_with_logits(input, target, weight, reduction, pos_weight)


@overridable
def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """(input - target)^2. With `weight`, the mean divides by its total."""
    reduction = reduction_of(size_average, reduce, reduction)
    _warn_of_broadcasting("mse_loss", input, target)
    if weight is None:
        return _C._mse_loss(input, target, reduction)
    with _autocast.suspended("cpu"):
        return _C._reduce_weighted(_C._mse_loss(input, target, "none"), weight, reduction, True)


@overridable
def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """|input - target|. With `weight`, the mean divides by its total."""
    reduction = reduction_of(size_average, reduce, reduction)
    _warn_of_broadcasting("l1_loss", input, target)
    if weight is None:
        return _C._l1_loss(input, target, reduction)
    with _autocast.suspended("cpu"):
        return _C._reduce_weighted(_C._l1_loss(input, target, "none"), weight, reduction, True)


@overridable
def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    """For a difference d: d^2 / 2 up to |d| = delta, and a straight line beyond."""
    _warn_of_broadcasting("huber_loss", input, target)
    losses = _C._huber_loss(input, target, reduction if weight is None else "none", delta)
    return losses if weight is None else _C._reduce_weighted(losses, weight, reduction, False)


@overridable
def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """The Huber loss divided by its threshold `beta`, which is the L1 loss if that is zero."""
    _warn_of_broadcasting("smooth_l1_loss", input, target)
    return _C._smooth_l1_loss(input, target, reduction_of(size_average, reduce, reduction), beta)


@overridable
def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """target * (log(target) - input), for an `input` of log-probabilities.

    The reduction "batchmean" gives the Kullback-Leibler divergence; "mean" is over all elements.
    """
    return _C._kl_div(input, target, reduction_of(size_average, reduce, reduction), log_target)


@overridable
def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-likelihood of counts, given Poisson rates or their logarithms."""
    reduction = reduction_of(size_average, reduce, reduction)
    return _C._poisson_nll_loss(input, target, log_input, full, eps, reduction)


@overridable
def soft_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """log(1 + exp(-target * input)), for targets of 1 and -1."""
    return _C._soft_margin_loss(input, target, reduction_of(size_average, reduce, reduction))


@overridable
def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The binary cross entropy of logits, averaged over the last dimension."""
    reduction = reduction_of(size_average, reduce, reduction)
    return _C._multilabel_soft_margin_loss(input, target, weight, reduction)


@overridable
def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """max(0, margin - target * (input1 - input2)), for targets of 1 and -1."""
    reduction = reduction_of(size_average, reduce, reduction)
    return _C._margin_ranking_loss(input1, input2, target, margin, reduction)


@overridable
def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The distance `input` where the target is 1, and max(0, margin - input) where it is -1."""
    reduction = reduction_of(size_average, reduce, reduction)
    return _C._hinge_embedding_loss(input, target, margin, reduction)


@overridable
def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """1 - the rows' cosine where the target is 1, and max(0, cosine - margin) where it is -1."""
    reduction = reduction_of(size_average, reduce, reduction)
    return _C._cosine_embedding_loss(input1, input2, target, margin, reduction)


@overridable
def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The hinge loss of each other class's score against the target's, to the power `p`."""
    reduction = reduction_of(size_average, reduce, reduction)
    return _C._multi_margin_loss(input, target, p, margin, weight, reduction)


@overridable
def multilabel_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The hinge loss for several right classes, which each row of `target` lists up to a -1."""
    return _C._multilabel_margin_loss(input, target, reduction_of(size_average, reduce, reduction))


@overridable
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """max(0, margin + d(anchor, positive) - d(anchor, negative)), in the `p`-norm.

    With `swap`, the negative's distance is to the nearer of the other two.
    """
    reduction = reduction_of(size_average, reduce, reduction)
    return _C._triplet_margin_loss(anchor, positive, negative, margin, p, eps, swap, reduction)


@overridable
def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """`triplet_margin_loss` for any distance."""
    if distance_function is None:
        with _autocast.suspended("cpu"):
            return triplet_margin_loss(
                anchor, positive, negative, margin, swap=swap, reduction=reduction
            )
    if not margin > 0:
        raise ValueError(f"triplet_margin_with_distance_loss: {margin=} must be more than 0")
    near, far = distance_function(anchor, positive), distance_function(anchor, negative)
    if swap:
        far = tallow.minimum(far, distance_function(positive, negative))
    with _autocast.suspended("cpu", "cuda"):
        return _C._margin_ranking_loss(far, near, tallow.ones_like(near), margin, reduction)


@overridable
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Connectionist temporal classification of `log_probs` [steps, batch, classes].

    `targets` is [batch, longest], or all of them end to end. The mean first divides each loss by
    its target's length.
    """
    steps, labels = (
        n.flatten().tolist() if isinstance(n, Tensor) else n
        for n in (input_lengths, target_lengths)
    )
    return _C._ctc_loss(log_probs, targets, steps, labels, blank, reduction, zero_infinity)

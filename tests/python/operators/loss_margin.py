"""Losses with a margin."""

import numpy as np

from .loss import LOGITS, WEIGHT, binary_with_logits, loss, pairwise
from .row import below, between, given, real, refuses

SIGNS = given([1.0, -1.0, -1.0, 1.0, -1.0, 1.0])
AT_MARGIN = "the gradient passed at the margin itself"
LISTS = given([[3, 0, -1, 1], [-1, 2, 2, 2], [1, 1, 2, -1], [0, 1, 2, 3]])


def hinge(lead, margin):
    return np.maximum(margin - lead, 0)


def cosine_embedding(a, b, sign, margin=0):
    cosine = (a * b).sum(-1) / np.sqrt(((a * a).sum(-1) + 1e-12) * ((b * b).sum(-1) + 1e-12))
    return np.where(sign == 1, 1 - cosine, hinge(-cosine, -margin))


def triplet(a, like, unlike, margin=1.0, p=2, eps=1e-6, swap=False):
    def distance(x, y):
        return np.linalg.norm(x - y + eps, p, -1)

    far = np.minimum(distance(a, unlike), distance(like, unlike) if swap else np.inf)
    return hinge(far - distance(a, like), margin)


def multi_margin(x, target, p=1, margin=1.0, weight=None):
    is_right = target[..., None] == np.arange(x.shape[-1])
    gaps = hinge((x * is_right).sum(-1, keepdims=True) - x, margin) ** p
    return (gaps * ~is_right).mean(-1) * (1 if weight is None else weight[target])


def multilabel_margin(x, lists):
    if x.ndim == 2:
        return np.array([multilabel_margin(*sample) for sample in zip(x, lists, strict=True)])
    right = [*lists, -1][: [*lists, -1].index(-1)]
    wrong = [i for i in range(len(x)) if i not in right]
    return sum(hinge(x[j] - x[i], 1) for j in right for i in wrong) / len(x)


def soft_margin(x, sign):
    return np.logaddexp(0, -sign * x)


def soft_labels(*args):
    return binary_with_logits(*args).mean(-1)


def ranking(a, b, sign, margin):
    return hinge(sign * (a - b), margin)


def embedding(x, sign, margin):
    return np.where(sign == 1, x, hinge(x, margin))


for how in ({}, {"reduction": "none"}):
    loss("F.soft_margin_loss", pairwise(soft_margin), real(6), SIGNS, **how)
    loss(
        "F.multilabel_soft_margin_loss",
        pairwise(soft_labels),
        LOGITS,
        between(0, 1, 6, 5),
        WEIGHT,
        **how,
    )
    loss(
        "F.margin_ranking_loss", pairwise(ranking), real(6), real(6), SIGNS, 1.0, **how
    ).unlike_pytorch(ties_before_2_14=AT_MARGIN)
    loss("F.hinge_embedding_loss", pairwise(embedding), real(6), SIGNS, 1.0, **how).unlike_pytorch(
        ties_before_2_14=AT_MARGIN
    )
    loss("F.cosine_embedding_loss", pairwise(cosine_embedding), LOGITS, LOGITS, SIGNS, -0.1, **how)
    loss("F.triplet_margin_loss", pairwise(triplet), LOGITS, LOGITS, LOGITS, **how)
    loss("F.multi_margin_loss", pairwise(multi_margin), LOGITS, below(5, 6), **how).unlike_pytorch(
        second_order="it has none"
    )
    loss(
        "F.multilabel_margin_loss", pairwise(multilabel_margin), real(4, 4), LISTS, **how
    ).unlike_pytorch(second_order="it has none")
loss("F.cosine_embedding_loss", pairwise(cosine_embedding), real(5), real(5), given(1))
loss("F.triplet_margin_loss", pairwise(triplet), LOGITS, LOGITS, LOGITS, 2.0, 3.0, 0.1, True)
loss("F.triplet_margin_with_distance_loss", pairwise(triplet), LOGITS, LOGITS, LOGITS, swap=True)
loss(
    "F.multi_margin_loss", pairwise(multi_margin), real(5), given(3), 2, 0.5, WEIGHT
).unlike_pytorch(second_order="it has none")
refuses(RuntimeError, "F.margin_ranking_loss", real(6), real(6), given(1.0)).saying(
    "need one number of dimensions"
)
refuses(RuntimeError, "F.cosine_embedding_loss", LOGITS, LOGITS, given(1)).saying("and target []")
refuses(ValueError, "F.triplet_margin_loss", LOGITS, LOGITS, LOGITS, margin=0.0).saying(
    "margin is 0"
)
refuses(RuntimeError, "F.triplet_margin_loss", LOGITS, LOGITS, real(5)).saying(
    "need one number of dimensions"
)
refuses(RuntimeError, "F.multi_margin_loss", real(1, 5), given([5])).saying("target holds 5")
refuses(ValueError, "F.multi_margin_loss", real(1, 5), given([0]), p=3).saying("p is 3")
refuses(RuntimeError, "F.multilabel_margin_loss", real(2), given([0, -2])).saying("target holds -2")
refuses(RuntimeError, "F.multilabel_margin_loss", real(3, 4), LISTS).saying(
    "needs the shape of input"
)

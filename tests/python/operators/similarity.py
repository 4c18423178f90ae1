"""Distances, bilinear forms and attention."""

import itertools

import numpy as np

from .row import given, real, refuses, row
from .softmax import log_softmax

ROWS = real(4, 5)


def cosine(a, b, dim=1, eps=1e-8):
    a, b = (
        x / np.maximum(np.linalg.norm(x, axis=dim, keepdims=True), eps)
        for x in np.broadcast_arrays(a, b)
    )
    return (a * b).sum(dim)


def distance(a, b, p=2.0, eps=1e-6, keepdim=False):
    return np.linalg.norm(a - b + eps, p, -1, keepdim)


def pdist(x, p=2.0):
    return [np.array([distance(a, b, p, 0) for a, b in itertools.combinations(x, 2)])]


def bilinear(a, b, weight, bias=0):
    return np.einsum("...i,kij,...j->...k", a, weight, b) + bias


def attention_weights(q, k, mask=0.0, is_causal=False, scale=None):
    mask = np.tri(q.shape[-2], k.shape[-2], dtype=bool) if is_causal else np.asarray(mask)
    bias = np.where(mask, 0, -np.inf) if mask.dtype == bool else mask
    scores = q @ k.swapaxes(-1, -2) * (scale or q.shape[-1] ** -0.5) + bias
    return np.nan_to_num(np.exp(log_softmax(scores, -1)))


def attention(q, k, v, *mask, enable_gqa=False, **options):
    if enable_gqa:
        k, v = (x.repeat(q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    return attention_weights(q, k, *mask, **options) @ v


row("F.cosine_similarity", cosine, ROWS, ROWS)
row("F.cosine_similarity", cosine, real(2, 3, 1, 6), real(3, 4, 6), -3)
row("F.pairwise_distance", distance, ROWS, real(5))
row("F.pairwise_distance", distance, ROWS, ROWS, 3.0, 0.1, True)
for p in (2.0, 1.5):
    row("F.pdist", pdist, ROWS, p).unlike_pytorch(second_order="it has none")
row("F.bilinear", bilinear, real(2, 3, 4), real(2, 3, 5), real(6, 4, 5), real(6))
row("F.bilinear", bilinear, real(4), real(5), real(2, 4, 5))

SDPA, QUERIES, KEYS, VALUES = (
    "F.scaled_dot_product_attention",
    real(4, 3, 5),
    real(4, 2, 5),
    real(4, 2, 6),
)
row(SDPA, attention, QUERIES, KEYS, VALUES)
row(SDPA, attention, QUERIES, KEYS, VALUES, real(3, 2), scale=0.3)
row(SDPA, attention, QUERIES, KEYS, VALUES, given([[True, False], [False, False], [True, True]]))
row(SDPA, attention, QUERIES, real(2, 4, 5), real(2, 4, 6), is_causal=True, enable_gqa=True)
row("_attention_weights", attention_weights, QUERIES, KEYS).unlike_pytorch(everything="it has none")

refuses(RuntimeError, "F.cosine_similarity", ROWS, real(4, 6)).saying("do not broadcast")
refuses(RuntimeError, "F.cosine_similarity", ROWS, ROWS, eps=-1.0).saying("eps is -1")
refuses(RuntimeError, "F.pdist", real(4)).saying("input [4] must be a matrix")
refuses(RuntimeError, "F.bilinear", real(2, 4), real(3, 5), real(6, 4, 5)).saying(
    "got input1 [2, 4], input2 [3, 5]"
)
refuses(RuntimeError, SDPA, QUERIES, VALUES, VALUES).saying("one number of features")
refuses(RuntimeError, SDPA, QUERIES, KEYS, real(4, 3, 6)).saying("must have one length")
refuses(RuntimeError, SDPA, QUERIES, KEYS, VALUES, real(3, 2), is_causal=True).saying(
    "both attn_mask and is_causal"
)

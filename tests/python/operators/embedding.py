"""Looking up rows of a table."""

from .row import below, given, real, refuses, row


def embedding(indices, weight, padding_idx=None):
    return weight[indices]


row("F.embedding", embedding, below(5, 2, 6), real(5, 3)).covers("_embedding")
row("F.embedding", embedding, given([3, 0, 3], "int32"), real(5, 3), -1)
row("F.embedding", embedding, given(2), real(5, 3))
row("F.embedding", embedding, below(5, 0, 2), real(5, 3))
refuses(IndexError, "F.embedding", given([1, 5]), real(5, 3)).saying("index 5 is out of range")
refuses(IndexError, "F.embedding", given([1, -1]), real(5, 3)).saying("index -1 is out of range")
refuses(RuntimeError, "F.embedding", real(2), real(5, 3)).saying("input is float32")

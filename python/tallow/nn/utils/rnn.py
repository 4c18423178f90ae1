"""Batches of sequences that differ in length."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import tallow
from tallow import Tensor, _lazy
from tallow.nn import functional as F

__all__ = ["pad_sequence", "unpad_sequence"]


def pad_sequence(
    sequences: Tensor | Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stacks tensors [length, ...] as [longest, batch, ...], or with the batch first."""
    sequences = list(sequences)
    if not sequences or padding_side not in ("left", "right"):
        raise RuntimeError(
            f"pad_sequence: got {len(sequences)} sequences and {padding_side=}, "
            "but needs at least one, and 'left' or 'right'"
        )
    longest, padded = max(map(len, sequences)), []
    for sequence in sequences:
        gap = longest - len(sequence)
        sides = (gap, 0) if padding_side == "left" else (0, gap)
        padded.append(F.pad(sequence, (0, 0) * (sequence.dim() - 1) + sides, value=padding_value))
    return tallow.stack(padded, 0 if batch_first else 1)


def unpad_sequence(
    padded_sequences: Tensor, lengths: Tensor, batch_first: bool = False
) -> list[Tensor]:
    """The sequences of a batch that is padded on the right, each cut to its length."""
    sequences = padded_sequences.unbind(0 if batch_first else 1)
    return [each[: int(length)].clone() for each, length in zip(sequences, lengths, strict=True)]


if not TYPE_CHECKING:
    __getattr__, __dir__ = _lazy.loader(__name__)

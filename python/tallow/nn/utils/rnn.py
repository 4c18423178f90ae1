"""Batches of sequences that differ in length."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import tallow
from tallow import _C, Tensor, _lazy
from tallow.nn import functional as F

__all__ = [
    "PackedSequence",
    "invert_permutation",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "unpack_sequence",
    "unpad_sequence",
]


class _Fields(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


class PackedSequence(_Fields):
    """Sequences without padding, for the recurrent layers. `pack_padded_sequence` makes one.

    `data` holds the first step of each sequence, longest first, then the second steps, and so on.
    `batch_sizes`, on the CPU, counts the rows of each step. Unless the batch came in that order,
    `sorted_indices` puts it so, and `unsorted_indices` undoes that.
    """

    def __new__(
        cls,
        data: Any,
        batch_sizes: Tensor | None = None,
        sorted_indices: Tensor | None = None,
        unsorted_indices: Tensor | None = None,
    ) -> Self:
        if batch_sizes is None:
            if not (isinstance(data, list | tuple) and len(data) == 2):
                raise AssertionError("PackedSequence: needs data and batch_sizes")
            return cls(data[0], data[1], sorted_indices, unsorted_indices)
        if isinstance(batch_sizes, Tensor) and batch_sizes.device.type != "cpu":
            raise ValueError(f"PackedSequence: batch_sizes is on {batch_sizes.device}, not the CPU")
        if unsorted_indices is None:
            unsorted_indices = invert_permutation(sorted_indices)
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def _holding(self, data: Tensor) -> Self:
        """The indices follow the data to its device."""
        if data is self.data:
            return self
        orders = (each if each is None else each.to(data.device) for each in self[2:])
        return type(self)(data, self.batch_sizes, *orders)

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Converts or moves the data, with the arguments of `Tensor.to`."""
        return self._holding(self.data.to(*args, **kwargs))

    def cuda(self, *args: Any, **kwargs: Any) -> Self:
        """Moves the data to a GPU."""
        return self._holding(self.data.cuda(*args, **kwargs))

    def cpu(self, *args: Any, **kwargs: Any) -> Self:
        """Moves the data to the CPU."""
        return self._holding(self.data.cpu(*args, **kwargs))

    def pin_memory(self) -> Self:
        """A copy whose data and indices are in pinned memory."""
        orders = (each if each is None else each.pin_memory() for each in self[2:])
        return type(self)(self.data.pin_memory(), self.batch_sizes, *orders)

    def is_pinned(self) -> bool:
        """Whether the data is in pinned memory."""
        return self.data.is_pinned()

    @property
    def is_cuda(self) -> bool:
        """Whether the data is on a GPU."""
        return self.data.is_cuda

    def double(self) -> Self:
        """With float64 data."""
        return self.to(tallow.float64)

    def float(self) -> Self:
        """With float32 data."""
        return self.to(tallow.float32)

    def half(self) -> Self:
        """With float16 data."""
        return self.to(tallow.float16)

    def long(self) -> Self:
        """With int64 data."""
        return self.to(tallow.int64)

    def int(self) -> Self:
        """With int32 data."""
        return self.to(tallow.int32)

    def short(self) -> Self:
        """With int16 data."""
        return self.to(tallow.int16)

    def char(self) -> Self:
        """With int8 data."""
        return self.to(tallow.int8)

    def byte(self) -> Self:
        """With uint8 data."""
        return self.to(tallow.uint8)


def invert_permutation(permutation: Tensor | None) -> Tensor | None:
    """The permutation that undoes this one."""
    return None if permutation is None else permutation.argsort()


def pack_padded_sequence(
    input: Tensor,
    lengths: Tensor | Sequence[int],
    batch_first: bool = False,
    enforce_sorted: bool = True,
) -> PackedSequence:
    """Packs [steps, batch, ...], of which each sequence has its length's first steps.

    The lengths must be in descending order, unless `enforce_sorted` is false.
    """
    lengths, order = tallow.as_tensor(lengths, dtype=tallow.int64, device="cpu"), None
    if not enforce_sorted:
        batch_dim = 0 if batch_first else 1
        if lengths.dim() != 1 or lengths.size(0) != input.size(batch_dim):
            raise RuntimeError(
                f"pack_padded_sequence: lengths {list(lengths.shape)} must have one entry for each "
                f"of the {input.size(batch_dim)} sequences"
            )
        lengths, order = lengths.sort(descending=True, stable=True)
        order = order.to(input.device)
        input = input.index_select(batch_dim, order)
    data, batch_sizes = _C._pack_padded_sequence(input, lengths, batch_first)
    return PackedSequence(data, batch_sizes, order)


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The batch in its first order, padded to the longest or to `total_length`, and the lengths."""
    if total_length is not None and total_length <= 0:
        raise ValueError(f"pad_packed_sequence: {total_length=} must be positive")
    padded, lengths = _C._pad_packed_sequence(
        sequence.data, sequence.batch_sizes, batch_first, padding_value, total_length or 0
    )
    if (order := sequence.unsorted_indices) is None:
        return padded, lengths
    return padded.index_select(0 if batch_first else 1, order), lengths.index_select(0, order.cpu())


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Packs tensors [length, ...], which come longest first unless `enforce_sorted` is false."""
    lengths = [sequence.size(0) for sequence in sequences]
    return pack_padded_sequence(pad_sequence(sequences), lengths, enforce_sorted=enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """Undoes `pack_sequence`."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))


def pad_sequence(
    sequences: Tensor | Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stacks tensors [length, ...] as [longest, batch, ...], or with the batch first.

    The result has the dtype and the device of the first.
    """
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
        widths = (0, 0) * (sequence.dim() - 1) + sides
        padded.append(F.pad(sequence.to(sequences[0]), widths, value=padding_value))
    return tallow.stack(padded, 0 if batch_first else 1)


def unpad_sequence(
    padded_sequences: Tensor, lengths: Tensor, batch_first: bool = False
) -> list[Tensor]:
    """The sequences of a batch that is padded on the right, each cut to its length."""
    sequences = padded_sequences.unbind(0 if batch_first else 1)
    return [each[: int(length)].clone() for each, length in zip(sequences, lengths, strict=True)]


if not TYPE_CHECKING:
    __getattr__, __dir__ = _lazy.loader(__name__)

"""Collections of samples, and ways to join and split them."""

from __future__ import annotations

import bisect
import itertools
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar, cast

import tallow
from tallow import Generator, Tensor

__all__ = [
    "ChainDataset",
    "ConcatDataset",
    "Dataset",
    "IterableDataset",
    "StackDataset",
    "Subset",
    "TensorDataset",
    "random_split",
]

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


def length_of(dataset: object) -> int:
    """Dataset declares no __len__, since one that raised would break list() and bool()."""
    return len(cast(Sized, dataset))


def samples_at(dataset: Any, indices: Iterable[Any]) -> Any:
    """Asks for them all at once if the dataset has __getitems__."""
    if getitems := getattr(dataset, "__getitems__", None):
        return getitems(indices)
    return [dataset[index] for index in indices]


class Dataset(Generic[T_co]):
    """Samples by key. A subclass defines __getitem__, usually __len__, and maybe __getitems__."""

    def __getitem__(self, index: Any) -> T_co:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __add__(self, other: Dataset[T_co]) -> Dataset[T_co]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[T_co], Iterable[T_co]):
    """A stream of samples. Each worker runs its own __iter__; get_worker_info() tells which."""

    def __add__(self, other: Dataset[T_co]) -> Dataset[T_co]:
        return ChainDataset([self, other])


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Each sample is a tuple with one row of each tensor."""

    def __init__(self, *tensors: Tensor) -> None:
        lengths = [tensor.size(0) for tensor in tensors]
        if len(set(lengths)) > 1:
            raise AssertionError(f"TensorDataset: the tensors need one length, but have {lengths}")
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple([tensor[index] for tensor in self.tensors])

    def __len__(self) -> int:
        return self.tensors[0].size(0)


def _stacked(datasets: Any, samples: Iterable[Any]) -> Any:
    return (
        dict(zip(datasets, samples, strict=True)) if isinstance(datasets, dict) else tuple(samples)
    )


def _parts(datasets: Any) -> Any:
    return datasets.values() if isinstance(datasets, dict) else datasets


class StackDataset(Dataset[Any]):
    """Each sample has one of each dataset: in a tuple, or in a dict if they come by keyword."""

    def __init__(self, *args: Dataset[Any], **kwargs: Dataset[Any]) -> None:
        if bool(args) == bool(kwargs):
            raise ValueError("StackDataset: takes datasets either by position or by keyword")
        lengths = [length_of(dataset) for dataset in args or kwargs.values()]
        if len(set(lengths)) > 1:
            raise ValueError(f"StackDataset: the datasets need one length, but have {lengths}")
        self.datasets = args or kwargs
        self._length = lengths[0]

    def __getitem__(self, index: Any) -> Any:
        return _stacked(self.datasets, [dataset[index] for dataset in _parts(self.datasets)])

    def __getitems__(self, indices: Sequence[Any]) -> list[Any]:
        columns = [samples_at(dataset, indices) for dataset in _parts(self.datasets)]
        return [_stacked(self.datasets, row) for row in zip(*columns, strict=True)]

    def __len__(self) -> int:
        return self._length


class ConcatDataset(Dataset[T_co]):
    """The samples of several datasets, one after another."""

    def __init__(self, datasets: Iterable[Dataset[T_co]]) -> None:
        super().__init__()
        self.datasets = list(datasets)
        if not self.datasets:
            raise AssertionError("ConcatDataset: needs at least one dataset")
        if any(isinstance(dataset, IterableDataset) for dataset in self.datasets):
            raise AssertionError("ConcatDataset: an IterableDataset needs ChainDataset instead")
        self.cumulative_sizes = self.cumsum(self.datasets)

    @staticmethod
    def cumsum(sequence: Iterable[Any]) -> list[int]:
        """The running total of the lengths."""
        return list(itertools.accumulate(map(len, sequence)))

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]

    def __getitem__(self, idx: int) -> T_co:
        position = idx + len(self) if idx < 0 else idx
        if position < 0:
            raise ValueError(f"ConcatDataset: index {idx} is out of range for {len(self)} samples")
        part = bisect.bisect_right(self.cumulative_sizes, position)
        if part == len(self.datasets):
            total = self.cumulative_sizes[-1]
            raise IndexError(f"ConcatDataset: index {idx} is out of range for {total} samples")
        return self.datasets[part][position - (self.cumulative_sizes[part - 1] if part else 0)]


class ChainDataset(IterableDataset[T_co]):
    """The samples of several streams, one after another."""

    def __init__(self, datasets: Iterable[Dataset[T_co]]) -> None:
        super().__init__()
        self.datasets = datasets

    def _tl_streams(self) -> Iterator[IterableDataset[T_co]]:
        for dataset in self.datasets:
            if not isinstance(dataset, IterableDataset):
                name = type(dataset).__name__
                raise AssertionError(f"ChainDataset: {name} is not an IterableDataset")
            yield dataset

    def __iter__(self) -> Iterator[T_co]:
        for stream in self._tl_streams():
            yield from stream

    def __len__(self) -> int:
        return sum(map(length_of, self._tl_streams()))


class Subset(Dataset[T_co]):
    """The samples of `dataset` at `indices`."""

    def __init__(self, dataset: Dataset[T_co], indices: Sequence[int]) -> None:
        self.dataset = dataset
        self.indices = indices

    def __getitem__(self, idx: Any) -> T_co:
        if isinstance(idx, list):
            return self.dataset[[self.indices[each] for each in idx]]
        return self.dataset[self.indices[idx]]

    def __getitems__(self, indices: Iterable[int]) -> Any:
        # A subclass that transforms samples in __getitem__ must not be bypassed.
        cls = type(self)
        if cls.__getitem__ is not Subset.__getitem__ and cls.__getitems__ is Subset.__getitems__:
            return [self[index] for index in indices]
        return samples_at(self.dataset, [self.indices[index] for index in indices])

    def __len__(self) -> int:
        return len(self.indices)


def _shares(total: int, fractions: Sequence[float]) -> list[int]:
    counts = [math.floor(total * fraction) for fraction in fractions]
    for extra in range(total - sum(counts)):
        counts[extra % len(counts)] += 1
    if 0 in counts:
        message = f"random_split: part {counts.index(0)} of {total} samples is empty"
        warnings.warn(message, stacklevel=3)
    return counts


def random_split(
    dataset: Dataset[T], lengths: Sequence[float], generator: Generator | None = None
) -> list[Subset[T]]:
    """Disjoint random parts. `lengths` are counts, or fractions that add up to 1."""
    total = length_of(dataset)
    if any(length < 0 for length in lengths):
        raise ValueError(f"random_split: got the lengths {list(lengths)}, but none can be negative")
    counts = _shares(total, lengths) if math.isclose(sum(lengths), 1) else list(map(int, lengths))
    if sum(counts) != total:
        raise ValueError(
            f"random_split: the lengths {list(lengths)} must be whole and add up to the dataset's "
            f"{total}, or be fractions that add up to 1"
        )
    order = tallow.randperm(total, generator=generator, device="cpu").tolist()
    bounds = itertools.pairwise(itertools.accumulate(counts, initial=0))
    return [Subset(dataset, order[start:stop]) for start, stop in bounds]

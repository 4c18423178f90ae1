"""The orders in which a dataset's indices are visited."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

import tallow
from tallow import Generator
from tallow.utils.data.dataset import length_of

__all__ = [
    "BatchSampler",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "SubsetRandomSampler",
    "WeightedRandomSampler",
]

T_co = TypeVar("T_co", covariant=True)

# Programs ask for a vast number of samples to get an endless stream.
_MAX_DRAWN_AT_ONCE = 4096


def _check_positive(owner: str, name: str, value: object) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or value <= 0:
        raise ValueError(f"{owner}: {name} must be a positive integer, but got {name}={value!r}")


def _check_flag(owner: str, name: str, value: object, error: type[Exception] = ValueError) -> None:
    if not isinstance(value, bool):
        raise error(f"{owner}: {name} must be True or False, but got {name}={value!r}")


def draw_seed(generator: Generator | None) -> int:
    """A seed for another generator, with room above it for the number of a worker."""
    return int(tallow.randint(2**62, (), generator=generator, device="cpu"))


def batch_count(samples: int, batch_size: int, drop_last: bool) -> int:
    return samples // batch_size if drop_last else -(-samples // batch_size)


class Sampler(Generic[T_co]):
    """An iterable of indices. A subclass defines __iter__, and __len__ if it knows its length."""

    def __init__(self, data_source: Sized | None = None) -> None:
        """Older programs pass their dataset here, which has never had an effect."""
        super().__init__()

    def __iter__(self) -> Iterator[T_co]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


class SequentialSampler(Sampler[int]):
    """0, 1, 2 and so on."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """`num_samples` indices, by default all: shuffle after shuffle, or with replacement."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        self.data_source = data_source
        self.replacement = replacement
        self._num_samples = num_samples
        self.generator = generator
        _check_flag("RandomSampler", "replacement", replacement, TypeError)
        _check_positive("RandomSampler", "num_samples", self.num_samples)

    @property
    def num_samples(self) -> int:
        """As given, or else the dataset's present length."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        size, left = len(self.data_source), self.num_samples
        if left and not size:
            raise ValueError(f"RandomSampler: cannot draw {left} samples from an empty dataset")
        # With a stream of its own, the order does not depend on what is drawn between batches.
        generator = self.generator or Generator().manual_seed(draw_seed(None))
        while left:
            if self.replacement:
                count = min(left, _MAX_DRAWN_AT_ONCE)
                drawn = tallow.randint(size, (count,), generator=generator, device="cpu")
            else:
                drawn = tallow.randperm(size, generator=generator, device="cpu")[:left]
            left -= len(drawn)
            yield from drawn.tolist()

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given indices, shuffled."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices = indices
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        order = tallow.randperm(len(self.indices), generator=self.generator, device="cpu")
        for position in order.tolist():
            yield self.indices[position]

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each with a chance in proportion to its weight."""

    def __init__(
        self,
        weights: Sequence[float] | tallow.Tensor,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        _check_positive("WeightedRandomSampler", "num_samples", num_samples)
        _check_flag("WeightedRandomSampler", "replacement", replacement)
        self.weights = tallow.as_tensor(weights, dtype=tallow.float64)
        if self.weights.ndim != 1:
            raise ValueError(
                "WeightedRandomSampler: weights need one dimension, but have the shape "
                f"{list(self.weights.shape)}"
            )
        self.num_samples = num_samples
        self.replacement = replacement
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        yield from tallow.multinomial(
            self.weights, self.num_samples, self.replacement, generator=self.generator
        ).tolist()

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[int]]):
    """Lists of `batch_size` indices from `sampler`. The last may be short, unless `drop_last`."""

    def __init__(
        self, sampler: Sampler[Any] | Iterable[Any], batch_size: int, drop_last: bool
    ) -> None:
        _check_positive("BatchSampler", "batch_size", batch_size)
        _check_flag("BatchSampler", "drop_last", drop_last)
        self.sampler = sampler
        self.batch_size = batch_size
        self.drop_last = drop_last

    def __iter__(self) -> Iterator[list[int]]:
        indices = iter(self.sampler)
        while batch := list(itertools.islice(indices, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch

    def __len__(self) -> int:
        return batch_count(length_of(self.sampler), self.batch_size, self.drop_last)

"""Making one batch, in whichever process does it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from tallow.utils.data.dataset import samples_at


class Exhausted(Exception):
    """The sampler, or an IterableDataset, has no further batch."""


class Fetcher:
    """Turns a key, which is a list of indices if `is_batched`, into a batch."""

    def __init__(
        self,
        dataset: Any,
        collate_fn: Callable[[Any], Any],
        is_iterable: bool,
        is_batched: bool,
        drop_last: bool,
    ) -> None:
        self.dataset = dataset
        self.collate_fn = collate_fn
        self.is_iterable = is_iterable
        self.is_batched = is_batched
        self.drop_last = drop_last
        self._stream: Iterator[Any] | None = None
        self._has_ended = False

    def begin_epoch(self) -> None:
        if self.is_iterable:
            self._stream, self._has_ended = iter(self.dataset), False

    def fetch(self, key: Any) -> Any:
        if self._stream is None:
            found = samples_at(self.dataset, key) if self.is_batched else self.dataset[key]
            return self.collate_fn(found)
        wanted = len(key) if self.is_batched else 1
        samples: list[Any] = []
        # By next() alone: a dataset that is its own iterator may start again in __iter__.
        while len(samples) < wanted and not self._has_ended:
            try:
                samples.append(next(self._stream))
            except StopIteration:
                self._has_ended = True
        if not samples or (self.drop_last and len(samples) < wanted):
            raise Exhausted
        return self.collate_fn(samples if self.is_batched else samples[0])

"""Batches from a dataset, made in this process or by workers."""

from __future__ import annotations

import itertools
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, Self, TypeVar

import tallow
from tallow import Generator
from tallow.utils.data._utils.collate import default_collate, default_convert, pin_memory
from tallow.utils.data._utils.fetch import Exhausted, Fetcher
from tallow.utils.data._utils.worker import get_worker_info
from tallow.utils.data.dataset import Dataset, IterableDataset, length_of
from tallow.utils.data.sampler import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    batch_count,
    draw_seed,
)

__all__ = ["DataLoader", "default_collate", "default_convert", "get_worker_info"]

T_co = TypeVar("T_co", covariant=True)

# The samplers and the workers are built from these, and would not notice a change.
_FIXED = {"batch_size", "batch_sampler", "sampler", "drop_last", "dataset", "persistent_workers"}


class _DatasetKind:
    Map, Iterable = 0, 1


class _InfiniteConstantSampler(Sampler[None]):
    """The keys of an IterableDataset, which serve only to be counted."""

    def __iter__(self) -> Iterator[None]:
        return itertools.repeat(None)


def _refuse_given(reason: str, **is_given: object) -> None:
    if names := [name for name, value in is_given.items() if value]:
        raise ValueError(f"DataLoader: {' and '.join(names)} cannot be given {reason}")


def _stray(error: StopIteration) -> RuntimeError:
    """Passed on as it is, the error would look like the end of the epoch."""
    return RuntimeError(
        f"DataLoader: the dataset, or a function given to the loader, raised {error!r}. Only the "
        "iterator of a sampler or of an IterableDataset may end an epoch that way"
    )


def _kind_of(dataset: object) -> int:
    return _DatasetKind.Iterable if isinstance(dataset, IterableDataset) else _DatasetKind.Map


def _context_for(given: Any) -> Any:
    import multiprocessing

    if isinstance(given, str):
        return multiprocessing.get_context(given)
    if not isinstance(given, multiprocessing.context.BaseContext):
        raise TypeError(
            "DataLoader: multiprocessing_context must be a start method or a context, but got "
            f"{given!r}"
        )
    return given


class DataLoader(Generic[T_co]):
    """An iterable of batches.

    `sampler` gives the order of the samples, or `shuffle` a random one. They are grouped by
    `batch_size`, or not at all if that is None; `batch_sampler` gives order and groups at once.
    `collate_fn` joins each group.

    `num_workers` processes each keep `prefetch_factor` batches ready, which arrive in the
    sampler's order unless `in_order` is false. A worker's seed comes from `generator` and its
    number, which `worker_init_fn` then gets. `persistent_workers` keeps them from one epoch to the
    next, and `timeout`, unless 0, is the most seconds to wait for a batch. `pin_memory` returns
    page-locked tensors if there is a GPU.
    """

    def __init__(
        self,
        dataset: Dataset[T_co],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Sampler[Any] | Iterable[Any] | None = None,
        batch_sampler: Sampler[list[Any]] | Iterable[list[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        for name, value, least in [
            ("num_workers", num_workers, 0),
            ("timeout", timeout, 0),
            ("prefetch_factor", prefetch_factor, 1),
        ]:
            if value is not None and value < least:
                raise ValueError(f"DataLoader: {name} must be at least {least}, but got {value}")
        if num_workers == 0:
            _refuse_given(
                "with num_workers=0",
                prefetch_factor=prefetch_factor,
                persistent_workers=persistent_workers,
                multiprocessing_context=multiprocessing_context,
                timeout=timeout,
            )
        order = {"shuffle": shuffle, "sampler": sampler is not None}
        if isinstance(dataset, IterableDataset):
            _refuse_given(
                "with an IterableDataset", **order, batch_sampler=batch_sampler is not None
            )
        if batch_sampler is not None:
            _refuse_given(
                "with batch_sampler", **order, batch_size=batch_size != 1, drop_last=drop_last
            )
            batch_size = None
        if sampler is not None:
            _refuse_given("with sampler", shuffle=shuffle)
        if batch_size is None:
            _refuse_given("with batch_size=None", drop_last=drop_last)

        if isinstance(dataset, IterableDataset):
            sampler = _InfiniteConstantSampler()
        elif sampler is None:
            sized: Any = dataset
            sampler = (
                RandomSampler(sized, generator=generator) if shuffle else SequentialSampler(sized)
            )
        if batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        if collate_fn is None:
            collate_fn = default_convert if batch_sampler is None else default_collate

        self.dataset = dataset
        self.batch_size = batch_size
        self.sampler = sampler
        self.batch_sampler = batch_sampler
        self.drop_last = drop_last
        self.collate_fn = collate_fn
        self.generator = generator
        self.pin_memory = pin_memory
        self.pin_memory_device = pin_memory_device
        self.num_workers = num_workers
        self.timeout = timeout
        self.worker_init_fn = worker_init_fn
        self.multiprocessing_context = multiprocessing_context
        self.prefetch_factor = prefetch_factor or (2 if num_workers else None)
        self.persistent_workers = persistent_workers
        self.in_order = in_order
        self._iterator: _BaseDataLoaderIter | None = None
        self._dataset_kind = _kind_of(dataset)
        self._IterableDataset_len_called = None  # PyTorch's iterators read it
        self.__initialized = True
        self.check_worker_number_rationality()

    @property
    def multiprocessing_context(self) -> Any:
        """How workers start. It may be set to the name of a start method."""
        return self.__multiprocessing_context

    @multiprocessing_context.setter
    def multiprocessing_context(self, given: Any) -> None:
        self.__multiprocessing_context = given and _context_for(given)

    def check_worker_number_rationality(self) -> None:
        """Warns if there are more workers than CPUs for them."""
        if self.num_workers and self.num_workers > (cpus := len(os.sched_getaffinity(0))):
            warnings.warn(
                f"DataLoader: {self.num_workers} workers will share {cpus} CPUs, which may be "
                "slower than fewer workers",
                stacklevel=3,
            )

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and vars(self).get("_DataLoader__initialized"):
            raise ValueError(f"DataLoader: {name} cannot be set after the loader is made")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_iterator": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Older pickles lack the later options."""
        later = {
            "_DataLoader__multiprocessing_context": state.get("multiprocessing_context"),
            "_dataset_kind": _kind_of(state.get("dataset")),
            "_IterableDataset_len_called": None,
            "_iterator": None,
            "generator": None,
            "prefetch_factor": None,
            "persistent_workers": False,
            "pin_memory_device": "",
            "in_order": True,
        }
        vars(self).update(later | state)

    @property
    def _auto_collation(self) -> bool:
        return self.batch_sampler is not None

    @property
    def _index_sampler(self) -> Any:
        return self.batch_sampler if self._auto_collation else self.sampler

    def __len__(self) -> int:
        """The number of batches. For an IterableDataset, as its own length promises them."""
        if not isinstance(self.dataset, IterableDataset):
            return length_of(self._index_sampler)
        return batch_count(length_of(self.dataset), self.batch_size or 1, self.drop_last)

    def _get_iterator(self) -> _BaseDataLoaderIter:
        if self.num_workers:
            self.check_worker_number_rationality()
            return _MultiProcessingDataLoaderIter(self)
        return _SingleProcessDataLoaderIter(self)

    def __iter__(self) -> _BaseDataLoaderIter:
        kept = self._iterator
        has_failed = isinstance(kept, _MultiProcessingDataLoaderIter) and not kept._pool.is_open
        if kept is not None and self.num_workers and not has_failed:
            kept._reset(self)
            return kept
        iterator = self._get_iterator()
        self._iterator = iterator if self.persistent_workers else None
        return iterator


class _BaseDataLoaderIter:
    """One epoch."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        # The loader says which, since fastai brings one whose dataset is no IterableDataset.
        is_iterable = loader._dataset_kind == _DatasetKind.Iterable
        self._dataset_fetcher = Fetcher(
            loader.dataset, loader.collate_fn, is_iterable, loader._auto_collation, loader.drop_last
        )
        self._dataset, self._num_workers = loader.dataset, loader.num_workers
        self._index_sampler = loader._index_sampler
        self._sampler_iter, self._num_yielded = iter(self._index_sampler), 0
        self._pin_memory = loader.pin_memory and tallow.cuda.is_available()
        # Drawn without workers too, so that their number changes no later random number.
        self._base_seed = draw_seed(loader.generator)

    def _reset(self, loader: DataLoader[Any], first_iter: bool = False) -> None:
        if not first_iter:
            self._sampler_iter, self._num_yielded = iter(self._index_sampler), 0

    def _next_index(self) -> Any:
        return next(self._sampler_iter)

    def _next_data(self) -> Any:
        raise NotImplementedError

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        try:
            batch = self._next_data()
            self._num_yielded += 1
            return pin_memory(batch) if self._pin_memory else batch
        except Exhausted:
            raise StopIteration from None
        except StopIteration as error:
            raise _stray(error) from error

    def next(self) -> Any:
        """The older spelling of next(iterator)."""
        return self.__next__()

    def __len__(self) -> int:
        return length_of(self._index_sampler)

    def __getstate__(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} cannot be pickled; pickle the DataLoader")


class _SingleProcessDataLoaderIter(_BaseDataLoaderIter):
    def __init__(self, loader: DataLoader[Any]) -> None:
        super().__init__(loader)
        try:
            self._dataset_fetcher.begin_epoch()
        except StopIteration as error:
            raise _stray(error) from error

    def _next_data(self) -> Any:
        try:
            key = self._next_index()
        except StopIteration:
            raise Exhausted from None
        return self._dataset_fetcher.fetch(key)


class _MultiProcessingDataLoaderIter(_BaseDataLoaderIter):
    def __init__(self, loader: DataLoader[Any]) -> None:
        from tallow.utils.data._utils.pool import Job, Pool

        super().__init__(loader)
        self._persistent_workers = loader.persistent_workers
        job = Job(self._dataset_fetcher, loader.num_workers, self._base_seed, loader.worker_init_fn)
        prefetch = loader.prefetch_factor or 2
        context = loader.multiprocessing_context
        self._pool = Pool(context, job, prefetch, loader.timeout, loader.in_order)
        self._reset(loader, first_iter=True)

    def _reset(self, loader: DataLoader[Any], first_iter: bool = False) -> None:
        super()._reset(loader, first_iter)
        self._pool.begin_epoch(self._sampler_iter)

    @property
    def _workers(self) -> list[Any]:
        return self._pool.processes

    def _shutdown_workers(self) -> None:
        self._pool.close()

    def _next_data(self) -> Any:
        try:
            return self._pool.next_batch()
        except Exhausted:
            if not self._persistent_workers:
                self._shutdown_workers()
            raise

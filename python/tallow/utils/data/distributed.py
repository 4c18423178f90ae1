"""Sharing a dataset out among ranks."""

import itertools
from collections.abc import Iterator, Sized

import tallow
from tallow import distributed
from tallow.utils.data.sampler import Sampler

__all__ = ["DistributedSampler"]


class DistributedSampler(Sampler[int]):
    """Every `num_replicas`-th index of one order that all ranks share, starting at `rank`.

    The ranks get equally many: the order repeats from its start, or with `drop_last` loses its end.
    It follows from `seed` and the epoch alone, so call `set_epoch` before each one.
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        replicas = distributed.get_world_size() if num_replicas is None else num_replicas
        rank = distributed.get_rank() if rank is None else rank
        if not 0 <= rank < replicas:
            raise ValueError(
                f"DistributedSampler: rank is {rank}, but must be 0 or more and below "
                f"num_replicas, which is {replicas}"
            )
        self.dataset, self.num_replicas, self.rank = dataset, replicas, rank
        self.shuffle, self.seed, self.drop_last, self.epoch = shuffle, seed, drop_last, 0
        self.num_samples = (len(dataset) + (0 if drop_last else replicas - 1)) // replicas
        self.total_size = self.num_samples * replicas

    def set_epoch(self, epoch: int) -> None:
        """Chooses the order of the next iteration."""
        self.epoch = epoch

    def __iter__(self) -> Iterator[int]:
        order = list(range(len(self.dataset)))
        if self.shuffle:
            generator = tallow.Generator().manual_seed(self.seed + self.epoch)
            order = tallow.randperm(len(order), generator=generator, device="cpu").tolist()
        endless = itertools.cycle(order)
        return iter(list(itertools.islice(endless, self.rank, self.total_size, self.num_replicas)))

    def __len__(self) -> int:
        return self.num_samples

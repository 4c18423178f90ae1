"""Datasets, the orders to visit them in, and the loader that turns them into batches."""

from typing import TYPE_CHECKING

from tallow import _lazy
from tallow.utils.data._utils.collate import default_collate, default_convert
from tallow.utils.data._utils.worker import get_worker_info
from tallow.utils.data.dataloader import DataLoader
from tallow.utils.data.dataset import (
    ChainDataset,
    ConcatDataset,
    Dataset,
    IterableDataset,
    StackDataset,
    Subset,
    TensorDataset,
    random_split,
)
from tallow.utils.data.sampler import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

__all__ = [
    "BatchSampler",
    "ChainDataset",
    "ConcatDataset",
    "DataLoader",
    "Dataset",
    "DistributedSampler",
    "IterableDataset",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "StackDataset",
    "Subset",
    "SubsetRandomSampler",
    "TensorDataset",
    "WeightedRandomSampler",
    "default_collate",
    "default_convert",
    "get_worker_info",
    "random_split",
]

if TYPE_CHECKING:
    from tallow.utils.data.distributed import DistributedSampler
else:
    __getattr__, __dir__ = _lazy.loader(__name__)

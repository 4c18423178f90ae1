"""Running one model on several devices."""

from typing import TYPE_CHECKING

from tallow import _lazy
from tallow.nn.parallel.data_parallel import DataParallel as DataParallel
from tallow.nn.parallel.data_parallel import data_parallel as data_parallel
from tallow.nn.parallel.parallel_apply import parallel_apply as parallel_apply
from tallow.nn.parallel.replicate import replicate as replicate
from tallow.nn.parallel.scatter_gather import gather as gather
from tallow.nn.parallel.scatter_gather import scatter as scatter

if TYPE_CHECKING:
    from tallow.nn.parallel.distributed import DistributedDataParallel as DistributedDataParallel
else:
    __getattr__, __dir__ = _lazy.loader(__name__)

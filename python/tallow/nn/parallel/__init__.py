"""Running one model on several devices."""

from tallow.nn.parallel.data_parallel import DataParallel as DataParallel
from tallow.nn.parallel.data_parallel import data_parallel as data_parallel
from tallow.nn.parallel.parallel_apply import parallel_apply as parallel_apply
from tallow.nn.parallel.replicate import replicate as replicate
from tallow.nn.parallel.scatter_gather import gather as gather
from tallow.nn.parallel.scatter_gather import scatter as scatter

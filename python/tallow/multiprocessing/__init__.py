"""Python's multiprocessing, with tensors that move to shared memory when they are sent."""

import multiprocessing
from multiprocessing import *

from tallow.multiprocessing import reductions as reductions
from tallow.multiprocessing.spawn import ProcessContext as ProcessContext
from tallow.multiprocessing.spawn import ProcessExitedException as ProcessExitedException
from tallow.multiprocessing.spawn import ProcessRaisedException as ProcessRaisedException
from tallow.multiprocessing.spawn import spawn as spawn
from tallow.multiprocessing.spawn import start_processes as start_processes

__all__ = [
    "ProcessContext",
    "ProcessExitedException",
    "ProcessRaisedException",
    "get_all_sharing_strategies",
    "get_sharing_strategy",
    "set_sharing_strategy",
    "spawn",
    "start_processes",
]
__all__ += multiprocessing.__all__

_strategy = "file_descriptor"


def get_all_sharing_strategies() -> set[str]:
    """The names that set_sharing_strategy() takes."""
    return {"file_descriptor", "file_system"}


def get_sharing_strategy() -> str:
    """The name last given to set_sharing_strategy()."""
    return _strategy


def set_sharing_strategy(new_strategy: str) -> None:
    """Both share memory by descriptor. Programs pick "file_system" so as not to run out of those,
    so it raises this process's limit on them as far as the system allows."""
    global _strategy
    if new_strategy not in get_all_sharing_strategies():
        known = " or ".join(sorted(get_all_sharing_strategies()))
        raise ValueError(f"set_sharing_strategy: got {new_strategy!r}, but takes {known}")
    if new_strategy == "file_system":
        import resource

        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    _strategy = new_strategy

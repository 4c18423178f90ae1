"""The machine's accelerator, whichever it is. tallow knows one kind: NVIDIA's GPUs."""

from tallow import _types, cuda
from tallow.cuda import current_stream as current_stream
from tallow.cuda import device_count as device_count
from tallow.cuda import empty_cache as empty_cache
from tallow.cuda import is_available as is_available
from tallow.cuda import max_memory_allocated as max_memory_allocated
from tallow.cuda import max_memory_reserved as max_memory_reserved
from tallow.cuda import memory_allocated as memory_allocated
from tallow.cuda import memory_reserved as memory_reserved
from tallow.cuda import reset_peak_memory_stats as reset_peak_memory_stats
from tallow.cuda import synchronize as synchronize

device_index = cuda.device
current_device_index = current_device_idx = cuda.current_device
set_device_index = set_device_idx = cuda.set_device


def current_accelerator(check_available: bool = False) -> _types.device | None:
    """The kind of device that this build drives, or with `check_available` that it can use now."""
    is_there = is_available() or (not check_available and cuda._devices.is_built())
    return _types.device("cuda") if is_there else None

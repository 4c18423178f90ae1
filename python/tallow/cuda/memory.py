"""How much of a GPU's memory tallow holds, in bytes. With no GPU, it holds none."""

from tallow import _C, _types, cpu
from tallow.cuda._devices import (
    Device,
    device_count,
    host_memory,
    is_available,
    resolve,
)


def _figure(device: Device, name: str) -> int:
    if _types.cuda_is_cpu:
        return cpu.max_memory_allocated() if name.startswith("peak") else cpu.memory_allocated()
    return _C._device_figure(resolve(device), name) if is_available() else 0


def memory_allocated(device: Device = None) -> int:
    """What tensors take now."""
    return _figure(device, "allocated")


def max_memory_allocated(device: Device = None) -> int:
    """The most that tensors and workspaces have taken since the peaks were reset."""
    return _figure(device, "peak_allocated")


def memory_reserved(device: Device = None) -> int:
    """What tallow has from the driver now, in use or kept for reuse."""
    return _figure(device, "reserved")


def max_memory_reserved(device: Device = None) -> int:
    """The most that tallow has had from the driver since the peaks were reset."""
    return _figure(device, "peak_reserved")


def reset_peak_memory_stats(device: Device = None) -> None:
    """Starts both peaks again from the present figures."""
    if not _types.cuda_is_cpu:
        _C._reset_device_peaks(resolve(device))


reset_max_memory_allocated = reset_peak_memory_stats


def mem_get_info(device: Device = None) -> tuple[int, int]:
    """The free and the total memory of a GPU, as its driver counts them for all processes."""
    gpu = resolve(device)
    if _types.cuda_is_cpu:
        return host_memory("SC_AVPHYS_PAGES"), host_memory("SC_PHYS_PAGES")
    return _C._device_figure(gpu, "free"), _C._device_figure(gpu, "total")


def empty_cache() -> None:
    """Returns the freed memory that tallow keeps for reuse, on every GPU, to the driver."""
    if _types.cuda_is_cpu:
        cpu.empty_cache()
        return
    for index in range(device_count()):
        _C._empty_device_cache(resolve(index))

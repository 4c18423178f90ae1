"""Which GPUs there are, and which of them "cuda" stands for."""

import os
from typing import NamedTuple

from tallow import _C, _types
from tallow._C import Tensor

Device = _types.device | str | int | None


def is_built() -> bool:
    """Whether the CUDA module loads, with or without a GPU."""
    return bool(_C._module_fact("cuda", "cuda"))


def resolve(given: Device) -> _types.device:
    """The GPU that an argument names, with its index. Raises the reason if it cannot be used."""
    named = _types.device("cuda" if given is None else given)
    if named.type != "cuda" and not (_types.cuda_is_cpu and named.type == "cpu"):
        raise ValueError(f"expected a cuda device, but got {named}")
    return _C._device_named(_types.device_name(named))


def device_count() -> int:
    """How many GPUs can be used."""
    return 0 if _types.cuda_is_cpu else _C._device_count("cuda")


def is_available() -> bool:
    """Whether a GPU can be used. If not, `init()` raises the reason."""
    return device_count() > 0


def init() -> None:
    """Readies the current GPU, as its first use would."""
    synchronize()


def is_initialized() -> bool:
    """Whether this process has put work on a GPU."""
    return is_available() and _C._module_fact("cuda", "started") == "yes"


def current_device() -> int:
    """The index of the GPU that "cuda" stands for on this thread."""
    return resolve(None).index or 0


def set_device(device: Device) -> None:
    """Makes "cuda" stand for `device` on this thread. A negative index changes nothing."""
    if not (isinstance(device, int) and device < 0):
        _C._set_device(resolve(device))


def synchronize(device: Device = None) -> None:
    """Waits for the GPU's work, and raises any fault that it met, such as a bad index."""
    _C._synchronize(resolve(device))


class device:
    """Makes a GPU the current one for the length of a `with` block. None or -1 changes nothing."""

    def __init__(self, device: Device) -> None:
        keeps = device is None or (isinstance(device, int) and device < 0)
        self._inner = None if keeps else resolve(device)
        self._outer: list[_types.device] = []

    def __enter__(self) -> None:
        if self._inner is not None:
            self._outer.append(resolve(None))
            _C._set_device(self._inner)

    def __exit__(self, *exception: object) -> None:
        if self._inner is not None:
            _C._set_device(self._outer.pop())


class device_of(device):
    """Makes the GPU of a tensor the current one, if it is on one."""

    def __init__(self, obj: Tensor) -> None:
        super().__init__(obj.device if obj.device.type == "cuda" else None)


class DeviceProperties(NamedTuple):
    """What a GPU is. Its memory is in bytes."""

    name: str
    major: int
    minor: int
    total_memory: int
    multi_processor_count: int


def get_device_properties(device: Device = None) -> DeviceProperties:
    """The name, compute capability and size of a GPU."""
    gpu = resolve(device)
    if _types.cuda_is_cpu:
        return DeviceProperties("CPU", 0, 0, host_memory("SC_PHYS_PAGES"), 0)
    names = "major", "minor", "total", "multiprocessors"
    return DeviceProperties(_C._device_model(gpu), *(_C._device_figure(gpu, n) for n in names))


def host_memory(pages: str) -> int:
    return os.sysconf(pages) * os.sysconf("SC_PAGE_SIZE")


def get_device_name(device: Device = None) -> str:
    """The maker's name for a GPU."""
    return get_device_properties(device).name


def get_device_capability(device: Device = None) -> tuple[int, int]:
    """The major and minor number of a GPU's compute capability."""
    properties = get_device_properties(device)
    return properties.major, properties.minor


def get_arch_list() -> list[str]:
    """What the kernels were compiled for, as in ["sm_90", "compute_90"]."""
    listed = _C._module_fact("cuda", "architectures").split()
    return [f"compute_{a[:-4]}" if a.endswith("-ptx") else f"sm_{a}" for a in listed]


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """bfloat16 is stored on any GPU and computed through float32, which counts as emulation."""
    return including_emulation and is_available()

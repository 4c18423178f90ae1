"""What new tensors are, and how operators run, unless they are told otherwise."""

import importlib
import threading
from types import ModuleType
from typing import Any

from tallow import _C, _creation, _types
from tallow._C._functions import empty, set_default_dtype

_loose_precision = "high"  # the name under which TF32 was last allowed
_only_warns = False


class _DefaultDevices(threading.local):
    """What set_default_device() chose, then the device of each open `with` block."""

    def __init__(self) -> None:
        self.names = ["cpu"]

    def replace(self, names: list[str]) -> None:
        _C._set_default_device(None if names[-1] == "cpu" else names[-1])
        self.names = names


_devices = _DefaultDevices()


def enter_device(device: _types.device) -> None:
    _devices.replace([*_devices.names, _types.device_name(device)])


def leave_device() -> None:
    _devices.replace(_devices.names[:-1] or _devices.names)


def get_default_device() -> _types.device:
    """Where this thread makes a tensor that is given no device, and is not made from another."""
    return _C._device_named(_devices.names[-1])


def set_default_device(device: _types.device | str | int | None) -> None:
    """Sets that for this thread; None is the CPU. An open `with device(...)` block comes first."""
    name = "cpu" if device is None else _types.device_name(device)
    _C._device_named(name)  # fails if there is none
    _devices.replace([name, *_devices.names[1:]])


def get_device_module(device: _types.device | str | None = None) -> ModuleType:
    """`cpu` or `cuda`, for that kind of device; by default `cuda` if there is a GPU."""
    if device is None:
        device = "cuda" if _C._device_count("cuda") else "cpu"
    kind = _types.device(device).type
    if kind not in ("cpu", "cuda", "mps"):
        raise RuntimeError(f"get_device_module: there is no module for the device {kind!r}")
    return importlib.import_module(f"tallow.{kind}")


def set_default_tensor_type(t: Any) -> None:
    """Sets the default dtype and device from a type such as FloatTensor, or from its name."""
    model = empty(0, device="cpu").type(t)
    set_default_dtype(model.dtype)
    set_default_device(model.device.type)
    _creation.legacy_device = None if model.is_cpu else model.device.type


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Whether results must have the same bits for any number of threads, and on a GPU every run.

    Every operator can comply, so `warn_only` has nothing to warn of.
    """
    global _only_warns
    _C._set_deterministic(mode)
    _only_warns = warn_only


def is_deterministic_algorithms_warn_only_enabled() -> bool:
    """The `warn_only` that use_deterministic_algorithms() was last given."""
    return _only_warns


def set_float32_matmul_precision(precision: str) -> None:
    """Allows TF32 on a GPU for "high" and "medium", and forbids it for "highest"."""
    global _loose_precision
    if precision not in ("highest", "high", "medium"):
        raise ValueError(
            f"set_float32_matmul_precision: got {precision!r}, but takes 'highest', 'high' or "
            "'medium'"
        )
    _loose_precision = "medium" if precision == "medium" else "high"
    _C._set_cuda_switch("matmul_tf32", precision != "highest")


def get_float32_matmul_precision() -> str:
    """One of "highest", "high" and "medium"."""
    return _loose_precision if _C._cuda_switch("matmul_tf32") else "highest"

"""Exchanging tensors with other libraries through DLPack, without copying."""

from __future__ import annotations

import enum
from typing import Any

import tallow
from tallow import _C, Tensor
from tallow._errors import refuse

__all__ = ["DLDeviceType", "from_dlpack", "to_dlpack"]

_VERSION = (1, 0)
_DEFAULT_STREAM, _UNORDERED = 1, -1


class DLDeviceType(enum.IntEnum):
    """DLPack's codes for the memory that tallow can use."""

    kDLCPU = 1
    kDLCUDA = 2
    kDLCUDAHost = 3


def device_code(device: tallow.device) -> tuple[int, int]:
    if device.type == "cpu":
        return DLDeviceType.kDLCPU, 0
    if device.type == "cuda":
        return DLDeviceType.kDLCUDA, device.index or 0
    raise BufferError(f"DLPack has no code for the device {device}")


def _device_with_code(kind: int, index: int) -> str:
    if kind not in (DLDeviceType.kDLCPU, DLDeviceType.kDLCUDA):
        raise BufferError(f"__dlpack__: tallow has no device for DLPack's type {int(kind)}")
    return "cpu" if kind == DLDeviceType.kDLCPU else f"cuda:{index}"


def export(
    tensor: Tensor,
    stream: int | None,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> Any:
    """The body of Tensor.__dlpack__()."""
    if tensor.requires_grad:
        raise BufferError("__dlpack__: the tensor requires grad; use tensor.detach()")
    lent = tensor
    if dl_device is not None and tuple(dl_device) != device_code(tensor.device):
        target = _device_with_code(*dl_device)
        if copy is False:
            raise BufferError(
                f"__dlpack__: {tensor.device} to {target} needs a copy, but copy=False"
            )
        lent = tensor.to(target)
    elif copy:
        lent = tensor.clone()

    is_versioned = max_version is not None and max_version[0] >= _VERSION[0]
    if device_code(lent.device)[0] == DLDeviceType.kDLCUDA:
        # tallow's stream keeps order with the default one by itself.
        if stream is not None and stream not in (_DEFAULT_STREAM, _UNORDERED):
            _C._make_stream_wait(lent.device, stream)
    elif stream not in (None, _UNORDERED):
        raise BufferError(f"__dlpack__: the CPU has no streams, but got stream={stream!r}")
    try:
        return _C._to_dlpack(lent, is_versioned, lent is not tensor)
    except ValueError as error:
        raise BufferError(str(error)) from None


def to_dlpack(tensor: Tensor) -> Any:
    """A capsule in the form from before DLPack 1.0, which can be consumed once."""
    if not isinstance(tensor, Tensor):
        refuse("to_dlpack: `tensor`", "a Tensor", tensor)
    return export(tensor.detach(), None, None, None, None)


def _capsule_from(producer: Any) -> Any:
    is_cuda = producer.__dlpack_device__()[0] == DLDeviceType.kDLCUDA
    ordering = {"stream": _DEFAULT_STREAM} if is_cuda else {}
    try:
        return producer.__dlpack__(max_version=_VERSION, **ordering)
    except TypeError:  # a producer from before DLPack 1.0
        return producer.__dlpack__(**ordering)


def from_dlpack(
    ext_tensor: Any, *, device: tallow.device | str | None = None, copy: bool | None = None
) -> Tensor:
    """A tensor on the memory of a capsule, or of any object with __dlpack__.

    Any strides are taken, and read-only memory stays so. The values are copied if `copy` is true,
    or if they are not on `device`, which `copy=False` forbids.
    """
    capsule = _capsule_from(ext_tensor) if hasattr(ext_tensor, "__dlpack__") else ext_tensor
    shared = _C._from_dlpack(capsule)
    result = shared.to(device or shared.device, copy=bool(copy))
    if copy is False and result is not shared:
        raise ValueError(f"from_dlpack: {shared.device} to {device} needs a copy, but copy=False")
    return result

"""Members of Tensor that concern its memory: where it is, and how it is used."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tallow import _C, _creation, _types
from tallow._C import Tensor
from tallow._C._functions import empty_strided
from tallow._errors import refuse
from tallow._overrides import attribute, method


def _row_major_strides(size: Sequence[int]) -> list[int]:
    strides = [1] * len(size)
    for dim in reversed(range(len(size) - 1)):
        strides[dim] = strides[dim + 1] * max(size[dim + 1], 1)
    return strides


@method
def set_(
    self: Tensor,
    source: Any = None,
    storage_offset: int = 0,
    size: Sequence[int] | None = None,
    stride: Sequence[int] | None = None,
) -> Tensor:
    """Puts this tensor on the memory of `source`, a tensor or a storage; given none, empties it.

    With `size`, it shows the elements that `stride` reaches from `storage_offset` into `source`.
    """
    if source is None:
        source = self.new_empty(0)
    elif not isinstance(source, Tensor):
        if not hasattr(source, "_as_tensor"):
            refuse("set_: `source`", "a Tensor or a storage", source)
        source = _creation.on_storage(source, self.dtype)
    if size is not None:
        strides = stride or _row_major_strides(size)
        source = source.as_strided(size, strides, source.storage_offset() + storage_offset)
    elif storage_offset or stride:
        raise TypeError("set_: `storage_offset` and `stride` need `size` as well")
    return _C._set_(self, source)


@method
def is_set_to(self: Tensor, tensor: Tensor) -> bool:
    """Whether the two show the same memory in the same way."""
    if not isinstance(tensor, Tensor):
        refuse("is_set_to: `tensor`", "a Tensor", tensor)
    ours, theirs = ((t.device, _C._address_to_read(t), t.shape, t.stride()) for t in (self, tensor))
    return ours == theirs


@method
def new_empty_strided(
    self: Tensor, size: Sequence[int], stride: Sequence[int], **options: Any
) -> Tensor:
    """empty_strided(), by default with this tensor's dtype and device."""
    given = {name: value for name, value in options.items() if value is not None}
    return empty_strided(size, stride, **{"dtype": self.dtype, "device": self.device, **given})


@method
def pin_memory(self: Tensor, device: Any = None) -> Tensor:
    """The tensor in memory that a GPU can copy from without waiting; itself if it is already."""
    return self if _types.cuda_is_cpu else _C._pin_memory(self)


@method
def record_stream(self: Tensor, stream: Any) -> None:
    """Nothing to do: a GPU has one stream, so memory is reused in order."""


@method
def get_device(self: Tensor) -> int:
    """The index of the GPU, or else -1."""
    return -1 if self.is_cpu or self.is_meta else self.device.index or 0


@method
def is_signed(self: Tensor) -> bool:
    """Whether the dtype holds negative numbers."""
    return self.dtype.is_signed


@attribute
def itemsize(self: Tensor) -> int:
    """The bytes in one element."""
    return self.dtype.itemsize

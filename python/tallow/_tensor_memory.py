"""Members of Tensor that concern where its memory is."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tallow import _C
from tallow._C import Tensor
from tallow._errors import refuse
from tallow._overrides import method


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
        source = source._as_tensor(getattr(source, "dtype", self.dtype))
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
    ours, theirs = ((t.device, t.data_ptr(), t.shape, t.stride()) for t in (self, tensor))
    return ours == theirs

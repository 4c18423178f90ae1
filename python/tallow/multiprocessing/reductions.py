"""Teaches multiprocessing's pickler to send a tensor's memory in place of its values."""

from __future__ import annotations

import os
import weakref
from multiprocessing.context import get_spawning_popen
from multiprocessing.reduction import DupFd, ForkingPickler
from typing import Any

from tallow import _C, Tensor, _shared_memory, _types, _utils
from tallow._shared_memory import Segment
from tallow.nn.parameter import Parameter

__all__ = ["reduce_tensor"]

# By device and inode. Views that arrive apart thereby come to share one mapping.
_known: weakref.WeakValueDictionary[tuple[int, int], Segment] = weakref.WeakValueDictionary()


def _identity(descriptor: int) -> tuple[int, int]:
    status = os.fstat(descriptor)
    return status.st_dev, status.st_ino


def _rebuild_segment(handle: Any, nbytes: int) -> Segment:
    descriptor = handle.detach()
    segment = _known.get(_identity(descriptor))
    if segment is None or len(segment.memory) != nbytes:
        segment = _known[_identity(descriptor)] = Segment(descriptor, nbytes)
    else:
        os.close(descriptor)
    return segment


def _reduce_segment(segment: Segment) -> tuple[Any, ...]:
    _known[_identity(segment.descriptor)] = segment
    return _rebuild_segment, (DupFd(segment.descriptor), len(segment.memory))


def _rebuild_tensor(
    segment: Segment, dtype: _types.dtype, layout: tuple[Any, ...], requires_grad: bool
) -> Tensor:
    return _C._from_storage(segment.lend(), dtype, *layout).requires_grad_(requires_grad)


def reduce_tensor(tensor: Tensor) -> Any:
    """Shares a CPU tensor. One that is empty, read-only or on another device goes as a copy."""
    if tensor.requires_grad and not tensor.is_leaf:
        raise RuntimeError(
            "a tensor's history cannot follow it to another process; send tensor.detach()"
        )
    if not tensor.is_cpu or not tensor.numel() or _C._memory_to_read(tensor).readonly:
        return tensor.__reduce_ex__(4)
    layout = (tuple(tensor.shape), tensor.stride(), tensor.storage_offset())
    # A queue pickles on a thread of its own, while a kernel may be reading the tensor. Sharing
    # through a second tensor keeps the old memory valid.
    moved = tensor if get_spawning_popen() else tensor.detach()
    arguments = (_shared_memory.share(moved), tensor.dtype, layout, tensor.requires_grad)
    return _utils.reduce_around(tensor, _rebuild_tensor, arguments)


ForkingPickler.register(Segment, _reduce_segment)
ForkingPickler.register(Tensor, reduce_tensor)
ForkingPickler.register(Parameter, reduce_tensor)

"""Memory that several processes map.

It lies in files without a name, which pass between processes as descriptors. So the system frees
it when the last user is gone, however that one ends, and the size of /dev/shm does not matter.
"""

from __future__ import annotations

import ctypes
import os
import weakref

from tallow import _C, Tensor

# conda's builds of Python have no os.memfd_create.
_memfd_create = ctypes.CDLL(None, use_errno=True).memfd_create
_CLOSE_ON_EXEC = 1

_by_address: weakref.WeakValueDictionary[int, Segment] = weakref.WeakValueDictionary()


def new_file(nbytes: int) -> int:
    """The descriptor of a file of zeros in memory."""
    descriptor: int = _memfd_create(b"tallow", _CLOSE_ON_EXEC)
    if descriptor < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"cannot make shared memory: {os.strerror(code)}")
    try:
        os.ftruncate(descriptor, nbytes)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


class Segment:
    """A mapped file, kept open so that it can be passed on. Takes `descriptor` over."""

    def __init__(self, descriptor: int, nbytes: int) -> None:
        self.descriptor = descriptor
        weakref.finalize(self, os.close, descriptor).atexit = False
        self.memory = _C._map_file(descriptor, nbytes, True)
        _by_address[self.memory.data_ptr()] = self

    def lend(self) -> Tensor:
        """Its bytes, on a storage that keeps the segment alive."""
        return _C._from_buffer(_C._memory_of(self.memory), None, self)


def segment_of(tensor: Tensor) -> Segment | None:
    """The segment that is the tensor's storage, if it is one."""
    memory = _C._storage_bytes(tensor)
    segment = _by_address.get(_C._address_to_read(memory)) if memory.is_cpu else None
    return segment if segment and len(segment.memory) == len(memory) else None


def share(tensor: Tensor) -> Segment:
    """Moves the storage of a CPU tensor to a segment, unless it is in one."""
    segment = segment_of(tensor)
    if segment is None:
        nbytes = len(_C._storage_bytes(tensor))
        segment = Segment(new_file(nbytes), nbytes)
        _C._move_storage(tensor, segment.memory.data_ptr(), segment)
    return segment

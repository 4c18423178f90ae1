"""Carries batches from a worker to the main process.

Whatever is large travels in blocks of shared memory. Both sides map a block once, and it goes
back to the worker when the last tensor on it is gone, because a fresh page costs more than filling
it. The main process never copies from a block and keeps no descriptor for one.
"""

from __future__ import annotations

import errno
import io
import itertools
import math
import os
import pickle
import socket
import weakref
from collections import deque
from typing import Any, NamedTuple

import tallow
from tallow import _C, Tensor, _shared_memory, _utils
from tallow._C import _memory_of

_MIN_SHARED = 16 * 1024
_MAX_MESSAGE = 4 * _MIN_SHARED
_MAX_IDLE_BLOCKS = 16
_ALIGNMENT = 64

_fork_count = 0


def _count_fork() -> None:
    global _fork_count
    _fork_count += 1


os.register_at_fork(before=_count_fork)


class _Span(NamedTuple):
    block: int
    start: int
    stop: int


def _rebuild(
    data: Any, dtype: tallow.dtype, shape: Any, strides: Any, device: str, requires_grad: bool
) -> Tensor:
    memory = _C._from_buffer(data)
    is_shared = isinstance(data, memoryview)
    values = _C._from_storage(memory if is_shared else memory.clone(), dtype, shape, strides, 0)
    return values.to(device).requires_grad_(requires_grad)


class _Pickler(pickle.Pickler):
    """Sends a tensor's own elements as a buffer, and not the storage around them."""

    def reducer_override(self, value: Any) -> Any:
        if not _utils.pickles_plainly(value):
            return NotImplemented
        plain = Tensor._make_subclass(Tensor, value).cpu()
        if not plain.is_contiguous() or _memory_of(plain).readonly:
            plain = plain.clone()
        size = plain.element_size()
        start = plain.storage_offset() * size
        data = pickle.PickleBuffer(_memory_of(_C._storage_bytes(plain))[start:][: plain.nbytes])
        layout = (plain.dtype, tuple(plain.shape), plain.stride())
        arguments = (data, *layout, str(value.device), value.requires_grad)
        return _utils.reduce_around(value, _rebuild, arguments)


class _Claim:
    """Lives as long as a worker's tensors on a block."""


class _Block:
    def __init__(self, number: int, memory: Tensor) -> None:
        self.number = number
        self.memory = memory
        self.claim: weakref.ref[_Claim] = weakref.ref(_Claim())

    def is_idle(self) -> bool:
        return self.claim() is None


class Outbox:
    """A worker's end."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._numbers = itertools.count()
        self._home: dict[int, _Block] = {}  # by address; the longest unused come first
        self._away: dict[int, _Block] = {}  # by number

    @staticmethod
    def is_worth_sharing(nbytes: int) -> bool:
        return nbytes >= _MIN_SHARED

    def _post(self, *message: Any) -> None:
        self._channel.send(pickle.dumps(message))

    def _new_block(self, capacity: int) -> _Block:
        descriptor = _shared_memory.new_file(capacity)
        try:
            block = _Block(next(self._numbers), _C._map_file(descriptor, capacity, True))
            message = pickle.dumps(("map", block.number, capacity))
            socket.send_fds(self._channel, [message], [descriptor])
        finally:
            os.close(descriptor)
        self._home[block.memory.data_ptr()] = block
        return block

    def _take(self, nbytes: int) -> Tensor:
        # Sizes are rounded up so that blocks fit again; pages that are never touched cost nothing.
        capacity = 1 << (nbytes - 1).bit_length()
        idle = (each for each in reversed(self._home.values()) if each.is_idle())
        fitting = next((each for each in idle if len(each.memory) == capacity), None)
        block, claim = fitting or self._new_block(capacity), _Claim()
        block.claim = weakref.ref(claim)
        return _C._from_buffer(_memory_of(block.memory)[:nbytes], None, claim)

    def empty(self, shape: tuple[int, ...], dtype: tallow.dtype) -> Tensor:
        """An uninitialised tensor that send() need not copy."""
        count = math.prod(shape)
        memory = self._take(count * dtype.itemsize)
        return _C._from_storage(memory, dtype, (count,), (1,), 0).view(shape).detach()

    def _hand_over(self, memory: memoryview) -> _Span | None:
        """Where `memory` is, if it starts a block that the main process does not have."""
        block = self._home.pop(_C._from_buffer(memory).data_ptr(), None)
        if block is None:
            return None
        self._away[block.number] = block
        return _Span(block.number, 0, len(memory))

    def _pack(self, pieces: list[memoryview]) -> list[_Span]:
        """Copies pieces to one block."""
        if not pieces:
            return []
        padded = (-(-len(piece) // _ALIGNMENT) * _ALIGNMENT for piece in pieces)
        *starts, total = itertools.accumulate(padded, initial=0)
        parcel = _memory_of(self._take(total))
        for start, piece in zip(starts, pieces, strict=True):
            parcel[start : start + len(piece)] = piece
        whole = self._hand_over(parcel)
        assert whole is not None
        return [
            _Span(whole.block, start, start + len(piece))
            for start, piece in zip(starts, pieces, strict=True)
        ]

    def send(self, value: object) -> None:
        """Sends nothing if `value` cannot be pickled."""
        large: list[memoryview] = []

        def stays_inline(buffer: pickle.PickleBuffer) -> bool:
            if not self.is_worth_sharing(len(buffer.raw())):
                return True
            large.append(buffer.raw())
            return False

        stream = io.BytesIO()
        _Pickler(stream, protocol=5, buffer_callback=stays_inline).dump(value)
        placed = [self._hand_over(memory) for memory in large]
        packed = iter(self._pack([m for m, span in zip(large, placed, strict=True) if not span]))
        body = pickle.dumps((stream.getvalue(), [span or next(packed) for span in placed]))
        # Short messages let a worker run ahead without filling the socket.
        self._post("value", self._pack([memoryview(body)])[0] if len(body) > _MIN_SHARED else body)

    def take_back(self, returned: list[tuple[int, bool]]) -> None:
        """Takes what Inbox.returns() gave."""
        unwanted = []
        for number, is_reusable in returned:
            block = self._away.pop(number)
            if is_reusable:
                self._home[block.memory.data_ptr()] = block
            else:
                unwanted.append(number)
        idle = [address for address, block in self._home.items() if block.is_idle()]
        unwanted += [self._home.pop(address).number for address in idle[:-_MAX_IDLE_BLOCKS]]
        for start in range(0, len(unwanted), 1024):
            self._post("unmap", unwanted[start : start + 1024])


class _Lease:
    """Lives as long as the main process's tensors on a block."""

    def __init__(self, number: int, returned: deque[tuple[int, bool]]) -> None:
        self._number = number
        self._returned = returned
        self._fork_count = _fork_count

    def __del__(self) -> None:
        # A process that was forked meanwhile may still be reading the block.
        self._returned.append((self._number, self._fork_count == _fork_count))


class Inbox:
    """The main process's end."""

    def __init__(self, channel: socket.socket) -> None:
        self.channel = channel
        self._blocks: dict[int, Tensor] = {}
        self._returned: deque[tuple[int, bool]] = deque()

    def close(self) -> None:
        self.channel.close()
        self._blocks.clear()

    def returns(self) -> list[tuple[int, bool]]:
        """The blocks that have fallen out of use, and whether each may be filled again."""
        return [self._returned.popleft() for _ in range(len(self._returned))]

    def _open(self, spans: list[_Span]) -> list[memoryview]:
        leases = {number: _Lease(number, self._returned) for number in {s.block for s in spans}}
        return [
            _memory_of(
                _C._from_buffer(_memory_of(self._blocks[block])[start:stop], None, leases[block])
            )
            for block, start, stop in spans
        ]

    def _map(self, number: int, capacity: int, descriptors: list[int]) -> None:
        if not descriptors:
            raise OSError(errno.EMFILE, "too many open files to receive a batch from a worker")
        try:
            self._blocks[number] = _C._map_file(descriptors[0], capacity, True)
        finally:
            os.close(descriptors[0])

    def receive(self) -> tuple[bytes, list[memoryview]] | None:
        """Handles one message. If that brought a value, gives its pickle and its buffers."""
        message, descriptors, _, _ = socket.recv_fds(self.channel, _MAX_MESSAGE, 1)
        if not message:
            raise EOFError
        match pickle.loads(message):
            case "map", number, capacity:
                self._map(number, capacity, descriptors)
            case "unmap", numbers:
                for number in numbers:
                    del self._blocks[number]
            case "value", body:
                pickled, spans = pickle.loads(
                    body if isinstance(body, bytes) else self._open([body])[0]
                )
                return pickled, self._open(spans)
        return None

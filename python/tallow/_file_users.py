"""Who else has a file open or mapped, which decides how it may be written.

src/io/file_users.c does the same for C programs, and the two must agree on the flag and the lock.
"""

from __future__ import annotations

import fcntl
import os
import struct
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tallow import _C, Tensor

# tallow locks one byte, far beyond any data, and so can tell its locks from a program's own.
_LOCKED_BYTE = 1 << 62
_LOCK = struct.Struct("hhqqi4x")
_SECONDS_BETWEEN_TRIES = 0.005


def mark_as_own(descriptor: int) -> None:
    """For tallow's readers and drafts, which are best served by a rename.

    O_NONBLOCK means nothing for a regular file, and /proc shows it to other processes too.
    """
    os.set_blocking(descriptor, False)


def _lock_command(descriptor: int, command: int, kind: int) -> tuple[int, ...]:
    request = _LOCK.pack(kind, os.SEEK_SET, _LOCKED_BYTE, 1, 0)
    return _LOCK.unpack(fcntl.fcntl(descriptor, command, request))


def _wait_for_lock(descriptor: int, kind: int) -> None:
    while True:
        try:
            _lock_command(descriptor, fcntl.F_OFD_SETLK, kind)
            return
        except BlockingIOError:
            held, _, start, *_ = _lock_command(descriptor, fcntl.F_OFD_GETLK, kind)
            if held != fcntl.F_UNLCK and start != _LOCKED_BYTE:
                return  # the caller itself may hold that one
            time.sleep(_SECONDS_BETWEEN_TRIES)


@contextmanager
def taking_turns(descriptor: int, writes: bool) -> Iterator[None]:
    """Keeps a save in place apart from tallow's other saves and loads, where there are locks."""
    with suppress(OSError):
        _wait_for_lock(descriptor, fcntl.F_WRLCK if writes else fcntl.F_RDLCK)
    try:
        yield
    finally:
        # Closing is not enough: a mapping or a forked child would keep the lock.
        with suppress(OSError):
            _lock_command(descriptor, fcntl.F_OFD_SETLK, fcntl.F_UNLCK)


def _entries(folder: str) -> list[str]:
    """Of a folder in /proc, which may be gone, or another user's."""
    try:
        return [name for name in os.listdir(folder) if name.isdecimal()]
    except OSError:
        return []


def _flags_of(process: str, descriptor: str) -> int:
    with open(f"/proc/{process}/fdinfo/{descriptor}") as info:
        return int(info.read().partition("flags:")[2].split()[0], 8)


def is_held_open(real_path: str) -> bool:
    """Whether this process has it open, or another has it open for writing.

    Another process that only reads is taken to be loading it, and to want the old contents whole.
    """
    for process in ("self", *_entries("/proc")):
        for descriptor in _entries(f"/proc/{process}/fd"):
            try:
                if os.readlink(f"/proc/{process}/fd/{descriptor}") != real_path:
                    continue
                flags = _flags_of(process, descriptor)
            except (OSError, IndexError):  # closed meanwhile
                continue
            if not flags & os.O_NONBLOCK and (process == "self" or flags & os.O_ACCMODE):
                return True
    return False


def is_mapped(status: os.stat_result) -> bool:
    """Whether any process has it mapped, and so would see its values change, or crash."""
    inode = b" %d " % status.st_ino
    for process in _entries("/proc"):
        with suppress(OSError), open(f"/proc/{process}/maps", "rb") as maps:
            # By its path, since on some file systems the device shown here is not stat()'s.
            paths = [line.split(maxsplit=5)[-1][:-1] for line in maps if inode in line]
            if any(os.path.samestat(os.stat(path), status) for path in paths):
                return True
    return False


class PrivateMapping:
    """A file's contents, read when first used. Writes stay in memory."""

    _all: weakref.WeakValueDictionary[int, PrivateMapping] = weakref.WeakValueDictionary()

    def __init__(self, descriptor: int, nbytes: int) -> None:
        self._status: os.stat_result | None = os.fstat(descriptor)
        self._memory = _C._map_file(descriptor, nbytes, False)
        self._all[id(self)] = self

    def lend(self, start: int = 0, stop: int | None = None) -> Tensor:
        """Some of its bytes, on a storage of their own that keeps the mapping alive."""
        return _C._from_buffer(_C._memory_of(self._memory)[start:stop], None, self)

    @classmethod
    def detach_all(cls, status: os.stat_result) -> None:
        """Reads the mappings of a file into memory, so that they outlast a change to it."""
        for mapping in [reference() for reference in cls._all.valuerefs()]:
            if mapping and mapping._status and os.path.samestat(mapping._status, status):
                _C._detach_mapping(mapping._memory, status.st_size)
                mapping._status = None

"""Writing a file whole or not at all. src/io/replace.c does the same for C programs.

The new contents go to a draft, which is renamed over the file. Where that would part the file from
its other names, its open descriptors or its owner, the finished draft is copied into it instead.
"""

import errno
import os
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import BinaryIO

from tallow import _file_users
from tallow._files import FileName

_OWN_FILES = "/proc/self/fd"
_TRIES_FOR_A_READER = 100

# The folder will not have it, or the file is a mount point. The file may still be writable.
_REFUSALS = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY, errno.EXDEV, errno.ENOENT)


def _nameless_file(folder: FileName) -> int | None:
    """A file that is gone when its process is, unless it has been given a name by then."""
    with suppress(OSError):  # many file systems have none
        if os.path.isdir(_OWN_FILES):
            return os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666)
    return None


def _status_of(path: FileName) -> os.stat_result | None:
    try:
        return os.stat(path)
    except FileNotFoundError:
        return None


def _take_identity(draft: int, target: str, old: os.stat_result) -> bool:
    """Gives the draft the file's owner and permissions. Returns whether it has that owner."""
    with suppress(OSError):
        os.fchown(draft, old.st_uid, old.st_gid)
    with suppress(OSError):  # access control lists are among these
        for name in os.listxattr(target):
            with suppress(OSError):
                os.setxattr(draft, name, os.getxattr(target, name))
    with suppress(OSError):  # some file systems have no permissions
        os.fchmod(draft, stat.S_IMODE(old.st_mode))
    new = os.fstat(draft)
    return (new.st_uid, new.st_gid) == (old.st_uid, old.st_gid)


def _copy(draft: int, file: int, size: int) -> None:
    done = 0
    while done < size:
        done += os.pwrite(file, os.pread(draft, 1 << 22, done), done)
    os.ftruncate(file, size)
    os.fsync(file)


def _overwrite(filename: FileName, draft: int) -> None:
    file = os.open(filename, os.O_WRONLY)
    try:
        with _file_users.taking_turns(file, writes=True):
            old, size = os.fstat(file), os.fstat(draft).st_size
            _file_users.PrivateMapping.detach_all(old)
            try:  # a full disk must show before the first old byte is lost
                if size > old.st_size:
                    os.posix_fallocate(file, old.st_size, size - old.st_size)
            except BaseException:
                os.ftruncate(file, old.st_size)
                raise
            try:
                _copy(draft, file, size)
            except (KeyboardInterrupt, SystemExit):  # there is no way back
                _copy(draft, file, size)
                raise
    finally:
        os.close(file)


class _Draft:
    def __init__(self, filename: FileName, exists: bool) -> None:
        self._filename = filename
        self._target = os.path.realpath(filename)
        self._folder = os.path.dirname(self._target)
        self.name = os.path.join(self._folder, f".tallow-{os.urandom(8).hex()}.tmp")
        self._nameless = _nameless_file(self._folder)
        self._is_beside = True
        try:
            self.stream: BinaryIO = self._open_beside()
        except OSError as error:
            if not exists or error.errno not in _REFUSALS:
                raise
            self.stream, self._is_beside = tempfile.TemporaryFile(), False  # noqa: SIM115
        _file_users.mark_as_own(self.stream.fileno())

    def _open_beside(self) -> BinaryIO:
        return open(self.name, "x+b") if self._nameless is None else open(self._nameless, "r+b")

    def take_identity(self) -> bool:
        old = _status_of(self._filename)
        if old is None:
            return True
        return self._is_beside and _take_identity(self.stream.fileno(), self._target, old)

    def _may_rename(self) -> bool:
        has_owner, old = self.take_identity(), _status_of(self._filename)
        if old is None:
            return True
        folder = os.path.realpath(os.path.dirname(self._filename))
        names_descriptor = folder.startswith("/proc/")
        if not self._is_beside or not os.path.exists(self._target):  # deleted, but still open
            return False
        is_tied = names_descriptor or old.st_nlink > 1 or not has_owner
        if not is_tied and not _file_users.is_held_open(self._target):
            return True
        _file_users.PrivateMapping.detach_all(old)
        return _file_users.is_mapped(old)

    def _rename(self) -> bool:
        os.fsync(self.stream.fileno())
        try:
            if self._nameless is not None:
                # Python follows the link only if it is given some descriptor for a folder.
                os.link(f"{_OWN_FILES}/{self._nameless}", self.name, src_dir_fd=self._nameless)
            os.replace(self.name, self._target)
        except OSError as error:
            if error.errno not in _REFUSALS or not os.path.exists(self._filename):
                raise
            return False
        return True

    def commit(self) -> None:
        self.stream.flush()
        if not (self._may_rename() and self._rename()):
            _overwrite(self._filename, self.stream.fileno())


def _open_pipe_or_device(filename: FileName) -> BinaryIO:
    """Fails for a pipe that nothing opens to read, where a plain open() would wait for ever."""
    for _ in range(_TRIES_FOR_A_READER):
        try:
            descriptor = os.open(filename, os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            time.sleep(0.01)
        else:
            os.set_blocking(descriptor, True)
            return open(descriptor, "wb")
    raise OSError(f"cannot write '{filename}': it is not a regular file, and nothing reads it")


@contextmanager
def _drafting(filename: FileName, exists: bool) -> Iterator[BinaryIO]:
    draft = None
    try:
        draft = _Draft(filename, exists)
        with draft.stream:
            draft.take_identity()  # so that a private file's draft is private too
            yield draft.stream
            draft.commit()
    except OSError as error:
        is_ours = not draft or not error.filename or draft.name in (error.filename, error.filename2)
        if error.errno is None or not is_ours:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(filename)) from None
    finally:
        if draft:
            with suppress(OSError):
                os.unlink(draft.name)


def replacing(filename: FileName) -> AbstractContextManager[BinaryIO]:
    """A stream whose contents replace the file's only if the block succeeds.

    A pipe or a device has no contents to lose, and is written directly.
    """
    if os.fspath(filename).endswith(os.sep):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), os.fspath(filename))
    old = _status_of(filename)
    if old and not stat.S_ISREG(old.st_mode):
        return _open_pipe_or_device(filename)
    # Renaming would pass over the protection, since it asks only for the folder's permission.
    if old and not os.access(filename, os.W_OK, effective_ids=True):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(filename))
    return _drafting(filename, old is not None)

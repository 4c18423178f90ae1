"""Writing a file whole or not at all, and saying what is wrong with one that cannot be read."""

import errno
import os
import pickle
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, BinaryIO

FileName = str | os.PathLike[str]

# How much of a file recognise() needs.
HEAD_BYTES = 512

SAFETENSORS = "a safetensors file"
ZIP = "a zip archive"
PICKLE = "a pickle"

_OWN_FILES = "/proc/self/fd"

_SIGNATURES = {
    rb"\Z": "empty",
    rb"\0+\Z": "filled with zeros, as after a crash or an unfinished download",
    rb"version https://git-lfs": "a Git LFS pointer; `git lfs pull` fetches the file itself",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|\?xml|!--)": (
        "an HTML or XML page, probably a server's error in place of a download"
    ),
    rb"....\0\0\0\0\{": SAFETENSORS,
    rb"PK(\x03\x04|\x05\x06)": ZIP,
    rb"\x80[\x02-\x05]": PICKLE,
    rb"\x93NUMPY": "a .npy file",
    rb"\x1f\x8b": "compressed with gzip",
    rb"\x89HDF": "an HDF5 file",
    rb".{257}ustar": "a tar archive; PyTorch's checkpoints from 2017 and before are not read",
    rb"[\t\n\r -~]+\Z": "plain text",
}


class FormatError(RuntimeError, pickle.UnpicklingError):
    """A file is damaged, or of another kind. Programs catch either of the two bases for that."""


def bytes_left(stream: IO[bytes]) -> int:
    """From the position in a seekable stream to its end."""
    start = stream.tell()
    stream.seek(0, os.SEEK_END)
    end = stream.tell()
    stream.seek(start)
    return end - start


def recognise(head: bytes) -> str | None:
    """Completes "The file is ..." from its first bytes."""
    return next((kind for mark, kind in _SIGNATURES.items() if re.match(mark, head, re.S)), None)


def foreign(head: bytes) -> FormatError:
    """The error for a file that does not start as the reader expects."""
    kind = recognise(head)
    if kind is None or kind == "plain text":
        return FormatError(f"it is {kind or 'of an unknown kind'}, starting with {head[:40]!r}")
    return FormatError(f"it is {kind}")


@contextmanager
def naming(name: object, expected: str) -> Iterator[None]:
    """Puts the file's name in front of a FormatError, whose text speaks of "it"."""
    try:
        yield
    except FormatError as error:
        raise FormatError(f"cannot read {name!r} as {expected}: {error}") from None


def _nameless_file(folder: Path) -> int | None:
    """A file that is gone when its process is, unless it has been given a name by then."""
    with suppress(OSError):  # many file systems have none
        if os.path.isdir(_OWN_FILES):
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666)
    return None


@contextmanager
def replacing(filename: FileName) -> Iterator[BinaryIO]:
    """A stream whose contents replace the file only if the block succeeds."""
    if os.fspath(filename).endswith(os.sep):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), os.fspath(filename))
    target = Path(os.path.realpath(filename))
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write '{filename}': it is not a regular file")
    # Renaming would pass over the protection, since it asks only for the folder's permission.
    if target.exists() and not os.access(target, os.W_OK, effective_ids=True):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(filename))
    temporary = target.with_name(f".tallow-{os.urandom(8).hex()}.tmp")
    nameless = _nameless_file(target.parent)
    try:
        with temporary.open("xb") if nameless is None else open(nameless, "wb") as stream:
            # There may be no old file, or a file system without permissions.
            with suppress(OSError):
                os.fchmod(stream.fileno(), target.stat().st_mode & 0o777)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
            if nameless is not None:
                # Python follows the link only if it is given some descriptor for a folder.
                os.link(f"{_OWN_FILES}/{nameless}", temporary, src_dir_fd=nameless)
        temporary.replace(target)
    except OSError as error:
        is_ours = error.filename is None or os.fspath(temporary) in (
            error.filename,
            error.filename2,
        )
        if error.errno is None or not is_ours:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(filename)) from None
    finally:
        with suppress(OSError):
            temporary.unlink()

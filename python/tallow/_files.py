"""Opening a file to read, and saying what is wrong with one that cannot be read."""

import os
import pickle
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from tallow import _file_users

FileName = str | os.PathLike[str]

# How much of a file recognise() needs.
HEAD_BYTES = 512

SAFETENSORS = "a safetensors file"
ZIP = "a zip archive"
PICKLE = "a pickle"
TAR = "a tar archive"

_EMPTY = "empty"
_ZEROS = "filled with zeros, as after a crash or an unfinished download"
_POINTER = "a Git LFS pointer; `git lfs pull` fetches the file itself"
_PAGE = "an HTML or XML page, probably a server's error in place of a download"
_TEXT = "plain text"
NO_DATA = (_EMPTY, _ZEROS, _POINTER, _PAGE, _TEXT)

_SIGNATURES = {
    rb"\Z": _EMPTY,
    rb"\0+\Z": _ZEROS,
    rb"version https://git-lfs": _POINTER,
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|\?xml|!--)": _PAGE,
    rb"....\0\0\0\0\{": SAFETENSORS,
    rb"PK(\x03\x04|\x05\x06)": ZIP,
    rb"\x80[\x02-\x05]|L119547037146038801333356L?\n": PICKLE,
    rb"\x93NUMPY": "a .npy file",
    rb"\x1f\x8b": "compressed with gzip",
    rb"\x89HDF": "an HDF5 file",
    rb".{257}ustar": TAR,
    rb"[\t\n\r -~]+\Z": _TEXT,
}


class FormatError(RuntimeError, pickle.UnpicklingError):
    """A file is damaged, or of another kind. Programs catch either of the two bases for that."""


@contextmanager
def reading(filename: FileName) -> Iterator[IO[bytes]]:
    """A stream that shows the same contents to its end, whatever tallow saves there meanwhile."""
    with open(filename, "rb") as stream, _file_users.taking_turns(stream.fileno(), writes=False):
        if stream.seekable():
            _file_users.mark_as_own(stream.fileno())
        yield stream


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
    if kind is None or kind == _TEXT:
        return FormatError(f"it is {kind or 'of an unknown kind'}, starting with {head[:40]!r}")
    return FormatError(f"it is {kind}")


@contextmanager
def naming(name: object, expected: str) -> Iterator[None]:
    """Puts the file's name in front of a FormatError, whose text speaks of "it"."""
    try:
        yield
    except FormatError as error:
        raise FormatError(f"cannot read {name!r} as {expected}: {error}") from None

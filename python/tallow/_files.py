"""Writing a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

FileName = str | os.PathLike[str]


@contextmanager
def replacing(filename: FileName) -> Iterator[BinaryIO]:
    """A stream whose contents replace the file only if the block succeeds."""
    target = Path(filename).resolve()
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write '{filename}': it is not a regular file")
    temporary = target.with_name(f".tallow-{secrets.token_hex(8)}.tmp")
    try:
        with temporary.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, temporary)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        temporary.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(filename)) from None
    finally:
        temporary.unlink(missing_ok=True)

"""Event files. The records and their checksums are written by tensorboard or by tensorboardX."""

import importlib
import itertools
import os
import time
import weakref
from typing import Any

from tallow._files import FileName
from tallow.utils.tensorboard import _protos

_file_numbers = itertools.count()


class _TensorboardXFile:
    """Without tensorboardX's queue, which its flush() does not wait for."""

    def __init__(self, folder: str, max_queue: int, flush_secs: float, suffix: str) -> None:
        if "://" not in folder:
            os.makedirs(folder, exist_ok=True)
        # It names a file by the second, and would overwrite another from the same one.
        suffix = f".{os.getpid()}.{next(_file_numbers)}{suffix}"
        library = importlib.import_module("tensorboardX.event_file_writer")
        self._events = library.EventsWriter(os.path.join(folder, "events"), suffix)
        self.flush, self.close = self._events.flush, self._events.close
        self.flush()

    def add_event(self, event: Any) -> None:
        self._events.write_event(event)
        self.flush()


def _close(file: Any, owner: int) -> None:
    if os.getpid() == owner:  # a forked child lacks the thread that close() waits for
        file.close()


class FileWriter:
    """Adds events to a new file in `log_dir`. It is closed when dropped, and at exit."""

    def __init__(
        self,
        log_dir: FileName,
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
    ) -> None:
        self._folder = os.fspath(log_dir)
        self._options = max_queue, flush_secs, filename_suffix
        self._open()

    def _open(self) -> None:
        kind: Any = _TensorboardXFile
        if _protos.HAS_TENSORBOARD:
            library = importlib.import_module("tensorboard.summary.writer.event_file_writer")
            kind = library.EventFileWriter
        self._file, self._owner = kind(self._folder, *self._options), os.getpid()
        self._closer = weakref.finalize(self, _close, self._file, self._owner)

    def _is_open(self) -> bool:
        return self._closer.alive and self._owner == os.getpid()

    def get_logdir(self) -> str:
        """The folder."""
        return self._folder

    def add_event(self, event: Any, step: Any = None, walltime: float | None = None) -> None:
        """Stamps an Event with the time and the step, and writes it."""
        event.wall_time = time.time() if walltime is None else walltime
        if step is not None:
            event.step = int(step)
        self.reopen()
        self._file.add_event(event)

    def add_summary(
        self, summary: Any, global_step: Any = None, walltime: float | None = None
    ) -> None:
        """Writes a Summary, which may be of either package's class."""
        event = _protos.Event()
        event.summary.MergeFromString(summary.SerializeToString())
        self.add_event(event, global_step, walltime)

    def flush(self) -> None:
        """Returns once all events are in the file."""
        if self._is_open():
            self._file.flush()

    def close(self) -> None:
        """Flushes, and closes the file."""
        self._closer()

    def reopen(self) -> None:
        """Starts a new file, if this process has none open."""
        if not self._is_open():
            self._open()


def write_file(path: str, contents: bytes) -> None:
    """For a file beside the events, which may be in a remote file system that tensorboard has."""
    if "://" in path:
        files = importlib.import_module("tensorboard.compat").tf.io.gfile
        make_folders, open_file = files.makedirs, files.GFile
    else:
        make_folders, open_file = lambda folder: os.makedirs(folder, exist_ok=True), open
    make_folders(os.path.dirname(path))
    with open_file(path, "wb") as file:
        file.write(contents)

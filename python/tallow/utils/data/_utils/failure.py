"""Carries an exception from a worker to the main process."""

from __future__ import annotations

import contextlib
import pickle
import traceback


def _name_of(cls: type) -> tuple[str, str]:
    return cls.__module__.replace("__mp_main__", "__main__"), cls.__qualname__


def _exception_classes() -> dict[tuple[str, str], type[Exception]]:
    classes: list[type[Exception]] = [Exception]
    for cls in classes:
        classes += cls.__subclasses__()
    return {_name_of(cls): cls for cls in classes}


class Failure:
    """Survives pickling even if the exception does not."""

    def __init__(self, error: Exception, worker: int) -> None:
        self._text = str(error)
        self._lineage = [_name_of(cls) for cls in type(error).__mro__]
        trace = "".join(traceback.format_exception(error)).rstrip()
        self._note = (
            f"Caught {type(error).__name__} in DataLoader worker process {worker}.\n{trace}"
        )
        self._pickled = b""
        with contextlib.suppress(Exception):
            self._pickled = pickle.dumps(error)

    def _revived(self) -> Exception:
        with contextlib.suppress(Exception):
            error = pickle.loads(self._pickled)
            # Unpickling calls the constructor with the message, which some dress up a second time.
            if isinstance(error, Exception) and str(error) == self._text:
                return error
        known = _exception_classes()
        for cls in filter(None, map(known.get, self._lineage)):
            with contextlib.suppress(Exception):
                error = cls.__new__(cls, self._text)
                error.args = (self._text,)
                str(error)
                return error
        return RuntimeError(self._text)

    def exception(self) -> Exception:
        """The worker's exception, with its traceback as a note."""
        error = self._revived()
        error.add_note(self._note)
        return error

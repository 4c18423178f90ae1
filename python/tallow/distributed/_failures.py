"""Exceptions as they cross ranks: a built-in type's name and some text, never a pickle."""

import builtins
import sys
from types import TracebackType

from tallow import _C
from tallow._errors import OutOfMemoryError


class DistError(RuntimeError):
    """The ranks failed to meet: they disagreed on a call, or one never arrived, or left early."""

    __module__ = "tallow.distributed"


DistBackendError = DistError

_TYPES: dict[str, type[BaseException]] = {
    value.__name__: value
    for value in (*vars(builtins).values(), OutOfMemoryError, DistError)
    if isinstance(value, type) and issubclass(value, BaseException)
}


def report(error: BaseException) -> None:
    """Breaks the job, and makes `error` the exception of every rank."""
    import traceback

    known = next(kind for kind in type(error).__mro__ if _TYPES.get(kind.__name__) is kind)
    message = str(error) if known is type(error) else f"{type(error).__name__}: {error}"
    number = error.errno if isinstance(error, OSError) and isinstance(error.errno, int) else 0
    summary = traceback.TracebackException.from_exception(error)
    # An exception in a backward pass has yet to reach the frames that started the pass.
    summary.stack[:0] = traceback.extract_stack(sys._getframe(1))
    summary.stack[:] = [frame for frame in summary.stack if frame.filename != __file__]
    name, text, details = (
        part.replace("\0", "\\0").encode(errors="backslashreplace")
        for part in (known.__name__, message or known.__name__, "".join(summary.format()).rstrip())
    )
    _C._dist_report(name, number, text, details)


def rebuild(name: str, number: int, message: str, rank: int) -> BaseException:
    """The exception that stands for another rank's. Its `rank` says whose."""
    kind = _TYPES.get(name, RuntimeError)
    arguments: tuple[object, ...] = (message,)
    if issubclass(kind, BaseExceptionGroup):
        arguments = (message, [(Exception if kind is ExceptionGroup else BaseException)(message)])
    elif kind is UnicodeTranslateError:
        arguments = ("", 0, 0, message)
    elif kind in (UnicodeDecodeError, UnicodeEncodeError):
        arguments = ("unknown", b"" if kind is UnicodeDecodeError else "", 0, 0, message)
    error = kind(*arguments)
    if isinstance(error, OSError) and number:
        error.errno = number
    vars(error)["rank"] = rank
    return error


def report_exception_in_flight() -> None:
    """For the end of a child of multiprocessing, whose exceptions never reach sys.excepthook."""
    error = sys.exception()
    if isinstance(error, SystemExit):
        error = error.__context__ if error.code else None
    if error is not None:
        report(error)


def report_uncaught_exceptions() -> None:
    """Has an exception that ends this process reach the other ranks too."""
    show = sys.excepthook

    def report_and_show(
        kind: type[BaseException], error: BaseException, frames: TracebackType | None
    ) -> None:
        try:
            report(error)
        finally:
            show(kind, error, frames)

    sys.excepthook = report_and_show

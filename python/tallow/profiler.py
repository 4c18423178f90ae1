"""Where the time goes: by operator, module and source line, and as a trace for Perfetto."""

from types import TracebackType
from typing import TYPE_CHECKING, Literal, Self

from tallow import _C, _lazy
from tallow._files import FileName
from tallow._replacing import replacing

__all__ = ["profile"]

_SUMMARY_LINES = 2


class profile:
    """Records every kernel that runs inside the `with` block, on any thread.

    Work in a backward pass is credited to the module and line of the forward call behind it.
    """

    def __init__(self) -> None:
        self._reports: dict[str, str] = {}
        self._trace = ""

    def __enter__(self) -> Self:
        _C._profiler_start()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        _C._profiler_stop()
        try:
            self._reports = {
                by: _C._profiler_table(by, -1) for by in ("operator", "module", "line")
            }
            self._trace = _C._profiler_trace()
        finally:
            _C._profiler_clear()

    def _check_finished(self) -> None:
        if not self._reports:
            raise RuntimeError("profile: results are ready only after the `with` block")

    def table(
        self, by: Literal["operator", "module", "line"] = "operator", row_limit: int = 20
    ) -> str:
        """The costliest rows, with GFLOP/s, GB/s and memory; all if `row_limit` is negative."""
        self._check_finished()
        if by not in self._reports:
            raise ValueError(f"profile: by is {by!r}, but must be one of {list(self._reports)}")
        heading, *lines = self._reports[by].split("\n")
        rows, summary = lines[:-_SUMMARY_LINES], lines[-_SUMMARY_LINES:]
        return "\n".join([heading, *(rows if row_limit < 0 else rows[:row_limit]), *summary])

    def export_chrome_trace(self, path: FileName) -> None:
        """Writes the recording as JSON that Perfetto opens."""
        self._check_finished()
        with replacing(path) as file:
            file.write(self._trace.encode(errors="replace"))


if not TYPE_CHECKING:
    __getattr__, __dir__ = _lazy.loader(__name__)

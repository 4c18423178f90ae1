"""Calls that are under way."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tallow import _C, Tensor, no_grad
from tallow.distributed._groups import ProcessGroup, seconds

if TYPE_CHECKING:
    from datetime import timedelta

    from tallow.futures import Future


class Work:
    """The future of a call made with `async_op=True`, or by `isend` or `irecv`."""

    def __init__(
        self,
        group: ProcessGroup,
        handle: object,
        results: Sequence[Tensor],
        sources: Sequence[Tensor] = (),
    ) -> None:
        """Each of `sources`, if any are given, is copied to its result at the end."""
        self._handle, self._timeout = handle, group._timeout
        self._results, self._sources = list(results), sources
        self._sender = -1
        self._futures: list[Future[list[Tensor]]] = []

    def wait(self, timeout: "timedelta | None" = None) -> bool:
        """Returns True once the tensors hold their results."""
        limit = seconds(timeout, 0) or self._timeout
        self._sender = _C._dist_wait(self._handle, limit)
        sources, self._sources = self._sources, ()
        with no_grad():
            for result, source in zip(self._results, sources, strict=False):
                result.copy_(source)
        futures, self._futures = self._futures, []
        for future in futures:
            future.set_result(self._results)
        return True

    def is_completed(self) -> bool:
        """Whether the tensors hold their results. Raises if the job is broken."""
        return _C._dist_is_done(self._handle) and self.wait()

    def result(self) -> list[Tensor]:
        """Waits, and returns the tensors that were written."""
        self.wait()
        return self._results

    def source_rank(self) -> int:
        """Waits, and returns the rank in the group that a received tensor came from."""
        self.wait()
        return self._sender

    _source_rank = source_rank

    def get_future(self) -> "Future[list[Tensor]]":
        """A future of `result()`. It is completed by the thread that first finds the call ended."""
        from tallow.futures import Future

        future: Future[list[Tensor]] = Future()
        future._works.append(self)
        self._futures.append(future)
        future.done()
        return future

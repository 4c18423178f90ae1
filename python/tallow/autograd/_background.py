"""Backward passes on threads of their own."""

from __future__ import annotations

import atexit
import os
import time
from concurrent.futures import Future

from tallow import _C
from tallow.autograd._engine import Gradients, Request, Tensors, request

_unfinished: set[BackwardFuture] = set()
_is_exiting = False


class BackwardFuture(Future[None]):
    """A backward pass in the background.

    It is a concurrent.futures.Future, so done(), exception() and add_done_callback() work as they
    do there. Callbacks run on the pass's thread, and every waiter gets the same exception object.
    """

    def __init__(self, wanted: Request) -> None:
        super().__init__()
        self.set_running_or_notify_cancel()
        self._handle = _C._backward_async(wanted, self._finish)
        _unfinished.add(self)
        self.add_done_callback(lambda _: self._let_go())

    def _let_go(self) -> None:
        # The collector cannot see the cycle through the handle, its exception and wait()'s frame.
        self._handle = None
        _unfinished.discard(self)

    def _finish(self, error: BaseException | None) -> None:
        if error is None:
            self.set_result(None)
        else:
            self.set_exception(error)

    def wait(self, timeout: float | None = None) -> None:
        """Waits for the end, and raises the pass's error. Ctrl-C stops the pass as well."""
        try:
            error = self.exception(timeout)
        except KeyboardInterrupt as interrupt:
            self.abort(interrupt)
            raise
        if error is not None:
            raise error

    def abort(self, reason: BaseException) -> None:
        """Makes the pass fail with `reason` before its next node. The first error wins."""
        if (handle := self._handle) is not None:
            _C._abort_backward(handle, reason)


def backward_async(
    tensors: Tensors,
    grad_tensors: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Tensors | None = None,
) -> BackwardFuture:
    """Starts backward() on another thread. Bad arguments raise here, and all else in wait()."""
    if _is_exiting:
        raise RuntimeError("backward_async: the interpreter is shutting down")
    return BackwardFuture(request(tensors, grad_tensors, inputs, retain_graph, create_graph))


@atexit.register
def _stop_all() -> None:
    """A pass that outlived the interpreter would call hooks that are gone."""
    global _is_exiting
    _is_exiting = True
    for future in list(_unfinished):
        future.abort(RuntimeError("the interpreter is shutting down"))
    while _C._count_background_passes() > 0:
        time.sleep(0.001)


def _forget_all() -> None:
    """A forked child has none of its parent's threads."""
    for future in _unfinished:
        if future._state != "FINISHED":
            Future.__init__(future)  # its lock may be held, and its callbacks are the parent's
            future.set_exception(
                RuntimeError(
                    "this backward pass was running when the process forked, and goes on only in "
                    "the parent; wait for it before forking"
                )
            )
    _unfinished.clear()
    _C._forget_background_passes()


os.register_at_fork(after_in_child=_forget_all)

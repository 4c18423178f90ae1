"""Values that arrive later."""

from __future__ import annotations

import concurrent.futures
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

__all__ = ["Future", "collect_all", "wait_all"]

T = TypeVar("T")
S = TypeVar("S")


class Future(Generic[T]):
    """A value or an exception that some thread will set. Callbacks run on that thread.

    `devices` is not needed, since each GPU has one stream.
    """

    def __init__(self, *, devices: object = None) -> None:
        self._outcome: concurrent.futures.Future[T] = concurrent.futures.Future()
        # A collective ends only when some thread asks about it. These are the ones to ask.
        self._works: list[Any] = []

    def done(self) -> bool:
        """Whether the value or the exception is there."""
        for work in () if self._outcome.done() else self._works:
            work.is_completed()
        return self._outcome.done()

    def wait(self) -> T:
        """Waits, then returns the value or raises the exception."""
        for work in () if self._outcome.done() else self._works:
            work.wait()
        return self._outcome.result()

    def value(self) -> T:
        """The same as wait(), and meant for a future that is done."""
        return self.wait()

    def set_result(self, result: T) -> None:
        """Completes the future, which can happen only once."""
        self._complete(self._outcome.set_result, result)

    def set_exception(self, result: BaseException) -> None:
        """Completes the future with an exception, which every waiter gets."""
        if not isinstance(result, BaseException):
            raise TypeError(f"set_exception: takes an exception, but got {type(result).__name__}")
        self._complete(self._outcome.set_exception, result)

    def _complete(self, setter: Callable[[Any], None], outcome: object) -> None:
        try:
            setter(outcome)
        except concurrent.futures.InvalidStateError:
            raise RuntimeError("a Future can only be marked completed once") from None

    def add_done_callback(self, callback: Callable[[Future[T]], object]) -> None:
        """Calls `callback(self)` once done. An exception from it is only logged."""
        self._outcome.add_done_callback(lambda _: callback(self))

    def then(self, callback: Callable[[Future[T]], S]) -> Future[S]:
        """The future of `callback(self)`, which runs once this one is done."""
        following: Future[S] = Future()
        following._works = self._works

        def run(done: Future[T]) -> None:
            try:
                value = callback(done)
            except Exception as error:
                following.set_exception(error)
            else:
                following.set_result(value)

        self.add_done_callback(run)
        return following


def collect_all(futures: Iterable[Any]) -> Future[list[Any]]:
    """The future of a list of these futures, once all are done; or of the first one's exception.

    They may also be those of `concurrent.futures`, such as `autograd.backward_async` returns.
    """
    futures = list(futures)
    outcomes = [each._outcome if isinstance(each, Future) else each for each in futures]
    collected: Future[list[Any]] = Future()
    collected._works = [work for each in futures for work in getattr(each, "_works", ())]
    arrivals = iter(range(len(futures), -1, -1))  # next() is atomic

    def arrive(_: object = None) -> None:
        if next(arrivals) == 0:
            try:
                for outcome in outcomes:
                    outcome.result()
            except BaseException as error:
                collected.set_exception(error)
            else:
                collected.set_result(futures)

    for outcome in outcomes:
        outcome.add_done_callback(arrive)
    arrive()
    return collected


def wait_all(futures: Iterable[Any]) -> list[Any]:
    """Waits for all, then returns their values or raises the first one's exception."""
    done = collect_all(futures).wait()
    return [each.value() if isinstance(each, Future) else each.result() for each in done]

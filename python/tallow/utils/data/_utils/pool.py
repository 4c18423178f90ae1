"""Worker processes.

Each worker has two channels of its own and answers its keys in order. So batches need no sorting,
no lock is shared that a dying process could keep, and either side sees the other's death as the end
of a channel.
"""

from __future__ import annotations

import contextlib
import importlib
import multiprocessing
import os
import pickle
import queue
import random
import signal
import socket
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple

import tallow
from tallow.multiprocessing._parcel import Parcel
from tallow.multiprocessing.spawn import GUARD_ADVICE, describe_exit
from tallow.utils.data._utils import worker
from tallow.utils.data._utils.failure import Failure
from tallow.utils.data._utils.fetch import Exhausted, Fetcher
from tallow.utils.data._utils.transport import Inbox, Outbox

_GRACE_SECONDS = 5.0  # for a worker that is no longer wanted to finish its batch
_SECONDS_BETWEEN_CHECKS = 1.0
_MISSING_GUARD = f"It ended while it started: {GUARD_ADVICE}"

# A channel ends only when every copy of its far end is closed, so no forked child may keep one.
_own_ends: weakref.WeakSet[Connection | socket.socket] = weakref.WeakSet()


def _close_inherited_ends() -> None:
    for end in list(_own_ends):
        end.close()


os.register_at_fork(after_in_child=_close_inherited_ends)


class Job(NamedTuple):
    """What all the workers of a loader start from."""

    fetcher: Fetcher
    num_workers: int
    base_seed: int
    init_fn: Callable[[int], None] | None


def _numpy_random() -> Any:
    try:
        return importlib.import_module("numpy.random")
    except ImportError:
        return None


def _seed_everything(seed: int) -> None:
    random.seed(seed)
    tallow.manual_seed(seed)
    if numpy_random := _numpy_random():
        numpy_random.seed(divmod(seed, 2**32))


def _listen(tasks: Connection, pending: queue.SimpleQueue[bytes], ended: threading.Event) -> None:
    """Runs beside the work, so that the main process never blocks in sending nor dies unnoticed."""
    with contextlib.suppress(EOFError, OSError):
        while True:
            pending.put(tasks.recv_bytes())
    ended.set()
    pending.put(b"")
    time.sleep(_GRACE_SECONDS)
    os._exit(1)


def _serve(job: Job, number: int, tasks: Connection, results: socket.socket) -> None:
    _own_ends.update([tasks, results])
    # Ctrl-C reaches the whole process group, and is the main process's to act on.
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    pending: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    ended = threading.Event()
    threading.Thread(target=_listen, args=(tasks, pending, ended), daemon=True).start()

    tallow.set_num_threads(1)
    worker.info = worker.WorkerInfo(
        number, job.num_workers, job.base_seed + number, job.fetcher.dataset
    )
    worker.outbox = outbox = Outbox(results)
    _seed_everything(worker.info.seed)
    fatal = None
    try:
        if job.init_fn is not None:
            job.init_fn(number)
    except Exception as error:
        fatal = Failure(error, number)

    begun = None
    with contextlib.suppress(ConnectionError):
        while (task := pending.get()) and not ended.is_set():
            epoch, returned, key = pickle.loads(task)
            outbox.take_back(returned)
            try:
                if not fatal and epoch != begun:
                    job.fetcher.begin_epoch()
                    begun = epoch
                outbox.send(fatal or job.fetcher.fetch(pickle.loads(key)))
            except Exhausted as end:
                outbox.send(end)
            except Exception as error:
                outbox.send(Failure(error, number))


def _run(job: Parcel[Job], number: int, tasks: Connection, results: socket.socket) -> None:
    # After sys.exit(), a thread of the dataset's may keep the process alive. This ends the channel.
    with results:
        with contextlib.suppress(ConnectionError):
            tasks.send_bytes(b"started")
        _serve(job.contents, number, tasks, results)


class _Worker:
    """The main process's handle on one."""

    def __init__(self, context: Any, job: Job, number: int) -> None:
        self.number = number
        self.unwanted = 0  # answers still to come from an epoch that was abandoned
        far_tasks, self.tasks = multiprocessing.Pipe()
        results, far_results = socket.socketpair(type=socket.SOCK_SEQPACKET)
        for end in (results, far_results):
            end.setblocking(True)  # whatever socket.setdefaulttimeout() says
        _own_ends.update([self.tasks, results])
        self.inbox = Inbox(results)
        with far_tasks, far_results, Parcel(job) as parcel:
            self.process = context.Process(
                target=_run, args=(parcel, number, far_tasks, far_results), daemon=True
            )
            try:
                self.process.start()
            except (EOFError, ConnectionError) as error:  # the fork server, or the worker, is gone
                raise RuntimeError(
                    f"DataLoader worker {number} failed. {_MISSING_GUARD}"
                ) from error

    def ask(self, epoch: int, key: Any) -> None:
        pickled = pickle.dumps(key)
        # If the worker is dead, waiting for the answer reports it.
        with contextlib.suppress(ConnectionError):
            self.tasks.send_bytes(pickle.dumps((epoch, self.inbox.returns(), pickled)))

    def _has_started(self) -> bool:
        # Closing a socket with unread tasks in it makes the first read at this end fail.
        for _ in range(2):
            with contextlib.suppress(EOFError, OSError):
                return self.tasks.poll() and bool(self.tasks.recv_bytes())
        return False

    def death(self) -> RuntimeError:
        self.process.join(_GRACE_SECONDS)
        advice = (
            "With num_workers=0 its work runs in this process, where the cause is easier to see."
        )
        return RuntimeError(
            f"DataLoader worker {self.number} (pid {self.process.pid}) exited unexpectedly: it "
            f"{describe_exit(self.process.exitcode)}. "
            + (advice if self._has_started() else f"{_MISSING_GUARD} {advice}")
        )


def _stop(workers: list[_Worker], owner: int, patience: float) -> None:
    if os.getpid() != owner:
        return
    for each in workers:
        each.tasks.close()
        each.inbox.close()
    deadline = time.monotonic() + patience
    while workers:
        process = workers.pop().process
        process.join(max(deadline - time.monotonic(), 0))
        process.kill()
        process.join()


class Pool:
    """Runs epochs on workers, which end with close() or with the pool itself."""

    def __init__(
        self, context: Any, job: Job, prefetch: int, timeout: float, in_order: bool
    ) -> None:
        self._prefetch = prefetch
        self._timeout = timeout
        self._in_order = in_order
        self._epoch = 0
        self._has_failed = False
        self._keys: Iterator[Any] = iter(())
        self._awaited: deque[_Worker] = deque()  # who has each outstanding key, oldest first
        self._workers: list[_Worker] = []
        self._owner = os.getpid()
        # At exit, multiprocessing itself ends the workers.
        weakref.finalize(self, _stop, self._workers, self._owner, _GRACE_SECONDS).atexit = False
        _numpy_random()  # once here, and not in each forked worker
        for number in range(job.num_workers):
            self._workers.append(_Worker(context or multiprocessing, job, number))
        self.processes = [each.process for each in self._workers]

    @property
    def is_open(self) -> bool:
        return bool(self._workers) and os.getpid() == self._owner

    def close(self, patience: float = _GRACE_SECONDS) -> None:
        self._awaited.clear()
        _stop(self._workers, self._owner, patience)

    def _assign(self, to: _Worker) -> None:
        try:
            key = next(self._keys)
        except StopIteration:
            return
        to.ask(self._epoch, key)
        self._awaited.append(to)

    def begin_epoch(self, keys: Iterator[Any]) -> None:
        while self._awaited:
            self._awaited.pop().unwanted += 1
        self._epoch += 1
        self._keys = keys
        for each in self._workers * self._prefetch:
            self._assign(each)

    def _give_up(self, error: BaseException) -> BaseException:
        self._has_failed = True
        self.close(patience=0)
        return error

    def _await_sender(self, deadline: float) -> _Worker:
        expected = [self._awaited[0]] if self._in_order else self._awaited
        channels = {each.inbox.channel: each for each in expected}
        while True:
            ready = wait(list(channels), min(deadline - time.monotonic(), _SECONDS_BETWEEN_CHECKS))
            if ready:
                return next(each for channel, each in channels.items() if channel in ready)
            if dead := next((each for each in self._workers if not each.process.is_alive()), None):
                raise self._give_up(dead.death())
            if time.monotonic() >= deadline:
                message = f"DataLoader timed out after {self._timeout} seconds"
                raise self._give_up(RuntimeError(message))

    def _receive(self) -> tuple[_Worker, bytes, list[memoryview]]:
        """The next answer. Raises RuntimeError if a worker dies or time runs out."""
        deadline = time.monotonic() + (self._timeout or float("inf"))
        while True:
            sender = self._await_sender(deadline)
            try:
                answer = sender.inbox.receive()
            except (EOFError, ConnectionError):
                raise self._give_up(sender.death()) from None
            except BaseException as error:  # a message that is lost cannot be asked for again
                self._give_up(error)
                raise
            if answer and not sender.unwanted:
                return sender, *answer
            sender.unwanted -= answer is not None

    def next_batch(self) -> Any:
        """Raises Exhausted at the end of the epoch."""
        if self._has_failed:
            raise RuntimeError("DataLoader: an earlier error ended the workers; call iter() again")
        while self._awaited:
            sender, pickled, buffers = self._receive()
            self._awaited.remove(sender)
            try:
                value = pickle.loads(pickled, buffers=buffers)
            except Exception:
                self._assign(sender)  # or the epoch would end early for a caller who goes on
                raise
            if isinstance(value, Exhausted):
                continue
            self._assign(sender)
            if isinstance(value, Failure):
                raise value.exception()
            return value
        raise Exhausted

"""What code that runs in a worker can know about it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from tallow.utils.data._utils.transport import Outbox


class WorkerInfo(NamedTuple):
    """A worker's number from 0, how many there are, its seed, and its own copy of the dataset."""

    id: int
    num_workers: int
    seed: int
    dataset: Any


info: WorkerInfo | None = None
outbox: Outbox | None = None


def get_worker_info() -> WorkerInfo | None:
    """Describes the DataLoader worker that calls it; None in any other process."""
    return info

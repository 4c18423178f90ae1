"""Data parallelism over ranks that run different numbers of steps.

Before each forward pass the ranks tell each other what they are about to do. One that has finished
then makes the same calls as the others, for a stand-in that uses no parameter.
"""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING

import tallow
from tallow import Tensor, distributed
from tallow.distributed._groups import resolve

if TYPE_CHECKING:
    from tallow.nn.parallel.distributed import DistributedDataParallel


class _Step(enum.IntEnum):
    NONE = 0
    UNRECORDED = 1
    LOCAL = 2  # under no_sync()
    AVERAGED = 3


def _stand_in() -> Tensor:
    return tallow.zeros((), requires_grad=True).clone()


class Join:
    """One rank's part in a `with model.join():` block."""

    def __init__(self, model: DistributedDataParallel, throws: bool) -> None:
        self._model, self._throws = model, throws
        self._group = resolve(model.process_group)
        self._last_runner: int | None = None  # of the latest step that some rank sat out

    def _agree_on_step(self, own: _Step) -> _Step:
        """What the ranks that are still running do next."""
        steps = tallow.empty(self._group.size(), dtype=tallow.int64)
        distributed.all_gather_into_tensor(steps, tallow.tensor([int(own)]), self._group)
        running = [rank for rank, step in enumerate(steps.tolist()) if step]
        if 0 < len(running) < len(steps):
            if self._throws:
                raise RuntimeError(
                    f"DistributedDataParallel.join: only ranks {running} of the group have inputs "
                    "left, and throw_on_early_termination is set"
                )
            self._last_runner = running[-1]
            if running[0] != 0:
                self._refresh_rank_zeros_buffers(running[0])
        return _Step(int(steps.max()))

    def _refresh_rank_zeros_buffers(self, source: int) -> None:
        """The others copy theirs from rank 0, whose own no longer advance."""
        for buffer in self._model._tl_synced_buffers():
            room = buffer if self._group.rank() == 0 else buffer.clone()
            distributed.broadcast(room.detach(), group=self._group, group_src=source)

    def announce_step(self) -> None:
        recorded = _Step.AVERAGED if self._model.require_backward_grad_sync else _Step.LOCAL
        self._agree_on_step(recorded if tallow.is_grad_enabled() else _Step.UNRECORDED)

    def _follow(self, step: _Step) -> None:
        model = self._model
        with (
            model._tl_syncing(step is not _Step.LOCAL),
            tallow.set_grad_enabled(step is not _Step.UNRECORDED),
        ):
            output = model._tl_run(_stand_in)
        if step is _Step.AVERAGED:
            model.zero_grad()  # or the last average would count again
            output.backward()

    def follow_to_the_end(self) -> None:
        model = self._model
        while step := self._agree_on_step(_Step.NONE):
            self._follow(step)
        if self._last_runner is not None:
            parameters = [tensor for _, tensor in model._tl_shared(model.module.named_parameters())]
            for tensor in (*parameters, *model._tl_synced_buffers()):
                distributed.broadcast(
                    tensor.detach(), group=self._group, group_src=self._last_runner
                )

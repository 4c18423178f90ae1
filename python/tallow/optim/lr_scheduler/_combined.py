"""Schedules made of others."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

from tallow.optim.lr_scheduler._base import LRScheduler, rates_of, set_rates
from tallow.optim.lr_scheduler._plateau import ReduceLROnPlateau
from tallow.optim.optimizer import Optimizer


class _Combined(LRScheduler):
    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None) -> None:
        name = type(self).__name__
        if not schedulers:
            raise ValueError(f"{name}: needs at least one schedule")
        for i, scheduler in enumerate(schedulers):
            if not hasattr(scheduler, "optimizer"):
                raise TypeError(f"{name}: item {i} is {type(scheduler).__name__}, not a schedule")
            if isinstance(scheduler, ReduceLROnPlateau):
                raise ValueError(f"{name}: cannot give item {i}, a ReduceLROnPlateau, its metric")
            if scheduler.optimizer is not (optimizer or schedulers[0].optimizer):
                raise ValueError(f"{name}: schedule {i} has another optimizer, but all need one")
        self.optimizer, self._schedulers = schedulers[0].optimizer, list(schedulers)
        self._last_lr = rates_of(self.optimizer)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_schedulers": [s.state_dict() for s in self._schedulers]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict | {"_schedulers": self._schedulers})
        for scheduler, state in zip(self._schedulers, state_dict["_schedulers"], strict=True):
            scheduler.load_state_dict(state)


class SequentialLR(_Combined):
    """Runs the schedules in turn. At each milestone the next starts, from its own epoch 0."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        super().__init__(schedulers, optimizer)
        if len(milestones) != len(schedulers) - 1:
            raise ValueError(
                f"SequentialLR: {len(schedulers)} schedules need {len(schedulers) - 1} milestones, "
                f"but got {list(milestones)}"
            )
        self._milestones, self.last_epoch = milestones, last_epoch + 1
        # Each schedule took a step when it was made, which only the first should have.
        set_rates(optimizer, rates_of(optimizer, "initial_lr"))
        self.recursive_undo()
        SequentialLR._initial_step(self)

    def recursive_undo(self, sched: LRScheduler | None = None) -> None:
        """Takes one epoch off each schedule within `sched`, by default this one."""
        if sched is None or isinstance(sched, _Combined):
            for part in (sched or self)._schedulers:
                self.recursive_undo(part)
        elif hasattr(sched, "last_epoch"):
            sched.last_epoch -= 1

    def _initial_step(self) -> None:
        first = self._schedulers[bisect_right(self._milestones, 0)]
        first._initial_step()
        self._last_lr = first.get_last_lr()

    def _update_lr(self, epoch: int | None = None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        turn = bisect_right(self._milestones, self.last_epoch)
        start = self._milestones[turn - 1] if turn else 0
        if epoch is None and self.last_epoch != start:
            self._schedulers[turn].step()
        else:
            self._schedulers[turn]._update_lr(self.last_epoch - start)
        self._last_lr = self._schedulers[turn].get_last_lr()

    def step(self) -> None:  # type: ignore[override]
        """Goes on to the next epoch."""
        SequentialLR._update_lr(self)


class ChainedScheduler(_Combined):
    """Steps all the schedules together, so that their factors multiply."""

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        super().__init__(schedulers, optimizer)

    def _initial_step(self) -> None:
        for scheduler in self._schedulers:
            scheduler._initial_step()
        self._last_lr = rates_of(self.optimizer)

    def _update_lr(self, epoch: int | None = None) -> None:
        """Only a SequentialLR calls this, to start the chain from the initial rates."""
        set_rates(self.optimizer, rates_of(self.optimizer, "initial_lr"))
        self._initial_step()

    def step(self) -> None:  # type: ignore[override]
        """Goes on to the next epoch."""
        for scheduler in self._schedulers:
            scheduler.step()
        self._last_lr = rates_of(self.optimizer)

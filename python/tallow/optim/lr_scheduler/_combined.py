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


def _take_back_first_step(scheduler: LRScheduler) -> None:
    if isinstance(scheduler, _Combined):
        for part in scheduler._schedulers:
            _take_back_first_step(part)
    elif hasattr(scheduler, "last_epoch"):
        scheduler.last_epoch -= 1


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
        _take_back_first_step(self)
        set_rates(optimizer, rates_of(optimizer, "initial_lr"))
        self._initial_step()

    def _initial_step(self) -> None:
        self._schedulers[0]._initial_step()
        self._last_lr = rates_of(self.optimizer)

    def _update_lr(self, epoch: int | None = None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        turn = bisect_right(self._milestones, self.last_epoch)
        start = self._milestones[turn - 1] if turn else 0
        if epoch is None and self.last_epoch != start:
            self._schedulers[turn].step()
        else:
            self._schedulers[turn]._update_lr(self.last_epoch - start)
        self._last_lr = rates_of(self.optimizer)

    def step(self) -> None:  # type: ignore[override]
        """Goes on to the next epoch."""
        self._update_lr()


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

"""What every schedule shares. Attribute names are PyTorch's, since they are a state dict's keys."""

import types
from collections.abc import Iterable
from typing import Any

from tallow import Tensor
from tallow.optim.optimizer import Optimizer


def checked_optimizer(optimizer: Optimizer) -> Optimizer:
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"a schedule needs an Optimizer, but got {type(optimizer).__name__}")
    return optimizer


def per_group(optimizer: Optimizer, name: str, given: Any) -> list[Any]:
    """From one value for all the parameter groups, or a list of one for each."""
    count = len(checked_optimizer(optimizer).param_groups)
    if not isinstance(given, list | tuple):
        return [given] * count
    if len(given) != count:
        raise ValueError(f"{name} has {len(given)} values, but there are {count} parameter groups")
    return list(given)


def rates_of(optimizer: Optimizer, key: str = "lr") -> list[Any]:
    """Copies of the rates that are tensors, since those are set in place."""
    rates = (group[key] for group in optimizer.param_groups)
    return [rate.clone() if isinstance(rate, Tensor) else rate for rate in rates]


def set_rates(optimizer: Optimizer, rates: Iterable[Any]) -> None:
    for group, rate in zip(optimizer.param_groups, rates, strict=True):
        if isinstance(group["lr"], Tensor):
            group["lr"].fill_(float(rate))
        else:
            group["lr"] = rate


def apply_rates(scheduler: "LRScheduler", rates: Iterable[Any]) -> None:
    set_rates(scheduler.optimizer, rates)
    scheduler._last_lr = rates_of(scheduler.optimizer)


def state_of_callable(function: object) -> dict[str, Any] | None:
    """A state dict holds the attributes of a callable object, and nothing of a plain function."""
    is_object = hasattr(function, "__dict__") and not isinstance(function, types.FunctionType)
    return dict(vars(function)) if is_object else None


class LRScheduler:
    """The base class: a subclass defines get_lr(), from `last_epoch` and `base_lrs`.

    Making a schedule takes its first step. A `last_epoch` other than -1 resumes, and then needs
    the "initial_lr" that an earlier schedule left in each parameter group.
    """

    _last_lr: list[float]
    _is_initial = False
    _get_lr_called_within_step = False

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self.optimizer = checked_optimizer(optimizer)
        for i, (group, rate) in enumerate(
            zip(optimizer.param_groups, rates_of(optimizer), strict=True)
        ):
            if last_epoch != -1 and "initial_lr" not in group:
                raise KeyError(
                    f"last_epoch={last_epoch} resumes a schedule, but parameter group {i} has no "
                    "'initial_lr'; load the optimizer's state first"
                )
            group.setdefault("initial_lr", rate)
        self.base_lrs = rates_of(optimizer, "initial_lr")
        self.last_epoch = last_epoch
        self._initial_step()

    def _initial_step(self) -> None:
        self._step_count, self._is_initial = 0, True
        try:
            self.step()
        finally:
            self._is_initial = False

    def get_lr(self) -> list[float]:
        """The rates for the step under way. Callers want get_last_lr()."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_lr")

    def get_last_lr(self) -> list[float]:
        """The rate of each parameter group, as this schedule last set it."""
        return self._last_lr

    def step(self, epoch: int | None = None) -> None:
        """Goes on to the next epoch, or jumps to `epoch`."""
        self._step_count += 1
        self._update_lr(epoch)

    def _update_lr(self, epoch: int | None = None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        # get_lr() may work from the present rates, which is right only for the next epoch.
        compute = (
            self.get_lr if epoch is None else getattr(self, "_get_closed_form_lr", self.get_lr)
        )
        self._get_lr_called_within_step = True
        try:
            apply_rates(self, compute())
        finally:
            self._get_lr_called_within_step = False

    def state_dict(self) -> dict[str, Any]:
        """Every attribute but the optimizer."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Takes up where state_dict() left off. The rates come with the optimizer's state."""
        vars(self).update(state_dict)


class _LRScheduler(LRScheduler):
    """The older name."""

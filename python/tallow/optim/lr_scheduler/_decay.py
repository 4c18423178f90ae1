"""Schedules by formula. Most scale the present rates, so that several can act on one optimizer."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tallow.optim.lr_scheduler._base import LRScheduler, per_group, rates_of, state_of_callable
from tallow.optim.optimizer import Optimizer

Factor = Callable[[int], float]


class _ByFunctions(LRScheduler):
    def __init__(
        self, optimizer: Optimizer, lr_lambda: Factor | Sequence[Factor], last_epoch: int = -1
    ) -> None:
        self.lr_lambdas: list[Factor] = per_group(optimizer, "lr_lambda", lr_lambda)
        for function in self.lr_lambdas:
            if not callable(function):
                raise TypeError(f"lr_lambda must be callable, but got {type(function).__name__}")
        super().__init__(optimizer, last_epoch)

    def _tl_scaled(self, rates: list[float]) -> list[float]:
        return [rate * f(self.last_epoch) for rate, f in zip(rates, self.lr_lambdas, strict=True)]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"lr_lambdas": [*map(state_of_callable, self.lr_lambdas)]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict | {"lr_lambdas": self.lr_lambdas})
        for function, state in zip(self.lr_lambdas, state_dict["lr_lambdas"], strict=True):
            if state:
                vars(function).update(state)


class LambdaLR(_ByFunctions):
    """The initial rate times lr_lambda(epoch)."""

    def get_lr(self) -> list[float]:
        return self._tl_scaled(self.base_lrs)


class MultiplicativeLR(_ByFunctions):
    """Multiplies the rate by lr_lambda(epoch) at each step."""

    def get_lr(self) -> list[float]:
        rates = rates_of(self.optimizer)
        return rates if self._is_initial else self._tl_scaled(rates)


class _ByFactor(LRScheduler):
    def _tl_factor(self, epoch: int) -> float:
        """The rate at `epoch` over the initial one."""
        raise NotImplementedError

    def _tl_change(self, epoch: int) -> float:
        """The rate at `epoch` over the one before."""
        raise NotImplementedError

    def get_lr(self) -> list[float]:
        return [rate * self._tl_change(self.last_epoch) for rate in rates_of(self.optimizer)]

    def _get_closed_form_lr(self) -> list[float]:
        return [rate * self._tl_factor(self.last_epoch) for rate in self.base_lrs]


class StepLR(_ByFactor):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        if not step_size > 0:
            raise ValueError(f"StepLR: step_size must be positive, but got {step_size}")
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _tl_factor(self, epoch: int) -> float:
        return self.gamma ** (epoch // self.step_size)

    def _tl_change(self, epoch: int) -> float:
        return self.gamma if epoch and epoch % self.step_size == 0 else 1


class MultiStepLR(_ByFactor):
    """Multiplies the rate by `gamma` at each of the milestones."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones, self.gamma = Counter(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _tl_factor(self, epoch: int) -> float:
        return self.gamma ** sum(count for at, count in self.milestones.items() if at <= epoch)

    def _tl_change(self, epoch: int) -> float:
        return self.gamma ** self.milestones.get(epoch, 0)


class ExponentialLR(_ByFactor):
    """Multiplies the rate by `gamma` at each step."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _tl_factor(self, epoch: int) -> float:
        return self.gamma**epoch

    def _tl_change(self, epoch: int) -> float:
        return 1 if self._is_initial else self.gamma


class ConstantLR(_ByFactor):
    """Holds the rate at `factor` times itself for the first `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not 0 <= factor <= 1:
            raise ValueError(f"ConstantLR: factor must be 0 to 1, but got {factor}")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _tl_factor(self, epoch: int) -> float:
        return self.factor if epoch < self.total_iters else 1

    def _tl_change(self, epoch: int) -> float:
        return self.factor if epoch == 0 else 1 / self.factor if epoch == self.total_iters else 1


class LinearLR(_ByFactor):
    """Scales the rate by a factor that goes from start to end over `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not (0 < start_factor <= 1 and 0 <= end_factor <= 1):
            raise ValueError(
                "LinearLR: start_factor must be in (0, 1] and end_factor in [0, 1], "
                f"but got {start_factor} and {end_factor}"
            )
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _tl_factor(self, epoch: int) -> float:
        progress = epoch / self.total_iters if epoch < self.total_iters else 1
        return self.start_factor * (1 - progress) + self.end_factor * progress

    def _tl_change(self, epoch: int) -> float:
        if epoch == 0:
            return self.start_factor
        is_idle = self._is_initial or epoch > self.total_iters
        return 1 if is_idle else self._tl_factor(epoch) / self._tl_factor(epoch - 1)


class PolynomialLR(_ByFactor):
    """Scales the rate by (1 - epoch / total_iters) ** power, down to zero."""

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _tl_factor(self, epoch: int) -> float:
        return math.pow(1 - min(epoch / self.total_iters, 1), self.power)

    def _tl_change(self, epoch: int) -> float:
        left = self.total_iters - epoch
        return 1 if self._is_initial or left < 0 else math.pow(left / (left + 1), self.power)


class CosineAnnealingLR(LRScheduler):
    """Half a cosine, from the initial rate down to `eta_min` in `T_max` epochs, and up again."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def _tl_height(self, epoch: int) -> float:
        return (1 + math.cos(math.pi * epoch / self.T_max)) / 2

    def get_lr(self) -> list[float]:
        rates, floor = rates_of(self.optimizer), self.eta_min
        if self._is_initial:
            return rates
        now, before = self._tl_height(self.last_epoch), self._tl_height(self.last_epoch - 1)
        if before == 0:  # no ratio leads up from the floor
            return [r + (base - floor) * now for r, base in zip(rates, self.base_lrs, strict=True)]
        return [floor + (rate - floor) * now / before for rate in rates]

    def _get_closed_form_lr(self) -> list[float]:
        height = self._tl_height(self.last_epoch)
        return [self.eta_min + (base - self.eta_min) * height for base in self.base_lrs]

"""Schedules that rise as well as fall."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tallow.optim.lr_scheduler._base import (
    LRScheduler,
    apply_rates,
    per_group,
    set_rates,
    state_of_callable,
)
from tallow.optim.optimizer import Group, Optimizer

PerGroup = float | Sequence[float]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Half cosines down to `eta_min`, of `T_0` epochs and then each `T_mult` times as long."""

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        for name, value in (("T_0", T_0), ("T_mult", T_mult)):
            if not isinstance(value, int) or value < 1:
                raise ValueError(f"{name} must be a positive integer, but got {value!r}")
        self.T_0 = self.T_i = T_0
        self.T_mult, self.eta_min = T_mult, eta_min
        self.T_cur: float = last_epoch
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        height = (1 + math.cos(math.pi * self.T_cur / self.T_i)) / 2
        return [self.eta_min + (base - self.eta_min) * height for base in self.base_lrs]

    def step(self, epoch: float | None = None) -> None:
        """Goes on to the next epoch, or jumps to `epoch`, which may have a fraction."""
        if epoch is None:
            epoch, self.T_cur = self.last_epoch + 1, self.T_cur + 1
        elif 0 <= epoch < math.inf:
            self.T_cur, self.T_i = epoch, self.T_0
        else:
            raise ValueError(f"the epoch must be finite and not negative, but got {epoch}")
        if self.T_mult == 1:
            self.T_cur %= self.T_i
        while self.T_cur >= self.T_i:
            self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        self.last_epoch = math.floor(epoch)
        apply_rates(self, self.get_lr())


class _WithMomentum(LRScheduler):
    """The momentum, or else the first beta, is low when the rate is high."""

    use_beta1 = False  # older pickles lack it

    def _tl_start_momentum(
        self, optimizer: Optimizer, base: PerGroup, peak: PerGroup, last_epoch: int
    ) -> tuple[list[float], list[float]]:
        self.use_beta1 = "betas" in optimizer.defaults
        if not self.use_beta1 and "momentum" not in optimizer.defaults:
            raise ValueError(
                f"{type(self).__name__}: {type(optimizer).__name__} has neither momentum nor "
                "betas; pass cycle_momentum=False"
            )
        bases = per_group(optimizer, "base_momentum", base)
        peaks = per_group(optimizer, "max_momentum", peak)
        if last_epoch == -1:
            for group, low, high in zip(optimizer.param_groups, bases, peaks, strict=True):
                group.update(max_momentum=high, base_momentum=low)
        return bases, peaks

    def _tl_set_momentum(self, group: Group, momentum: float) -> None:
        if self.use_beta1:
            group["betas"] = (momentum, *group["betas"][1:])
        else:
            group["momentum"] = momentum


class CyclicLR(_WithMomentum):
    """Triangles between `base_lr` and `max_lr`, with a step after each batch.

    Their height stays ("triangular"), halves with each cycle ("triangular2"), shrinks by `gamma`
    at each step ("exp_range"), or is `scale_fn` of the cycle or of the iteration.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: PerGroup,
        max_lr: PerGroup,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.8,
        max_momentum: PerGroup = 0.9,
        last_epoch: int = -1,
    ) -> None:
        if scale_fn is None and mode not in ("triangular", "triangular2", "exp_range"):
            raise ValueError(
                "CyclicLR: without scale_fn, mode is 'triangular', 'triangular2' or 'exp_range', "
                f"but got {mode!r}"
            )
        base_lrs = per_group(optimizer, "base_lr", base_lr)
        self.max_lrs = per_group(optimizer, "max_lr", max_lr)
        self.total_size = float(
            step_size_up + (step_size_up if step_size_down is None else step_size_down)
        )
        self.step_ratio = step_size_up / self.total_size
        self.mode, self.gamma, self._scale_fn_custom = mode, gamma, scale_fn
        self.scale_mode = scale_mode
        self._init_scale_fn()
        self.cycle_momentum = cycle_momentum
        if cycle_momentum:
            self.base_momentums, self.max_momentums = self._tl_start_momentum(
                optimizer, base_momentum, max_momentum, last_epoch
            )
        if last_epoch == -1:
            set_rates(optimizer, base_lrs)
        super().__init__(optimizer, last_epoch)
        self.base_lrs = base_lrs

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"_scale_fn_custom": None} | state)
        if "_scale_fn_ref" not in state and "scale_fn" not in state:
            self._init_scale_fn()

    def _init_scale_fn(self) -> None:
        if self._scale_fn_custom is None:
            by_mode: dict[str, Callable[[float], float]] = {
                "triangular2": self._triangular2_scale_fn,
                "exp_range": partial(self._exp_range_scale_fn, self.gamma),
            }
            self._scale_fn_ref = by_mode.get(self.mode, self._triangular_scale_fn)
            self.scale_mode = "iterations" if self.mode == "exp_range" else "cycle"

    # Pickles name these three. As class methods, they are pickled through their class.
    @classmethod
    def _triangular_scale_fn(cls, x: float) -> float:
        return 1.0

    @classmethod
    def _triangular2_scale_fn(cls, x: float) -> float:
        return math.pow(0.5, x - 1)

    @classmethod
    def _exp_range_scale_fn(cls, gamma: float, x: float) -> float:
        return math.pow(gamma, x)

    def scale_fn(self, x: float) -> float:
        """The height of the triangle, at a cycle counted from 1 or at an iteration."""
        return (self._scale_fn_ref if self._scale_fn_custom is None else self._scale_fn_custom)(x)

    def get_lr(self) -> list[float]:
        cycles, within = divmod(self.last_epoch, self.total_size)
        part, up = within / self.total_size, self.step_ratio
        height = part / up if part < up else (1 - part) / (1 - up)
        height *= self.scale_fn(int(cycles) + 1 if self.scale_mode == "cycle" else self.last_epoch)
        for i, group in enumerate(self.optimizer.param_groups if self.cycle_momentum else ()):
            low, high = self.base_momentums[i], self.max_momentums[i]
            self._tl_set_momentum(group, high - (high - low) * height)
        ranges = zip(self.base_lrs, self.max_lrs, strict=True)
        return [low + (high - low) * height for low, high in ranges]

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        state.pop("_scale_fn_ref", None)
        return state | {"_scale_fn_custom": state_of_callable(self._scale_fn_custom)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict | {"_scale_fn_custom": self._scale_fn_custom})
        if isinstance(state := state_dict.get("_scale_fn_custom"), dict) and state:
            vars(self._scale_fn_custom).update(state)
        self._init_scale_fn()


def _phase(end_step: float, start_lr: str, end_lr: str) -> dict[str, Any]:
    """Its values name options of the parameter groups."""
    start, end = (
        "base_momentum" if lr == "max_lr" else "max_momentum" for lr in (start_lr, end_lr)
    )
    return {
        "end_step": end_step,
        "start_lr": start_lr,
        "end_lr": end_lr,
        "start_momentum": start,
        "end_momentum": end,
    }


class OneCycleLR(_WithMomentum):
    """Up from max_lr / div_factor to `max_lr`, then down to `final_div_factor` below the start.

    It takes a step after each batch, `total_steps` or epochs * steps_per_epoch in all, and rises
    for `pct_start` of them. With `three_phase` it falls to the start as fast as it rose.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: PerGroup,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.85,
        max_momentum: PerGroup = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        factors: list[Any] = [epochs, steps_per_epoch] if total_steps is None else [total_steps]
        if not all(isinstance(factor, int) and factor > 0 for factor in factors):
            raise ValueError(
                "OneCycleLR: needs total_steps, or both epochs and steps_per_epoch, as positive "
                f"integers, but got {total_steps}, {epochs} and {steps_per_epoch}"
            )
        if not 0 <= pct_start <= 1:
            raise ValueError(f"OneCycleLR: pct_start must be 0 to 1, but got {pct_start}")
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(
                f"OneCycleLR: anneal_strategy is 'cos' or 'linear', not {anneal_strategy!r}"
            )
        self.total_steps: int = math.prod(factors)
        rise = float(pct_start * self.total_steps) - 1
        self._schedule_phases = [_phase(rise, "initial_lr", "max_lr")]
        if three_phase:
            self._schedule_phases.append(_phase(2 * rise, "max_lr", "initial_lr"))
        self._schedule_phases.append(
            _phase(self.total_steps - 1, self._schedule_phases[-1]["end_lr"], "min_lr")
        )
        self._anneal_func_type, self.cycle_momentum = anneal_strategy, cycle_momentum
        peaks = per_group(optimizer, "max_lr", max_lr)
        if cycle_momentum:
            self._tl_start_momentum(optimizer, base_momentum, max_momentum, last_epoch)
        if last_epoch == -1:
            for group, peak in zip(optimizer.param_groups, peaks, strict=True):
                start = peak / div_factor
                group.update(initial_lr=start, max_lr=peak, min_lr=start / final_div_factor)
        super().__init__(optimizer, last_epoch)

    @classmethod
    def _annealing_cos(cls, start: float, end: float, pct: float) -> float:
        return end + (start - end) * (1 + math.cos(math.pi * pct)) / 2

    @classmethod
    def _annealing_linear(cls, start: float, end: float, pct: float) -> float:
        return end + (start - end) * (1 - pct)

    def _anneal_func(self, start: float, end: float, pct: float) -> float:
        # An older pickle holds one of the two methods, in place of its name.
        kind = vars(self).get("_anneal_func_type")
        anneal = getattr(self, f"_annealing_{kind}" if kind else "anneal_func")
        return float(anneal(start, end, pct))

    def get_lr(self) -> list[float]:
        if self.last_epoch > self.total_steps:
            raise ValueError(
                f"OneCycleLR: this is step {self.last_epoch}, but total_steps is {self.total_steps}"
            )
        start, (*earlier, phase) = 0.0, self._schedule_phases
        for candidate in earlier:
            if self.last_epoch <= candidate["end_step"]:
                phase = candidate
                break
            start = candidate["end_step"]
        length = phase["end_step"] - start
        done = (self.last_epoch - start) / length if length else 1.0

        def annealed(group: Group, option: str) -> float:
            first, last = group[phase[f"start_{option}"]], group[phase[f"end_{option}"]]
            return self._anneal_func(first, last, done)

        for group in self.optimizer.param_groups if self.cycle_momentum else ():
            self._tl_set_momentum(group, annealed(group, "momentum"))
        return [annealed(group, "lr") for group in self.optimizer.param_groups]

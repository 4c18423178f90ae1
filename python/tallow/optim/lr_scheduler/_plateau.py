import math
from collections.abc import Sequence
from typing import Any, SupportsFloat

from tallow.optim.lr_scheduler._base import LRScheduler, per_group, rates_of, set_rates
from tallow.optim.optimizer import Optimizer


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` once a metric has not improved for over `patience` steps.

    It improves by passing its best by `threshold`: a share of that ("rel") or an amount ("abs").
    The `cooldown` steps after a cut do not count, and a cut of no more than `eps` is not made.
    """

    default_min_lr: Any = None  # older pickles lack it

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        if not factor < 1:
            raise ValueError(f"ReduceLROnPlateau: factor must be less than 1, but got {factor}")
        self.min_lrs = per_group(optimizer, "min_lr", min_lr)
        self.default_min_lr = None if isinstance(min_lr, list | tuple) else min_lr
        self.optimizer, self.factor, self.eps = optimizer, factor, eps
        self.patience, self.cooldown = patience, cooldown
        self._init_is_better(mode=mode, threshold=threshold, threshold_mode=threshold_mode)
        self.last_epoch, self._last_lr = 0, rates_of(optimizer)
        self._reset()

    def _init_is_better(self, mode: str, threshold: float, threshold_mode: str) -> None:
        if mode not in ("min", "max") or threshold_mode not in ("rel", "abs"):
            raise ValueError(
                "ReduceLROnPlateau: mode is 'min' or 'max' and threshold_mode 'rel' or 'abs', "
                f"but got {mode!r} and {threshold_mode!r}"
            )
        self.mode, self.threshold, self.threshold_mode = mode, threshold, threshold_mode
        self.mode_worse = math.inf if mode == "min" else -math.inf

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self._init_is_better(
            mode=self.mode, threshold=self.threshold, threshold_mode=self.threshold_mode
        )

    def _reset(self) -> None:
        self.best, self.cooldown_counter, self.num_bad_epochs = self.mode_worse, 0, 0

    @property
    def in_cooldown(self) -> bool:
        """Whether the last cut is too recent for a step to count."""
        return self.cooldown_counter > 0

    def _is_better(self, metric: float, best: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        goal = best * (1 + margin) if self.threshold_mode == "rel" else best + margin
        return metric < goal if self.mode == "min" else metric > goal

    def _reduce_lr(self, epoch: int) -> None:
        rates = rates_of(self.optimizer)
        if len(rates) != len(self.min_lrs):
            if self.default_min_lr is None:
                raise RuntimeError(
                    f"ReduceLROnPlateau: there are now {len(rates)} parameter groups, but "
                    f"{len(self.min_lrs)} values in `min_lrs`"
                )
            self.min_lrs = [self.default_min_lr] * len(rates)
        cuts = (max(r * self.factor, least) for r, least in zip(rates, self.min_lrs, strict=True))
        pairs = zip(rates, cuts, strict=True)
        set_rates(self.optimizer, [cut if r - cut > self.eps else r for r, cut in pairs])

    def step(self, metrics: SupportsFloat, epoch: int | None = None) -> None:  # type: ignore[override]
        """Takes this epoch's value of the metric."""
        metric = float(metrics)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self.num_bad_epochs += 1
        if self._is_better(metric, self.best):
            self.best, self.num_bad_epochs = metric, 0
        if self.in_cooldown:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self._reduce_lr(self.last_epoch)
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._last_lr = rates_of(self.optimizer)

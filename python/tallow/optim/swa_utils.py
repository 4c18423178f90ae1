"""Averages of a model's weights over training: equal (SWA) or exponentially fading (EMA)."""

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tallow
from tallow import Tensor, nn
from tallow.nn.modules.batchnorm import _BatchNorm
from tallow.optim.lr_scheduler._base import LRScheduler, per_group, rates_of
from tallow.optim.optimizer import Optimizer

__all__ = [
    "SWALR",
    "AveragedModel",
    "get_ema_avg_fn",
    "get_ema_multi_avg_fn",
    "get_swa_avg_fn",
    "get_swa_multi_avg_fn",
    "update_bn",
]

Average = Callable[[Tensor, Tensor, Any], Tensor]
ManyAverages = Callable[[Sequence[Tensor], Sequence[Tensor], Any], None]


class _Mixer:
    """No decay means equal weights. Stored pickles name this class and its methods."""

    def __init__(self, decay: float | None) -> None:
        if decay is not None and not 0 <= decay <= 1:
            raise ValueError(f"decay must be 0 to 1, but got {decay}")
        self._decay = decay

    def _weight(self, count: Any) -> float:
        return 1 / (int(count) + 1) if self._decay is None else 1 - self._decay

    def mix(self, average: Tensor, current: Tensor, count: Any) -> Tensor:
        with tallow.no_grad():
            return average + (current - average) * self._weight(count)

    def mix_all(self, averages: Sequence[Tensor], currents: Sequence[Tensor], count: Any) -> None:
        weight = self._weight(count)
        with tallow.no_grad():
            for average, current in zip(averages, currents, strict=True):
                if average.is_floating_point():
                    average.lerp_(current.to(average.dtype), weight)
                else:
                    average.copy_(self.mix(average, current, count))


class _Made:
    """A function that is pickled as the call that made it, which PyTorch can repeat."""

    def __init__(self, function: Callable[..., Any], maker: object, *arguments: float) -> None:
        self._function, self._recipe = function, (maker, arguments)

    def __call__(self, averaged: Any, current: Any, count: Any) -> Any:
        return self._function(averaged, current, count)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._recipe


def get_swa_avg_fn() -> Average:
    """An `avg_fn` that weighs every model equally."""
    return _Made(_Mixer(None).mix, get_swa_avg_fn)


def get_swa_multi_avg_fn() -> ManyAverages:
    """The same as a `multi_avg_fn`, which works in place."""
    return _Made(_Mixer(None).mix_all, get_swa_multi_avg_fn)


def get_ema_avg_fn(decay: float = 0.999) -> Average:
    """An `avg_fn` that keeps `decay` of the average at each update."""
    return _Made(_Mixer(decay).mix, get_ema_avg_fn, decay)


def get_ema_multi_avg_fn(decay: float = 0.999) -> ManyAverages:
    """The same as a `multi_avg_fn`, which works in place."""
    return _Made(_Mixer(decay).mix_all, get_ema_multi_avg_fn, decay)


class AveragedModel(nn.Module):
    """A copy of `model` that holds the average of those given to update_parameters().

    `avg_fn(average, current, count)` returns a new average, and `multi_avg_fn` updates lists of
    them; by default all count equally. Buffers are copied, or with `use_buffers` averaged too.
    """

    n_averaged: Tensor
    _tl_later_attributes = {"multi_avg_fn": None, "use_buffers": False}

    def __init__(
        self,
        model: nn.Module,
        device: int | str | tallow.device | None = None,
        avg_fn: Average | None = None,
        multi_avg_fn: ManyAverages | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        if avg_fn is not None and multi_avg_fn is not None:
            raise AssertionError("AveragedModel: takes avg_fn or multi_avg_fn, but got both")
        self.module = copy.deepcopy(model)
        if device is not None:
            device = tallow.device(device)
            self.module = self.module.to(device)
        self.register_buffer("n_averaged", tallow.tensor(0, device=device))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    @tallow.no_grad()
    def update_parameters(self, model: nn.Module) -> None:
        """Takes the present weights of `model` into the average."""
        params: list[tuple[Tensor, Tensor]] = [
            *zip(self.module.parameters(), model.parameters(), strict=True)
        ]
        buffers = [*zip(self.module.buffers(), model.buffers(), strict=True)]
        averaged, copied = (params + buffers, []) if self.use_buffers else (params, buffers)
        if self.n_averaged == 0:
            averaged, copied = [], averaged + copied
        averages = [ours for ours, _ in averaged]
        currents = [theirs.detach().to(ours.device) for ours, theirs in averaged]
        if self.avg_fn is not None:
            for average, current in zip(averages, currents, strict=True):
                average.copy_(self.avg_fn(average, current, self.n_averaged.to(average.device)))
        elif averages:
            (self.multi_avg_fn or get_swa_multi_avg_fn())(averages, currents, self.n_averaged)
        for ours, theirs in copied:
            ours.copy_(theirs)
        self.n_averaged += 1


@tallow.no_grad()
def update_bn(
    loader: Iterable[Any], model: nn.Module, device: int | str | tallow.device | None = None
) -> None:
    """Sets each batch norm's statistics to their means over one pass through `loader`.

    Of a batch that is a list or a tuple, the model gets the first item.
    """
    momenta = {m: m.momentum for m in model.modules() if isinstance(m, _BatchNorm)}
    if not momenta:
        return
    was_training = model.training
    model.train()
    try:
        for norm in momenta:
            norm.reset_running_stats()
            norm.momentum = None
        for batch in loader:
            inputs = batch[0] if isinstance(batch, list | tuple) else batch
            model(inputs if device is None else inputs.to(tallow.device(device)))
    finally:
        for norm, momentum in momenta.items():
            norm.momentum = momentum
        model.train(was_training)


class SWALR(LRScheduler):
    """Takes the rate from wherever it is to `swa_lr` in `anneal_epochs`, and holds it there."""

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float | Sequence[float],
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(
                f"SWALR: anneal_strategy is 'cos' or 'linear', not {anneal_strategy!r}"
            )
        if not isinstance(anneal_epochs, int) or anneal_epochs < 0:
            raise ValueError(f"SWALR: anneal_epochs must be a count, but got {anneal_epochs!r}")
        goals = per_group(optimizer, "swa_lr", swa_lr)
        for group, goal in zip(optimizer.param_groups, goals, strict=True):
            group["swa_lr"] = goal
        self.anneal_epochs = anneal_epochs
        self._set_anneal_func(anneal_strategy)
        super().__init__(optimizer, last_epoch)

    # Pickles name these two. As class methods, they are pickled through their class.
    @classmethod
    def _linear_anneal(cls, t: float) -> float:
        return t

    @classmethod
    def _cosine_anneal(cls, t: float) -> float:
        return (1 - math.cos(math.pi * t)) / 2

    def _set_anneal_func(self, anneal_strategy: str) -> None:
        self._anneal_strategy = anneal_strategy
        self.anneal_func = self._cosine_anneal if anneal_strategy == "cos" else self._linear_anneal

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "anneal_func" not in state:
            self._set_anneal_func(self._anneal_strategy)

    def state_dict(self) -> dict[str, Any]:
        return {key: value for key, value in super().state_dict().items() if key != "anneal_func"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        if "anneal_func" not in state_dict:
            self._set_anneal_func(self._anneal_strategy)

    def _tl_way_left(self, steps: int) -> float:
        done = min(max(steps / self.anneal_epochs, 0), 1) if self.anneal_epochs else 1
        return 1 - self.anneal_func(done)

    def get_lr(self) -> list[float]:
        now, before = (self._tl_way_left(self._step_count - back) for back in (1, 2))
        pairs = zip(rates_of(self.optimizer), rates_of(self.optimizer, "swa_lr"), strict=True)
        return [goal + (rate - goal) * now / before if now else goal for rate, goal in pairs]

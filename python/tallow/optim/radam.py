"""The RAdam optimiser."""

from tallow import _C, Tensor
from tallow.optim._builtin import (
    LATER_OPTIONS,
    BuiltinOptimizer,
    adam_step_options,
    by_step,
    checked_defaults,
)
from tallow.optim.optimizer import Group, ParamsT


class RAdam(BuiltinOptimizer):
    """Adam that needs no warm-up: it damps its steps while the mean square is unreliable."""

    _tl_later_options = LATER_OPTIONS | {"capturable": False, "decoupled_weight_decay": False}

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, checked_defaults(locals(), "lr", "eps", "weight_decay"))

    def _tl_update_all(self, params: list[Tensor], group: Group) -> None:
        for some, grads, states in by_step(self, params, exp_avg=0, exp_avg_sq=0):
            _C._radam_step(
                some,
                grads,
                [state["exp_avg"] for state in states],
                [state["exp_avg_sq"] for state in states],
                decoupled_weight_decay=bool(group["decoupled_weight_decay"]),
                **adam_step_options(group, states[0]),
            )
            for state in states:
                state["step"] += 1

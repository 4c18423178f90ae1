"""The Adam optimiser."""

from tallow import _C, Tensor
from tallow.optim._builtin import (
    LATER_OPTIONS,
    BuiltinOptimizer,
    adam_step_options,
    by_step,
    checked_defaults,
)
from tallow.optim.optimizer import Group, ParamsT


class Adam(BuiltinOptimizer):
    """Steps by the running mean of the gradient over the root of its running mean square."""

    _tl_later_options = LATER_OPTIONS | {
        "amsgrad": False,
        "capturable": False,
        "decoupled_weight_decay": False,
        "fused": None,
    }

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        super().__init__(params, checked_defaults(locals(), "lr", "eps", "weight_decay"))

    def _tl_update_all(self, params: list[Tensor], group: Group) -> None:
        peaks = {"max_exp_avg_sq": 0} if group["amsgrad"] else {}
        for some, grads, states in by_step(self, params, exp_avg=0, exp_avg_sq=0, **peaks):
            _C._adam_step(
                some,
                grads,
                [state["exp_avg"] for state in states],
                [state["exp_avg_sq"] for state in states],
                [state["max_exp_avg_sq"] for state in states] if peaks else [],
                decoupled_weight_decay=bool(group["decoupled_weight_decay"]),
                amsgrad=bool(group["amsgrad"]),
                **adam_step_options(group, states[0]),
            )
            for state in states:
                state["step"] += 1

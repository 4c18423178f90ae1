"""The NAdam optimiser."""

from tallow import _C, Tensor
from tallow.optim._builtin import (
    LATER_OPTIONS,
    BuiltinOptimizer,
    adam_step_options,
    checked_defaults,
    scalar_state,
    state_of,
)
from tallow.optim.optimizer import Group, ParamsT


class NAdam(BuiltinOptimizer):
    """Adam with Nesterov's momentum, which warms up at the pace of `momentum_decay`."""

    _tl_later_options = LATER_OPTIONS | {"capturable": False, "decoupled_weight_decay": False}

    def __init__(
        self,
        params: ParamsT,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(
            params, checked_defaults(locals(), "lr", "eps", "weight_decay", "momentum_decay")
        )

    def _tl_update(self, param: Tensor, grad: Tensor, group: Group) -> None:
        state = state_of(self, param, exp_avg=0, exp_avg_sq=0)
        if not isinstance(product := state.get("mu_product", 1.0), Tensor):
            state["mu_product"] = scalar_state(product)
        _C._nadam_step(
            param,
            grad,
            state["exp_avg"],
            state["exp_avg_sq"],
            state["mu_product"],
            momentum_decay=group["momentum_decay"],
            decoupled_weight_decay=bool(group["decoupled_weight_decay"]),
            **adam_step_options(group, state),
        )
        state["step"] += 1

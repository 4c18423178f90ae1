"""The Adamax optimiser."""

from tallow import _C, Tensor
from tallow.optim._builtin import (
    BuiltinOptimizer,
    adam_step_options,
    checked_defaults,
    state_of,
)
from tallow.optim.optimizer import Group, ParamsT


class Adamax(BuiltinOptimizer):
    """Adam with a fading maximum of the gradient's magnitude in place of its root mean square."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, checked_defaults(locals(), "lr", "eps", "weight_decay"))

    def _tl_update(self, param: Tensor, grad: Tensor, group: Group) -> None:
        state = state_of(self, param, exp_avg=0, exp_inf=0)
        _C._adamax_step(
            param,
            grad,
            state["exp_avg"],
            state["exp_inf"],
            **adam_step_options(group, state),
        )
        state["step"] += 1

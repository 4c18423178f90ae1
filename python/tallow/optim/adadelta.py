"""The Adadelta optimiser."""

from tallow import _C, Tensor
from tallow.optim._builtin import (
    BuiltinOptimizer,
    checked_defaults,
    state_of,
)
from tallow.optim.optimizer import Group, ParamsT


class Adadelta(BuiltinOptimizer):
    """Scales the gradient by the ratio of two running root mean squares: the steps' and its own."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, checked_defaults(locals(), "lr", "rho", "eps", "weight_decay"))

    def _tl_update(self, param: Tensor, grad: Tensor, group: Group) -> None:
        state = state_of(self, param, square_avg=0, acc_delta=0)
        _C._adadelta_step(
            param,
            grad,
            state["square_avg"],
            state["acc_delta"],
            lr=group["lr"],
            rho=group["rho"],
            eps=group["eps"],
            weight_decay=group["weight_decay"],
            maximize=bool(group["maximize"]),
        )
        state["step"] += 1

"""The RMSprop optimiser."""

from tallow import _C, Tensor
from tallow.optim._builtin import (
    LATER_OPTIONS,
    BuiltinOptimizer,
    checked_defaults,
    state_of,
)
from tallow.optim.optimizer import Group, ParamsT


class RMSprop(BuiltinOptimizer):
    """Divides the gradient by its running root mean square or, if `centered`, its deviation."""

    _tl_later_options = LATER_OPTIONS | {"capturable": False, "momentum": 0, "centered": False}

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(
            params, checked_defaults(locals(), "lr", "alpha", "eps", "weight_decay", "momentum")
        )

    def _tl_update(self, param: Tensor, grad: Tensor, group: Group) -> None:
        state = state_of(self, param, square_avg=0)
        momentum = max(group["momentum"], 0)
        _C._rmsprop_step(
            param,
            grad,
            state["square_avg"],
            state_of(self, param, momentum_buffer=0)["momentum_buffer"] if momentum else None,
            state_of(self, param, grad_avg=0)["grad_avg"] if group["centered"] else None,
            lr=group["lr"],
            alpha=group["alpha"],
            eps=group["eps"],
            weight_decay=group["weight_decay"],
            momentum=momentum,
            centered=bool(group["centered"]),
            maximize=bool(group["maximize"]),
        )
        state["step"] += 1

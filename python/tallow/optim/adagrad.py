"""The Adagrad optimiser."""

from tallow import _C, Tensor
from tallow.optim._builtin import (
    LATER_OPTIONS,
    BuiltinOptimizer,
    checked_defaults,
    state_of,
)
from tallow.optim.optimizer import Group, ParamsT


class Adagrad(BuiltinOptimizer):
    """Divides the gradient by the root of the sum of all its squares so far."""

    _tl_later_options = LATER_OPTIONS | {"fused": None}

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params,
            checked_defaults(
                locals(), "lr", "lr_decay", "weight_decay", "initial_accumulator_value", "eps"
            ),
        )
        for group in self.param_groups:
            for param in group["params"]:
                state_of(self, param, sum=group["initial_accumulator_value"])

    def share_memory(self) -> None:
        """Moves the sums to memory that other processes can share."""
        for state in self.state.values():
            state["sum"].share_memory_()

    def _tl_update(self, param: Tensor, grad: Tensor, group: Group) -> None:
        state = state_of(self, param, sum=group.get("initial_accumulator_value", 0))
        _C._adagrad_step(
            param,
            grad,
            state["sum"],
            step=int(state["step"]) + 1,
            lr=group["lr"],
            lr_decay=group["lr_decay"],
            eps=group["eps"],
            weight_decay=group["weight_decay"],
            maximize=bool(group["maximize"]),
        )
        state["step"] += 1

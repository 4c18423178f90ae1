"""The Adagrad optimiser."""

from tallow import _C, Tensor
from tallow.optim._options import check_common_options, options_among
from tallow.optim.optimizer import Group, Optimizer, ParamsT


class Adagrad(Optimizer):
    """Divides the gradient by the root of the sum of all its squares so far."""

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
        super().__init__(params, options_among(locals()))
        for group in self.param_groups:
            for param in group["params"]:
                self._state_of(param, sum=group["initial_accumulator_value"])

    def share_memory(self) -> None:
        """Moves the sums to memory that other processes can share."""
        for state in self.state.values():
            state["sum"].share_memory_()

    def _check_options(self, group: Group) -> None:
        check_common_options(
            self, group, "lr", "lr_decay", "weight_decay", "initial_accumulator_value", "eps"
        )

    def _update(self, param: Tensor, grad: Tensor, group: Group) -> None:
        state = self._state_of(param, sum=group["initial_accumulator_value"])
        _C._adagrad_step(
            param,
            grad,
            state["sum"],
            step=int(state["step"]) + 1,
            lr=group["lr"],
            lr_decay=group["lr_decay"],
            eps=group["eps"],
            weight_decay=group["weight_decay"],
            maximize=group["maximize"],
        )
        state["step"] += 1

"""The Rprop optimiser."""

from tallow import _C, Tensor
from tallow.optim._builtin import (
    BuiltinOptimizer,
    checked_defaults,
    state_of,
)
from tallow.optim.optimizer import Group, ParamsT


class Rprop(BuiltinOptimizer):
    """Follows the gradient's sign, by steps that grow while it holds and shrink when it turns."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, checked_defaults(locals(), "lr"))

    def _tl_update(self, param: Tensor, grad: Tensor, group: Group) -> None:
        state = state_of(self, param, prev=0, step_size=float(group["lr"]))
        _C._rprop_step(
            param,
            grad,
            state["prev"],
            state["step_size"],
            eta_minus=group["etas"][0],
            eta_plus=group["etas"][1],
            least_step=group["step_sizes"][0],
            greatest_step=group["step_sizes"][1],
            maximize=bool(group["maximize"]),
        )
        state["step"] += 1

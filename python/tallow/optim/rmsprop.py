"""The RMSprop optimiser."""

from tallow import _C, Tensor
from tallow.optim._options import check_common_options, options_among
from tallow.optim.optimizer import Group, Optimizer, ParamsT


class RMSprop(Optimizer):
    """Divides the gradient by its running root mean square or, if `centered`, its deviation."""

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
        super().__init__(params, options_among(locals()))

    def _check_options(self, group: Group) -> None:
        check_common_options(self, group, "lr", "alpha", "eps", "weight_decay", "momentum")

    def _update(self, param: Tensor, grad: Tensor, group: Group) -> None:
        state = self._state_of(param, square_avg=0)
        _C._rmsprop_step(
            param,
            grad,
            state["square_avg"],
            self._state_of(param, momentum_buffer=0)["momentum_buffer"]
            if group["momentum"]
            else None,
            self._state_of(param, grad_avg=0)["grad_avg"] if group["centered"] else None,
            lr=group["lr"],
            alpha=group["alpha"],
            eps=group["eps"],
            weight_decay=group["weight_decay"],
            momentum=group["momentum"],
            centered=group["centered"],
            maximize=group["maximize"],
        )
        state["step"] += 1

"""The Adamax optimiser."""

from tallow import _C, Tensor
from tallow.optim._options import adam_step_options, check_common_options, options_among
from tallow.optim.optimizer import Group, Optimizer, ParamsT


class Adamax(Optimizer):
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
        super().__init__(params, options_among(locals()))

    def _check_options(self, group: Group) -> None:
        check_common_options(self, group, "lr", "eps", "weight_decay")

    def _update(self, param: Tensor, grad: Tensor, group: Group) -> None:
        state = self._state_of(param, exp_avg=0, exp_inf=0)
        _C._adamax_step(
            param,
            grad,
            state["exp_avg"],
            state["exp_inf"],
            **adam_step_options(group, state),
        )
        state["step"] += 1

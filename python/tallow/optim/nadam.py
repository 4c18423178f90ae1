"""The NAdam optimiser."""

from tallow import _C, Tensor
from tallow.optim._options import adam_step_options, check_common_options, options_among
from tallow.optim.optimizer import Group, Optimizer, ParamsT, scalar_state


class NAdam(Optimizer):
    """Adam with Nesterov's momentum, which warms up at the pace of `momentum_decay`."""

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
        super().__init__(params, options_among(locals()))

    def _check_options(self, group: Group) -> None:
        check_common_options(self, group, "lr", "eps", "weight_decay", "momentum_decay")

    def _update(self, param: Tensor, grad: Tensor, group: Group) -> None:
        state = self._state_of(param, exp_avg=0, exp_avg_sq=0)
        if not isinstance(product := state.get("mu_product", 1.0), Tensor):
            state["mu_product"] = scalar_state(product)
        _C._nadam_step(
            param,
            grad,
            state["exp_avg"],
            state["exp_avg_sq"],
            state["mu_product"],
            momentum_decay=group["momentum_decay"],
            decoupled_weight_decay=group["decoupled_weight_decay"],
            **adam_step_options(group, state),
        )
        state["step"] += 1

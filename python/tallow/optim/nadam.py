from tallow import _C, Tensor
from tallow.optim.optimizer import Group, Optimizer, ParamsT, check_common_options, scalar_state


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
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "momentum_decay": momentum_decay,
            "decoupled_weight_decay": decoupled_weight_decay,
            "foreach": foreach,
            "maximize": maximize,
            "capturable": capturable,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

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
            step=int(state["step"]) + 1,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            lr=group["lr"],
            eps=group["eps"],
            weight_decay=group["weight_decay"],
            momentum_decay=group["momentum_decay"],
            decoupled_weight_decay=group["decoupled_weight_decay"],
            maximize=group["maximize"],
        )
        state["step"] += 1

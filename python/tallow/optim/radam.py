"""The RAdam optimiser."""

from tallow import _C, Tensor
from tallow.optim._options import adam_step_options, check_common_options, options_among
from tallow.optim.optimizer import Group, Optimizer, ParamsT


class RAdam(Optimizer):
    """Adam that needs no warm-up: it damps its steps while the mean square is unreliable."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, options_among(locals()))

    def _check_options(self, group: Group) -> None:
        check_common_options(self, group, "lr", "eps", "weight_decay")

    def _update_all(self, params: list[Tensor], group: Group) -> None:
        for some, grads, states in self._by_step(params, exp_avg=0, exp_avg_sq=0):
            _C._radam_step(
                some,
                grads,
                [state["exp_avg"] for state in states],
                [state["exp_avg_sq"] for state in states],
                decoupled_weight_decay=group["decoupled_weight_decay"],
                **adam_step_options(group, states[0]),
            )
            for state in states:
                state["step"] += 1

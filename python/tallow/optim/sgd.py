"""The SGD optimiser."""

import tallow
from tallow import _C, Tensor
from tallow.optim._options import check_common_options, options_among
from tallow.optim.optimizer import Group, Optimizer, ParamsT


class SGD(Optimizer):
    """Gradient descent, with momentum."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(params, options_among(locals()))

    def _check_options(self, group: Group) -> None:
        check_common_options(self, group, "lr", "momentum", "weight_decay")
        if group["nesterov"] and (group["momentum"] == 0 or group["dampening"] != 0):
            raise ValueError(
                "SGD: nesterov needs momentum and no dampening, but got "
                f"momentum={group['momentum']}, dampening={group['dampening']}"
            )

    def _update(self, param: Tensor, grad: Tensor, group: Group) -> None:
        buffer = self.state[param].get("momentum_buffer") if group["momentum"] else None
        is_first = buffer is None and group["momentum"] != 0
        if is_first:
            buffer = tallow.empty_like(param)
        _C._sgd_step(
            param,
            grad,
            buffer,
            is_first,
            lr=group["lr"],
            momentum=group["momentum"],
            dampening=group["dampening"],
            weight_decay=group["weight_decay"],
            nesterov=group["nesterov"],
            maximize=group["maximize"],
        )
        if is_first:
            self.state[param]["momentum_buffer"] = buffer

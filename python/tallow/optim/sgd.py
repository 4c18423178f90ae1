"""The SGD optimiser."""

import tallow
from tallow import _C, Tensor
from tallow.optim._builtin import (
    LATER_OPTIONS,
    BuiltinOptimizer,
    checked_defaults,
)
from tallow.optim.optimizer import Group, ParamsT


class SGD(BuiltinOptimizer):
    """Gradient descent, with momentum."""

    _tl_later_options = LATER_OPTIONS | {"nesterov": False, "fused": False}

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
        super().__init__(params, checked_defaults(locals(), "lr", "momentum", "weight_decay"))

    def _tl_update_all(self, params: list[Tensor], group: Group) -> None:
        if not group["momentum"]:
            _descend(params, [], False, group)
            return
        waiting: list[Tensor] = []
        buffers: list[Tensor] = []
        for param in params:
            state = self.state[param]
            if (buffer := state.get("momentum_buffer")) is not None:
                waiting.append(param)
                buffers.append(buffer)
                continue
            _descend(waiting, buffers, False, group)
            waiting, buffers, buffer = [], [], tallow.empty_like(param)
            _descend([param], [buffer], True, group)
            state["momentum_buffer"] = buffer
        _descend(waiting, buffers, False, group)


def _descend(params: list[Tensor], buffers: list[Tensor], is_first: bool, group: Group) -> None:
    _C._sgd_step(
        params,
        [param.grad for param in params],
        buffers,
        is_first,
        lr=group["lr"],
        momentum=group["momentum"],
        dampening=group["dampening"] if buffers else 0,
        weight_decay=group["weight_decay"],
        nesterov=bool(group["nesterov"]),
        maximize=bool(group["maximize"]),
    )

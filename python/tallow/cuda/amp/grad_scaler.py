"""`amp.GradScaler` under its older name."""

from typing import Any

from tallow import amp
from tallow.amp.grad_scaler import OptState as OptState
from tallow.amp.grad_scaler import _refresh_per_optimizer_state as _refresh_per_optimizer_state


class GradScaler(amp.GradScaler):
    """`amp.GradScaler("cuda", ...)`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("cuda", *args, **kwargs)

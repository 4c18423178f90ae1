"""Loss scaling, and skipping the steps whose gradients are not finite.

The private names are PyTorch's: they are in pickles, and subclasses and trainers use them.
"""

import enum
import warnings
from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from typing import Any, TypeVar, cast

import tallow
from tallow import _C, Tensor, _types

__all__ = ["GradScaler", "OptState"]

Outputs = TypeVar("Outputs")
# For each device that has gradients, 1 if any of them is not finite, and 0 if all are.
Findings = dict[_types.device, Tensor]


class OptState(enum.Enum):
    """How far an optimiser has come since the last update()."""

    READY = 0
    UNSCALED = 1
    STEPPED = 2


def _refresh_per_optimizer_state() -> dict[str, Any]:
    return {"stage": OptState.READY, "found_inf_per_device": {}}


def _gradients_by_device(optimizer: Any) -> dict[_types.device, list[Tensor]]:
    params = {id(param): param for group in optimizer.param_groups for param in group["params"]}
    gradients = defaultdict(list)
    for param in params.values():
        if (grad := param.grad) is not None:
            gradients[grad.device].append(grad)
    return gradients


class GradScaler:
    """Multiplies the loss by a scale, so that small gradients survive in half precision.

    step() divides the gradients by it again, and skips the step if any is not finite. update() then
    multiplies the scale by `backoff_factor`, or after `growth_interval` good steps in a row by
    `growth_factor`. A scaler that is not `enabled`, or is for a GPU where there is none, only calls
    the optimiser.
    """

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if enabled and device == "cuda" and not (_types.cuda_is_cpu or tallow.cuda.is_available()):
            warnings.warn(
                "GradScaler is disabled, since it is for 'cuda' and there is no GPU; "
                "GradScaler('cpu') works on the CPU",
                stacklevel=2,
            )
            enabled = False
        if enabled and not backoff_factor < 1 < growth_factor:
            raise AssertionError(
                "GradScaler: needs backoff_factor < 1 < growth_factor, but got "
                f"{backoff_factor} and {growth_factor}"
            )
        self._device, self._enabled = device, enabled
        self._growth_factor, self._backoff_factor = growth_factor, backoff_factor
        self._growth_interval = growth_interval
        # The tensors are made from these numbers by the first scale(), on its loss's device.
        self._init_scale, self._init_growth_tracker = init_scale, 0
        self._scale: Tensor | None = None
        self._growth_tracker: Tensor | None = None
        self._per_optimizer_states: defaultdict[int, dict[str, Any]] = defaultdict(
            _refresh_per_optimizer_state
        )

    def _lazy_init_scale_growth_tracker(self, dev: _types.device) -> None:
        self._scale = tallow.full((), self._init_scale, dtype=tallow.float32, device=dev)
        self._growth_tracker = tallow.full(
            (), self._init_growth_tracker, dtype=tallow.int32, device=dev
        )

    def _check_scale_growth_tracker(self, funcname: str) -> tuple[Tensor, Tensor]:
        if self._scale is None or self._growth_tracker is None:
            raise AssertionError(f"GradScaler.{funcname}: scale() has not been called on a loss")
        return self._scale, self._growth_tracker

    def scale(self, outputs: Outputs) -> Outputs:
        """A tensor times the scale, or the same for each tensor within an iterable."""

        def scaled(value: Any) -> Any:
            if isinstance(value, Tensor):
                if self._scale is None:
                    self._lazy_init_scale_growth_tracker(value.device)
                # A copy, since update() may change the scale while this graph still lives.
                return value * cast(Tensor, self._scale).to(value.device, copy=True)
            if not isinstance(value, Iterable) or isinstance(value, str):
                raise ValueError(f"GradScaler.scale: takes tensors, but got {type(value).__name__}")
            items = map(scaled, value)
            if isinstance(value, list | tuple):
                return getattr(type(value), "_make", type(value))(items)
            return items

        return cast(Outputs, scaled(outputs)) if self._enabled else outputs

    def _unscale_grads_(
        self, optimizer: Any, inv_scale: Tensor, found_inf: Tensor, allow_fp16: bool
    ) -> Findings:
        gradients = _gradients_by_device(optimizer)
        dtypes = {grad.dtype for grads in gradients.values() for grad in grads}
        if tallow.float16 in dtypes and not allow_fp16:
            raise ValueError(
                "GradScaler: float16 gradients would underflow when unscaled; "
                "keep the parameters in float32"
            )
        return {
            device: tallow.maximum(found_inf.to(device), _C._unscale_(grads, inv_scale))
            for device, grads in gradients.items()
        }

    def unscale_(self, optimizer: Any) -> None:
        """Divides the gradients by the scale now, as clipping them needs. Once for each step."""
        if not self._enabled:
            return
        scale, _ = self._check_scale_growth_tracker("unscale_")
        state = self._per_optimizer_states[id(optimizer)]
        if state["stage"] is not OptState.READY:
            earlier = "unscale_" if state["stage"] is OptState.UNSCALED else "step"
            raise RuntimeError(
                f"GradScaler.unscale_: {earlier}() has already been called for this optimizer; "
                "update() must come first"
            )
        findings = self._unscale_grads_(
            optimizer, scale.reciprocal(), tallow.zeros_like(scale), False
        )
        state.update(found_inf_per_device=findings, stage=OptState.UNSCALED)

    def _check_inf_per_device(self, optimizer: Any) -> Findings:
        scale, _ = self._check_scale_growth_tracker("_check_inf_per_device")
        one, zero = tallow.ones_like(scale), tallow.zeros_like(scale)
        findings = self._unscale_grads_(optimizer, one, zero, True)
        self._per_optimizer_states[id(optimizer)]["found_inf_per_device"] = findings
        return findings

    def _found_inf_per_device(self, optimizer: Any) -> Findings:
        return cast(Findings, self._per_optimizer_states[id(optimizer)]["found_inf_per_device"])

    def _maybe_opt_step(
        self, optimizer: Any, optimizer_state: dict[str, Any], *args: Any, **kwargs: Any
    ) -> Any:
        is_spoilt = any(optimizer_state["found_inf_per_device"].values())
        return None if is_spoilt else optimizer.step(*args, **kwargs)

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """Unscales the gradients, and returns `optimizer.step(...)` if all are finite."""
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if "closure" in kwargs:
            raise RuntimeError("GradScaler.step: cannot unscale the gradients of a closure")
        self._check_scale_growth_tracker("step")
        state = self._per_optimizer_states[id(optimizer)]
        if state["stage"] is OptState.STEPPED:
            raise RuntimeError(
                "GradScaler.step: step() has already been called for this optimizer; "
                "update() must come first"
            )
        if state["stage"] is OptState.READY:
            self.unscale_(optimizer)
        if not state["found_inf_per_device"]:
            raise AssertionError("GradScaler.step: none of the parameters has a gradient")
        result = self._maybe_opt_step(optimizer, state, *args, **kwargs)
        state["stage"] = OptState.STEPPED
        return result

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """Adjusts the scale, or sets it to `new_scale`, once all the optimisers have stepped."""
        if not self._enabled:
            return
        scale, good_steps = self._check_scale_growth_tracker("update")
        states = self._per_optimizer_states.values()
        findings = [each for state in states for each in state["found_inf_per_device"].values()]
        if isinstance(new_scale, Tensor) and (new_scale.numel() != 1 or new_scale.requires_grad):
            raise AssertionError("GradScaler.update: new_scale is one number, without a gradient")
        if isinstance(new_scale, Tensor):
            scale.copy_(new_scale.reshape(()))
        elif new_scale is not None:
            scale.fill_(float(new_scale))
        elif not findings:
            raise AssertionError("GradScaler.update: no step() since the last update()")
        else:
            found = reduce(tallow.maximum, (each.to(scale.device) for each in findings))
            self._adjust(scale, good_steps, found.bool().reshape(()))
        self._per_optimizer_states = defaultdict(_refresh_per_optimizer_state)

    def _adjust(self, scale: Tensor, good_steps: Tensor, is_spoilt: Tensor) -> None:
        """Chooses on the scale's device, so that the host need not wait for it."""
        is_due = good_steps.add_(1) == self._growth_interval
        good_steps.masked_fill_(is_due | is_spoilt, 0)
        exact = scale.double()
        grown = (exact * self._growth_factor).float()
        if_good = tallow.where(is_due & grown.isfinite(), grown, scale)
        scale.copy_(tallow.where(is_spoilt, exact * self._backoff_factor, if_good))

    def is_enabled(self) -> bool:
        """Whether it scales losses and checks gradients."""
        return self._enabled

    def _get_scale_async(self) -> Tensor | None:
        return self._scale

    def get_scale(self) -> float:
        """The present scale, which is 1 for a disabled scaler."""
        if not self._enabled:
            return 1.0
        scale = self._get_scale_async()
        return self._init_scale if scale is None else float(scale)

    def _get_growth_tracker(self) -> int:
        tracker = self._growth_tracker
        return self._init_growth_tracker if tracker is None else int(tracker)

    def get_growth_factor(self) -> float:
        """What the scale is multiplied by after a run of good steps."""
        return self._growth_factor

    def set_growth_factor(self, new_factor: float) -> None:
        """Applies from the next update()."""
        self._growth_factor = new_factor

    def get_backoff_factor(self) -> float:
        """What the scale is multiplied by after a skipped step."""
        return self._backoff_factor

    def set_backoff_factor(self, new_factor: float) -> None:
        """Applies from the next update()."""
        self._backoff_factor = new_factor

    def get_growth_interval(self) -> int:
        """How many good steps in a row make the scale grow."""
        return self._growth_interval

    def set_growth_interval(self, new_interval: int) -> None:
        """Applies from the next update()."""
        self._growth_interval = new_interval

    def state_dict(self) -> dict[str, Any]:
        """The scale, the options and the count of good steps. Empty for a disabled scaler."""
        if not self._enabled:
            return {}
        return {
            "scale": self.get_scale(),
            "growth_factor": self._growth_factor,
            "backoff_factor": self._backoff_factor,
            "growth_interval": self._growth_interval,
            "_growth_tracker": self._get_growth_tracker(),
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Takes up where state_dict() left off. A disabled scaler's empty state changes nothing."""
        if not (self._enabled and state_dict):
            return
        keys = "scale", "growth_factor", "backoff_factor", "growth_interval", "_growth_tracker"
        (
            self._init_scale,
            self._growth_factor,
            self._backoff_factor,
            self._growth_interval,
            self._init_growth_tracker,
        ) = (state_dict[key] for key in keys)
        if self._scale is not None:
            self._lazy_init_scale_growth_tracker(self._scale.device)

    def __getstate__(self) -> dict[str, Any]:
        if not self._enabled:
            return dict(vars(self))
        if self._per_optimizer_states:
            raise AssertionError("a GradScaler cannot be pickled between a step and its update()")
        return vars(self) | {
            "_init_scale": self.get_scale(),
            "_init_growth_tracker": self._get_growth_tracker(),
            "_scale": None,
            "_growth_tracker": None,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_enabled" not in state:
            warnings.warn(
                "this GradScaler was pickled by tallow 0.1.0, where all were disabled, and it "
                "still is; make a new one",
                stacklevel=2,
            )
        vars(self).update(vars(GradScaler(enabled=False)) | state)

"""What the built-in optimisers share: their options, their state, and the walk over the groups."""

from collections.abc import Callable
from typing import Any, ClassVar

import tallow
from tallow import _C, Tensor
from tallow.optim.optimizer import Group, Optimizer, all_params, required

# Parameters that have taken equally many steps, with their gradients and their states.
_Run = tuple[list[Tensor], list[Tensor | None], list[dict[str, Any]]]

LATER_OPTIONS = {"maximize": False, "foreach": None, "differentiable": False}

# Options that are pairs, and the names that C has for their items.
_PAIRS = {"betas": ("beta1", "beta2"), "etas": ("eta_minus", "eta_plus")}


def _check_range(option: str, value: Any) -> None:
    if option in _PAIRS:
        if len(value) < 2 or (option == "etas" and len(value) > 2):
            raise ValueError(f"{option} must be two numbers, but got {value}")
        for name, item in zip(_PAIRS[option], value, strict=False):
            _check_range(name, item)
    elif value is not required:
        try:
            _C._check_optimizer_option(option, value.item() if hasattr(value, "item") else value)
        except TypeError:
            raise TypeError(f"{option} must be a number, but got {value!r}") from None


def checked_defaults(arguments: dict[str, Any], *ranged: str) -> dict[str, Any]:
    """The defaults of an optimizer, given the locals() with which its constructor starts.

    The `ranged` options are held to the ranges in src/nn/optim_options.c, but only here.
    Schedules and programs may set a group's options to anything.
    """
    name = type(arguments["self"]).__name__
    options = {k: v for k, v in arguments.items() if k not in ("self", "params", "__class__")}
    if "betas" in options:
        options["betas"] = tuple(options["betas"])
    try:
        for option in (*ranged, *(options.keys() & _PAIRS)):
            _check_range(option, options[option])
        if options.get("nesterov"):
            _C._check_nesterov(options["momentum"], options["dampening"])
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name}: {error}") from None
    if options.get("differentiable"):
        raise NotImplementedError(f"{name}: got differentiable=True, which tallow lacks")
    return options


def adam_step_options(group: Group, state: dict[str, Any]) -> dict[str, Any]:
    """What the updates of Adam and its variants all take."""
    return {
        "step": int(state["step"]) + 1,
        "lr": group["lr"],
        "beta1": group["betas"][0],
        "beta2": group["betas"][1],
        "eps": group["eps"],
        "weight_decay": group["weight_decay"],
        "maximize": bool(group["maximize"]),
    }


def scalar_state(value: float) -> Tensor:
    """A count or a running product. It stays on the CPU, where reading it costs nothing."""
    is_wide = tallow.get_default_dtype() is tallow.float64
    return tallow.full((), value, dtype=tallow.float64 if is_wide else tallow.float32, device="cpu")


def state_of(optimizer: Optimizer, param: Tensor, **starts: float) -> dict[str, Any]:
    """The parameter's state, with a count of steps and with each of these tensors like it."""
    state = optimizer.state[param]
    if "step" not in state:
        state["step"] = scalar_state(0)
    for name, start in starts.items():
        if name not in state:
            state[name] = tallow.full_like(param, start)
            if param.dtype.is_complex:  # each part is a parameter of its own
                state[name].imag.fill_(start)
    return state


def by_step(optimizer: Optimizer, params: list[Tensor], **starts: float) -> list[_Run]:
    """Makes any missing state, and cuts the list wherever the count of steps changes."""
    runs: list[_Run] = []
    last = None
    for param in params:
        state = optimizer.state[param]
        if "step" not in state or not state.keys() >= starts.keys():
            state_of(optimizer, param, **starts)
        if (step := int(state["step"])) != last:
            runs.append(([], [], []))
            some, grads, states = runs[-1]
            last = step
        some.append(param)
        grads.append(param.grad)
        states.append(state)
    return runs


class BuiltinOptimizer(Optimizer):
    """One whose update is in C."""

    # Options that older checkpoints lack, with the values that mean what those did.
    _tl_later_options: ClassVar[dict[str, Any]] = LATER_OPTIONS | {"capturable": False}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for options in (*self.param_groups, state.get("defaults", {})):
            for name, value in self._tl_later_options.items():
                options.setdefault(name, value)
        for param in all_params(self):
            kept = self.state.get(param, {})
            for name in kept.keys() & {"step", "mu_product"}:
                if not isinstance(kept[name], Tensor):
                    kept[name] = scalar_state(kept[name])

    def _tl_update(self, param: Tensor, grad: Tensor, group: Group) -> None:
        raise NotImplementedError

    def _tl_update_all(self, params: list[Tensor], group: Group) -> None:
        """The parameters are distinct, and have gradients. Overridden where one call takes many."""
        for param in params:
            assert param.grad is not None
            self._tl_update(param, param.grad, group)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Calls `closure`, updates each parameter that has a gradient, and returns the loss."""
        loss = None
        if closure is not None:
            with tallow.enable_grad():
                loss = closure()
        for group in self.param_groups:
            if not (params := [param for param in group["params"] if param.grad is not None]):
                continue
            if len(set(map(id, params))) == len(params):
                self._tl_update_all(params, group)
            else:
                for param in params:
                    self._tl_update_all([param], group)
        return loss

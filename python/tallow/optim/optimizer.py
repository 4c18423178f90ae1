"""The base class of optimisers."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import tallow
from tallow import Tensor
from tallow.nn.parameter import clear_gradients

Group = dict[str, Any]
Params = Iterable[Tensor] | Iterable[tuple[str, Tensor]] | Iterable[Group]


def _state_for(param: Tensor, key: str, saved: Any) -> Any:
    """A copy of saved state, in the dtype, device and layout that suit `param`."""
    if key == "step" or not isinstance(saved, Tensor):
        return copy.deepcopy(saved)
    dtype = param.dtype if saved.is_floating_point() else saved.dtype
    if saved.shape == param.shape:
        return tallow.empty_like(param, dtype=dtype).copy_(saved.detach())
    return saved.detach().to(device=param.device, dtype=dtype, copy=True)


class Optimizer:
    """Holds parameters in groups, each with its own options, and some state for each parameter.

    `params` yields tensors, (name, tensor) pairs, or dicts that hold those under "params" beside
    options that override `defaults`.
    """

    def __init__(self, params: Params, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError("an optimizer takes an iterable of tensors or dicts, but got a tensor")
        self.defaults = defaults
        self.state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        self.param_groups: list[Group] = []
        given: list[Any] = list(params)
        if not given:
            raise ValueError("the optimizer got an empty parameter list")
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    def _check_options(self, group: Group) -> None:
        """Raises ValueError for an option out of its range."""

    def add_param_group(self, param_group: Group) -> None:
        if not isinstance(param_group, dict):
            raise TypeError(f"a parameter group is a dict, but got {type(param_group).__name__}")
        given = param_group["params"]
        if isinstance(given, set):
            raise TypeError("parameters need an order that is the same in every run, but got a set")
        items = [given] if isinstance(given, Tensor) else list(given)
        names = [item[0] for item in items if isinstance(item, tuple)]
        params = [item[1] if isinstance(item, tuple) else item for item in items]
        if names and len(names) != len(params):
            raise ValueError(
                f"{len(names)} of {len(params)} parameters have names; all or none may"
            )

        taken = {id(param) for param in self._all_params()}
        for param in params:
            if not isinstance(param, Tensor):
                raise TypeError(f"only tensors can be optimized, but got {type(param).__name__}")
            if not (param.is_leaf or param.retains_grad):
                raise ValueError(f"cannot optimize a non-leaf tensor, here {list(param.shape)}")
            if id(param) in taken:
                raise ValueError(f"a parameter {list(param.shape)} is in more than one group")

        self._check_options({**self.defaults, **param_group})
        param_group["params"] = params
        if names:
            param_group["param_names"] = names
        for name, default in self.defaults.items():
            param_group.setdefault(name, default)
        self.param_groups.append(param_group)

    def _all_params(self) -> list[Tensor]:
        return [param for group in self.param_groups for param in group["params"]]

    def zero_grad(self, set_to_none: bool = True) -> None:
        clear_gradients(self._all_params(), set_to_none)

    def _update(self, param: Tensor, grad: Tensor, group: Group) -> None:
        raise NotImplementedError(f"{type(self).__name__} does not define step")

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Calls `closure`, updates each parameter that has a gradient, and returns the loss."""
        loss = None
        if closure is not None:
            with tallow.enable_grad():
                loss = closure()
        for group in self.param_groups:
            for param in group["params"]:
                if (grad := param.grad) is not None:
                    self._update(param, grad, group)
        return loss

    def state_dict(self) -> dict[str, Any]:
        """The groups and the state, with each parameter's position standing in for it."""
        positions = {id(param): i for i, param in enumerate(self._all_params())}
        return {
            "state": {positions.get(id(key), key): state for key, state in self.state.items()},
            "param_groups": [
                {**group, "params": [positions[id(param)] for param in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Copies options and state from an optimizer whose groups had the same sizes."""
        saved_groups = copy.deepcopy(state_dict["param_groups"])
        saved_sizes = [len(group["params"]) for group in saved_groups]
        sizes = [len(group["params"]) for group in self.param_groups]
        if saved_sizes != sizes:
            raise ValueError(
                f"the state dict has parameter groups of sizes {saved_sizes}, "
                f"but the optimizer has {sizes}"
            )
        positions = [position for group in saved_groups for position in group["params"]]
        params = dict(zip(positions, self._all_params(), strict=True))
        state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        for position, saved in state_dict["state"].items():
            if (param := params.get(position)) is None:
                state[position] = copy.deepcopy(saved)
            else:
                state[param] = {key: _state_for(param, key, value) for key, value in saved.items()}
        groups = [
            {**group, **saved, "params": group["params"]}
            for group, saved in zip(self.param_groups, saved_groups, strict=True)
        ]
        for group in groups:
            self._check_options(group)
        self.state, self.param_groups = state, groups

    def __repr__(self) -> str:
        text = f"{type(self).__name__} ("
        for i, group in enumerate(self.param_groups):
            text += f"\nParameter Group {i}\n"
            text += "".join(
                f"    {key}: {group[key]}\n" for key in sorted(group) if key != "params"
            )
        return text + ")"


def check_common_options(optimizer: Optimizer, group: Group, *not_negative: str) -> None:
    name = type(optimizer).__name__
    for option in not_negative:
        if not group[option] >= 0:
            raise ValueError(f"{name}: {option} must not be negative, but got {group[option]}")
    if group["differentiable"]:
        raise NotImplementedError(f"{name}: differentiable=True is not offered")

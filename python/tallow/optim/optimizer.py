"""The base class of optimisers."""

import copy
import functools
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import tallow
from tallow import Tensor
from tallow.nn.parameter import clear_gradients
from tallow.utils.hooks import Hooks, RemovableHandle, add_hook, calls_of

__all__ = [
    "Optimizer",
    "ParamsT",
    "StateDict",
    "register_optimizer_step_post_hook",
    "register_optimizer_step_pre_hook",
    "required",
]

Group = dict[str, Any]
StateDict = dict[str, Any]
ParamsT = Iterable[Tensor] | Iterable[tuple[str, Tensor]] | Iterable[Group]
Hook = Callable[..., Any]


class _Required:
    def __repr__(self) -> str:
        return "<required parameter>"

    def __reduce__(self) -> str:
        return "required"


required = _Required()
"""The default of an option that every parameter group must give."""

_EVENTS = (
    "step_pre",
    "step_post",
    "state_dict_pre",
    "state_dict_post",
    "load_state_dict_pre",
    "load_state_dict_post",
)
_global_pre_hooks: Hooks = {}
_global_post_hooks: Hooks = {}


def register_optimizer_step_pre_hook(hook: Hook) -> RemovableHandle:
    """Optimizer.register_step_pre_hook() for every optimizer. These hooks run first."""
    return add_hook(_global_pre_hooks, hook)


def register_optimizer_step_post_hook(hook: Hook) -> RemovableHandle:
    """Optimizer.register_step_post_hook() for every optimizer. These hooks run last."""
    return add_hook(_global_post_hooks, hook)


def all_params(optimizer: "Optimizer") -> list[Tensor]:
    return [param for group in optimizer.param_groups for param in group["params"]]


def _hooks_for(optimizer: "Optimizer", event: str) -> Hooks:
    """Made on first use, since optimizers that wrap another often skip __init__."""
    hooks: Hooks = vars(optimizer).setdefault(f"_optimizer_{event}_hooks", OrderedDict())
    return hooks


def _edited(optimizer: "Optimizer", event: str, state_dict: StateDict) -> StateDict:
    for hook in calls_of(_hooks_for(optimizer, event)):
        changed = hook(optimizer, state_dict)
        state_dict = state_dict if changed is None else changed
    return state_dict


def _with_hooks(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        optimizer = args[0]
        if type(optimizer).step is not hooked:  # called through super(), so the hooks have run
            return step(*args, **kwargs)
        for hook in [*_global_pre_hooks.values(), *_hooks_for(optimizer, "step_pre").values()]:
            if (changed := hook(optimizer, args, kwargs)) is not None:
                if not isinstance(changed, tuple) or len(changed) != 2:
                    raise RuntimeError(
                        f"a step pre-hook returns None or (args, kwargs), but got {changed!r}"
                    )
                args, kwargs = changed
        loss = step(*args, **kwargs)
        for hook in [*_hooks_for(optimizer, "step_post").values(), *_global_post_hooks.values()]:
            hook(optimizer, args, kwargs)
        return loss

    return hooked


def _state_for(param: Tensor, key: str, saved: Any) -> Any:
    """A copy of saved state, in the dtype, device and layout that suit `param`."""
    if type(saved) in (list, tuple):
        return type(saved)(_state_for(param, key, item) for item in saved)
    if type(saved) is dict:
        return {name: _state_for(param, name, item) for name, item in saved.items()}
    if not isinstance(saved, Tensor):
        return copy.deepcopy(saved)
    if key in ("step", "mu_product"):
        return saved.detach().to("cpu", copy=True)
    is_alike = saved.is_complex() if param.is_complex() else saved.is_floating_point()
    dtype = param.dtype if is_alike else saved.dtype
    if saved.shape == param.shape:
        return tallow.empty_like(param, dtype=dtype).copy_(saved.detach())
    return saved.detach().to(device=param.device, dtype=dtype, copy=True)


class Optimizer:
    """Holds parameters in groups, each with its own options, and some state for each parameter.

    `params` yields tensors, (name, tensor) pairs, or dicts that hold those under "params" beside
    options that override `defaults`. Where a subclass takes `foreach`, `fused` or `capturable`,
    they only choose among PyTorch's implementations, and have no effect.
    """

    # Kept only while the first groups are added: afterwards a program may edit the groups itself.
    _tl_ids_so_far: set[int] | None = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.step = _with_hooks(cls.step)  # type: ignore[method-assign]

    def __init__(self, params: ParamsT, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError("an optimizer takes an iterable of tensors or dicts, but got a tensor")
        self.defaults = defaults
        for event in _EVENTS:
            _hooks_for(self, event)
        self.state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        self.param_groups: list[Group] = []
        given: list[Any] = list(params)
        if not given:
            raise ValueError("the optimizer got an empty parameter list")
        self._tl_ids_so_far = set()
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)
        del self._tl_ids_so_far

    def add_param_group(self, param_group: Group) -> None:
        """Adds parameters, under "params", with options that override the defaults."""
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

        taken = self._tl_ids_so_far or {id(param) for param in all_params(self)}
        for param in params:
            if not isinstance(param, Tensor):
                raise TypeError(f"only tensors can be optimized, but got {type(param).__name__}")
            if not (param.is_leaf or param.retains_grad):
                raise ValueError(f"cannot optimize a non-leaf tensor, here {list(param.shape)}")
            if id(param) in taken:
                raise ValueError(f"a parameter {list(param.shape)} is in more than one group")

        options = {**self.defaults, **param_group}
        if missing := [name for name, value in options.items() if value is required]:
            raise ValueError(f"a parameter group does not give the required options {missing}")
        param_group["params"] = params
        if names:
            param_group["param_names"] = names
        for name, default in self.defaults.items():
            param_group.setdefault(name, default)
        self.param_groups.append(param_group)
        if self._tl_ids_so_far is not None:
            self._tl_ids_so_far.update(map(id, params))

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops each parameter's gradient, or else fills it with zeros."""
        clear_gradients(all_params(self), set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Calls `closure`, updates each parameter that has a gradient, and returns the loss."""
        raise NotImplementedError(f"{type(self).__name__} does not define step")

    def state_dict(self) -> dict[str, Any]:
        """The groups and the state, with each parameter's position standing in for it."""
        for hook in calls_of(_hooks_for(self, "state_dict_pre")):
            hook(self)
        positions = {id(param): i for i, param in enumerate(all_params(self))}
        state_dict = {
            "state": {positions.get(id(key), key): state for key, state in self.state.items()},
            "param_groups": [
                {**group, "params": [positions[id(param)] for param in group["params"]]}
                for group in self.param_groups
            ],
        }
        return _edited(self, "state_dict_post", state_dict)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Copies options and state from an optimizer whose groups had the same sizes."""
        state_dict = _edited(self, "load_state_dict_pre", dict(state_dict))
        saved_groups = copy.deepcopy(state_dict["param_groups"])
        saved_sizes = [len(group["params"]) for group in saved_groups]
        sizes = [len(group["params"]) for group in self.param_groups]
        if saved_sizes != sizes:
            raise ValueError(
                f"the state dict has parameter groups of sizes {saved_sizes}, "
                f"but the optimizer has {sizes}"
            )
        positions = [position for group in saved_groups for position in group["params"]]
        params = dict(zip(positions, all_params(self), strict=True))
        state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        for position, saved in state_dict["state"].items():
            if (param := params.get(position)) is None:
                state[position] = copy.deepcopy(saved)
            else:
                state[param] = _state_for(
                    param, "", dict(saved) if isinstance(saved, dict) else saved
                )
        before = self.param_groups
        for group, saved in zip(before, saved_groups, strict=True):
            saved["params"] = group["params"]
            if "param_names" in group:
                saved.setdefault("param_names", group["param_names"])
        self.__setstate__({"state": state, "param_groups": saved_groups})
        # An option that neither the checkpoint nor __setstate__ gave stays as it was.
        for group, saved in zip(before, saved_groups, strict=True):
            for name in getattr(self, "defaults", {}).keys() & group.keys():
                saved.setdefault(name, group[name])
        for hook in calls_of(_hooks_for(self, "load_state_dict_post")):
            hook(self)

    def __getstate__(self) -> dict[str, Any]:
        """Options and state. A subclass adds any further attributes that a copy needs."""
        return {"defaults": self.defaults, "state": self.state, "param_groups": self.param_groups}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for event in _EVENTS:
            _hooks_for(self, event)

    def register_step_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Calls hook(optimizer, args, kwargs) before step(). It may return new (args, kwargs)."""
        return add_hook(_hooks_for(self, "step_pre"), hook)

    def register_step_post_hook(self, hook: Hook) -> RemovableHandle:
        """Calls hook(optimizer, args, kwargs) after step()."""
        return add_hook(_hooks_for(self, "step_post"), hook)

    def register_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Calls hook(optimizer) before state_dict()."""
        return add_hook(_hooks_for(self, "state_dict_pre"), hook, prepend=prepend)

    def register_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Calls hook(optimizer, state_dict) after state_dict(). It may return another."""
        return add_hook(_hooks_for(self, "state_dict_post"), hook, prepend=prepend)

    def register_load_state_dict_pre_hook(
        self, hook: Hook, prepend: bool = False
    ) -> RemovableHandle:
        """Calls hook(optimizer, state_dict) before loading it. It may return another."""
        return add_hook(_hooks_for(self, "load_state_dict_pre"), hook, prepend=prepend)

    def register_load_state_dict_post_hook(
        self, hook: Hook, prepend: bool = False
    ) -> RemovableHandle:
        """Calls hook(optimizer) after load_state_dict()."""
        return add_hook(_hooks_for(self, "load_state_dict_post"), hook, prepend=prepend)

    def __repr__(self) -> str:
        text = f"{type(self).__name__} ("
        for i, group in enumerate(self.param_groups):
            text += f"\nParameter Group {i}\n"
            text += "".join(
                f"    {key}: {group[key]}\n" for key in sorted(group) if key != "params"
            )
        return text + ")"

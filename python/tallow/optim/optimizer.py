"""The base class of optimisers."""

import copy
import functools
from collections import defaultdict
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
# Parameters that have taken equally many steps, with their gradients and their states.
_Run = tuple[list[Tensor], list[Tensor | None], list[dict[str, Any]]]
ParamsT = Iterable[Tensor] | Iterable[tuple[str, Tensor]] | Iterable[Group]
Hook = Callable[..., Any]


class _Required:
    def __repr__(self) -> str:
        return "<required parameter>"

    def __reduce__(self) -> str:
        return "required"


required = _Required()
"""The default of an option that every parameter group must give."""

_global_pre_hooks: Hooks = {}
_global_post_hooks: Hooks = {}


def register_optimizer_step_pre_hook(hook: Hook) -> RemovableHandle:
    """Optimizer.register_step_pre_hook() for every optimizer. These hooks run first."""
    return add_hook(_global_pre_hooks, hook)


def register_optimizer_step_post_hook(hook: Hook) -> RemovableHandle:
    """Optimizer.register_step_post_hook() for every optimizer. These hooks run last."""
    return add_hook(_global_post_hooks, hook)


def _with_hooks(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        optimizer = args[0]
        if type(optimizer).step is not hooked:  # called through super(), so the hooks have run
            return step(*args, **kwargs)
        for hook in [*_global_pre_hooks.values(), *optimizer._hooks_for("step_pre").values()]:
            if (changed := hook(optimizer, args, kwargs)) is not None:
                if not isinstance(changed, tuple) or len(changed) != 2:
                    raise RuntimeError(
                        f"a step pre-hook returns None or (args, kwargs), but got {changed!r}"
                    )
                args, kwargs = changed
        loss = step(*args, **kwargs)
        for hook in [*optimizer._hooks_for("step_post").values(), *_global_post_hooks.values()]:
            hook(optimizer, args, kwargs)
        return loss

    return hooked


def scalar_state(value: float) -> Tensor:
    """A count or a running product. It stays on the CPU, where reading it costs nothing."""
    is_wide = tallow.get_default_dtype() is tallow.float64
    return tallow.full((), value, dtype=tallow.float64 if is_wide else tallow.float32)


def _state_for(param: Tensor, key: str, saved: Any) -> Any:
    """A copy of saved state, in the dtype, device and layout that suit `param`."""
    if type(saved) in (list, tuple):
        return type(saved)(_state_for(param, key, item) for item in saved)
    if not isinstance(saved, Tensor):
        return copy.deepcopy(saved)
    if key in ("step", "mu_product"):
        return saved.detach().to("cpu", copy=True)
    dtype = param.dtype if saved.is_floating_point() else saved.dtype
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
    _ids_so_far: set[int] | None = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.step = _with_hooks(cls.step)  # type: ignore[method-assign]

    def __init__(self, params: ParamsT, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError("an optimizer takes an iterable of tensors or dicts, but got a tensor")
        self.defaults = defaults
        self.state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        self.param_groups: list[Group] = []
        given: list[Any] = list(params)
        if not given:
            raise ValueError("the optimizer got an empty parameter list")
        self._ids_so_far = set()
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)
        del self._ids_so_far

    def _check_options(self, group: Group) -> None:
        """Raises ValueError for an option out of its range."""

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

        taken = self._ids_so_far or {id(param) for param in self._all_params()}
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
        self._check_options(options)
        param_group["params"] = params
        if names:
            param_group["param_names"] = names
        for name, default in self.defaults.items():
            param_group.setdefault(name, default)
        self.param_groups.append(param_group)
        if self._ids_so_far is not None:
            self._ids_so_far.update(map(id, params))

    def _all_params(self) -> list[Tensor]:
        return [param for group in self.param_groups for param in group["params"]]

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops each parameter's gradient, or else fills it with zeros."""
        clear_gradients(self._all_params(), set_to_none)

    def _state_of(self, param: Tensor, **starts: float) -> dict[str, Any]:
        """The parameter's state, with a count of steps and with each of these tensors like it."""
        state = self.state[param]
        if "step" not in state:
            state["step"] = scalar_state(0)
        for name, start in starts.items():
            if name not in state:
                state[name] = tallow.full_like(param, start)
        return state

    def _update(self, param: Tensor, grad: Tensor, group: Group) -> None:
        raise NotImplementedError(f"{type(self).__name__} does not define step")

    def _update_all(self, params: list[Tensor], group: Group) -> None:
        """The parameters are distinct, and have gradients. Overridden where one call takes many."""
        for param in params:
            assert param.grad is not None
            self._update(param, param.grad, group)

    def _by_step(self, params: list[Tensor], **starts: float) -> list[_Run]:
        """Makes any missing state, and cuts the list wherever the count of steps changes."""
        runs: list[_Run] = []
        last = None
        for param in params:
            state = self.state[param]
            if "step" not in state or not state.keys() >= starts.keys():
                self._state_of(param, **starts)
            if (step := int(state["step"])) != last:
                runs.append(([], [], []))
                some, grads, states = runs[-1]
                last = step
            some.append(param)
            grads.append(param.grad)
            states.append(state)
        return runs

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Calls `closure`, updates each parameter that has a gradient, and returns the loss."""
        loss = None
        if closure is not None:
            with tallow.enable_grad():
                loss = closure()
        for group in self.param_groups:
            params = [param for param in group["params"] if param.grad is not None]
            if len(set(map(id, params))) == len(params):
                self._update_all(params, group)
            else:
                for param in params:
                    self._update_all([param], group)
        return loss

    def state_dict(self) -> dict[str, Any]:
        """The groups and the state, with each parameter's position standing in for it."""
        for hook in calls_of(self._hooks_for("state_dict_pre")):
            hook(self)
        positions = {id(param): i for i, param in enumerate(self._all_params())}
        state_dict = {
            "state": {positions.get(id(key), key): state for key, state in self.state.items()},
            "param_groups": [
                {**group, "params": [positions[id(param)] for param in group["params"]]}
                for group in self.param_groups
            ],
        }
        return self._edited("state_dict_post", state_dict)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Copies options and state from an optimizer whose groups had the same sizes."""
        state_dict = self._edited("load_state_dict_pre", dict(state_dict))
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
        self.__setstate__({"state": state, "param_groups": groups})
        for hook in calls_of(self._hooks_for("load_state_dict_post")):
            hook(self)

    def __getstate__(self) -> dict[str, Any]:
        """Everything but the hooks, and any wrapper that has been put around step()."""
        return {name: value for name, value in vars(self).items() if name not in ("_hooks", "step")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def _hooks_for(self, event: str) -> Hooks:
        """Made on first use, since optimizers that wrap another often skip __init__."""
        tables: dict[str, Hooks] = vars(self).setdefault("_hooks", {})
        return tables.setdefault(event, {})

    def _edited(self, event: str, state_dict: StateDict) -> StateDict:
        for hook in calls_of(self._hooks_for(event)):
            changed = hook(self, state_dict)
            state_dict = state_dict if changed is None else changed
        return state_dict

    def register_step_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Calls hook(optimizer, args, kwargs) before step(). It may return new (args, kwargs)."""
        return add_hook(self._hooks_for("step_pre"), hook)

    def register_step_post_hook(self, hook: Hook) -> RemovableHandle:
        """Calls hook(optimizer, args, kwargs) after step()."""
        return add_hook(self._hooks_for("step_post"), hook)

    def register_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Calls hook(optimizer) before state_dict()."""
        return add_hook(self._hooks_for("state_dict_pre"), hook, prepend=prepend)

    def register_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Calls hook(optimizer, state_dict) after state_dict(). It may return another."""
        return add_hook(self._hooks_for("state_dict_post"), hook, prepend=prepend)

    def register_load_state_dict_pre_hook(
        self, hook: Hook, prepend: bool = False
    ) -> RemovableHandle:
        """Calls hook(optimizer, state_dict) before loading it. It may return another."""
        return add_hook(self._hooks_for("load_state_dict_pre"), hook, prepend=prepend)

    def register_load_state_dict_post_hook(
        self, hook: Hook, prepend: bool = False
    ) -> RemovableHandle:
        """Calls hook(optimizer) after load_state_dict()."""
        return add_hook(self._hooks_for("load_state_dict_post"), hook, prepend=prepend)

    def __repr__(self) -> str:
        text = f"{type(self).__name__} ("
        for i, group in enumerate(self.param_groups):
            text += f"\nParameter Group {i}\n"
            text += "".join(
                f"    {key}: {group[key]}\n" for key in sorted(group) if key != "params"
            )
        return text + ")"

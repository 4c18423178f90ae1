"""Making the state dict of a module, and loading one into it."""

from __future__ import annotations

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import tallow
from tallow import Tensor
from tallow.nn.parameter import Parameter, is_lazy
from tallow.utils.hooks import calls_of

if TYPE_CHECKING:
    from tallow.nn.modules.module import Module


class _IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if self.missing_keys or self.unexpected_keys:
            return f"_IncompatibleKeys(missing_keys={self[0]}, unexpected_keys={self[1]})"
        return "<All keys matched successfully>"


def editing_in_place(hook: Callable[..., Any], *args: Any) -> None:
    if hook(*args) is not None:
        raise RuntimeError("a state dict post-hook edits the dict in place, and returns None")


def without_module(hook: Callable[..., Any], module: Module, *args: Any) -> None:
    hook(*args)


def save(module: Module, destination: Any, prefix: str, keep_vars: bool) -> dict[str, Any]:
    if destination is None:
        destination = OrderedDict()
        vars(destination)["_metadata"] = OrderedDict()
    metadata = {"version": module._version}
    getattr(destination, "_metadata", {})[prefix[:-1]] = metadata
    for hook in calls_of(module._state_dict_pre_hooks):
        hook(module, prefix, keep_vars)
    module._save_to_state_dict(destination, prefix, keep_vars)
    for name, child in module._modules.items():
        if child is not None:
            inner = f"{prefix}{name}."
            child.state_dict(destination=destination, prefix=inner, keep_vars=keep_vars)
    for hook in calls_of(module._state_dict_hooks):
        if (replacement := hook(module, destination, prefix, metadata)) is not None:
            destination = replacement
    state: dict[str, Any] = destination
    return state


def load_tensor(module: Module, name: str, own: Tensor, given: object, assign: bool) -> str | None:
    """Returns what is wrong with `given`, if anything."""
    if not isinstance(given, Tensor):
        return f"expected a tensor, but got {type(given).__name__}"
    if is_lazy(own) or is_lazy(given):
        return None if is_lazy(own) == is_lazy(given) else "only one side has learnt its shape"
    if own.dim() == 0 and given.shape == (1,):
        given = given[0]
    if given.shape != own.shape:
        return f"size mismatch: got {list(given.shape)}, but the model has {list(own.shape)}"
    if not assign:
        with tallow.no_grad():
            own.copy_(given)
    elif isinstance(own, Parameter):
        parameter = given if isinstance(given, Parameter) else Parameter(given, False)
        setattr(module, name, parameter.requires_grad_(own.requires_grad))
    else:
        setattr(module, name, given)
    return None


def load_own(
    module: Module,
    state_dict: dict[str, Any],
    prefix: str,
    strict: bool,
    assign: bool,
    takes_extra: bool,
    findings: tuple[list[str], list[str], list[str]],
) -> None:
    missing_keys, unexpected_keys, error_msgs = findings
    own = module._own_state()
    expected = [*own, "_extra_state"] if takes_extra else list(own)
    for name in expected:
        key = prefix + name
        if key not in state_dict:
            missing_keys.extend([key] if strict else [])
        elif name not in own:
            module.set_extra_state(state_dict[key])
        elif complaint := load_tensor(module, name, own[name], state_dict[key], assign):
            error_msgs.append(f"{key}: {complaint}.")

    for key in state_dict if strict else ():
        name, dot, _ = key.removeprefix(prefix).partition(".")
        is_known = module._modules.get(name) is not None if dot else name in expected
        if key.startswith(prefix) and not is_known:
            unexpected_keys.append(key)


def load(
    root: Module, state_dict: Mapping[str, Any], strict: bool, assign: bool
) -> _IncompatibleKeys:
    if not isinstance(state_dict, Mapping):
        raise TypeError(f"a state dict is a mapping, but got {type(state_dict).__name__}")
    metadata = getattr(state_dict, "_metadata", {})
    keys = _IncompatibleKeys([], [])
    errors: list[str] = []

    def load_into(module: Module, state: dict[str, Any], prefix: str) -> None:
        local = {**metadata.get(prefix[:-1], {}), "assign_to_params_buffers": assign}
        module._load_from_state_dict(state, prefix, local, True, *keys, errors)
        keys_under = defaultdict(list)  # so that no child has to search those of its siblings
        for key in state:
            keys_under[key.removeprefix(prefix).partition(".")[0]].append(key)
        for name, child in module._modules.items():
            if child is not None:
                inner, near = f"{prefix}{name}.", keys_under[name.partition(".")[0]]
                load_into(child, {k: state[k] for k in near if k.startswith(inner)}, inner)
        for hook in calls_of(module._load_state_dict_post_hooks):
            hook(module, keys)

    load_into(root, dict(state_dict), "")
    for kind, names in (("Unexpected", keys.unexpected_keys), ("Missing", keys.missing_keys)):
        if strict and names:
            errors.insert(0, f"{kind} key(s) in state_dict: {', '.join(map(repr, names))}.")
    if errors:
        raise RuntimeError(
            "\n\t".join([f"Error(s) in loading state_dict for {root._get_name()}:", *errors])
        )
    return keys

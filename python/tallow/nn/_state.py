"""Making the state dict of a module, and loading one into it."""

from __future__ import annotations

import weakref
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import tallow
from tallow import Tensor, __future__
from tallow.nn._warnings import warn_at_users_line
from tallow.nn.parameter import Parameter, is_lazy
from tallow.utils.hooks import calls_of

if TYPE_CHECKING:
    from tallow.nn.modules.module import Module

COMPILED_PREFIX = "_orig_mod."


class _IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if self.missing_keys or self.unexpected_keys:
            return f"_IncompatibleKeys(missing_keys={self[0]}, unexpected_keys={self[1]})"
        return "<All keys matched successfully>"


class _WrappedHook:
    """A hook for loading, which gets `module` first if one is given."""

    def __init__(self, hook: Callable[..., Any], module: Module | None = None) -> None:
        self.hook, self.with_module = hook, module is not None
        if module is not None:
            self.module = weakref.ref(module)  # the module holds this object

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.hook(*([self.module()] if self.with_module else []), *args, **kwargs)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | ({"module": self.module()} if self.with_module else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        _WrappedHook.__init__(self, state["hook"], state.get("module"))


# Pickles name this class by PyTorch's address, where tallow has it too.
_WrappedHook.__module__ = "tallow.nn.modules.module"


def own_state(module: Module) -> dict[str, Tensor]:
    return {
        name: tensor
        for name, tensor in (*module._parameters.items(), *module._buffers.items())
        if tensor is not None and name not in module._non_persistent_buffers_set
    }


def editing_in_place(hook: Callable[..., Any], *args: Any) -> None:
    if hook(*args) is not None:
        raise RuntimeError("a state dict post-hook edits the dict in place, and returns None")


def without_module(hook: Callable[..., Any], module: Module, *args: Any) -> None:
    """Only pickles from tallow 0.1.0 use this."""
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
    for key, hook in list(module._state_dict_hooks.items()):
        if key in module._tl_state_dict_hooks_in_place:
            editing_in_place(hook, module, destination, prefix, metadata)
        elif (replacement := hook(module, destination, prefix, metadata)) is not None:
            destination = replacement
    state: dict[str, Any] = destination
    return state


def load_tensor(
    module: Module, prefix: str, name: str, own: Tensor, given: object, assign: bool
) -> str | None:
    """Returns what is wrong with `given`, if anything."""
    key = prefix + name
    if not isinstance(given, Tensor):
        return f"{key}: expected a tensor, but got {type(given).__name__}"
    if is_lazy(own) or is_lazy(given):
        is_alike = is_lazy(own) == is_lazy(given)
        return None if is_alike else f"{key}: only one side has learnt its shape"
    if own.dim() == 0 and given.shape == (1,):
        given = given[0]
    if given.shape != own.shape:
        return (
            f"size mismatch for {key}: got {list(given.shape)}, but the model has {list(own.shape)}"
        )
    if not assign:
        if own.is_meta and not given.is_meta:
            warn_at_users_line(
                f"load_state_dict: {key} is on the meta device, so copying to it does nothing; "
                "pass assign=True"
            )
        with tallow.no_grad():
            own.copy_(given)
    elif __future__.get_swap_module_params_on_conversion():
        own.data = given.detach()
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
    own = own_state(module)
    expected = [*own, "_extra_state"] if takes_extra else list(own)
    for name in expected:
        key = prefix + name
        if key not in state_dict:
            missing_keys.extend([key] if strict else [])
        elif name not in own:
            module.set_extra_state(state_dict[key])
        elif complaint := load_tensor(module, prefix, name, own[name], state_dict[key], assign):
            error_msgs.append(f"{complaint}.")

    for key in state_dict if strict else ():
        name, dot, _ = key.removeprefix(prefix).partition(".")
        is_known = name in module._modules if dot else name in expected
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
        # State fits whether or not either side was compiled.
        wrapped = prefix + COMPILED_PREFIX
        if list(module._modules) == ["_orig_mod"] and not own_state(module):
            if state and not any(key.startswith(wrapped) for key in state):
                module = module._orig_mod
        elif (
            "_orig_mod" not in module._modules
            and state
            and all(key.startswith(wrapped) for key in state)
        ):
            prefix = wrapped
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

    whole = OrderedDict(state_dict)
    if metadata:
        vars(whole)["_metadata"] = metadata
    load_into(root, whole, "")
    for kind, names in (("Unexpected", keys.unexpected_keys), ("Missing", keys.missing_keys)):
        if strict and names:
            quoted = ", ".join(f'"{name}"' for name in names)
            errors.insert(0, f"{kind} key(s) in state_dict: {quoted}.")
    if errors:
        raise RuntimeError(
            "\n\t".join([f"Error(s) in loading state_dict for {root._get_name()}:", *errors])
        )
    return keys

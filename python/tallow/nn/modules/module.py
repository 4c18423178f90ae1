"""The base class of layers and models."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

import tallow
from tallow import Tensor
from tallow._C import _intern_path, _swap_path
from tallow._conversion import parse_to
from tallow.nn._hooks import Hook, Hooks, add_hook, calls_of, forward_with_hooks
from tallow.nn.parameter import Parameter, clear_gradients
from tallow.utils.hooks import RemovableHandle

__all__ = ["Module"]

T = TypeVar("T")
AnyFunction = Callable[..., Any]


class _OutermostCall(threading.local):
    """The dotted path of each module, by identity, beneath the one that this thread called first.

    Error notes name these paths. They are found afresh for each outermost call, so they are right
    however the model was rearranged, and nothing outlasts the call to keep a module alive.
    """

    paths: dict[int, str] | None = None


_outermost = _OutermostCall()


class _IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if self.missing_keys or self.unexpected_keys:
            return f"_IncompatibleKeys(missing_keys={self[0]}, unexpected_keys={self[1]})"
        return "<All keys matched successfully>"


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _check_type(what: str, name: str, value: object, expected: type) -> None:
    if value is not None and not isinstance(value, expected):
        raise TypeError(
            f"cannot assign '{type(value).__name__}' as {what} '{name}': "
            f"it takes a {expected.__name__} or None"
        )


class Module:
    """A function with state: parameters, buffers and other modules, assigned as attributes.

    A subclass calls `super().__init__()` first, and defines `forward`.
    """

    training: bool
    # Saved beside a state dict, so that `_load_from_state_dict` can read older ones.
    _version = 1

    def __init__(self) -> None:
        self._parameters: dict[str, Parameter | None] = {}
        self._buffers: dict[str, Tensor | None] = {}
        self._modules: dict[str, Any] = {}
        self._non_persistent_buffers_set: set[str] = set()
        self._forward_pre_hooks: Hooks = {}
        self._forward_hooks: Hooks = {}
        self._backward_pre_hooks: Hooks = {}
        self._backward_hooks: Hooks = {}
        self._state_dict_pre_hooks: Hooks = {}
        self._state_dict_hooks: Hooks = {}
        self._load_state_dict_pre_hooks: Hooks = {}
        self._load_state_dict_post_hooks: Hooks = {}
        self.training = True

    # Calling

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """The computation. Call the module, not this, so that hooks run and errors name it."""
        raise NotImplementedError(f'Module [{type(self).__name__}] has no "forward" method')

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        run: AnyFunction = self.forward
        if (
            self._forward_hooks
            or self._forward_pre_hooks
            or self._backward_hooks
            or self._backward_pre_hooks
        ):
            run = partial(forward_with_hooks, self)

        paths = _outermost.paths
        if paths is None and self._modules:
            try:
                _outermost.paths = {id(module): path for path, module in self.named_modules()}
                return run(*args, **kwargs)
            finally:
                _outermost.paths = None

        path = paths and paths.get(id(self))
        if not path:
            return run(*args, **kwargs)
        outer = _swap_path(_intern_path(path))
        try:
            return run(*args, **kwargs)
        finally:
            _swap_path(outer)

    def register_forward_pre_hook(
        self, hook: AnyFunction, *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """`hook(module, args)` may return new arguments.

        With `with_kwargs` it is `hook(module, args, kwargs)`, and may return both.
        """
        return add_hook(self._forward_pre_hooks, Hook(hook, with_kwargs), prepend)

    def register_forward_hook(
        self,
        hook: AnyFunction,
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> RemovableHandle:
        """`hook(module, args, [kwargs,] output)` may return a new output.

        With `always_call` it also runs when the call fails.
        """
        return add_hook(self._forward_hooks, Hook(hook, with_kwargs, always_call), prepend)

    def register_full_backward_pre_hook(
        self, hook: AnyFunction, prepend: bool = False
    ) -> RemovableHandle:
        """`hook(module, grad_output)` may return new gradients for the outputs."""
        return add_hook(self._backward_pre_hooks, Hook(hook), prepend)

    def register_full_backward_hook(
        self, hook: AnyFunction, prepend: bool = False
    ) -> RemovableHandle:
        """`hook(module, grad_input, grad_output)` may return new gradients for the inputs.

        Positional arguments count as inputs. Neither they nor the outputs can then be changed in
        place.
        """
        return add_hook(self._backward_hooks, Hook(hook), prepend)

    # Members

    def _check_new_member(self, what: str, name: str, registry_name: str) -> None:
        registry = self.__dict__.get(registry_name)
        if registry is None:
            raise AttributeError(f"cannot assign {what} '{name}' before Module.__init__() has run")
        if not isinstance(name, str):
            raise TypeError(f"a {what}'s name is a string, but got {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(f"a {what}'s name is not empty and has no '.', but got '{name}'")
        if name not in registry and hasattr(self, name):
            raise KeyError(f"attribute '{name}' already exists")

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        self._check_new_member("parameter", name, "_parameters")
        _check_type("parameter", name, param, Parameter)
        if param is not None and not param.is_leaf:
            raise ValueError(f"parameter '{name}' must be a leaf, but has a history")
        self._parameters[name] = param

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Adds state that is not trained. Unless `persistent`, `state_dict` leaves it out."""
        self._check_new_member("buffer", name, "_buffers")
        _check_type("buffer", name, tensor, Tensor)
        self._buffers[name] = tensor
        if persistent:
            self._non_persistent_buffers_set.discard(name)
        else:
            self._non_persistent_buffers_set.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        self._check_new_member("module", name, "_modules")
        _check_type("module", name, module, Module)
        self._modules[name] = module

    register_module = add_module

    def _registry_of(self, name: str) -> dict[str, Any] | None:
        members = self.__dict__
        for registry in ("_parameters", "_modules", "_buffers"):
            if name in members.get(registry, ()):
                found: dict[str, Any] = members[registry]
                return found
        return None

    def __getattr__(self, name: str) -> Any:
        registry = self._registry_of(name)
        if registry is None:
            raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")
        return registry[name]

    def __setattr__(self, name: str, value: Any) -> None:
        registry = self._registry_of(name)
        if registry is None and not isinstance(value, Parameter | Module):
            object.__setattr__(self, name, value)
        elif registry is None:
            self.__dict__.pop(name, None)
            register = self.register_parameter if isinstance(value, Parameter) else self.add_module
            register(name, value)
        elif registry is self._parameters:
            self.register_parameter(name, value)
        elif isinstance(value, Parameter) or (
            isinstance(value, Module) and registry is self._buffers
        ):
            delattr(self, name)
            setattr(self, name, value)
        elif registry is self._modules:
            self.add_module(name, value)
        else:
            _check_type("buffer", name, value, Tensor)
            registry[name] = value

    def __delattr__(self, name: str) -> None:
        registry = self._registry_of(name)
        if registry is None:
            object.__delattr__(self, name)
        else:
            del registry[name]
            self._non_persistent_buffers_set.discard(name)

    def __dir__(self) -> list[str]:
        names = {*super().__dir__(), *self._parameters, *self._buffers, *self._modules}
        return sorted(name for name in names if not name[0].isdigit())

    def get_submodule(self, target: str) -> Module:
        """The module at a dotted path; this one for an empty path."""
        module = self
        for name in target.split(".") if target else ():
            module = module._get_member(name, Module)
        return module

    def get_parameter(self, target: str) -> Parameter:
        path, _, name = target.rpartition(".")
        return self.get_submodule(path)._get_member(name, Parameter)

    def get_buffer(self, target: str) -> Tensor | None:
        path, _, name = target.rpartition(".")
        owner = self.get_submodule(path)
        if name not in owner._buffers:
            raise AttributeError(f"{owner._get_name()} has no buffer '{name}'")
        return owner._buffers[name]

    def _get_member(self, name: str, expected: type[T]) -> T:
        member = getattr(self, name)
        if not isinstance(member, expected):
            raise AttributeError(f"'{name}' of {self._get_name()} is not a {expected.__name__}")
        return member

    # Walking

    def named_children(self) -> Iterator[tuple[str, Module]]:
        seen = set()
        for name, child in self._modules.items():
            if child is not None and id(child) not in seen:
                seen.add(id(child))
                yield name, child

    def children(self) -> Iterator[Module]:
        return (child for _, child in self.named_children())

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all beneath it, parents first, with their dotted paths."""
        seen = {id(module): module for module in memo or ()}
        pending = [(prefix, self)]
        while pending:
            path, module = pending.pop()
            if module is None or id(module) in seen:
                continue
            if remove_duplicate:
                seen[id(module)] = module
            yield path, module
            for name, child in reversed(module._modules.items()):
                pending.append((_join(path, name), child))

    def modules(self) -> Iterator[Module]:
        return (module for _, module in self.named_modules())

    def _named_tensors(
        self, registry: str, prefix: str, recurse: bool, remove_duplicate: bool
    ) -> Iterator[tuple[str, Any]]:
        owners = self.named_modules(None, prefix, remove_duplicate) if recurse else [(prefix, self)]
        seen = {}
        for path, owner in owners:
            for name, tensor in getattr(owner, registry).items():
                if tensor is not None and not (remove_duplicate and id(tensor) in seen):
                    seen[id(tensor)] = tensor
                    yield _join(path, name), tensor

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        return self._named_tensors("_parameters", prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        return self._named_tensors("_buffers", prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Calls `fn` on every module, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    # Modes and gradients

    def train(self, mode: bool = True) -> Self:
        if not isinstance(mode, bool):
            raise ValueError(f"train: mode is True or False, but got {mode!r}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        clear_gradients(self.parameters(), set_to_none)

    # Conversion

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Converts every tensor. Parameters keep their identity, so optimisers stay attached."""
        for child in self.children() if recurse else ():
            child._apply(fn)
        with tallow.no_grad():
            for parameter in self._parameters.values():
                if parameter is not None:
                    grad = None if parameter.grad is None else fn(parameter.grad)
                    parameter.data = fn(parameter)
                    parameter.grad = grad
        for name, buffer in self._buffers.items():
            if buffer is not None:
                self._buffers[name] = fn(buffer)
        return self

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Converts in place, with the arguments of `Tensor.to`.

        A dtype applies to floating-point tensors, and a memory format to those of its rank.
        """
        device, dtype, memory_format, _ = parse_to(*args, **kwargs)
        if dtype is not None and not dtype.is_floating_point:
            raise TypeError(f"Module.to takes a floating-point dtype, but got {dtype}")
        ranks = {tallow.channels_last: (4,), tallow.channels_last_3d: (5,)}

        def convert(tensor: Tensor) -> Tensor:
            has_format = memory_format and tensor.dim() in ranks.get(memory_format, (4, 5))
            return tensor.to(
                device=device,
                dtype=dtype if tensor.is_floating_point() else None,
                memory_format=memory_format if has_format else tallow.preserve_format,
            )

        return self._apply(convert)

    def cpu(self) -> Self:
        return self.to("cpu")

    def half(self) -> Self:
        return self.to(tallow.float16)

    def bfloat16(self) -> Self:
        return self.to(tallow.bfloat16)

    def float(self) -> Self:
        return self.to(tallow.float32)

    def double(self) -> Self:
        return self.to(tallow.float64)

    # State

    def register_state_dict_pre_hook(self, hook: AnyFunction) -> RemovableHandle:
        """`hook(module, prefix, keep_vars)`."""
        return add_hook(self._state_dict_pre_hooks, Hook(hook))

    def register_state_dict_post_hook(self, hook: AnyFunction) -> RemovableHandle:
        """`hook(module, state_dict, prefix, local_metadata)` may edit the dict."""
        return add_hook(self._state_dict_hooks, Hook(hook))

    def register_load_state_dict_pre_hook(self, hook: AnyFunction) -> RemovableHandle:
        """`hook` gets the module, then the arguments of `_load_from_state_dict`."""
        return add_hook(self._load_state_dict_pre_hooks, Hook(hook))

    def register_load_state_dict_post_hook(self, hook: AnyFunction) -> RemovableHandle:
        """`hook(module, incompatible_keys)` may edit the two lists."""
        return add_hook(self._load_state_dict_post_hooks, Hook(hook))

    def get_extra_state(self) -> Any:
        """Override this and `set_extra_state` to put any other object in the state dict."""
        raise NotImplementedError(f"{self._get_name()} does not define get_extra_state")

    def set_extra_state(self, state: Any) -> None:
        raise NotImplementedError(f"{self._get_name()} does not define set_extra_state")

    def _own_state(self) -> dict[str, Tensor]:
        return {
            name: tensor
            for name, tensor in (*self._parameters.items(), *self._buffers.items())
            if tensor is not None and name not in self._non_persistent_buffers_set
        }

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        for name, tensor in self._own_state().items():
            destination[prefix + name] = tensor if keep_vars else tensor.detach()
        if type(self).get_extra_state is not Module.get_extra_state:
            destination[prefix + "_extra_state"] = self.get_extra_state()

    def state_dict(
        self, *, destination: Any = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """Parameters and persistent buffers by dotted name. They share memory with the module."""
        if destination is None:
            destination = OrderedDict()
            vars(destination)["_metadata"] = OrderedDict()
        metadata = {"version": self._version}
        getattr(destination, "_metadata", {})[prefix[:-1]] = metadata
        for hook in calls_of(self._state_dict_pre_hooks):
            hook(self, prefix, keep_vars)
        self._save_to_state_dict(destination, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                inner = f"{prefix}{name}."
                child.state_dict(destination=destination, prefix=inner, keep_vars=keep_vars)
        for hook in calls_of(self._state_dict_hooks):
            hook(self, destination, prefix, metadata)
        state: dict[str, Any] = destination
        return state

    def _load_tensor(self, name: str, own: Tensor, given: object, assign: bool) -> str | None:
        """Returns what is wrong with `given`, if anything."""
        if not isinstance(given, Tensor):
            return f"expected a tensor, but got {type(given).__name__}"
        if own.dim() == 0 and given.shape == (1,):
            given = given[0]
        if given.shape != own.shape:
            return f"size mismatch: got {list(given.shape)}, but the model has {list(own.shape)}"
        if not assign:
            with tallow.no_grad():
                own.copy_(given)
        elif isinstance(own, Parameter):
            parameter = given if isinstance(given, Parameter) else Parameter(given, False)
            setattr(self, name, parameter.requires_grad_(own.requires_grad))
        else:
            setattr(self, name, given)
        return None

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Loads this module's own tensors, and adds to the three lists. May edit `state_dict`."""
        findings = missing_keys, unexpected_keys, error_msgs
        for hook in calls_of(self._load_state_dict_pre_hooks):
            hook(self, state_dict, prefix, local_metadata, strict, *findings)

        own = self._own_state()
        takes_extra = type(self).set_extra_state is not Module.set_extra_state
        expected = [*own, "_extra_state"] if takes_extra else list(own)
        assign = local_metadata.get("assign_to_params_buffers", False)
        for name in expected:
            key = prefix + name
            if key not in state_dict:
                missing_keys.extend([key] if strict else [])
            elif name not in own:
                self.set_extra_state(state_dict[key])
            elif complaint := self._load_tensor(name, own[name], state_dict[key], assign):
                error_msgs.append(f"{key}: {complaint}.")

        for key in state_dict if strict else ():
            name, dot, _ = key.removeprefix(prefix).partition(".")
            is_known = self._modules.get(name) is not None if dot else name in expected
            if key.startswith(prefix) and not is_known:
                unexpected_keys.append(key)

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> _IncompatibleKeys:
        """Copies values in, or with `assign` takes the tensors themselves.

        A wrong shape is an error. So is a key that only one side has, if `strict`.
        """
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"a state dict is a mapping, but got {type(state_dict).__name__}")
        metadata = getattr(state_dict, "_metadata", {})
        keys = _IncompatibleKeys([], [])
        errors: list[str] = []

        def load(module: Module, state: dict[str, Any], prefix: str) -> None:
            local = {**metadata.get(prefix[:-1], {}), "assign_to_params_buffers": assign}
            module._load_from_state_dict(state, prefix, local, True, *keys, errors)
            for name, child in module._modules.items():
                if child is not None:
                    inner = f"{prefix}{name}."
                    load(child, {k: v for k, v in state.items() if k.startswith(inner)}, inner)
            for hook in calls_of(module._load_state_dict_post_hooks):
                hook(module, keys)

        load(self, dict(state_dict), "")
        for kind, names in (("Unexpected", keys.unexpected_keys), ("Missing", keys.missing_keys)):
            if strict and names:
                errors.insert(0, f"{kind} key(s) in state_dict: {', '.join(map(repr, names))}.")
        if errors:
            raise RuntimeError("\n\t".join([f"cannot load {self._get_name()}:", *errors]))
        return keys

    # Printing

    def _get_name(self) -> str:
        return type(self).__name__

    def extra_repr(self) -> str:
        """The module's settings, to be shown between its parentheses."""
        return ""

    def _child_reprs(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        lines = "\n".join(filter(None, [self.extra_repr(), *self._child_reprs()])).split("\n")
        if len(lines) == 1 and not self._modules:
            return f"{self._get_name()}({lines[0]})"
        return "\n  ".join([f"{self._get_name()}(", *lines]) + "\n)"

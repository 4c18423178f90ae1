"""The base class of layers and models."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar, Self, TypeVar

import tallow
from tallow import Tensor
from tallow._C import _call_module, _set_module_class
from tallow.nn import _attributes, _state
from tallow.nn._conversion import converted, parse_to
from tallow.nn._global_hooks import (
    register_module_backward_hook,
    register_module_buffer_registration_hook,
    register_module_forward_hook,
    register_module_forward_pre_hook,
    register_module_full_backward_hook,
    register_module_full_backward_pre_hook,
    register_module_module_registration_hook,
    register_module_parameter_registration_hook,
    registered,
)
from tallow.nn._hooks import any_global, forward_with_hooks
from tallow.nn._state import _IncompatibleKeys as _IncompatibleKeys
from tallow.nn._state import _WrappedHook as _WrappedHook
from tallow.nn.parameter import Buffer, Parameter, clear_gradients, is_lazy
from tallow.utils.hooks import Hooks, Marks, RemovableHandle, add_hook, calls_of

__all__ = [
    "Module",
    "register_module_backward_hook",
    "register_module_buffer_registration_hook",
    "register_module_forward_hook",
    "register_module_forward_pre_hook",
    "register_module_full_backward_hook",
    "register_module_full_backward_pre_hook",
    "register_module_module_registration_hook",
    "register_module_parameter_registration_hook",
]

T = TypeVar("T")
AnyFunction = Callable[..., Any]

_EXTRA_STATE_KEY_SUFFIX = "_extra_state"  # libraries import this


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _check_type(what: str, name: str, value: object, expected: type) -> None:
    if value is not None and not isinstance(value, expected):
        raise TypeError(
            f"cannot assign '{type(value).__name__}' as {what} '{name}': "
            f"it takes a {expected.__name__} or None"
        )


def _registry_of(module: Module, name: str) -> dict[str, Any] | None:
    members = module.__dict__
    for registry in ("_parameters", "_modules", "_buffers"):
        if name in members.get(registry, ()):
            found: dict[str, Any] = members[registry]
            return found
    return None


def _registry_for(module: Module, what: str, name: str) -> dict[str, Any]:
    registry: dict[str, Any] | None = module.__dict__.get(f"_{what}s")
    if registry is None:
        raise AttributeError(f"cannot assign {what} '{name}' before Module.__init__() has run")
    return registry


def _check_new_member(module: Module, what: str, name: str) -> None:
    registry = _registry_for(module, what, name)
    if not isinstance(name, str):
        raise TypeError(f"a {what}'s name is a string, but got {type(name).__name__}")
    if not name or "." in name:
        raise KeyError(f"a {what}'s name is not empty and has no '.', but got '{name}'")
    if name not in registry and hasattr(module, name):
        raise KeyError(f"attribute '{name}' already exists")


def _make_room(module: Module, what: str, name: str) -> None:
    """Drops any attribute of that name, unless it is a `what` and so keeps its place."""
    registry = _registry_for(module, what, name)
    for holder in (module.__dict__, module._buffers, module._modules):
        if holder is not registry:
            holder.pop(name, None)
    module._non_persistent_buffers_set.discard(name)


def _get_member(module: Module, name: str, expected: type[T]) -> T:
    member = getattr(module, name)
    if not isinstance(member, expected):
        raise AttributeError(f"'{name}' of {module._get_name()} is not a {expected.__name__}")
    return member


def _floats_to(dtype: tallow.dtype) -> Callable[[Tensor], Tensor]:
    return lambda tensor: tensor.to(dtype) if tensor.is_floating_point() else tensor


class Module:
    """A function with state: parameters, buffers and other modules, assigned as attributes.

    A subclass calls `super().__init__()` first, and defines `forward`.
    """

    # Subclasses override anything, so methods call each other just where PyTorch's do. A member
    # that PyTorch lacks starts with `_tl_`, where no subclass will define it by chance.

    training: bool
    # For a class that also derives from one whose __init__ must run after this one.
    call_super_init = False
    # Saved beside a state dict, so that `_load_from_state_dict` can read older ones.
    _version = 1
    # Attributes of this class that older pickles lack, with the values that mean what those did.
    _tl_later_attributes: ClassVar[dict[str, Any]] = {}

    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _modules: dict[str, Any]
    _non_persistent_buffers_set: set[str]
    _forward_pre_hooks: Hooks
    _forward_pre_hooks_with_kwargs: Marks
    _forward_hooks: Hooks
    _forward_hooks_with_kwargs: Marks
    _forward_hooks_always_called: Marks
    _backward_pre_hooks: Hooks
    _backward_hooks: Hooks
    _backward_hooks_on_last_node: Marks
    _state_dict_pre_hooks: Hooks
    _state_dict_hooks: Hooks
    _tl_state_dict_hooks_in_place: Marks
    _load_state_dict_pre_hooks: Hooks
    _load_state_dict_post_hooks: Hooks

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if (args or kwargs) and not self.call_super_init:
            given = ", ".join([*map(repr, args), *kwargs])
            raise TypeError(f"{type(self).__name__}.__init__() takes no arguments, but got {given}")
        self.__dict__.update(_attributes.blank())
        if self.call_super_init:
            super().__init__(*args, **kwargs)

    def __getstate__(self) -> dict[str, Any]:
        return _attributes.to_pickle(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        _attributes.restore(self, state)

    # Calling

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """The computation. Call the module, not this, so that hooks run and errors name it."""
        raise NotImplementedError(f'Module [{type(self).__name__}] has no "forward" method')

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Runs `forward`, with the hooks."""
        # python/ext/nn_module.c does the same, once a module of the class has been called.
        return self._call_impl(*args, **kwargs)

    def _call_impl(self, /, *args: Any, **kwargs: Any) -> Any:
        return _call_module(self, args, kwargs)

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """Does nothing, since tallow has no compiler: the module runs as written."""

    def register_forward_pre_hook(
        self, hook: AnyFunction, *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """`hook(module, args)` may return new arguments.

        With `with_kwargs` it is `hook(module, args, kwargs)`, and may return both.
        """
        marks = self._forward_pre_hooks_with_kwargs if with_kwargs else None
        return add_hook(self._forward_pre_hooks, hook, marks, prepend=prepend)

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
        return add_hook(
            self._forward_hooks,
            hook,
            self._forward_hooks_with_kwargs if with_kwargs else None,
            self._forward_hooks_always_called if always_call else None,
            prepend=prepend,
        )

    def register_full_backward_pre_hook(
        self, hook: AnyFunction, prepend: bool = False
    ) -> RemovableHandle:
        """`hook(module, grad_output)` may return new gradients for the outputs."""
        return add_hook(self._backward_pre_hooks, hook, prepend=prepend)

    def register_full_backward_hook(
        self, hook: AnyFunction, prepend: bool = False
    ) -> RemovableHandle:
        """`hook(module, grad_input, grad_output)` may return new gradients for the inputs.

        Positional arguments count as inputs. Neither they nor the outputs can then be changed in
        place.
        """
        return add_hook(self._backward_hooks, hook, prepend=prepend)

    def register_backward_hook(self, hook: AnyFunction) -> RemovableHandle:
        """The older form, whose `grad_input` is that of the last operator in `forward`.

        That is the module's own only for a module of one operator, which may then work in place.
        """
        return add_hook(self._backward_hooks, hook, self._backward_hooks_on_last_node)

    # Members

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Adds a tensor to train, as assigning it does. None only keeps the name."""
        _check_new_member(self, "parameter", name)
        _check_type("parameter", name, param, Parameter)
        if param is not None and not param.is_leaf:
            raise ValueError(f"parameter '{name}' must be a leaf, but has a history")
        self._parameters[name] = (
            None if param is None else registered("parameter", self, name, param)
        )

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Adds state that is not trained. Unless `persistent`, `state_dict` leaves it out."""
        _check_new_member(self, "buffer", name)
        _check_type("buffer", name, tensor, Tensor)
        self._buffers[name] = registered("buffer", self, name, tensor)
        if persistent:
            self._non_persistent_buffers_set.discard(name)
        else:
            self._non_persistent_buffers_set.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Adds a child, as assigning it does."""
        _check_new_member(self, "module", name)
        _check_type("module", name, module, Module)
        self._modules[name] = registered("module", self, name, module)

    def register_module(self, name: str, module: Module | None) -> None:
        """Calls `add_module`."""
        self.add_module(name, module)

    def __getattr__(self, name: str) -> Any:
        # python/ext/nn_module.c does the same lookup, once a module of the class has been called.
        registry = _registry_of(self, name)
        if registry is None and name in ("save", "save_to_buffer") and "_tl_script" in vars(self):
            return getattr(tallow.jit.ScriptModule, name).__get__(self)  # jit.script has marked it
        if registry is None:
            raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")
        return registry[name]

    def __setattr__(self, name: str, value: Any) -> None:
        registry = _registry_of(self, name)
        if isinstance(value, Parameter):
            _make_room(self, "parameter", name)
            self.register_parameter(name, value)
        elif registry is not None and registry is self._parameters:
            _check_type("parameter", name, value, Parameter)
            self.register_parameter(name, value)
        elif isinstance(value, Module) or (registry is not None and registry is self._modules):
            _check_type("module", name, value, Module)
            _make_room(self, "module", name)
            self._modules[name] = registered("module", self, name, value)
        elif isinstance(value, Buffer) or registry is not None:
            _check_type("buffer", name, value, Tensor)
            self.__dict__.pop(name, None)
            if isinstance(value, Buffer):
                persistent = value.persistent
            else:
                persistent = name not in self._non_persistent_buffers_set
            # An older override has no third parameter.
            self.register_buffer(name, value, *([] if persistent else [False]))
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        registry = _registry_of(self, name)
        if registry is None:
            super().__delattr__(name)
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
            module = _get_member(module, name, Module)
        return module

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Puts `module` at a dotted path. If `strict`, one must be there already."""
        if not target or not isinstance(module, Module):
            kind = type(module).__name__
            raise ValueError(
                f"set_submodule takes a path and a Module, but got {target!r} and {kind}"
            )
        path, _, name = target.rpartition(".")
        parent = self.get_submodule(path) if path else self
        if strict or hasattr(parent, name):
            _get_member(parent, name, Module)
        setattr(parent, name, module)

    def get_parameter(self, target: str) -> Parameter:
        """The parameter at a dotted path."""
        path, _, name = target.rpartition(".")
        return _get_member(self.get_submodule(path), name, Parameter)

    def get_buffer(self, target: str) -> Tensor | None:
        """The buffer at a dotted path."""
        path, _, name = target.rpartition(".")
        owner = self.get_submodule(path)
        if name not in owner._buffers:
            raise AttributeError(f"{owner._get_name()} has no buffer '{name}'")
        buffer: Tensor | None = getattr(owner, name)
        return buffer

    # Walking

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The modules directly beneath this one, each once, with their names."""
        seen = set()
        for name, child in self._modules.items():
            if child is not None and id(child) not in seen:
                seen.add(id(child))
                yield name, child

    def children(self) -> Iterator[Module]:
        """The modules directly beneath this one, each once."""
        return (child for _, child in self.named_children())

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all beneath it, parents first, with their dotted paths."""
        seen: set[Any] = set() if memo is None else memo
        key = id(self) if type(self).__hash__ is None else self  # a dataclass is unhashable
        if key in seen:
            return
        if remove_duplicate:
            seen.add(key)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(seen, _join(prefix, name), remove_duplicate)

    def modules(self, remove_duplicate: bool = True) -> Iterator[Module]:
        """This module and all beneath it, parents first."""
        return (module for _, module in self.named_modules(remove_duplicate=remove_duplicate))

    def _named_members(
        self,
        get_members_fn: Callable[[Module], Iterable[tuple[str, Any]]],
        prefix: str = "",
        recurse: bool = True,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Any]]:
        owners: Iterable[tuple[str, Module]] = [(prefix, self)]
        if recurse:
            owners = self.named_modules(prefix=prefix, remove_duplicate=remove_duplicate)
        seen = {}
        for path, owner in owners:
            for name, tensor in get_members_fn(owner):
                if tensor is not None and not (remove_duplicate and id(tensor) in seen):
                    seen[id(tensor)] = tensor
                    yield _join(path, name), tensor

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters with their dotted names."""
        return self._named_members(
            lambda m: m._parameters.items(),
            prefix=prefix,
            recurse=recurse,
            remove_duplicate=remove_duplicate,
        )

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """The tensors to train, each once. Without `recurse`, only this module's own."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers with their dotted names."""
        return self._named_members(
            lambda m: m._buffers.items(),
            prefix=prefix,
            recurse=recurse,
            remove_duplicate=remove_duplicate,
        )

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """The state that is not trained. Without `recurse`, only this module's own."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Calls `fn` on every module, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    # Modes and gradients

    def train(self, mode: bool = True) -> Self:
        """Sets the mode of every module. Dropout and batch norm follow it."""
        if not isinstance(mode, bool):
            raise ValueError(f"train: mode is True or False, but got {mode!r}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """The same as `train(False)`."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freezes or thaws every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops every parameter's gradient, or else fills it with zeros."""
        clear_gradients(self.parameters(), set_to_none)

    # Conversion

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Converts every tensor. Parameters keep their identity, so optimisers stay attached."""
        for child in self.children() if recurse else ():
            child._apply(fn)
        for name, parameter in self._parameters.items():
            if parameter is not None:
                self._parameters[name] = converted(parameter, fn)
        for name, buffer in self._buffers.items():
            if is_lazy(buffer):
                buffer.data = fn(buffer)
            elif buffer is not None:
                self._buffers[name] = fn(buffer)
        return self

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Converts in place, with the arguments of `Tensor.to` except `copy`.

        A dtype applies to floating and complex tensors, and a memory format to those of its rank.
        """
        device, dtype, non_blocking, memory_format = parse_to(*args, **kwargs)
        if dtype is not None and not (dtype.is_floating_point or dtype.is_complex):
            raise TypeError(
                f"Module.to takes a floating-point dtype or a complex one, but got {dtype}"
            )
        ranks = {tallow.channels_last: (4,), tallow.channels_last_3d: (5,)}

        def convert(tensor: Tensor) -> Tensor:
            has_format = memory_format and tensor.dim() in ranks.get(memory_format, (4, 5))
            return tensor.to(
                device=device,
                dtype=dtype if tensor.is_floating_point() or tensor.is_complex() else None,
                non_blocking=non_blocking,
                memory_format=memory_format if has_format else tallow.preserve_format,
            )

        return self._apply(convert)

    def cpu(self) -> Self:
        """Moves every tensor to the CPU."""
        return self._apply(lambda tensor: tensor.cpu())

    def cuda(self, device: int | str | tallow.device | None = None) -> Self:
        """Moves every tensor to a GPU; by default, the current one."""
        return self._apply(lambda tensor: tensor.cuda(device))

    def type(self, dst_type: Any) -> Self:
        """Converts every tensor, integers too, as `Tensor.type` does."""
        return self._apply(lambda tensor: tensor.type(dst_type))

    def to_empty(self, *, device: str | tallow.device | None, recurse: bool = True) -> Self:
        """Gives every tensor new memory on `device`, whose values are left unset."""
        return self._apply(lambda tensor: tallow.empty_like(tensor, device=device), recurse=recurse)

    def share_memory(self) -> Self:
        """Moves every tensor into memory that other processes can map."""
        return self._apply(lambda tensor: tensor.share_memory_())

    def half(self) -> Self:
        """Converts the floating-point tensors to float16."""
        return self._apply(_floats_to(tallow.float16))

    def bfloat16(self) -> Self:
        """Converts the floating-point tensors to bfloat16."""
        return self._apply(_floats_to(tallow.bfloat16))

    def float(self) -> Self:
        """Converts the floating-point tensors to float32."""
        return self._apply(_floats_to(tallow.float32))

    def double(self) -> Self:
        """Converts the floating-point tensors to float64."""
        return self._apply(_floats_to(tallow.float64))

    # State

    def register_state_dict_pre_hook(self, hook: AnyFunction) -> RemovableHandle:
        """`hook(module, prefix, keep_vars)`."""
        return add_hook(self._state_dict_pre_hooks, hook)

    def register_state_dict_post_hook(self, hook: AnyFunction) -> RemovableHandle:
        """`hook(module, state_dict, prefix, local_metadata)` may edit the dict."""
        return add_hook(self._state_dict_hooks, hook, self._tl_state_dict_hooks_in_place)

    def _register_state_dict_hook(self, hook: AnyFunction) -> RemovableHandle:
        """The older form, which may also return another dict."""
        return add_hook(self._state_dict_hooks, hook)

    def _register_load_state_dict_pre_hook(
        self, hook: AnyFunction, with_module: bool = False
    ) -> RemovableHandle:
        """The older form, which gets the module only if it asks."""
        handle = add_hook(self._load_state_dict_pre_hooks, hook)
        self._load_state_dict_pre_hooks[handle.id] = _WrappedHook(
            hook, self if with_module else None
        )
        return handle

    def register_load_state_dict_pre_hook(self, hook: AnyFunction) -> RemovableHandle:
        """`hook` gets the module, then the arguments of `_load_from_state_dict`."""
        return self._register_load_state_dict_pre_hook(hook, with_module=True)

    def register_load_state_dict_post_hook(self, hook: AnyFunction) -> RemovableHandle:
        """`hook(module, incompatible_keys)` may edit the two lists."""
        return add_hook(self._load_state_dict_post_hooks, hook)

    def get_extra_state(self) -> Any:
        """Override this and `set_extra_state` to put any other object in the state dict."""
        raise NotImplementedError(f"{self._get_name()} does not define get_extra_state")

    def set_extra_state(self, state: Any) -> None:
        """Takes back what `get_extra_state` gave."""
        raise NotImplementedError(f"{self._get_name()} does not define set_extra_state")

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        for name, tensor in _state.own_state(self).items():
            destination[prefix + name] = tensor if keep_vars or is_lazy(tensor) else tensor.detach()
        if type(self).get_extra_state is not Module.get_extra_state:
            destination[prefix + "_extra_state"] = self.get_extra_state()

    def state_dict(
        self, destination: Any = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """Parameters and persistent buffers by dotted name. They share memory with the module."""
        return _state.save(self, destination, prefix, keep_vars)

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
            hook(state_dict, prefix, local_metadata, strict, *findings)

        takes_extra = type(self).set_extra_state is not Module.set_extra_state
        assign = local_metadata.get("assign_to_params_buffers", False)
        _state.load_own(self, state_dict, prefix, strict, assign, takes_extra, findings)

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> _IncompatibleKeys:
        """Copies values in, or with `assign` takes the tensors themselves.

        A wrong shape is an error. So is a key that only one side has, if `strict`.
        """
        return _state.load(self, state_dict, strict, assign)

    # Printing

    def _get_name(self) -> str:
        return type(self).__name__

    def extra_repr(self) -> str:
        """The module's settings, to be shown between its parentheses."""
        return ""

    def _tl_child_reprs(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        lines = "\n".join(filter(None, [self.extra_repr(), *self._tl_child_reprs()])).split("\n")
        if len(lines) == 1 and not self._modules:
            return f"{self._get_name()}({lines[0]})"
        return "\n  ".join([f"{self._get_name()}(", *lines]) + "\n)"


_set_module_class(Module, any_global, forward_with_hooks)

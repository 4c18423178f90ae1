"""Hooks on every module at once, for debugging and profiling."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tallow.nn._hooks import any_global, everywhere
from tallow.utils.hooks import Hooks, RemovableHandle, add_hook, calls_of

AnyFunction = Callable[..., Any]

_registration_hooks: dict[str, Hooks] = {"parameter": {}, "buffer": {}, "module": {}}


def registered(what: str, owner: object, name: str, member: Any) -> Any:
    """The member that the registration hooks want in place of a new one."""
    for hook in calls_of(_registration_hooks[what]):
        if (replacement := hook(owner, name, member)) is not None:
            member = replacement
    return member


def register_module_forward_pre_hook(hook: AnyFunction) -> RemovableHandle:
    """`Module.register_forward_pre_hook`, for every module."""
    return add_hook(everywhere._forward_pre_hooks, hook, any_global)


def register_module_forward_hook(
    hook: AnyFunction, *, with_kwargs: bool = False, always_call: bool = False
) -> RemovableHandle:
    """`Module.register_forward_hook`, for every module."""
    return add_hook(
        everywhere._forward_hooks,
        hook,
        any_global,
        everywhere._forward_hooks_with_kwargs if with_kwargs else None,
        everywhere._forward_hooks_always_called if always_call else None,
    )


def register_module_full_backward_pre_hook(hook: AnyFunction) -> RemovableHandle:
    """`Module.register_full_backward_pre_hook`, for every module."""
    return add_hook(everywhere._backward_pre_hooks, hook, any_global)


def register_module_full_backward_hook(hook: AnyFunction) -> RemovableHandle:
    """`Module.register_full_backward_hook`, for every module."""
    return add_hook(everywhere._backward_hooks, hook, any_global)


def register_module_backward_hook(hook: AnyFunction) -> RemovableHandle:
    """`Module.register_backward_hook`, for every module."""
    marks = any_global, everywhere._backward_hooks_on_last_node
    return add_hook(everywhere._backward_hooks, hook, *marks)


def register_module_parameter_registration_hook(hook: AnyFunction) -> RemovableHandle:
    """`hook(module, name, parameter)` sees each new parameter, and may return another."""
    return add_hook(_registration_hooks["parameter"], hook)


def register_module_buffer_registration_hook(hook: AnyFunction) -> RemovableHandle:
    """`hook(module, name, buffer)` sees each new buffer, and may return another."""
    return add_hook(_registration_hooks["buffer"], hook)


def register_module_module_registration_hook(hook: AnyFunction) -> RemovableHandle:
    """`hook(module, name, child)` sees each new child, and may return another."""
    return add_hook(_registration_hooks["module"], hook)

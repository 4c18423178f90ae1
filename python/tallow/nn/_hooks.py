"""The hooks of a module, and a call of `forward` that runs them."""

from __future__ import annotations

import itertools
import warnings
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import tallow
from tallow import Tensor
from tallow.autograd import Function
from tallow.utils.hooks import RemovableHandle

if TYPE_CHECKING:
    from tallow.nn.modules.module import Module

Gradients = tuple[Tensor | None, ...]


class Hook(NamedTuple):
    call: Callable[..., Any]
    with_kwargs: bool = False
    always_call: bool = False


Hooks = dict[int, Hook]

_keys = itertools.count()


def add_hook(hooks: Hooks, hook: Hook, prepend: bool = False) -> RemovableHandle:
    if not callable(hook.call):
        raise TypeError(f"a hook must be callable, but got {type(hook.call).__name__}")
    # A module that was unpickled brings keys that this process has yet to hand out.
    key = next(key for key in _keys if key not in hooks)
    hooks[key] = hook
    if prepend:
        for other in list(hooks)[:-1]:
            hooks[other] = hooks.pop(other)
    # Not a closure or a bound method, so that a handle is copied and pickled with its module.
    return RemovableHandle(partial(_remove_hook, hooks, key))


def _remove_hook(hooks: Hooks, key: int) -> None:
    hooks.pop(key, None)


def calls_of(hooks: Hooks) -> list[Callable[..., Any]]:
    """A snapshot, since a hook may add or remove hooks."""
    return [hook.call for hook in hooks.values()]


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


class _Watchpoint(Function):
    """Passes tensors through, and their gradients through a callback."""

    contiguous_grads = False

    @staticmethod
    def forward(ctx: Any, callback: Callable[[Gradients], Gradients], *tensors: Tensor) -> Any:
        ctx.callback = callback
        return tensors

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        return None, *ctx.callback(grads)


def _watched_places(values: Sequence[Any]) -> list[int]:
    return [
        i for i, value in enumerate(values) if isinstance(value, Tensor) and value.requires_grad
    ]


def _watch(values: tuple[Any, ...], callback: Callable[[Gradients], Gradients]) -> tuple[Any, ...]:
    """Stand-ins for `values`. `callback` will map their gradients, None where none flows."""
    places, count = _watched_places(values), len(values)
    if not places:
        return values

    def on_gradients(grads: Gradients) -> Gradients:
        by_place = dict(zip(places, grads, strict=True))
        replaced = callback(tuple(by_place.get(i) for i in range(count)))
        return tuple(replaced[i] for i in places)

    watched = _Watchpoint.apply(on_gradients, *(values[i] for i in places))
    stand_ins = dict(zip(places, watched, strict=True))
    items = [stand_ins.get(i, value) for i, value in enumerate(values)]
    rebuilt: tuple[Any, ...] = getattr(type(values), "_make", type(values))(items)
    return rebuilt


def _replace_gradients(kind: str, given: Gradients, returned: Any) -> Gradients:
    if returned is None:
        return given
    if len(returned) != len(given):
        raise RuntimeError(f"a {kind} returned {len(returned)} gradients, but got {len(given)}")
    return tuple(returned)


class _BackwardHooks:
    """Runs a module's backward hooks for one call of it."""

    def __init__(self, module: Module) -> None:
        # Weak, since a module may keep its own output, and so the graph that holds this object.
        self.reference = weakref.ref(module)
        self.pre_hooks = calls_of(module._backward_pre_hooks)
        self.hooks = calls_of(module._backward_hooks)
        self.input_count = 0
        self.inputs_need_gradients = False
        self.grad_output: Gradients | None = None

    @property
    def module(self) -> Module:
        module = self.reference()
        if module is None:
            raise RuntimeError("a backward hook cannot run, because its module no longer exists")
        return module

    def watch_inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        self.input_count, self.inputs_need_gradients = len(args), bool(_watched_places(args))
        return _watch(args, self.on_input_gradients)

    def watch_output(self, output: Any) -> Any:
        if not isinstance(output, Tensor | tuple):
            warnings.warn(
                f"backward hooks of {type(self.module).__name__} will not run: it returned "
                f"{type(output).__name__}, not a tensor or a tuple",
                stacklevel=4,
            )
            return output
        watched = _watch(_as_tuple(output), self.on_output_gradients)
        return watched if isinstance(output, tuple) else watched[0]

    def on_output_gradients(self, grads: Gradients) -> Gradients:
        for hook in self.pre_hooks:
            grads = _replace_gradients("backward pre-hook", grads, hook(self.module, grads))
        self.grad_output = grads
        if not self.inputs_need_gradients:
            returned = self.on_input_gradients((None,) * self.input_count)
            if any(grad is not None for grad in returned):
                raise RuntimeError("a backward hook returned a gradient, but no input needs one")
        return grads

    def on_input_gradients(self, grads: Gradients) -> Gradients:
        grad_output, self.grad_output = self.grad_output, None
        # A pass of higher order can reach the inputs without having come through the outputs.
        if grad_output is not None:
            for hook in self.hooks:
                returned = hook(self.module, grads, grad_output)
                grads = _replace_gradients("backward hook", grads, returned)
        return grads


class _Call:
    """One call of a module, as its hooks have left it so far."""

    def __init__(self, module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.module, self.args, self.kwargs = module, args, kwargs
        self.output: Any = None

    def run_pre_hook(self, hook: Hook) -> None:
        if not hook.with_kwargs:
            returned = hook.call(self.module, self.args)
            self.args = self.args if returned is None else _as_tuple(returned)
        elif (returned := hook.call(self.module, self.args, self.kwargs)) is not None:
            if not isinstance(returned, tuple) or len(returned) != 2:
                raise RuntimeError(
                    "a forward pre-hook with kwargs returns None or (args, kwargs), "
                    f"but got {returned!r}"
                )
            self.args, self.kwargs = returned

    def run_hook(self, hook: Hook) -> None:
        given = (self.args, self.kwargs) if hook.with_kwargs else (self.args,)
        if (returned := hook.call(self.module, *given, self.output)) is not None:
            self.output = returned


def forward_with_hooks(module: Module, /, *args: Any, **kwargs: Any) -> Any:
    call, backward_hooks = _Call(module, args, kwargs), None
    finished: set[int] = set()
    try:
        for hook in list(module._forward_pre_hooks.values()):
            call.run_pre_hook(hook)
        if (module._backward_hooks or module._backward_pre_hooks) and tallow.is_grad_enabled():
            backward_hooks = _BackwardHooks(module)
            call.args = backward_hooks.watch_inputs(call.args)
        call.output = module.forward(*call.args, **call.kwargs)
        for key, hook in list(module._forward_hooks.items()):
            finished.add(key)
            call.run_hook(hook)
    except Exception as error:
        for key, hook in list(module._forward_hooks.items()):
            if hook.always_call and key not in finished:
                try:
                    call.run_hook(hook)
                except Exception as later:
                    error.add_note(f"A forward hook with always_call then raised {later!r}")
        raise
    return backward_hooks.watch_output(call.output) if backward_hooks else call.output

"""The hooks of a module, and a call of `forward` that runs them."""

from __future__ import annotations

import weakref
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import tallow
from tallow import Tensor
from tallow.autograd import Function
from tallow.nn._warnings import warn_at_users_line
from tallow.utils.hooks import Hooks, Marks, calls_of

if TYPE_CHECKING:
    from tallow.nn.modules.module import Module

Gradients = tuple[Tensor | None, ...]


class Hook(NamedTuple):
    call: Callable[..., Any]
    with_kwargs: bool = False
    always_call: bool = False


class CallHooks:
    """The hooks that run when a module is called, or when backward passes through that call."""

    def __init__(self) -> None:
        self._forward_pre_hooks: Hooks = OrderedDict()
        self._forward_pre_hooks_with_kwargs: Marks = OrderedDict()
        self._forward_hooks: Hooks = OrderedDict()
        self._forward_hooks_with_kwargs: Marks = OrderedDict()
        self._forward_hooks_always_called: Marks = OrderedDict()
        self._backward_pre_hooks: Hooks = OrderedDict()
        self._backward_hooks: Hooks = OrderedDict()
        self._backward_hooks_on_last_node: Marks = OrderedDict()


# The hooks of all modules at once, which run before a module's own. Each is also marked in
# `any_global`, so that a call learns from one test that there are none.
everywhere = CallHooks()
any_global: Marks = {}


def _forward_pre_hooks(module: Module) -> list[Hook]:
    return [
        Hook(hook, key in owner._forward_pre_hooks_with_kwargs)
        for owner in (everywhere, module)
        for key, hook in owner._forward_pre_hooks.items()
    ]


def _forward_hooks(module: Module) -> list[Hook]:
    return [
        Hook(
            hook, key in owner._forward_hooks_with_kwargs, key in owner._forward_hooks_always_called
        )
        for owner in (everywhere, module)
        for key, hook in owner._forward_hooks.items()
    ]


def _backward_hooks(module: Module, on_last_node: bool) -> list[Callable[..., Any]]:
    return [
        hook
        for owner in (everywhere, module)
        for key, hook in owner._backward_hooks.items()
        if (key in owner._backward_hooks_on_last_node) == on_last_node
    ]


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
        self.pre_hooks = [
            *calls_of(everywhere._backward_pre_hooks),
            *calls_of(module._backward_pre_hooks),
        ]
        self.hooks = _backward_hooks(module, on_last_node=False)
        self.node_hooks = _backward_hooks(module, on_last_node=True)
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
        if not (self.pre_hooks or self.hooks):
            return args
        self.input_count, self.inputs_need_gradients = len(args), bool(_watched_places(args))
        return _watch(args, self.on_input_gradients)

    def watch_last_node(self, output: Any) -> None:
        """The node that made the output, or the first tensor within it."""
        while isinstance(output, dict | list | tuple) and output:
            output = next(iter(output.values() if isinstance(output, dict) else output))
        if isinstance(output, Tensor) and output.grad_fn is not None:
            if output.dtype.is_complex:  # its node sees pairs of reals
                raise NotImplementedError(
                    "register_backward_hook: the output is complex; use register_full_backward_hook"
                )
            output.grad_fn.register_hook(self.on_last_node)

    def on_last_node(self, grad_input: Gradients, grad_output: Gradients) -> Gradients:
        for hook in self.node_hooks:
            returned = hook(self.module, grad_input, grad_output)
            grad_input = _replace_gradients("backward hook", grad_input, returned)
        return grad_input

    def watch_output(self, output: Any) -> Any:
        if self.node_hooks:
            self.watch_last_node(output)
        if not (self.pre_hooks or self.hooks):
            return output
        if not isinstance(output, Tensor | tuple):
            warn_at_users_line(
                f"backward hooks of {type(self.module).__name__} will not run: it returned "
                f"{type(output).__name__}, not a tensor or a tuple",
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
    forward, pending = module.forward, None  # before a lazy module changes its class
    try:
        for hook in _forward_pre_hooks(module):
            call.run_pre_hook(hook)
        if tallow.is_grad_enabled():
            backward_hooks = _BackwardHooks(module)
            call.args = backward_hooks.watch_inputs(call.args)
        call.output = forward(*call.args, **call.kwargs)
        pending = iter(_forward_hooks(module))
        for hook in pending:
            call.run_hook(hook)
    except Exception as error:
        for hook in pending or _forward_hooks(module):
            if hook.always_call:
                try:
                    call.run_hook(hook)
                except Exception as later:
                    error.add_note(f"A forward hook with always_call then raised {later!r}")
        raise
    return backward_hooks.watch_output(call.output) if backward_hooks else call.output

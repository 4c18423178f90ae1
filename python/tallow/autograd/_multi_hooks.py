"""One hook on the gradients of several tensors."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterable
from typing import Any

from tallow import _C
from tallow._C import Tensor
from tallow._errors import refuse
from tallow.utils.hooks import RemovableHandle


class _Arrivals:
    """The gradients that one backward pass has delivered so far."""

    def __init__(self, count: int, expected: int) -> None:
        self.grads: list[Tensor | None] = [None] * count
        self.expected, self.arrived = expected, 0

    def forget(self) -> None:
        self.grads.clear()


class _MultiHook(RemovableHandle):
    """Holds neither the tensors nor their nodes, which hold it."""

    def __init__(self, fn: Callable[[Any], object], waits_for_all: bool) -> None:
        super().__init__({})
        self._fn, self._waits_for_all = fn, waits_for_all
        self._handles: list[object] = []
        self._passes = weakref.WeakValueDictionary[int, _Arrivals]()

    def watch(self, tensor: Tensor) -> None:
        hook = functools.partial(self._on_gradient, len(self._handles))
        self._handles.append(_C._register_tensor_hook(tensor, hook, False))

    def remove(self) -> None:
        for handle in self._handles:
            _C._remove_hook(handle)

    def _on_gradient(self, place: int, grad: Tensor | None) -> None:
        arrivals = self._passes.get(_C._current_backward_id())
        if arrivals is None:
            arrivals = _Arrivals(len(self._handles), sum(map(_C._hook_is_reached, self._handles)))
            self._passes[_C._current_backward_id()] = arrivals
            _C._queue_callback(arrivals.forget)  # so the pass owns it, and frees it however it ends
        arrivals.arrived += 1
        if self._waits_for_all:
            arrivals.grads[place] = grad
            if arrivals.arrived == arrivals.expected:
                grads, arrivals.grads = arrivals.grads, []
                self._fn(grads)
        elif arrivals.arrived == 1:
            self._fn(grad)


def register_multi_grad_hook(
    tensors: Iterable[Tensor], fn: Callable[[Any], object], *, mode: str = "all"
) -> RemovableHandle:
    """Calls `fn` once in each backward pass that reaches any of `tensors`.

    In mode "all" it gets a list, when the last gradient has arrived, with None for each tensor that
    the pass does not reach. In mode "any" it gets the first gradient.
    """
    if mode not in ("all", "any"):
        raise ValueError(f"register_multi_grad_hook: mode is {mode!r}, but must be 'all' or 'any'")
    if not callable(fn):
        refuse("register_multi_grad_hook: `fn`", "callable", fn)
    watched = list(tensors)
    for place, tensor in enumerate(watched):
        if not isinstance(tensor, Tensor):
            refuse(f"register_multi_grad_hook: tensor {place}", "a Tensor", tensor)
        if mode == "all" and not tensor.requires_grad:
            raise RuntimeError(f"register_multi_grad_hook: tensor {place} does not require grad")
    hook = _MultiHook(fn, waits_for_all=mode == "all")
    for tensor in watched:
        if tensor.requires_grad:
            hook.watch(tensor)
    return hook

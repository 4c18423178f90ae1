"""Forward mode through code that is not recorded.

Tangents follow the recorded graph, but no_grad must not stop them. So within a level, a call under
no_grad that reads a tangent is recorded all the same, behind fences that only tangents cross.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import tallow
from tallow import Tensor
from tallow._overrides import pop_mode, push_mode, thread
from tallow.autograd.function import Function
from tallow.utils._pytree import tree_leaves, tree_map

_is_pushing = ContextVar("is_pushing", default=False)

# These concern the tensor itself or its memory, and compute nothing.
_PASSED = "__array__ backward detach_ numpy register_hook requires_grad_ retain_grad"
_WRITING_OPERATORS = """__iadd__ __isub__ __imul__ __itruediv__ __ifloordiv__ __imod__ __ipow__
    __setitem__"""


class _Fence(Function):
    contiguous_grads = False

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        return x

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return _Fence.apply(grad) if _is_pushing.get() else None


class _Behind(NamedTuple):
    """What the graph behind a node leads to."""

    tangent: bool
    gradient: bool  # a leaf, with no fence before it


_NOTHING = _Behind(False, False)


@contextmanager
def suspended() -> Iterator[None]:
    """Inside the block, no_grad records nothing."""
    level, thread.forward_level = thread.forward_level, None
    try:
        yield
    finally:
        thread.forward_level = level


@contextmanager
def pushing() -> Iterator[None]:
    """Inside the block, backward passes compute tangents."""
    outer = _is_pushing.set(True)
    try:
        yield
    finally:
        _is_pushing.reset(outer)


def unrecorded(x: Tensor) -> Tensor:
    """Like detach(), but keeps the tangents of the levels that are active."""
    level: Level | None = thread.forward_level
    return level.fenced(x) if level else x.detach()


def _for_gradients_only(hook: Any) -> Any:
    return (lambda grad: None if _is_pushing.get() else hook(grad)) if callable(hook) else hook


class Level:
    """The block within which some tensors have tangents. It is a mode of __torch_function__."""

    suspended = staticmethod(suspended)

    def __enter__(self) -> "Level":
        self._outer: Level | None = thread.forward_level
        self._sources: set[Any] = self._outer._sources.copy() if self._outer else set()
        self._known: dict[Any, _Behind] = {None: _NOTHING}
        thread.forward_level = self
        push_mode(self)
        return self

    def __exit__(self, *exception: object) -> None:
        pop_mode()
        thread.forward_level = self._outer

    def dual(self, x: Tensor) -> Tensor:
        """A copy of `x` at which a tangent starts. Needs recording."""
        copy = x.clone()
        self._sources.add(copy.grad_fn)
        return copy

    def _behind(self, x: Tensor) -> _Behind:
        known, pending = self._known, [x.grad_fn]
        while pending:
            node: Any = pending.pop()
            if node in known:
                continue
            earlier = [edge[0] for edge in node.next_functions]
            if missing := [each for each in earlier if each not in known]:
                pending += [node, *missing]
                continue
            is_fence = getattr(node._context, "_forward_cls", None) is _Fence
            known[node] = _Behind(
                node in self._sources or any(known[each].tangent for each in earlier),
                not is_fence and (not earlier or any(known[each].gradient for each in earlier)),
            )
        return known[x.grad_fn]

    def fenced(self, x: Any) -> Any:
        """A tensor with its tangent, and no gradient. Anything else as it is."""
        if not isinstance(x, Tensor) or not x.requires_grad:
            return x
        behind = self._behind(x)
        with suspended(), tallow.enable_grad():
            return x.detach() if not behind.tangent else _Fence.apply(x) if behind.gradient else x

    def call(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        """Runs one operator, or a custom function."""
        name = getattr(function, "__name__", "")
        with suspended():
            if (
                tallow.is_grad_enabled()
                or tallow.is_inference_mode_enabled()
                or name in _PASSED.split()
                or not any(
                    isinstance(x, Tensor) and self._behind(x).tangent
                    for x in tree_leaves((args, kwargs))
                )
            ):
                return function(*args, **kwargs)
            writes = name in _WRITING_OPERATORS.split() or (name[-1:] == "_" and name[-2:] != "__")
            if writes and isinstance(args[0], Tensor) and self._behind(args[0]) != (True, False):
                raise NotImplementedError(
                    f"{name}: under no_grad, forward mode can write in place only to a tensor that "
                    "got its tangent there; detach() the operands, or compute a new tensor"
                )
            args, kwargs = tree_map(self.fenced, (args, kwargs))
            with tallow.enable_grad():
                return function(*args, **kwargs)

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any, kwargs: dict[str, Any]
    ) -> Any:
        if thread.forward_level is not self:
            return function(*args, **kwargs)
        if function is Tensor.register_hook:
            args, kwargs = tree_map(_for_gradients_only, (args, kwargs))
        return self.call(function, args, kwargs)

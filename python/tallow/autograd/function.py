"""Operators with a derivative of the user's own."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from tallow import _C
from tallow._C import Tensor
from tallow._overrides import thread
from tallow.autograd.grad_mode import enable_grad

__all__ = ["Function", "FunctionCtx", "InplaceFunction", "once_differentiable"]

Backward = TypeVar("Backward", bound=Callable[..., Any])


class _Original:
    """A saved tensor's identity, class and attributes. The core saves only an alias of it."""

    __slots__ = ("attributes", "cls", "is_complex", "reference")

    def __init__(self, tensor: Tensor, is_output: bool) -> None:
        # Weak, since the node must not keep it alive. Once it is gone, nobody can miss it.
        self.reference = None if is_output else weakref.ref(tensor)
        self.cls, self.attributes = type(tensor), vars(tensor) or None
        self.is_complex = tensor.dtype.is_complex

    def restored(self, alias: Tensor) -> Tensor:
        """The tensor itself if it is still as it was saved, else `alias` in its likeness."""
        tensor = self.reference() if self.reference else None
        if tensor is not None and _C._are_interchangeable(tensor, alias):
            return tensor
        if self.is_complex:
            from tallow._complex.autograd import as_complex

            with enable_grad():
                alias = as_complex(alias)
        if type(alias) is not self.cls:
            with enable_grad():
                alias = alias.as_subclass(self.cls)
        if self.attributes:
            vars(alias).update(self.attributes)
        return alias


class FunctionCtx:
    """What a forward call leaves for its backward. Any attribute may be set on it."""

    needs_input_grad: tuple[bool, ...]
    # Which arguments, and which outputs, were complex; None if none was.
    _complex_marks: tuple[list[bool], list[bool]] | None = None

    def __init__(self, function: type[Function], args: tuple[Any, ...]) -> None:
        self._forward_cls = function
        self._is_tensor = [isinstance(arg, Tensor) for arg in args]
        self._materializes_grads = True
        self._marked: dict[str, tuple[Any, ...]] = {}
        self._originals: list[_Original | None] = []
        self.needs_input_grad = tuple(isinstance(a, Tensor) and a.requires_grad for a in args)

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keeps these as `saved_tensors`, checked against later writes and freed after backward."""
        self._marked["saved"] = tensors

    def mark_dirty(self, *tensors: Tensor) -> None:
        """These inputs were written to, and are among the outputs."""
        self._marked["dirty"] = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """These outputs have no gradient."""
        self._marked["non_differentiable"] = tensors

    def set_materialize_grads(self, value: bool) -> None:
        """Whether backward gets zeros, as it does by default, or None for an unused output."""
        self._materializes_grads = value

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """What `save_for_backward` got. It can be read during backward."""
        return self._dressed(_C._saved_tensors(self))

    saved_variables = saved_tensors

    def _dressed(self, saved: tuple[Any, ...]) -> tuple[Any, ...]:
        """What was saved twice comes back as one object."""
        restored: dict[_Original | None, Any] = {None: None}
        for original, alias in zip(self._originals, saved, strict=True):
            if original is not None and original not in restored:
                restored[original] = original.restored(alias)
        return tuple(restored[original] for original in self._originals)

    def _remember(self, saved: tuple[Any, ...], outputs: tuple[Any, ...]) -> None:
        made = set(map(id, outputs))
        known = {id(t): _Original(t, id(t) in made) for t in saved if t is not None}
        self._originals = [known.get(id(tensor)) for tensor in saved]

    def _run_backward(self, grads: tuple[Tensor | None, ...]) -> tuple[Any, ...]:
        """Called by the node. Returns one item for each argument that was a tensor."""
        derivative = _derivative_of(self._forward_cls)
        if self._complex_marks:
            from tallow._complex.autograd import derivative_on_pairs

            derivative = derivative_on_pairs(derivative, *self._complex_marks)
        result = derivative(self, *grads)
        results = result if isinstance(result, tuple) else (result,)
        name, count = self._forward_cls.__name__, len(self._is_tensor)
        if len(results) < count or any(extra is not None for extra in results[count:]):
            raise RuntimeError(
                f"{name}.backward returned {len(results)} gradients, "
                f"but forward got {count} arguments"
            )
        pairs = list(zip(results, self._is_tensor, strict=False))
        for position, (gradient, is_tensor) in enumerate(pairs):
            if gradient is not None and not is_tensor:
                raise RuntimeError(
                    f"{name}.backward returned a gradient for argument {position}, "
                    "which was not a tensor and must get None"
                )
        return tuple(gradient for gradient, is_tensor in pairs if is_tensor)


def once_differentiable(fn: Backward) -> Backward:
    """Marks a backward that autograd cannot follow, so that a second order is an error, not 0."""
    vars(getattr(fn, "__func__", fn))["_is_once_differentiable"] = True
    return fn


class Function:
    """Subclass this with static methods, and call apply().

    Either `forward(ctx, *args)` takes the context, or `forward(*args)` does not and
    `setup_context(ctx, inputs, output)` follows it. `backward(ctx, *grads)` gets a gradient for
    each output and returns one, of any layout, or None, for each argument. It may be named `vjp`.
    """

    contiguous_grads = True
    """Whether backward's gradients are made row-major contiguous. False saves that copy."""

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """The computation, which is not recorded."""
        raise NotImplementedError("a Function needs a static method forward")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        """Saves what backward needs, for a forward that takes no context."""
        raise NotImplementedError("this Function has no static method setup_context")

    @staticmethod
    def backward(*args: Any, **kwargs: Any) -> Any:
        """From the gradients of the outputs to those of the arguments."""
        raise NotImplementedError("this Function has no static method backward")

    vjp = backward

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError(f"call {type(self).__name__}.apply(...), not an instance of the class")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Runs forward, and records it as one node."""
        if level := thread.forward_level:
            return level.call(vars(Function)["apply"].__func__, (cls, *args), kwargs)
        has_setup = cls.setup_context is not Function.setup_context
        if has_setup:
            args = _all_positional(cls.forward, args, kwargs)
        elif kwargs:
            raise TypeError(f"{cls.__name__}.apply takes keywords only if there is a setup_context")

        ctx = FunctionCtx(cls, args)
        was_enabled = _C._set_grad_enabled(False)
        try:
            result = cls.forward(*args) if has_setup else cls.forward(ctx, *args)
            if has_setup:
                cls.setup_context(ctx, args, result)
        finally:
            _C._set_grad_enabled(was_enabled)
        return _record(ctx, args, result)


class InplaceFunction(Function):
    """An older base for functions that write to their inputs. `mark_dirty` is what counts."""


def _derivative_of(function: type[Function]) -> Callable[..., Any]:
    if function.vjp is Function.vjp:
        return function.backward
    if function.backward not in (Function.backward, function.vjp):
        raise RuntimeError(f"{function.__name__} has both backward and vjp, but must have only one")
    return function.vjp


def _all_positional(
    forward: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, ...]:
    """setup_context sees every argument, those left to their defaults too."""
    if not kwargs and not getattr(forward, "__defaults__", None):
        return args
    import inspect

    bound = inspect.signature(forward).bind(*args, **kwargs)
    bound.apply_defaults()
    if bound.kwargs:
        raise TypeError(f"forward's arguments {list(bound.kwargs)} must not be keyword-only")
    return bound.args


def _is_complex(value: object) -> bool:
    return isinstance(value, Tensor) and value.dtype.is_complex


def _record(ctx: FunctionCtx, args: tuple[Any, ...], result: Any) -> Any:
    """Gives the tensors in forward's result their history."""
    function = ctx._forward_cls
    items = result if isinstance(result, tuple) else (result,)
    marked, ctx._marked = ctx._marked, {}
    if _C._holds_complex(args) or _C._holds_complex(items):
        ctx._complex_marks = [*map(_is_complex, args)], [*map(_is_complex, items)]
    lists = (
        tuple(arg for arg in args if isinstance(arg, Tensor)),
        tuple(item if isinstance(item, Tensor) else None for item in items),
        *(marked.get(role, ()) for role in ("saved", "dirty", "non_differentiable")),
    )
    recorded = _C._attach_function(
        function.__name__,
        ctx,
        lists,
        not function.contiguous_grads,
        not ctx._materializes_grads,
        hasattr(_derivative_of(function), "_is_once_differentiable"),
    )
    outputs = tuple(old if new is None else new for old, new in zip(items, recorded, strict=True))
    if saved := marked.get("saved"):
        ctx._remember(saved, outputs)
    return outputs if isinstance(result, tuple) else outputs[0]

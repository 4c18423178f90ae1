"""Running backward passes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

from tallow import _C
from tallow._C import Tensor
from tallow._C._functions import stack, zeros_like
from tallow._overrides import thread
from tallow.autograd.grad_mode import set_grad_enabled

if TYPE_CHECKING:
    from tallow.autograd.graph import Node


class GradientEdge(NamedTuple):
    """A node, and which of its outputs a tensor is. A backward pass takes it for that tensor."""

    node: Node
    output_nr: int


GradientEdge.__module__ = "tallow.autograd.graph"


class ComplexEdge(GradientEdge):
    """That of a complex tensor, whose node knows only of pairs of reals."""


Tensors = Tensor | GradientEdge | Iterable[Tensor | GradientEdge]
Gradients = Tensor | Iterable[Tensor | None] | None

_is_selective = ContextVar("is_selective", default=False)


class Request(NamedTuple):
    """A backward pass, as python/ext/backward.c reads it."""

    outputs: tuple[Tensor, ...]
    gradients: tuple[Tensor | None, ...]
    inputs: tuple[Tensor, ...]
    retain_graph: bool
    create_graph: bool
    allow_unused: bool = False


def as_tuple(values: Any) -> tuple[Any, ...]:
    if values is None:
        return ()
    is_single = isinstance(values, Tensor | GradientEdge) or not hasattr(values, "__iter__")
    return (values,) if is_single else (*values,)


def _tensor_for(edge: GradientEdge) -> Tensor:
    if not isinstance(edge.node, _C._Node):
        raise TypeError(f"a GradientEdge needs a Node, but has {type(edge.node).__name__}")
    leaf = edge.node._leaf() if edge.output_nr == 0 else None
    if leaf is None:
        return edge.node._stand_in(edge.output_nr, isinstance(edge, ComplexEdge))
    return leaf


def as_tensors(values: Any) -> tuple[Any, ...]:
    """A tuple, with a tensor for each GradientEdge. Of a dict, its values."""
    if type(values) is Tensor:
        return (values,)
    items = as_tuple(values.values() if isinstance(values, Mapping) else values)
    return tuple(_tensor_for(each) if isinstance(each, GradientEdge) else each for each in items)


def request(
    outputs: Tensors,
    gradients: Gradients,
    inputs: Tensors | Mapping[str, Tensor] | None,
    retain_graph: bool | None,
    create_graph: bool,
    allow_unused: bool = False,
) -> Request:
    wanted = () if inputs is None else as_tensors(inputs)
    if inputs is not None and not wanted:
        raise RuntimeError("`inputs` is empty, so there is no gradient to compute")
    keeps = create_graph if retain_graph is None else retain_graph
    roots, weights = as_tensors(outputs), as_tuple(gradients)
    if _C._holds_complex(roots) or _C._holds_complex(weights):
        from tallow._complex.autograd import weights_on_pairs

        weights = weights_on_pairs(roots, weights)
    return Request(roots, weights, wanted, keeps, create_graph, allow_unused)


def is_selective() -> bool:
    """Whether the innermost pass on this thread is for some inputs, not for every leaf."""
    return _is_selective.get()


def backward(
    tensors: Tensors,
    grad_tensors: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    grad_variables: Gradients = None,
    inputs: Tensors | Mapping[str, Tensor] | None = None,
) -> None:
    """Adds the gradient of `tensors` to the `grad` of each leaf behind them, or only of `inputs`.

    `grad_tensors` weighs each output, and may be left out for one with a single element.
    `create_graph` records the pass itself, for higher orders, and by default retains the graph.
    `grad_variables` is the older name of `grad_tensors`.
    """
    if level := thread.forward_level:
        with level.suspended():
            return backward(
                tensors, grad_tensors, retain_graph, create_graph, grad_variables, inputs
            )
    if grad_variables is not None:
        if grad_tensors is not None:
            raise RuntimeError("backward: got grad_tensors and grad_variables, but takes only one")
        grad_tensors = grad_variables
    wanted = request(tensors, grad_tensors, inputs, retain_graph, create_graph)
    outer = _is_selective.set(inputs is not None)
    try:
        _C._backward(wanted)
    finally:
        _is_selective.reset(outer)


def grad(
    outputs: Tensors,
    inputs: Tensors | Mapping[str, Tensor],
    grad_outputs: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> Any:
    """A tuple, or for a dict a dict, of the gradients of `inputs`. Adds nothing to the leaves.

    An input that the outputs do not depend on is an error. It gets None with `allow_unused`, and
    zeros with `materialize_grads`. With `is_grads_batched`, each of `grad_outputs` and of the
    results has a further first dimension, and there is a pass for each of its entries.
    """
    if isinstance(inputs, Mapping):
        rest = only_inputs, allow_unused, is_grads_batched, materialize_grads
        named = grad(outputs, inputs.values(), grad_outputs, retain_graph, create_graph, *rest)
        return dict(zip(inputs, named, strict=True))
    if is_grads_batched:
        options = create_graph, only_inputs, allow_unused, False, materialize_grads
        return _batched_grad(outputs, inputs, grad_outputs, retain_graph, options)
    if level := thread.forward_level:  # a gradient has a tangent too, and that needs its graph
        rest = only_inputs, allow_unused, False, materialize_grads
        with level.suspended():
            found = grad(outputs, inputs, grad_outputs, True, True, *rest)
        return found if create_graph else tuple(map(level.fenced, found))
    if not only_inputs:
        raise ValueError("grad: only_inputs must be True; use backward() to add to the leaves")
    if materialize_grads and allow_unused is False:
        raise ValueError("grad: materialize_grads=True contradicts allow_unused=False")
    allows = bool(allow_unused or materialize_grads)
    wanted = request(outputs, grad_outputs, inputs, retain_graph, create_graph, allows)
    outer = _is_selective.set(True)
    try:
        found = _C._gradients(wanted)
    finally:
        _is_selective.reset(outer)
    if _C._holds_complex(wanted.inputs):
        from tallow._complex.autograd import like

        with set_grad_enabled(create_graph):
            found = tuple(map(like, found, map(_C._holds_complex, wanted.inputs)))
    if not materialize_grads:
        return found
    return tuple(
        zeros_like(x, requires_grad=create_graph) if gradient is None else gradient
        for x, gradient in zip(wanted.inputs, found, strict=True)
    )


def _batched_grad(
    outputs: Tensors,
    inputs: Tensors,
    weights: Gradients,
    retains: bool | None,
    options: tuple[Any, ...],
) -> tuple[Any, ...]:
    batches = as_tuple(weights)
    if not batches or not all(isinstance(each, Tensor) and len(each) for each in batches):
        raise RuntimeError("grad: is_grads_batched needs a batch of grad_outputs for each output")
    outputs, inputs, entries = as_tuple(outputs), as_tuple(inputs), list(zip(*batches, strict=True))
    passes = [
        grad(outputs, inputs, entry, retains if entry is entries[-1] else True, *options)
        for entry in entries
    ]
    return tuple(None if found[0] is None else stack(found) for found in zip(*passes, strict=True))


def queue_callback(callback: Callable[[], object]) -> None:
    """From a hook or a custom backward: calls `callback` once the pass has succeeded."""
    if not callable(callback):
        raise TypeError(f"queue_callback: expected a callable, but got {type(callback).__name__}")
    _C._queue_callback(callback)


class _VariableType(type):
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, Tensor)


class Variable(metaclass=_VariableType):
    """For older programs. Variable(data, requires_grad) is a new leaf on the same memory."""

    _execution_engine = SimpleNamespace(queue_callback=queue_callback)

    def __new__(  # type: ignore[misc]
        cls, data: Tensor | None = None, requires_grad: bool = False, volatile: bool = False
    ) -> Tensor:
        return Tensor._make_subclass(Tensor, Tensor() if data is None else data, requires_grad)

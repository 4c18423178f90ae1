"""Derivatives as functions, on the ordinary graph. `func` and `forward_ad` are built on this."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import tallow
from tallow import Tensor
from tallow.autograd._engine import grad
from tallow.autograd._forward_level import pushing, unrecorded

Maybe = Tensor | None


def nodes_behind(tensors: Sequence[Tensor]) -> Iterator[Any]:
    pending: list[Any] = [each.grad_fn for each in tensors]
    seen = {None}
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            yield node
            pending += (edge[0] for edge in node.next_functions)


@contextmanager
def recording() -> Iterator[None]:
    """Records, even within no_grad or inference_mode."""
    with tallow.inference_mode(False), tallow.enable_grad():
        yield


def _pull(
    outputs: Sequence[Tensor], inputs: Sequence[Tensor], weights: Sequence[Maybe], **options: bool
) -> Sequence[Maybe]:
    """None for an input that no output depends on."""
    pairs = [
        (y, w) for y, w in zip(outputs, weights, strict=True) if y.requires_grad and w is not None
    ]
    if not pairs or not inputs:
        return [None] * len(inputs)
    used, used_weights = zip(*pairs, strict=True)
    return grad(used, inputs, used_weights, allow_unused=True, **options)  # type: ignore[no-any-return]


def or_zeros(values: Sequence[Maybe], models: Sequence[Tensor]) -> list[Tensor]:
    pairs = zip(values, models, strict=True)
    return [tallow.zeros_like(model) if value is None else value for value, model in pairs]


def _insist_on_a_graph(results: Sequence[Maybe], grads: Sequence[Maybe]) -> None:
    """A hook for a custom backward. One that autograd cannot follow would give a tangent of 0."""
    if any(g is not None and g.requires_grad for g in grads) and any(
        g is not None and not g.requires_grad and g.any() for g in results
    ):
        raise NotImplementedError(
            "forward-mode derivatives come from differentiating backward, so a Function's backward "
            "must be made of differentiable operators; its method jvp is not used"
        )


class Tape:
    """The inputs of one transform.

    A result keeps its history only if the caller was recording, and it depends on a tensor from
    outside that requires grad, such as a model's parameter or the input of an enclosing transform.
    """

    def __init__(self) -> None:
        self.inputs: list[Tensor] = []
        self._is_recorded = tallow.is_grad_enabled()
        self._own: dict[int, Tensor] = {}  # the leaves that this made
        self._versions: list[int] = []

    def _new_leaf(self, value: Tensor) -> Tensor:
        leaf = (value.clone() if value.is_inference() else value).detach().requires_grad_()
        self._own[id(leaf)] = leaf
        return leaf

    def watch(self, x: Tensor) -> Tensor:
        """A new tensor of the same value, so that other uses of `x` count as constants."""
        x = x if self._is_recorded else unrecorded(x)
        with recording():
            watched = x.view_as(x) if x.requires_grad else self._new_leaf(x)
        self.inputs.append(watched)
        self._versions.append(watched._version)
        return watched

    def were_inputs_written(self) -> bool:
        return [x._version for x in self.inputs] != self._versions

    def reaches_outside(self, tensors: Sequence[Tensor]) -> bool:
        if not self._is_recorded:
            return False
        if any(x.requires_grad and x.is_leaf and id(x) not in self._own for x in tensors):
            return True
        leaves = (node._leaf() for node in nodes_behind(tensors))
        return any(leaf is not None and id(leaf) not in self._own for leaf in leaves)

    def release(self, value: Any) -> Any:
        """A result, for the caller."""
        is_private = isinstance(value, Tensor) and value.requires_grad
        return unrecorded(value) if is_private and not self.reaches_outside([value]) else value

    def _differentiator(
        self, outputs: Sequence[Tensor], inputs: Sequence[Tensor], retains: bool
    ) -> Callable[[Sequence[Maybe]], Sequence[Maybe]]:
        reaches_outside = self.reaches_outside(outputs)

        def differentiate(weights: Sequence[Maybe]) -> Sequence[Maybe]:
            records = tallow.is_grad_enabled() and (
                reaches_outside or any(w is not None and w.requires_grad for w in weights)
            )
            with recording():
                weights = [w.clone() if w is not None and w.is_inference() else w for w in weights]
                return _pull(
                    outputs, inputs, weights, create_graph=records, retain_graph=retains or records
                )

        return differentiate

    def pull_back(
        self, outputs: Sequence[Tensor], retains: bool = True
    ) -> Callable[[Sequence[Maybe]], Sequence[Maybe]]:
        """From the outputs' cotangents to the inputs'."""
        return self._differentiator(outputs, self.inputs, retains)

    def push_forward(
        self, outputs: Sequence[Tensor]
    ) -> Callable[[Sequence[Maybe]], Sequence[Maybe]]:
        """From the inputs' tangents to the outputs'. A backward pass is linear in its cotangents,
        so its own backward pass multiplies by the Jacobian."""
        with recording(), pushing(), ExitStack() as hooks:
            for node in nodes_behind(outputs):
                if node._context is not None:
                    hooks.enter_context(node.register_hook(_insist_on_a_graph))
            varying = [y for y in outputs if y.requires_grad]
            weights = [self._new_leaf(tallow.ones_like(y)) for y in varying]
            pulled = _pull(varying, self.inputs, weights, create_graph=True)
        differentiate = self._differentiator(or_zeros(pulled, self.inputs), weights, True)

        def push(tangents: Sequence[Maybe]) -> Sequence[Maybe]:
            with pushing():
                found = iter(differentiate(tangents))
            return [next(found) if y.requires_grad else None for y in outputs]

        return push

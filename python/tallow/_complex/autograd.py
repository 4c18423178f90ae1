"""Where gradients cross between the engine, which sees pairs of reals, and Python.

The gradient of the pairs is PyTorch's gradient of the complex tensor. Each crossing makes a new
view, because the engine may hand one tensor to several nodes, of which only some are complex.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tallow import _C
from tallow._C import Tensor
from tallow._complex.pairs import join, wrap


def as_complex(pairs: Tensor) -> Tensor:
    """Only a saved tensor can be complex already."""
    return wrap(_C._pairs_of(pairs) if pairs.dtype.is_complex else pairs[...])


def like(grad: Tensor | None, is_complex: bool) -> Tensor | None:
    """A gradient from the engine."""
    return as_complex(grad) if is_complex and grad is not None else grad


def _for_engine(grad: Any, is_complex: bool) -> Any:
    """The engine itself refuses a complex gradient for a real tensor."""
    if not is_complex or not isinstance(grad, Tensor):
        return grad
    return _C._pairs_of(grad if grad.dtype.is_complex else join(grad, 0))


def hook_on_pairs(hook: Callable[[Tensor | None], Any]) -> Callable[[Tensor | None], Any]:
    def on_pairs(grad: Tensor | None) -> Any:
        result = hook(like(grad, True))
        if isinstance(result, Tensor) and not result.dtype.is_complex:
            raise RuntimeError(
                f"a hook on a complex tensor gave a gradient of {result.dtype._name}"
            )
        return _for_engine(result, True)

    return on_pairs


def derivative_on_pairs(
    derivative: Callable[..., Any], arguments: Sequence[bool], outputs: Sequence[bool]
) -> Callable[..., tuple[Any, ...]]:
    """For a custom backward, given which arguments and outputs of its forward were complex."""

    def on_pairs(ctx: Any, *grads: Tensor | None) -> tuple[Any, ...]:
        result = derivative(ctx, *map(like, grads, outputs))
        results = result if isinstance(result, tuple) else (result,)
        return *map(_for_engine, results, arguments), *results[len(arguments) :]

    return on_pairs


def weights_on_pairs(outputs: Sequence[Any], weights: Sequence[Any]) -> tuple[Any, ...]:
    """The gradients with which a backward pass starts."""
    for output, weight in zip(outputs, weights or [None] * len(outputs), strict=False):
        if weight is None and _C._holds_complex(output):
            raise RuntimeError(
                "grad can be implicitly created only for real scalar outputs, but this one is "
                f"{output.dtype._name}"
            )
        if isinstance(weight, Tensor) and weight.dtype.is_complex != _C._holds_complex(output):
            raise RuntimeError("of an output and its gradient, both or neither must be complex")
    return tuple(_for_engine(weight, _C._holds_complex(weight)) for weight in weights)

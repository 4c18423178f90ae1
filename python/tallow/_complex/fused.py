"""The two operators of a spectral layer, in one pass of NumPy's. Their formulas make several."""

from __future__ import annotations

import functools
import importlib.util
import math
from typing import Any

from tallow import _host
from tallow._C import Tensor
from tallow._C._functions import empty_like
from tallow._complex.pairs import Operand, join, parts, skeleton
from tallow.autograd.function import Function


@functools.cache
def _has_numpy() -> bool:
    return importlib.util.find_spec("numpy") is not None


def can_take(value: Operand) -> bool:
    return isinstance(value, Tensor) and value.is_cpu and _has_numpy()


def can_multiply(first: Tensor, second: Operand) -> bool:
    """Whether `second` broadcasts to the complex `first`, and has its precision."""
    if not (can_take(first) and can_take(second)) or second.ndim > first.ndim:
        return False
    sizes = zip(reversed(first.shape), reversed(second.shape), strict=False)
    return second.dtype is first.dtype and all(size in (1, full) for full, size in sizes)


class ComplexMul(Function):
    contiguous_grads = False

    @staticmethod
    def forward(ctx: Any, first: Tensor, second: Tensor) -> Tensor:
        for_first, for_second = ctx.needs_input_grad
        ctx.save_for_backward(second if for_first else None, first if for_second else None)
        product = empty_like(first)
        with _host.profiled("aten::mul"):
            _host.fill(_host.numpy().multiply, [first, second], [product])
        return product

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return tuple(None if other is None else grad * other.conj() for other in ctx.saved_tensors)


class ComplexAbs(Function):
    contiguous_grads = False

    @staticmethod
    def forward(ctx: Any, input: Tensor) -> Tensor:
        ctx.save_for_backward(input)
        size = empty_like(skeleton(input))
        with _host.profiled("aten::abs"):
            _host.fill(_host.numpy().absolute, [input], [size])
        return size

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        """g z / |z|, and 0 at the origin."""
        (input,) = ctx.saved_tensors
        size = input.abs()
        size = size.masked_fill(size == 0, math.inf)
        return join(*(part / size * grad for part in parts(input)))

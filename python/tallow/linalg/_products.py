"""Functions of matrices that are built from products and solutions."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence

from tallow import _C, _types
from tallow._C import Tensor
from tallow._C._functions import cat, promote_types
from tallow._C._linalg import inv, matrix_norm, solve
from tallow._host import full_precision
from tallow._overrides import overridable, takes_complex
from tallow.linalg._matrices import check, identity


@overridable
@takes_complex
def diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Tensor.diagonal(), by default of the last two dimensions."""
    return A.diagonal(offset, dim1, dim2)


@overridable
@takes_complex
def vecdot(x: Tensor, y: Tensor, *, dim: int = -1, out: Tensor | None = None) -> Tensor:
    """The inner products along `dim`, with `x` conjugated. The other dimensions broadcast."""
    if x.dtype is not y.dtype or not (x.is_floating_point() or x.is_complex()):
        raise RuntimeError(
            f"vecdot: got {x.dtype._name} and {y.dtype._name}, but needs one floating dtype"
        )
    return _C._write_out("vecdot", (x.conj() * y).sum(dim), out)


@overridable
@takes_complex
def vander(x: Tensor, *, N: int | None = None) -> Tensor:
    """The powers 0 to N - 1 of each element, along a new last dimension."""
    x = x if x.ndim else x.unsqueeze(0)
    count = x.shape[-1] if N is None else N
    if count < 2:
        raise RuntimeError(f"vander: N is {count}, but must be at least 2")
    powers = x.unsqueeze(-1).expand(*x.shape, count - 1).cumprod(-1)
    return cat([powers.new_ones(*x.shape, 1), powers], -1)


@overridable
@takes_complex
def matrix_power(input: Tensor, n: int, *, out: Tensor | None = None) -> Tensor:
    """The product of `n` copies of the matrix or, if that is negative, of its inverse."""
    if input.ndim < 2 or input.shape[-1] != input.shape[-2]:
        check("matrix_power", input)
    factor, count = inv(input) if operator.index(n) < 0 else input, abs(n)
    if count == 0:
        ones = identity(input, input.shape[-1]).bool().expand(input.shape)
        power = input.masked_fill(ones, 1).masked_fill(~ones, 0)
    else:
        power = (
            factor if count > 1 or n < 0 else factor.clone(memory_format=_types.contiguous_format)
        )
        for digit in f"{count:b}"[1:]:
            power = power @ power @ factor if digit == "1" else power @ power
    return _C._write_out("matrix_power", power, out)


@full_precision
def matrix_exp(input: Tensor) -> Tensor:
    """The matrix exponential."""
    check("matrix_exp", input.float() if input.is_floating_point() else input)
    if not input.numel() or input.is_meta:
        return input.clone()
    A = input.to(promote_types(input.dtype, _types.float64))
    norms = matrix_norm(A.detach(), 1, keepdim=True)
    # Below a norm of a half, 14 terms of the series reach the precision of float64.
    halvings = (2 * norms).log2().ceil().nan_to_num(0, 0, 0).clamp_min(0)
    A, one = A / halvings.exp2(), identity(A, A.shape[-1])
    power = one
    for order in range(14, 0, -1):
        power = one + (A if order == 14 else A @ power) / order
    for count in range(int(halvings.max())):
        # A matrix that is finished is kept out of the product, where it could overflow.
        is_due = halvings > count
        due = power.where(is_due, 0)
        power = (due @ due).where(is_due, power)
    return power.to(input.dtype).contiguous()


@overridable
@takes_complex
def multi_dot(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """The product of two or more matrices, in the cheapest order. The ends may be vectors."""
    ranks = [tensor.ndim for tensor in tensors]
    if len(ranks) < 2 or {ranks[0], ranks[-1]} - {1, 2} or set(ranks[1:-1]) - {2}:
        raise RuntimeError(
            f"multi_dot: got shapes {[list(tensor.shape) for tensor in tensors]}, but needs two or "
            "more matrices, of which the first and the last may be vectors"
        )
    sizes = [math.prod(tensors[0].shape[:-1]), *(tensor.shape[0] for tensor in tensors[1:])]
    sizes.append(math.prod(tensors[-1].shape[1:]))

    @functools.cache
    def cheapest(start: int, stop: int) -> tuple[int, int]:
        """The cost of the product of tensors[start:stop], and where to cut it."""
        outer = sizes[start] * sizes[stop]
        costs = (
            (cheapest(start, cut)[0] + cheapest(cut, stop)[0] + outer * sizes[cut], cut)
            for cut in range(start + 1, stop)
        )
        return min(costs, default=(0, 0))

    return _C._write_out("multi_dot", _product(tensors, 0, len(tensors), cheapest), out)


def _product(
    tensors: Sequence[Tensor], start: int, stop: int, plan: Callable[[int, int], tuple[int, int]]
) -> Tensor:
    if stop - start == 1:
        return tensors[start]
    cut = plan(start, stop)[1]
    return _product(tensors, start, cut, plan) @ _product(tensors, cut, stop, plan)


def _as_square(name: str, A: Tensor, rows: int) -> Tensor:
    """The matrix whose rows are the first `rows` dimensions."""
    size = math.prod(A.shape[:rows])
    if size != math.prod(A.shape[rows:]):
        raise RuntimeError(
            f"{name}: the first {rows} dimensions of {list(A.shape)} must have as many elements "
            "as the rest"
        )
    return A.reshape(size, size)


@full_precision
def tensorinv(input: Tensor, ind: int = 2, *, out: Tensor | None = None) -> Tensor:
    """The inverse under tensordot() over `ind` dimensions."""
    if ind < 1:
        raise RuntimeError(f"tensorinv: ind is {ind}, but must be positive")
    inverse = inv(_as_square("tensorinv", input, ind))
    return _C._write_out("tensorinv", inverse.reshape(input.shape[ind:] + input.shape[:ind]), out)


@full_precision
def tensorsolve(
    input: Tensor, other: Tensor, dims: Sequence[int] | None = None, *, out: Tensor | None = None
) -> Tensor:
    """X with tensordot(input, X, X.ndim) = other, once the `dims` of `input` are moved last."""
    A = input.movedim([*dims], [*range(-len(dims), 0)]) if dims else input
    X = solve(_as_square("tensorsolve", A, other.ndim), other.flatten())
    return _C._write_out("tensorsolve", X.reshape(A.shape[other.ndim :]), out)

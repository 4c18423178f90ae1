"""Triangular systems, and Cholesky's factorisation."""

from __future__ import annotations

from typing import Any

from tallow import _C, _host, _types, return_types
from tallow._C import Tensor
from tallow._host import Array, Result, full_precision
from tallow._tensor.shapes import broadcast_shapes
from tallow.autograd.function import Function
from tallow.linalg._matrices import check, check_info, check_system, column_major

_BLOCK = 64


def substitute(a: Array, b: Array, x: Array, upper: bool) -> None:
    """Solves a x = b. The other triangle of `a` is zero. `x` may be `b`.

    NumPy offers only the general solver, which exchanges no rows of an upper triangular matrix and
    so is exact substitution. It takes cubic time and refuses a zero pivot, so it gets small blocks.
    """
    np, size = _host.numpy(), a.shape[-1]
    if size <= 1:
        x[...] = b / a if size else b
    elif size <= _BLOCK and a.diagonal(0, -2, -1).all() and np.isfinite(a).all():
        order = slice(None, None, 1 if upper else -1)
        sides = np.broadcast_to(b, x.shape)[..., order, :]
        x[..., order, :] = np.linalg.solve(a[..., order, order], sides)
    else:
        halves = slice(size // 2), slice(size // 2, None)
        first, second = reversed(halves) if upper else halves
        substitute(a[..., first, first], b[..., first, :], x[..., first, :], upper)
        rest = b[..., second, :] - a[..., second, first] @ x[..., first, :]
        substitute(a[..., second, second], rest, x[..., second, :], upper)


class LinalgSolveTriangular(Function):
    contiguous_grads = False

    @staticmethod
    def forward(ctx: Any, A: Tensor, B: Tensor, upper: bool, is_unit: bool) -> Tensor:
        def routine(a: Array, b: Array, x: Array) -> None:
            np = _host.numpy()
            a = np.triu(a) if upper else np.tril(a)
            if is_unit:
                np.einsum("...ii->...i", a)[...] = 1
            substitute(a, b, x, upper)

        shape = (*broadcast_shapes(A.shape[:-2], B.shape[:-2]), *B.shape[-2:])
        (X,) = _host.compute(routine, (A, B), [Result(shape, A.dtype, True)])
        ctx.upper, ctx.is_unit = upper, is_unit
        ctx.save_for_backward(A, X if ctx.needs_input_grad[0] else None)
        return X

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        """A^-H g for B, and for A its own triangle of minus that times X^H."""
        A, X = ctx.saved_tensors
        for_B = solve(A.mH, grad, not ctx.upper, is_unit=ctx.is_unit)
        if X is None:
            return None, for_B, None, None
        for_A, skipped = -(for_B @ X.mH), int(ctx.is_unit)
        return for_A.triu(skipped) if ctx.upper else for_A.tril(-skipped), for_B, None, None


def solve(A: Tensor, B: Tensor, upper: bool, left: bool = True, is_unit: bool = False) -> Tensor:
    """solve_triangular() for arguments that are known to fit."""
    if not left:
        return solve(A.mT, B.mT, not upper, True, is_unit).mT
    X: Tensor = LinalgSolveTriangular.apply(A, B, upper, is_unit)
    return X


@full_precision
def solve_triangular(
    input: Tensor,
    B: Tensor,
    *,
    upper: bool,
    left: bool = True,
    unitriangular: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """X with A X = B or, unless `left`, X A = B, where A is one triangle of `input`.

    With `unitriangular` its diagonal counts as ones. A zero there gives Inf or NaN, not an error.
    """
    check_system("solve_triangular", input, B, left)
    X = solve(input, B, upper, left, unitriangular)
    return _C._write_out("solve_triangular", X if left else column_major(X), out)


def _factor_or_none(a: Array) -> Array | None:
    np = _host.numpy()
    try:
        factor = np.linalg.cholesky(a)
    except np.linalg.LinAlgError:
        return None
    return None if np.isnan(factor.diagonal(0, -2, -1)).any() else factor


def _factor(a: Array, lower: Array, info: Array) -> None:
    """NumPy fails for the batch as a whole, so bisection finds each first minor that fails."""
    np = _host.numpy()
    if (found := _factor_or_none(a)) is not None:
        lower[...], info[...] = found, 0
    elif a.ndim > 2:
        for i in range(len(a)):
            _factor(a[i], lower[i], info[i, ...])
    else:
        good, bad = 0, len(a)
        lower[...] = np.tril(np.full_like(a, np.nan))
        while good + 1 < bad:
            size = (good + bad) // 2
            if (found := _factor_or_none(a[:size, :size])) is None:
                bad = size
            else:
                good, lower[:size, :size] = size, found
        info[...] = bad


class LinalgCholeskyEx(Function):
    contiguous_grads = False

    @staticmethod
    def forward(ctx: Any, A: Tensor, upper: bool) -> tuple[Tensor, ...]:
        def routine(a: Array, factor: Array, info: Array) -> None:
            if upper:
                a, factor = a.swapaxes(-2, -1), factor.swapaxes(-2, -1)
            _factor(a, factor, info)

        results = Result(A.shape, A.dtype, True), Result(A.shape[:-2], _types.int32)
        factor, info = _host.compute(routine, [A], results)
        ctx.upper = upper
        ctx.save_for_backward(factor)
        return factor, info

    @staticmethod
    def backward(ctx: Any, grad: Tensor, _: Tensor) -> tuple[Tensor, None]:
        """L^-H S L^-1, where S is symmetric and has half the lower triangle of L^H g."""
        (L,) = ctx.saved_tensors
        L, grad = (L.mH, grad.mH) if ctx.upper else (L, grad)
        product = L.mH @ grad
        S = (product.tril() + product.tril(-1).mH) / 2
        return solve(L, solve(L.mH, S, upper=True), upper=False, left=False), None


def _cholesky(name: str, A: Tensor, upper: bool, check_errors: bool) -> tuple[Tensor, Tensor]:
    check(name, A)
    factor, info = LinalgCholeskyEx.apply(A, upper)
    if check_errors:
        check_info(name, info, "is not positive-definite, nor is its leading minor of order {}")
    return factor, info


@full_precision
def cholesky(input: Tensor, *, upper: bool = False, out: Tensor | None = None) -> Tensor:
    """The lower triangular L with L L^H = input or, if `upper`, L^H. Reads only that triangle."""
    return _C._write_out("cholesky", _cholesky("cholesky", input, upper, True)[0], out)


@full_precision
def cholesky_ex(
    input: Tensor, *, upper: bool = False, check_errors: bool = False, out: Any = None
) -> Any:
    """cholesky(), and `info`: zero, or the order of the first minor that is not positive-definite.

    From that row on, the factor is NaN.
    """
    found = _cholesky("cholesky_ex", input, upper, check_errors)
    return _C._write_out("cholesky_ex", return_types.linalg_cholesky_ex(found), out)

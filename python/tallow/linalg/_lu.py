"""LU factorisation with row exchanges, and the solvers that report a singular matrix."""

from __future__ import annotations

from typing import Any

from tallow import _C, _host, _types, return_types
from tallow._C import Tensor
from tallow._C._functions import cat
from tallow._C._linalg import inv, solve
from tallow._errors import refuse
from tallow._host import Array, Result, full_precision
from tallow.autograd.function import Function
from tallow.linalg import _triangular
from tallow.linalg._matrices import check, check_info, check_system, column_major, identity, save

_SINGULAR = "is singular: pivot {} of its LU factorisation is zero"


def _eliminate(a: Array, pivots: Array, start: int, stop: int) -> None:
    """Factors those columns of a flat batch in place. NumPy does not offer LAPACK's getrf."""
    np = _host.numpy()
    if stop - start == 1:
        batch, row = np.arange(len(a)), start
        column = a[:, row:, row]
        pivots[:, row] = chosen = row + (abs(column.real) + abs(column.imag)).argmax(1)
        a[batch, chosen], a[:, row] = a[:, row].copy(), a[batch, chosen]
        column[:, 1:] /= np.where(column[:, :1] == 0, 1, column[:, :1])
    elif stop > start:
        middle = (start + stop) // 2
        _eliminate(a, pivots, start, middle)
        _update(a, slice(start, middle), slice(middle, stop))
        _eliminate(a, pivots, middle, stop)


def _update(a: Array, done: slice, columns: slice) -> None:
    """Applies the elimination of the columns `done` to later ones."""
    np, upper = _host.numpy(), a[:, done, columns]
    lower = np.tril(a[:, done, done], -1) + np.eye(upper.shape[1], dtype=a.dtype)
    _triangular.substitute(lower, upper, upper, upper=False)
    a[:, done.stop :, columns] -= a[:, done.stop :, done] @ upper


def _factor(given: Array, packed: Array, pivots: Array, info: Array) -> None:
    np, steps = _host.numpy(), pivots.shape[-1]
    info[...] = 0
    if not given.size:
        return
    a = np.array(given, np.promote_types(given.dtype, "f8"), order="C")
    a = a.reshape(-1, *given.shape[-2:])
    _eliminate(a, pivots.reshape(-1, steps), 0, steps)
    if a.shape[2] > steps:
        _update(a, slice(0, steps), slice(steps, None))
    packed[...] = a.reshape(given.shape)
    pivots += 1
    is_zero = packed.diagonal(0, -2, -1) == 0
    info[...] = (is_zero.argmax(-1) + 1) * is_zero.any(-1)


def _row_order(name: str, pivots: Tensor, rows: int) -> Tensor:
    """For each row of L U, the row of the matrix that it is."""

    def routine(exchanges: Array, order: Array) -> None:
        np = _host.numpy()
        if ((exchanges < 1) | (exchanges > rows)).any():
            raise RuntimeError(f"{name}: pivots count from 1 to {rows}, but some lie outside")
        order[...] = np.arange(rows)
        for row in range(exchanges.shape[-1]):
            chosen = exchanges[..., row, None] - 1
            moved = np.take_along_axis(order, chosen, -1)
            np.put_along_axis(order, chosen, order[..., row, None].copy(), -1)
            order[..., row, None] = moved

    return _host.compute(routine, [pivots], [Result((*pivots.shape[:-1], rows), _types.int64)])[0]


def _rows_of(A: Tensor, order: Tensor) -> Tensor:
    """The batches broadcast."""
    index = order.unsqueeze(-1)
    A, index = A[(None,) * (index.ndim - A.ndim)], index[(None,) * (A.ndim - index.ndim)]
    batch = [i if a == 1 else a for a, i in zip(A.shape[:-2], index.shape[:-2], strict=True)]
    shape = (*batch, *A.shape[-2:])
    return A.expand(shape).gather(-2, index.expand(shape))


def _split(packed: Tensor) -> tuple[Tensor, Tensor]:
    rows, steps = packed.shape[-2], min(packed.shape[-2:])
    L = packed[..., :steps].tril(-1) + identity(packed, rows)[:, :steps]
    return L, packed[..., :steps, :].triu()


class LinalgLuFactorEx(Function):
    contiguous_grads = False

    @staticmethod
    def forward(ctx: Any, A: Tensor) -> tuple[Tensor, ...]:
        batch = A.shape[:-2]
        results = (
            Result(A.shape, A.dtype, True),
            Result((*batch, min(A.shape[-2:])), _types.int32),
            Result(batch, _types.int32),
        )
        packed, pivots, info = _host.compute(_factor, [A], results)
        save(ctx, packed, pivots)
        return packed, pivots, info

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None, *_: None) -> Tensor | None:
        """For a square matrix, P L^-H (tril(L^H gL, -1) + triu(gU U^H)) U^-H.

        The rest of a wide U is L^-1 times the rest of the matrix, and that of a tall L is the rest
        times U^-1. Their gradients are taken first, and add to those of the square part.
        """
        if grad is None:
            return None
        packed, pivots = ctx.saved_tensors
        (rows, columns), n = packed.shape[-2:], pivots.shape[-1]
        Lh, Uh = (factor.mH for factor in _split(packed[..., :n, :n]))
        gL, gU = grad[..., :n, :n].tril(-1), grad[..., :n, :n].triu()
        rest = []
        if columns > n:
            rest = [_triangular.solve(Lh, grad[..., n:], upper=True)]
            gL = gL - rest[0] @ packed[..., n:].mH
        elif rows > n:
            rest = [_triangular.solve(Uh, grad[..., n:, :], upper=False, left=False)]
            gU = gU - packed[..., n:, :].mH @ rest[0]
        square = _triangular.solve(Lh, (Lh @ gL).tril(-1) + (gU @ Uh).triu(), upper=True)
        square = _triangular.solve(Uh, square, upper=False, left=False)
        exchanged = cat([square, *rest], -1 if columns > n else -2)
        return _rows_of(exchanged, _row_order("lu_factor", pivots, rows).argsort(-1))


def _lu_factor(name: str, A: Tensor, pivot: bool, check_errors: bool) -> tuple[Tensor, ...]:
    check(name, A, is_square=False)
    if not pivot:
        raise NotImplementedError(f"{name}: got pivot=False, but tallow always exchanges rows")
    found: tuple[Tensor, ...] = LinalgLuFactorEx.apply(A)
    if check_errors:
        check_info(name, found[2], _SINGULAR)
    return found


@full_precision
def lu_factor(A: Tensor, *, pivot: bool = True, out: Any = None) -> Any:
    """L and U in one matrix, and the row that each step took, from 1. A zero pivot is an error."""
    found = _lu_factor("lu_factor", A, pivot, True)[:2]
    return _C._write_out("lu_factor", return_types.linalg_lu_factor(found), out)


@full_precision
def lu_factor_ex(
    A: Tensor, *, pivot: bool = True, check_errors: bool = False, out: Any = None
) -> Any:
    """lu_factor(), and `info`: zero, or the number of the first pivot that is zero."""
    found = _lu_factor("lu_factor_ex", A, pivot, check_errors)
    return _C._write_out("lu_factor_ex", return_types.linalg_lu_factor_ex(found), out)


def _check_pivots(name: str, packed: Tensor, pivots: Tensor) -> None:
    if not isinstance(pivots, Tensor):
        refuse(f"{name}: the pivots", "a Tensor", pivots)
    shape = [*packed.shape[:-2], min(packed.shape[-2:])]
    if pivots.dtype is not _types.int32 or list(pivots.shape) != shape:
        raise RuntimeError(
            f"{name}: the pivots are {pivots.dtype._name} {list(pivots.shape)}, but factors "
            f"{list(packed.shape)} need int32 {shape}"
        )


@full_precision
def lu_unpack(
    LU_data: Tensor,
    LU_pivots: Tensor,
    unpack_data: bool = True,
    unpack_pivots: bool = True,
    *,
    out: Any = None,
) -> Any:
    """P, L and U from the results of lu_factor(). What is not asked for is empty."""
    check("lu_unpack", LU_data, is_square=False)
    P, L, U = (LU_data.new_empty(0) for _ in range(3))
    if unpack_pivots:
        _check_pivots("lu_unpack", LU_data, LU_pivots)
        rows = LU_data.shape[-2]
        P = identity(LU_data, rows)[_row_order("lu_unpack", LU_pivots, rows)].mT.to(LU_data.dtype)
    if unpack_data:
        L, U = _split(LU_data)
    found = P.contiguous(), L.contiguous(), U.contiguous()
    return _C._write_out("lu_unpack", return_types.lu_unpack(found), out)


@full_precision
def lu(A: Tensor, *, pivot: bool = True, out: Any = None) -> Any:
    """A permutation P, a lower triangular L with a unit diagonal, and U, with P L U = A."""
    packed, pivots, _ = _lu_factor("lu", A, pivot, False)
    found = lu_unpack(packed, pivots)
    return _C._write_out("lu", return_types.linalg_lu(found), out)


def _lu_solve(packed: Tensor, order: Tensor, B: Tensor, adjoint: bool) -> Tensor:
    if adjoint:
        inner = _triangular.solve(packed.mH, B, upper=False)
        inner = _triangular.solve(packed.mH, inner, upper=True, is_unit=True)
        return _rows_of(inner, order.argsort(-1))
    inner = _triangular.solve(packed, _rows_of(B, order), upper=False, is_unit=True)
    return _triangular.solve(packed, inner, upper=True)


@full_precision
def lu_solve(
    LU: Tensor,
    pivots: Tensor,
    B: Tensor,
    *,
    left: bool = True,
    adjoint: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """solve(), given lu_factor() of A. With `adjoint`, A^H takes the place of A."""
    check_system("lu_solve", LU, B, left)
    _check_pivots("lu_solve", LU, pivots)
    order = _row_order("lu_solve", pivots, LU.shape[-1])
    X = column_major(_lu_solve(LU, order, B if left else B.mH, adjoint == left))
    return _C._write_out("lu_solve", X if left else X.mH, out)


def solve_by_factors(
    name: str, A: Tensor, B: Tensor | None, left: bool, check_errors: bool
) -> tuple[Tensor, Tensor]:
    """The solution and `info`, for what the core refuses: singular and complex matrices.

    Without B, the inverse.
    """
    check(name, A)
    packed, pivots, info = _lu_factor(name, A, True, check_errors)
    if B is None:
        return lu_solve(packed, pivots, identity(A, A.shape[-1]).to(A.dtype)), info
    if left and (B.ndim == 1 or B.shape == A.shape[:-1]):
        return lu_solve(packed, pivots, B.unsqueeze(-1)).squeeze(-1), info
    return lu_solve(packed, pivots, B, left=left), info


def _solve_ex(
    name: str, A: Tensor, B: Tensor | None, left: bool, check_errors: bool
) -> tuple[Tensor, Tensor]:
    try:
        X = inv(A) if B is None else solve(A, B, left=left)
    except RuntimeError as error:
        if check_errors or "singular" not in str(error):
            raise
        return solve_by_factors(name, A, B, left, False)
    return X, A.new_zeros(A.shape[:-2], dtype=_types.int32)


@full_precision
def solve_ex(
    A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False, out: Any = None
) -> Any:
    """solve(), and lu_factor_ex()'s `info`. A singular matrix gives Inf or NaN."""
    found = _solve_ex("solve_ex", A, B, left, check_errors)
    return _C._write_out("solve_ex", return_types.linalg_solve_ex(found), out)


@full_precision
def inv_ex(A: Tensor, *, check_errors: bool = False, out: Any = None) -> Any:
    """inv(), and lu_factor_ex()'s `info`. A singular matrix gives Inf or NaN."""
    found = _solve_ex("inv_ex", A, None, True, check_errors)
    return _C._write_out("inv_ex", return_types.linalg_inv_ex(found), out)

"""Linear algebra under the names that came before tallow.linalg, as functions and as methods."""

from __future__ import annotations

from typing import Any

import tallow
from tallow import _C
from tallow._C import Tensor
from tallow._overrides import method, takes_complex

__all__ = [
    "cholesky",
    "cholesky_inverse",
    "cholesky_solve",
    "lu",
    "lu_solve",
    "matrix_exp",
    "matrix_power",
    "svd",
    "triangular_solve",
]


@method
@takes_complex
def cholesky(input: Tensor, upper: bool = False, *, out: Tensor | None = None) -> Tensor:
    """See linalg.cholesky()."""
    return tallow.linalg.cholesky(input, upper=upper, out=out)


@method
@takes_complex
def cholesky_solve(
    input: Tensor, input2: Tensor, upper: bool = False, *, out: Tensor | None = None
) -> Tensor:
    """X with A X = input, where `input2` is the Cholesky factor of A."""
    L = input2.mH if upper else input2
    half = tallow.linalg.solve_triangular(L, input, upper=False)
    return tallow.linalg.solve_triangular(L.mH, half, upper=True, out=out)


@method
@takes_complex
def cholesky_inverse(input: Tensor, upper: bool = False, *, out: Tensor | None = None) -> Tensor:
    """The inverse of the matrix whose Cholesky factor is `input`."""
    from tallow.linalg import _matrices

    _matrices.check("cholesky_inverse", input.float() if input.is_floating_point() else input)
    if not input.is_meta and not _matrices.diagonal_of(input).all():
        raise RuntimeError("cholesky_inverse: the factor is singular, with a zero on its diagonal")
    identity = _matrices.identity(input, input.shape[-1]).to(input.dtype)
    return cholesky_solve(identity, input, upper, out=out)


@method
@takes_complex
def triangular_solve(
    input: Tensor,
    A: Tensor,
    upper: bool = True,
    transpose: bool = False,
    unitriangular: bool = False,
    *,
    out: Any = None,
) -> Any:
    """linalg.solve_triangular() of A, or of its transpose, with a copy of A."""
    from tallow.linalg._matrices import column_major

    X = tallow.linalg.solve_triangular(
        A.mT if transpose else A, input, upper=upper != transpose, unitriangular=unitriangular
    )
    copy = column_major(A.expand(*X.shape[:-2], *A.shape[-2:]))
    return _C._write_out("triangular_solve", tallow.return_types.triangular_solve((X, copy)), out)


@method
@takes_complex
def lu(A: Tensor, pivot: bool = True, get_infos: bool = False, out: Any = None) -> Any:
    """linalg.lu_factor_ex(), with its `info` only if asked."""
    found = tallow.linalg.lu_factor_ex(A, pivot=pivot)
    return _C._write_out("lu", found[: 3 if get_infos else 2], out)


@method
@takes_complex
def lu_solve(
    input: Tensor, LU_data: Tensor, LU_pivots: Tensor, *, out: Tensor | None = None
) -> Tensor:
    """linalg.lu_solve(), with the right-hand side first."""
    return tallow.linalg.lu_solve(LU_data, LU_pivots, input, out=out)


@method
@takes_complex
def svd(input: Tensor, some: bool = True, compute_uv: bool = True, *, out: Any = None) -> Any:
    """linalg.svd(), but gives V and not Vh. Without `compute_uv`, U and V are square and zero."""
    if compute_uv:
        U, S, Vh = tallow.linalg.svd(input, full_matrices=not some)
    else:
        from tallow.linalg._spectral import singular_values

        S = singular_values("svd", input)
        U, Vh = (input.new_zeros(*input.shape[:-2], size, size) for size in input.shape[-2:])
    return _C._write_out("svd", tallow.return_types.svd((U, S, Vh.mH)), out)


@method
@takes_complex
def matrix_power(input: Tensor, n: int, *, out: Tensor | None = None) -> Tensor:
    """See linalg.matrix_power()."""
    return tallow.linalg.matrix_power(input, n, out=out)


@method
@takes_complex
def matrix_exp(input: Tensor) -> Tensor:
    """See linalg.matrix_exp()."""
    return tallow.linalg.matrix_exp(input)

"""Norms and linear algebra."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tallow import _lazy, _types
from tallow._C import Tensor
from tallow._C._linalg import *
from tallow._overrides import overridable
from tallow.linalg._lu import inv_ex as inv_ex
from tallow.linalg._lu import lu as lu
from tallow.linalg._lu import lu_factor as lu_factor
from tallow.linalg._lu import lu_factor_ex as lu_factor_ex
from tallow.linalg._lu import lu_solve as lu_solve
from tallow.linalg._lu import solve_ex as solve_ex
from tallow.linalg._matrices import LinAlgError as LinAlgError
from tallow.linalg._products import diagonal as diagonal
from tallow.linalg._products import matrix_exp as matrix_exp
from tallow.linalg._products import matrix_power as matrix_power
from tallow.linalg._products import multi_dot as multi_dot
from tallow.linalg._products import tensorinv as tensorinv
from tallow.linalg._products import tensorsolve as tensorsolve
from tallow.linalg._products import vander as vander
from tallow.linalg._products import vecdot as vecdot
from tallow.linalg._rank import cond as cond
from tallow.linalg._rank import matrix_rank as matrix_rank
from tallow.linalg._rank import pinv as pinv
from tallow.linalg._spectral import eig as eig
from tallow.linalg._spectral import eigh as eigh
from tallow.linalg._spectral import eigvals as eigvals
from tallow.linalg._spectral import eigvalsh as eigvalsh
from tallow.linalg._spectral import svd as svd
from tallow.linalg._triangular import cholesky as cholesky
from tallow.linalg._triangular import cholesky_ex as cholesky_ex
from tallow.linalg._triangular import solve_triangular as solve_triangular


@overridable
def norm(
    input: Tensor,
    ord: float | str | None = None,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    out: Tensor | None = None,
    dtype: _types.dtype | None = None,
) -> Tensor:
    """vector_norm() over one dimension, and matrix_norm() over two.

    With neither `ord` nor `dim`, it is the 2-norm of all the elements.
    """
    if dim is not None or ord is not None:
        dim = range(input.ndim) if dim is None else dim
        dim = list(dim) if isinstance(dim, Sequence) else [dim]
        if len(dim) not in (1, 2):
            raise RuntimeError(
                f"linalg.norm: asked for dimensions {dim} of {list(input.shape)}, but a vector has "
                "one and a matrix two"
            )
        if isinstance(ord, str) or (ord is not None and len(dim) == 2):
            return matrix_norm(input, ord, dim, keepdim, dtype=dtype, out=out)
    return vector_norm(input, 2 if ord is None else ord, dim, keepdim, dtype=dtype, out=out)


if not TYPE_CHECKING:
    __getattr__, __dir__ = _lazy.loader(__name__)

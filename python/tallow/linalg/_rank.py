"""What follows from singular values: ranks, pseudo-inverses and condition numbers."""

from __future__ import annotations

import math
from typing import Any

from tallow import _C, _types
from tallow._C import Tensor
from tallow._C._functions import maximum, randn
from tallow._C._linalg import matrix_norm, qr
from tallow._creation import as_tensor
from tallow._host import full_precision
from tallow._type_info import finfo
from tallow.autograd.function import Function
from tallow.linalg._lu import inv_ex
from tallow.linalg._matrices import check
from tallow.linalg._spectral import eigh, eigvalsh, singular_values, svd

Tolerance = Tensor | float | None


def _significant(A: Tensor, sizes: Tensor, atol: Tolerance, rtol: Tolerance) -> Tensor:
    """Which of the singular values `sizes` exceed both `atol`, and `rtol` times the largest."""
    absolute = as_tensor(0 if atol is None else atol, _types.float64, A.device).detach()
    if rtol is None:
        rtol = (absolute <= 0).double() * finfo(sizes.dtype).eps * max(A.shape[-2:])
    relative = as_tensor(rtol, _types.float64, A.device).detach()
    largest = sizes.amax(-1) if sizes.shape[-1] else sizes.sum(-1)
    return sizes > maximum(absolute, relative * largest).unsqueeze(-1)


@full_precision
def matrix_rank(
    input: Tensor,
    tol: Tolerance = None,
    hermitian: bool = False,
    *,
    atol: Tolerance = None,
    rtol: Tolerance = None,
    out: Tensor | None = None,
) -> Tensor:
    """The number of singular values above `atol`, and above `rtol` times the largest.

    Given neither, `rtol` is the dtype's epsilon times the longer side. `tol` is an older `atol`.
    """
    check("matrix_rank", input, is_square=hermitian)
    A = input.detach()
    if tol is not None:
        atol, rtol = tol, 0
    sizes = eigvalsh(A).abs() if hermitian else singular_values("matrix_rank", A)
    return _C._write_out("matrix_rank", _significant(A, sizes, atol, rtol).sum(-1), out)


class LinalgPinv(Function):
    contiguous_grads = False

    @staticmethod
    def forward(ctx: Any, A: Tensor, tolerances: tuple[Any, Any], hermitian: bool) -> Tensor:
        if hermitian:
            values, U = eigh(A)
            V = U
        else:
            U, values, Vh = svd(A, full_matrices=False)
            V = Vh.mH
        weights = values.reciprocal().where(_significant(A, values.abs(), *tolerances), 0)
        P: Tensor = (V * weights.unsqueeze(-2)) @ U.mH
        ctx.save_for_backward(A, P)
        return P

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        """While the rank is constant: -P^H g P^H + (I - A P) g^H P P^H + P^H P g^H (I - P A)."""
        A, P = ctx.saved_tensors
        if A.shape[-2] > A.shape[-1]:
            return _wide_pinv_grad(A.mH, P.mH, grad.mH).mH, None, None
        return _wide_pinv_grad(A, P, grad), None, None


def _wide_pinv_grad(A: Tensor, P: Tensor, grad: Tensor) -> Tensor:
    """In this order, no intermediate is larger than A."""
    overlap = grad.mH @ P
    first, second = overlap @ P.mH, (P.mH @ P) @ grad.mH
    return first - (A @ P) @ first + second - (second @ P) @ A - overlap.mH @ P.mH


@full_precision
def pinv(
    input: Tensor,
    rcond: Tolerance = None,
    hermitian: bool = False,
    *,
    atol: Tolerance = None,
    rtol: Tolerance = None,
    out: Tensor | None = None,
) -> Tensor:
    """The pseudo-inverse, at the rank that matrix_rank() finds. `rcond` is an older `rtol`."""
    check("pinv", input, is_square=hermitian)
    P: Tensor = LinalgPinv.apply(input, (atol, rtol if rcond is None else rcond), hermitian)
    return _C._write_out("pinv", P, out)


@full_precision
def cond(input: Tensor, p: float | str | None = None, *, out: Tensor | None = None) -> Tensor:
    """The condition number in the matrix_norm() of order `p`, by default 2."""
    if p not in (None, 1, -1, 2, -2, math.inf, -math.inf, "fro", "nuc"):
        raise RuntimeError(f"cond: p is {p!r}, which is no order of matrix_norm")
    check("cond", input, is_square=p not in (None, 2, -2))
    if 0 in input.shape[-2:]:
        ratio = input.real.new_zeros(input.shape[:-2])
    elif p is None or p in (2, -2):
        sizes = singular_values("cond", input)
        ratio = sizes[..., -1] / sizes[..., 0] if p == -2 else sizes[..., 0] / sizes[..., -1]
    else:
        inverse, info = inv_ex(input)
        is_regular = info == 0
        inverse = inverse.where(is_regular[..., None, None], 1)
        ratio = (matrix_norm(input, p) * matrix_norm(inverse, p)).where(is_regular, math.inf)
    return _C._write_out("cond", ratio, out)


@full_precision
def svd_lowrank(
    A: Tensor, q: int | None = 6, niter: int | None = 2, M: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """U, S and V of rank `q` with U diag(S) V^H near A - M, from a random subspace.

    Each of `niter` power iterations refines that subspace.
    """
    check("svd_lowrank", A, is_square=False)
    A = A if M is None else A - M
    if A.shape[-2] < A.shape[-1]:
        V, S, U = svd_lowrank(A.mH, q, niter)
        return U, S, V
    basis = qr(A @ randn(A.shape[-1], 6 if q is None else q, dtype=A.dtype, device=A.device)).Q
    for _ in range(2 if niter is None else niter):
        basis = qr(A @ qr(A.mH @ basis).Q).Q
    U, S, Vh = svd(basis.mH @ A, full_matrices=False)
    return basis @ U, S, Vh.mH


@full_precision
def pca_lowrank(
    A: Tensor, q: int | None = None, center: bool = True, niter: int = 2
) -> tuple[Tensor, Tensor, Tensor]:
    """svd_lowrank() of the rows less their mean. V's columns are the principal directions."""
    check("pca_lowrank", A, is_square=False)
    most = min(A.shape[-2:])
    q = min(6, most) if q is None else q
    if not 0 <= q <= most or niter < 0:
        raise ValueError(
            f"pca_lowrank: got q={q} and niter={niter}, but q must be from 0 to {most}, and niter "
            "must not be negative"
        )
    return svd_lowrank(A, q, niter, A.mean(-2, keepdim=True) if center else None)

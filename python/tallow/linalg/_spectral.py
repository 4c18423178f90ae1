"""Eigenvalues and singular values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tallow import _C, _host, return_types
from tallow._C import Tensor
from tallow._C._linalg import solve
from tallow._host import Array, Result, full_precision
from tallow.autograd.function import Function
from tallow.linalg._matrices import (
    LinAlgError,
    check,
    diagonal_of,
    identity,
    real_dtype,
    save,
    wants_gradient,
)


def _decompose(name: str, A: Tensor, results: list[Result], call: Callable[..., Any]) -> Any:
    """`call` takes numpy.linalg and an array, and gives an array for each result."""

    def routine(a: Array, *outputs: Array) -> None:
        lapack = _host.numpy().linalg
        try:
            found = call(lapack, a)
        except lapack.LinAlgError as error:
            raise LinAlgError(f"{name}: the algorithm failed to converge ({error})") from None
        for output, values in zip(outputs, found, strict=True):
            output[...] = values

    return _host.compute(routine, [A], results)


def _finite(name: str, a: Array) -> Array:
    """LAPACK may never return from a matrix that is not finite."""
    if not _host.numpy().isfinite(a).all():
        raise LinAlgError(f"{name}: the matrix holds non-finite values")
    return a


def _gaps(values: Tensor) -> Tensor:
    """values[j] - values[i] at [i, j], and ones on the diagonal."""
    return values.unsqueeze(-2) - values.unsqueeze(-1) + identity(values, values.shape[-1])


def _skew(basis: Tensor, grad: Tensor) -> Tensor:
    overlap = basis.mH @ grad
    return overlap - overlap.mH


def _check_phase(name: str, turns: Tensor) -> None:
    """A complex vector is defined only up to its phase. `turns` is the derivative along that."""
    if turns.is_complex() and (turns.detach().imag.abs() > 0.01).any():
        raise RuntimeError(
            f"{name}: the loss depends on the phases of the vectors, which are arbitrary, so it "
            "has no gradient"
        )


class LinalgEigh(Function):
    contiguous_grads = False

    @staticmethod
    def forward(ctx: Any, A: Tensor, triangle: str) -> tuple[Tensor, ...]:
        results = [Result(A.shape[:-1], real_dtype(A)), Result(A.shape, A.dtype, True)]
        values, vectors = _decompose("eigh", A, results, lambda lapack, a: lapack.eigh(a, triangle))
        save(ctx, values, vectors)
        return values, vectors

    @staticmethod
    def backward(ctx: Any, gw: Tensor | None, gV: Tensor | None) -> tuple[Tensor | None, None]:
        """V (diag(gw) + skew(V^H gV) / gaps(w)) V^H."""
        w, V = ctx.saved_tensors
        if gV is None:
            return None if gw is None else (V * gw.unsqueeze(-2)) @ V.mH, None
        turns = _skew(V, gV) / 2
        _check_phase("eigh", diagonal_of(turns))
        inner = turns / _gaps(w) * (1 - identity(w, w.shape[-1]))
        return V @ (inner if gw is None else inner + gw.diag_embed()) @ V.mH, None


def _triangle(name: str, A: Tensor, UPLO: str) -> str:
    check(name, A)
    if UPLO not in ("L", "U", "l", "u"):
        raise RuntimeError(f"{name}: UPLO is {UPLO!r}, but must be 'L' or 'U'")
    return UPLO.upper()


@full_precision
def eigh(input: Tensor, UPLO: str = "L", *, out: Any = None) -> Any:
    """A Hermitian matrix's eigenvalues, from the smallest up, and its eigenvectors as columns.

    Reads only the lower ("L") or the upper ("U") triangle.
    """
    found = LinalgEigh.apply(input, _triangle("eigh", input, UPLO))
    return _C._write_out("eigh", return_types.linalg_eigh(found), out)


@full_precision
def eigvalsh(input: Tensor, UPLO: str = "L", *, out: Tensor | None = None) -> Tensor:
    """The eigenvalues of eigh(). Their gradient stays finite where they repeat."""
    triangle = _triangle("eigvalsh", input, UPLO)
    if wants_gradient(input):
        found = LinalgEigh.apply(input, triangle)
    else:
        results = [Result(input.shape[:-1], real_dtype(input))]
        found = _decompose("eigvalsh", input, results, lambda la, a: [la.eigvalsh(a, triangle)])
    values: Tensor = found[0]
    return _C._write_out("eigvalsh", values, out)


class LinalgEig(Function):
    contiguous_grads = False

    @staticmethod
    def forward(ctx: Any, A: Tensor) -> tuple[Tensor, ...]:
        dtype = A.dtype.to_complex()
        results = [Result(A.shape[:-1], dtype), Result(A.shape, dtype, True)]
        values, vectors = _decompose("eig", A, results, lambda la, a: la.eig(_finite("eig", a)))
        save(ctx, values, vectors)
        ctx.is_real = not A.is_complex()
        return values, vectors

    @staticmethod
    def backward(ctx: Any, gw: Tensor | None, gV: Tensor | None) -> Tensor | None:
        """V^-H (diag(gw) + V^H t / conj(gaps(w))) V^H.

        t is gV less its part along each vector, since their lengths stay 1.
        """
        w, V = ctx.saved_tensors
        if gw is None and gV is None:
            return None
        inner = V.new_zeros(V.shape) if gw is None else gw.diag_embed()
        if gV is not None:
            along = diagonal_of(V.mH @ gV)
            _check_phase("eig", along)
            turns = V.mH @ (gV - V * along.real.unsqueeze(-2)) / _gaps(w).conj()
            inner = inner + turns * (1 - identity(w, w.shape[-1]))
        grad = solve(V.mH, inner @ V.mH)
        return grad.real if ctx.is_real else grad


@full_precision
def eig(input: Tensor, *, out: Any = None) -> Any:
    """The eigenvalues, in no order, and unit eigenvectors as columns. Both are complex."""
    check("eig", input)
    return _C._write_out("eig", return_types.linalg_eig(LinalgEig.apply(input)), out)


@full_precision
def eigvals(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The eigenvalues of eig()."""
    check("eigvals", input)
    if wants_gradient(input):
        found = LinalgEig.apply(input)
    else:
        results = [Result(input.shape[:-1], input.dtype.to_complex())]
        found = _decompose("eigvals", input, results, lambda la, a: [la.eigvals(_finite("eig", a))])
    values: Tensor = found[0]
    return _C._write_out("eigvals", values, out)


class LinalgSvd(Function):
    contiguous_grads = False

    @staticmethod
    def forward(ctx: Any, A: Tensor, is_full: bool) -> tuple[Tensor, ...]:
        *batch, rows, columns = A.shape
        rank = min(rows, columns)
        results = [
            Result((*batch, rows, rows if is_full else rank), A.dtype, True),
            Result((*batch, rank), real_dtype(A)),
            Result((*batch, columns if is_full else rank, columns), A.dtype, True),
        ]
        U, S, Vh = _decompose("svd", A, results, lambda la, a: la.svd(_finite("svd", a), is_full))
        save(ctx, U, S, Vh)
        return U, S, Vh

    @staticmethod
    def backward(
        ctx: Any, gU: Tensor | None, gS: Tensor | None, gVh: Tensor | None
    ) -> tuple[Tensor | None, None]:
        """U (diag(gS) + (skew(U^H gU) S + S skew(V^H gV)) / gaps(S^2)) V^H.

        To that add the parts of gU and gV outside the spans of U and V, over S. The vectors that
        only complete a basis are arbitrary, and pass no gradient on.
        """
        U, S, Vh = ctx.saved_tensors
        rank, row = S.shape[-1], S.unsqueeze(-2)
        U, V = U[..., :rank], Vh[..., :rank, :].mH
        if gU is None and gVh is None:
            return None if gS is None else (U * gS.unsqueeze(-2)) @ V.mH, None
        gU = U.new_zeros(U.shape) if gU is None else gU[..., :rank]
        gV = V.new_zeros(V.shape) if gVh is None else gVh[..., :rank, :].mH
        left, right = _skew(U, gU), _skew(V, gV)
        inner = (left * row + row.mT * right) / _gaps(S.square())
        if U.is_complex():
            _check_phase("svd", diagonal_of(left + right))
            inner = inner * (1 - identity(S, rank)) + (diagonal_of(left) / (2 * S)).diag_embed()
        scaled = U @ (inner if gS is None else inner + gS.diag_embed())
        if U.shape[-2] > rank:
            scaled = scaled + (gU - U @ (U.mH @ gU)) / row
        grad = scaled @ V.mH
        if V.shape[-2] > rank:
            grad = grad + U @ ((gV - V @ (V.mH @ gV)) / row).mH
        return grad, None


@full_precision
def svd(
    A: Tensor, full_matrices: bool = True, *, driver: str | None = None, out: Any = None
) -> Any:
    """U, S and Vh with U diag(S) Vh = A, and S from the largest down.

    With `full_matrices`, U and Vh are square. `driver` names a routine of cuSOLVER, and is ignored.
    """
    check("svd", A, is_square=False)
    return _C._write_out("svd", return_types.linalg_svd(LinalgSvd.apply(A, full_matrices)), out)


def singular_values(name: str, A: Tensor) -> Tensor:
    """svdvals() from LAPACK, which large matrices need."""
    check(name, A, is_square=False)
    if wants_gradient(A):
        values: Tensor = LinalgSvd.apply(A, False)[1]
    else:
        results = [Result((*A.shape[:-2], min(A.shape[-2:])), real_dtype(A))]
        (values,) = _decompose(
            name, A, results, lambda lapack, a: [lapack.svd(_finite(name, a), compute_uv=False)]
        )
    return values

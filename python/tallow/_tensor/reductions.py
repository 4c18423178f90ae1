"""Reductions whose arguments or results take several forms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tallow import _C, _types
from tallow._C import Tensor
from tallow._C._linalg import matrix_norm, vector_norm
from tallow._overrides import method, overridable

__all__ = ["norm", "std", "std_mean", "unique", "unique_consecutive", "var", "var_mean"]


@overridable
def norm(
    input: Tensor,
    p: float | str | None = "fro",
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    out: Tensor | None = None,
    dtype: _types.dtype | None = None,
) -> Tensor:
    """The vector p-norm, for any p. "fro" and None mean 2, and "nuc" the nuclear norm."""
    if isinstance(p, str) and p != "fro":
        matrix_dims = [*range(input.ndim)] if dim is None else dim
        return matrix_norm(input, p, matrix_dims, keepdim, dtype=dtype, out=out)
    order = 2 if p is None or isinstance(p, str) else p
    return vector_norm(input, order, dim, keepdim, dtype=dtype, out=out)


@method
def norm_method(
    self: Tensor,
    p: float | str | None = "fro",
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    dtype: _types.dtype | None = None,
) -> Tensor:
    """The vector p-norm, for any p. "fro" and None mean 2, and "nuc" the nuclear norm."""
    return norm(self, p, dim, keepdim, dtype=dtype)


def _spread_options(
    name: str, dim: Any, unbiased: bool | None, correction: float | None
) -> tuple[Any, float]:
    """The dimensions and the correction. `unbiased` may stand in the place of `dim`."""
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    if unbiased is not None and correction is not None:
        raise TypeError(f"{name}: takes `unbiased` or `correction`, but got both")
    return dim, float(unbiased is None or unbiased) if correction is None else correction


@method
def var(
    input: Tensor,
    dim: int | Sequence[int] | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The variance, divided by the count less `correction`, which is 1 unless not `unbiased`."""
    dim, correction = _spread_options("var", dim, unbiased, correction)
    return _C._write_out("var", _C._var(input, dim, correction, keepdim), out)


@overridable
def var_mean(
    input: Tensor,
    dim: int | Sequence[int] | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """var() and mean()."""
    dim, correction = _spread_options("var_mean", dim, unbiased, correction)
    return _C._var(input, dim, correction, keepdim), input.mean(dim, keepdim)


@method
def std(
    input: Tensor,
    dim: int | Sequence[int] | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The square root of var()."""
    dim, correction = _spread_options("std", dim, unbiased, correction)
    return _C._write_out("std", _C._std(input, dim, correction, keepdim), out)


@overridable
def std_mean(
    input: Tensor,
    dim: int | Sequence[int] | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """std() and mean()."""
    dim, correction = _spread_options("std_mean", dim, unbiased, correction)
    return _C._std(input, dim, correction, keepdim), input.mean(dim, keepdim)


def _as_asked(parts: tuple[Tensor, ...], return_inverse: bool, return_counts: bool) -> Any:
    values, inverse, counts = parts
    extras = [inverse] * bool(return_inverse) + [counts] * bool(return_counts)
    return (values, *extras) if extras else values


@method
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, or slices along `dim`. They are in order, whatever `sorted` says.

    If asked, the place among them of each of the input follows, and then their counts.
    """
    return _as_asked(_C._unique(input, dim), return_inverse, return_counts)


@method
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """Like unique(), but merges only equal neighbours, and keeps the order."""
    return _as_asked(_C._unique(input, dim, True), return_inverse, return_counts)

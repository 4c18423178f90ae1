"""Norms and linear algebra."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tallow import _lazy, _types
from tallow._C import Tensor
from tallow._C._linalg import *
from tallow._overrides import overridable

LinAlgError = RuntimeError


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

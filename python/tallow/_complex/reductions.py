"""Norms and spreads of complex tensors, and the optimisers' steps on them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tallow import _C
from tallow._C import Tensor
from tallow._C._linalg import matrix_norm, svdvals, vector_norm
from tallow._complex.forms import Form, family, form
from tallow._complex.pairs import as_dtype, is_complex_dtype, parts


def _converted(name: str, input: Tensor, dtype: Any) -> Tensor:
    if not input.dtype.is_complex or not (dtype is None or is_complex_dtype(dtype)):
        raise RuntimeError(f"{name}: of the input and `dtype`, both or neither must be complex")
    return input if dtype is None else input.to(as_dtype(dtype))


@form("vector_norm")
def norm_of_vectors(x: Tensor, *args: Any, dtype: Any = None, **kwargs: Any) -> Tensor:
    return vector_norm(_converted("vector_norm", x, dtype).abs(), *args, **kwargs)


@form("matrix_norm")
def norm_of_matrices(
    input: Tensor,
    ord: Any = "fro",
    dim: Any = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: Any = None,
) -> Tensor:
    A = _converted("matrix_norm", input, dtype)
    if ord not in (2, -2, "nuc"):
        return matrix_norm(A.abs(), ord, dim, keepdim)
    shape = matrix_norm(A.detach().abs(), "fro", dim, keepdim).shape
    sizes = svdvals(A.movedim(dim, (-2, -1)))
    norms = (
        sizes.amin(-1) if ord == -2 else sizes.amax(-1) if ord == 2 and A.numel() else sizes.sum(-1)
    )
    return norms.view(shape)


@form("dist")
def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    return vector_norm((input - other).abs(), p)


@form("_var")
def var(input: Tensor, *args: Any) -> Tensor:
    a, b = parts(input)
    return _C._var(a, *args) + _C._var(b, *args)


@form("_std")
def std(input: Tensor, *args: Any) -> Tensor:
    a, b = parts(input)
    return _C._std(a, *args).hypot(_C._std(b, *args))


@form("_l1_loss")
def l1_loss(input: Tensor, target: Tensor, reduction: str) -> Tensor:
    gaps = (input - target).abs()
    return _C._l1_loss(gaps, gaps.new_zeros(()), reduction)


@form("_total_norm")
def total_norm(tensors: Sequence[Tensor], norm_type: float) -> Tensor:
    of_complex = _C._pairs_of if norm_type == 2 else Tensor.abs
    return _C._total_norm([of_complex(x) if x.dtype.is_complex else x for x in tensors], norm_type)


@family("""_sgd_step _adam_step _radam_step _nadam_step _adamax_step _adadelta_step _rmsprop_step
    _adagrad_step _rprop_step _limit_norm_ _unscale_""")
def step(function: Form, *args: Any, **kwargs: Any) -> Any:
    """As in PyTorch, each part is a parameter of its own."""
    return _C._call_on_pairs(function, *args, **kwargs)

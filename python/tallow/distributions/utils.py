"""Helpers for writing a distribution."""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, Generic, TypeVar

import tallow
from tallow import Size, Tensor

__all__ = [
    "broadcast_all",
    "clamp_probs",
    "lazy_property",
    "logits_to_probs",
    "probs_to_logits",
    "tril_matrix_to_vec",
    "vec_to_tril_matrix",
]

euler_constant = 0.5772156649015329

_Value = TypeVar("_Value")


def broadcast_all(*values: Tensor | float) -> tuple[Tensor, ...]:
    """Tensors of one shape. Numbers take the dtype and the device of the tensors beside them."""
    for value in values:
        if not isinstance(value, Tensor | Real):
            raise ValueError(f"a parameter is a tensor or a number, not {type(value).__name__}")
    tensors = [value for value in values if isinstance(value, Tensor)]
    device = tensors[0].device if tensors else None
    reals = (each.dtype for each in tensors if each.is_floating_point())
    dtype = next(reals, tallow.get_default_dtype())
    converted = [
        value if isinstance(value, Tensor) else tallow.tensor(value, dtype=dtype, device=device)
        for value in values
    ]
    if all(each.shape == converted[0].shape for each in converted):
        return tuple(converted)
    return tuple(tallow.broadcast_tensors(*converted))


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """Logits are log odds if `is_binary`, and else log weights along the last dimension."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def clamp_probs(probs: Tensor) -> Tensor:
    """Keeps probabilities an epsilon away from 0 and 1."""
    eps = tallow.finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """The inverse of logits_to_probs(), and always finite."""
    probs = clamp_probs(probs)
    return probs.log() - (-probs).log1p() if is_binary else probs.log()


class lazy_property(Generic[_Value]):
    """An attribute that is computed at its first use. That is recorded even under no_grad, since
    later uses may need the gradient."""

    def __init__(self, wrapped: Callable[[Any], _Value]) -> None:
        self.wrapped, self.__doc__ = wrapped, wrapped.__doc__

    def __get__(self, instance: object, obj_type: type | None = None) -> _Value:
        if instance is None:
            return self  # type: ignore[return-value]
        with tallow.enable_grad():
            value = self.wrapped(instance)
        setattr(instance, self.wrapped.__name__, value)
        return value


def _lower_mask(size: int, diag: int, like: Tensor) -> Tensor:
    return like.new_ones((size, size), dtype=tallow.bool).tril(diag)


def tril_matrix_to_vec(mat: Tensor, diag: int = 0) -> Tensor:
    """The elements on and below a diagonal of each matrix, row by row."""
    size = mat.shape[-1]
    if not -size <= diag < size:
        raise ValueError(f"a matrix of {size} rows has no diagonal {diag}")
    return mat[..., _lower_mask(size, diag, mat)]


def vec_to_tril_matrix(vec: Tensor, diag: int = 0) -> Tensor:
    """The inverse of tril_matrix_to_vec(), with zeros above the diagonal."""
    size = abs(diag)
    while True:
        count = sum(min(size, max(0, row + diag + 1)) for row in range(size))
        if count >= vec.shape[-1]:
            break
        size += 1
    if count != vec.shape[-1]:
        raise ValueError(f"{vec.shape[-1]} elements fill no triangle up to the diagonal {diag}")
    matrix = vec.new_zeros((*vec.shape[:-1], size, size))
    matrix[..., _lower_mask(size, diag, vec)] = vec
    return matrix


def _standard_normal(shape: Sequence[int], dtype: tallow.dtype, device: tallow.device) -> Tensor:
    return tallow.randn(shape, dtype=dtype, device=device)


def _open_uniform(shape: Sequence[int], like: Tensor) -> Tensor:
    """Uniform, and neither 0 nor 1."""
    values = tallow.rand(shape, dtype=like.dtype, device=like.device)
    return values.clamp_(min=tallow.finfo(like.dtype).eps / 4)


def _flatten_rightmost(value: Tensor, dim: int) -> Tensor:
    return value.flatten(-dim) if dim > 1 else value


def _sum_rightmost(value: Tensor, dim: int) -> Tensor:
    return _flatten_rightmost(value, dim).sum(-1) if dim else value


def _size(*shapes: Sequence[int]) -> Size:
    """The shapes, one after another."""
    return Size([size for shape in shapes for size in shape])


def _exactly_one(**arguments: Any) -> tuple[str, Any]:
    """The name and the value of the argument that is not None."""
    given = [pair for pair in arguments.items() if pair[1] is not None]
    if len(given) != 1:
        raise ValueError(f"needs exactly one of {' and '.join(arguments)}, but got {len(given)}")
    return given[0]

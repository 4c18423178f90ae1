"""The activation functions whose arguments take more forms in Python than in C."""

from __future__ import annotations

import tallow
from tallow import _C, Tensor
from tallow._C import _nn_functional as _bound
from tallow._overrides import dispatch, overridable

__all__ = [
    "celu_",
    "elu_",
    "gumbel_softmax",
    "hardtanh_",
    "leaky_relu_",
    "log_softmax",
    "relu",
    "rrelu_",
    "selu_",
    "softmax",
    "softmin",
    "threshold_",
]


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """max(input, 0)."""
    # Called so often that it makes the check of `overridable` itself.
    if _C._has_override(input):
        result: Tensor = dispatch(relu, (input,), {"inplace": inplace})
        return result
    return tallow.relu_(input) if inplace else tallow.relu(input)


@overridable
def leaky_relu_(input: Tensor, negative_slope: float = 0.01) -> Tensor:
    """`leaky_relu`, in place."""
    return _bound.leaky_relu(input, negative_slope, inplace=True)


@overridable
def hardtanh_(input: Tensor, min_val: float = -1.0, max_val: float = 1.0) -> Tensor:
    """`hardtanh`, in place."""
    return _bound.hardtanh(input, min_val, max_val, inplace=True)


@overridable
def elu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """`elu`, in place."""
    return _bound.elu(input, alpha, inplace=True)


@overridable
def celu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """`celu`, in place."""
    return _bound.celu(input, alpha, inplace=True)


@overridable
def selu_(input: Tensor) -> Tensor:
    """`selu`, in place."""
    return _bound.selu(input, inplace=True)


@overridable
def threshold_(input: Tensor, threshold: float, value: float) -> Tensor:
    """`threshold`, in place."""
    return _bound.threshold(input, threshold, value, inplace=True)


@overridable
def rrelu_(
    input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False
) -> Tensor:
    """`rrelu`, in place."""
    return _bound.rrelu(input, lower, upper, training, inplace=True)


def _class_dim(input: Tensor, dim: int | None) -> int:
    """Without `dim`, the channels: inputs of one or three dimensions count as unbatched."""
    if dim is not None:
        return dim
    return 0 if input.dim() in (0, 1, 3) else 1


@overridable
def softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: tallow.dtype | None = None
) -> Tensor:
    """exp(input), scaled to sum to 1 along `dim`, after a conversion to `dtype`."""
    return tallow.softmax(input, _class_dim(input, dim), dtype)


@overridable
def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: tallow.dtype | None = None
) -> Tensor:
    """log(softmax(input)), accurate for any input."""
    return tallow.log_softmax(input, _class_dim(input, dim), dtype)


@overridable
def softmin(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: tallow.dtype | None = None
) -> Tensor:
    """softmax(-input)."""
    return _C._softmin(input, _class_dim(input, dim), dtype)


@overridable
def gumbel_softmax(
    logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Tensor:
    """A differentiable draw of a class, which is one-hot if `hard`. `tau` is the temperature.

    As in PyTorch, `eps` has no effect.
    """
    return _C._gumbel_softmax(logits, tau, hard, dim)

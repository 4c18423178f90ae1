"""The layers' operators as functions. Most are bound straight from the C headers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import tallow
from tallow import _C, Tensor, _lazy
from tallow._C._nn_functional import *
from tallow._overrides import overridable
from tallow.nn import _reduction as _Reduction  # noqa: F401
from tallow.nn import grad as grad
from tallow.nn._activations import *
from tallow.nn._attention import *
from tallow.nn._attention import _canonical_mask, _none_or_dtype  # noqa: F401
from tallow.nn._losses import *
from tallow.nn._pooling import *
from tallow.nn._resizing import *


@overridable
def normalize(
    input: Tensor,
    p: float | str = 2.0,
    dim: int | Sequence[int] | None = 1,
    eps: float = 1e-12,
    out: Tensor | None = None,
) -> Tensor:
    """The input over its `p`-norm along `dim`, or over `eps` if that is greater."""
    order = 2.0 if p == "fro" else float(p)
    return _C._write_out("normalize", _C._normalize(input, order, dim, eps), out)


@overridable
def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` that `input` names. Row `padding_idx` gets no gradient.

    With `max_norm`, the rows that are used are first shrunk, in place, to at most that norm. With
    `scale_grad_by_freq`, a row's gradient is the mean over its uses.
    """
    if sparse and weight.requires_grad and tallow.is_grad_enabled():
        raise NotImplementedError("embedding: got sparse=True, but tallow lacks sparse gradients")
    return _C._embedding(input, weight, padding_idx, max_norm, norm_type, scale_grad_by_freq)


if not TYPE_CHECKING:
    __getattr__, __dir__ = _lazy.loader(__name__)

"""Covariance, correlation and the commonest value."""

from __future__ import annotations

import warnings
from typing import Any

import tallow
from tallow import _C
from tallow._C import Tensor
from tallow._overrides import method, takes_complex

__all__ = ["corrcoef", "cov", "mode"]


def _checked_weights(name: str, weights: Tensor, count: int, is_floating: bool) -> Tensor:
    is_kind = weights.is_floating_point() == is_floating and not weights.is_complex()
    if weights.ndim > 1 or weights.numel() != count or not is_kind or (weights < 0).any():
        raise RuntimeError(
            f"cov: {name} is {weights.dtype._name} {list(weights.shape)}, but must be {count} "
            f"{'floats' if is_floating else 'integers'}, none of them negative"
        )
    return weights


def _check_variables(name: str, input: Tensor) -> None:
    if input.ndim > 2 or input.dtype is tallow.bool:
        raise RuntimeError(
            f"{name}: got {input.dtype._name} {list(input.shape)}, but needs a vector or a matrix "
            "of numbers"
        )


@method
@takes_complex
def cov(
    input: Tensor,
    *,
    correction: int = 1,
    fweights: Tensor | None = None,
    aweights: Tensor | None = None,
) -> Tensor:
    """The covariance of each pair of rows. A column is one observation.

    `fweights` says how often each was seen, and `aweights` how much it counts.
    """
    _check_variables("cov", input)
    rows = tallow.atleast_2d(input.to(tallow.result_type(input, 1.0)))
    count = rows.shape[1]
    weights = rows.real.new_ones(count)
    if fweights is not None:
        weights = weights * _checked_weights("fweights", fweights, count, False)
    if aweights is not None:
        weights = weights * _checked_weights("aweights", aweights, count, True)
    total = weights.sum()
    if not (fweights is None and aweights is None) and total == 0:
        raise RuntimeError("cov: the weights sum to zero")
    lost = correction if aweights is None else correction * (weights * aweights).sum() / total
    freedom = (total - lost).clamp_min(0)
    if not freedom.is_meta and freedom == 0:
        warnings.warn("cov: the correction leaves no degrees of freedom", stacklevel=3)
    offsets = rows - (rows * weights).sum(1, keepdim=True) / total
    return (offsets @ (offsets * weights).mH / freedom).squeeze()  # type: ignore[no-any-return]


@method
@takes_complex
def corrcoef(input: Tensor) -> Tensor:
    """Pearson's correlation of each pair of rows."""
    _check_variables("corrcoef", input)
    matrix = cov(input)
    if not matrix.ndim:
        return matrix / matrix
    spreads = matrix.diagonal().real.sqrt()
    ratios = matrix / spreads[:, None] / spreads
    if ratios.is_complex():
        return tallow.complex(ratios.real.clamp(-1, 1), ratios.imag.clamp(-1, 1))
    return ratios.clamp(-1, 1)


@method
def mode(input: Tensor, dim: int = -1, keepdim: bool = False, *, out: Any = None) -> Any:
    """The commonest value along `dim`, the least of them in a tie, and its last index."""
    lines = tallow.atleast_1d(input).movedim(dim, -1)
    if not lines.shape[-1]:
        raise IndexError(f"mode: dimension {dim} of {list(input.shape)} is empty")
    ordered, order = lines.detach().sort(stable=True)
    places = tallow.arange(lines.shape[-1], device=input.device)
    run_starts = (places * (ordered != ordered.roll(1, -1))).cummax(-1).values
    indices = order.gather(-1, (places - run_starts).argmax(-1, keepdim=True))
    found = (
        each.squeeze(-1).unsqueeze(dim) if keepdim and input.ndim else each.squeeze(-1)
        for each in (lines.gather(-1, indices), indices)
    )
    return _C._write_out("mode", tallow.return_types.mode(tuple(found)), out)

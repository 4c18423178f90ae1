"""Finds the formula for the Kullback-Leibler divergence between two distributions."""

import warnings
from collections.abc import Callable
from typing import Any, TypeVar

from tallow import Tensor
from tallow.distributions.distribution import Distribution

__all__ = ["kl_divergence", "register_kl"]

_Formula = TypeVar("_Formula", bound=Callable[[Any, Any], Tensor])

_KL_REGISTRY: dict[tuple[type, type], Callable[[Any, Any], Tensor]] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[_Formula], _Formula]:
    """A decorator for the function that gives kl_divergence(p, q) for these classes."""
    if not isinstance(type_p, type) or not isinstance(type_q, type):
        raise TypeError(f"register_kl: needs two classes, but got {type_p!r} and {type_q!r}")

    def register(formula: _Formula) -> _Formula:
        _KL_REGISTRY[type_p, type_q] = formula
        return formula

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The mean of p.log_prob(x) - q.log_prob(x) over samples of `p`, for each member of the batch.

    It uses the formula that is registered for the nearest of their classes.
    """
    ours, theirs = type(p).__mro__, type(q).__mro__
    pairs = [(a, b) for a in ours for b in theirs if (a, b) in _KL_REGISTRY]
    if not pairs:
        raise NotImplementedError(
            f"kl_divergence: has no formula for {ours[0].__name__} and {theirs[0].__name__}"
        )
    nearest_to_q = min(pairs, key=lambda pair: theirs.index(pair[1]))
    if _KL_REGISTRY[pairs[0]] is not _KL_REGISTRY[nearest_to_q]:
        needed = f"register_kl({pairs[0][0].__name__}, {nearest_to_q[1].__name__})"
        warnings.warn(f"kl_divergence: two formulas fit; use {needed}", RuntimeWarning, 2)
    return _KL_REGISTRY[pairs[0]](p, q)

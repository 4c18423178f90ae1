"""The formulas of kl_divergence. Importing this registers them."""

import math
from collections.abc import Callable
from typing import Any

import tallow
from tallow import Tensor
from tallow.distributions._bounded import Beta, ContinuousBernoulli, Dirichlet, Uniform
from tallow.distributions._categorical import Categorical, OneHotCategorical
from tallow.distributions._combined import Independent
from tallow.distributions._discrete import Bernoulli, Binomial, Geometric, Poisson
from tallow.distributions._location_scale import (
    Cauchy,
    Folded,
    Gumbel,
    HalfCauchy,
    HalfNormal,
    Laplace,
    Normal,
)
from tallow.distributions._multivariate import (
    Gaussian,
    LowRankMultivariateNormal,
    MultivariateNormal,
)
from tallow.distributions._positive import Exponential, Gamma, Pareto, log_beta
from tallow.distributions._transformed import TransformedDistribution
from tallow.distributions.distribution import Distribution, ExponentialFamily
from tallow.distributions.kl import kl_divergence, register_kl
from tallow.distributions.utils import _sum_rightmost, euler_constant
from tallow.nn import functional as F


def _infinite_where(condition: Tensor, values: Tensor) -> Tensor:
    return values.where(~condition, math.inf)


def _terms(p: Tensor, log_p: Tensor, q: Tensor, log_q: Tensor) -> Tensor:
    """p log(p / q) for each outcome, with finite gradients where one is impossible."""
    is_plain = (p != 0) & log_q.isfinite()
    terms = p * (tallow.where(is_plain, log_p, 0) - tallow.where(is_plain, log_q, 0))
    return _infinite_where((p != 0) & (q == 0), terms)


def _outcomes(d: Any) -> list[tuple[Tensor, Tensor]]:
    """The chance of success and of failure, each with its logarithm."""
    failure = (-d.logits).sigmoid() if d._is_logits else 1 - d.probs
    return [(d.probs, F.logsigmoid(d.logits)), (failure, F.logsigmoid(-d.logits))]


@register_kl(Bernoulli, Bernoulli)
def _trials(p: Any, q: Any) -> Tensor:
    success, failure = (_terms(*a, *b) for a, b in zip(_outcomes(p), _outcomes(q), strict=True))
    return success + failure


@register_kl(Geometric, Geometric)
def _geometrics(p: Geometric, q: Geometric) -> Tensor:
    return _trials(p, q) / p.probs


@register_kl(Binomial, Binomial)
def _binomials(p: Binomial, q: Binomial) -> Tensor:
    if (p.total_count < q.total_count).any():
        raise NotImplementedError("kl_divergence: has no formula where q has more trials than p")
    return _infinite_where(p.total_count > q.total_count, p.total_count * _trials(p, q))


@register_kl(Categorical, Categorical)
@register_kl(OneHotCategorical, OneHotCategorical)
def _classes(p: Categorical, q: Categorical) -> Tensor:
    return _terms(p.probs, p.logits, q.probs, q.logits).sum(-1)


@register_kl(Poisson, Poisson)
def _poissons(p: Poisson, q: Poisson) -> Tensor:
    return p.rate.xlogy(p.rate) - p.rate.xlogy(q.rate) + q.rate - p.rate


@register_kl(Bernoulli, Poisson)
def _trial_from_poisson(p: Bernoulli, q: Poisson) -> Tensor:
    return q.rate - p.probs.xlogy(q.rate) - p.entropy()


@register_kl(Normal, Normal)
def _normals(p: Normal, q: Normal) -> Tensor:
    ratio, offset = p.scale / q.scale, (p.loc - q.loc) / q.scale
    return (ratio * ratio + offset * offset - 1) / 2 - ratio.log()


@register_kl(HalfNormal, HalfNormal)
@register_kl(HalfCauchy, HalfCauchy)
def _folded(p: Folded, q: Folded) -> Tensor:
    return kl_divergence(p.base_dist, q.base_dist)


@register_kl(Cauchy, Cauchy)
def _cauchys(p: Cauchy, q: Cauchy) -> Tensor:
    return (((p.scale - q.scale) ** 2 + (p.loc - q.loc) ** 2) / (4 * p.scale * q.scale)).log1p()


@register_kl(Dirichlet, Dirichlet)
def _dirichlets(p: Dirichlet, q: Dirichlet) -> Tensor:
    slopes = (p.concentration - q.concentration) * p._mean_logs()
    return slopes.sum(-1) + q._log_beta() - p._log_beta()


@register_kl(Beta, Beta)
def _betas(p: Beta, q: Beta) -> Tensor:
    return _dirichlets(p._dirichlet, q._dirichlet)


@register_kl(Gaussian, Gaussian)
def _gaussians(p: Gaussian, q: Gaussian) -> Tensor:
    """The trace of q's precision times p's covariance is a sum over the columns of p's factors."""
    if p.event_shape != q.event_shape:
        raise ValueError(f"kl_divergence: the events are {p.event_shape} and {q.event_shape}")
    if isinstance(p, LowRankMultivariateNormal):
        trace = q._squared_lengths(p._unbroadcasted_cov_factor).sum(-1)
        trace = trace + (p._unbroadcasted_cov_diag * q._precision_diagonal()).sum(-1)
    else:
        assert isinstance(p, MultivariateNormal)
        trace = q._squared_lengths(p._unbroadcasted_scale_tril).sum(-1)
    excess = trace + q._squared_distances(p.loc) - p.event_shape[0]
    return excess / 2 + q._half_log_det() - p._half_log_det()


@register_kl(Independent, Independent)
def _independents(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("kl_divergence: the two join different numbers of dimensions")
    return _sum_rightmost(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


@register_kl(TransformedDistribution, TransformedDistribution)
def _transformed(p: TransformedDistribution, q: TransformedDistribution) -> Tensor:
    if p.transforms != q.transforms or p.event_shape != q.event_shape:
        raise NotImplementedError("kl_divergence: needs the same transforms and events on both")
    return kl_divergence(p.base_dist, q.base_dist)


@register_kl(ExponentialFamily, ExponentialFamily)
def _one_family(p: ExponentialFamily, q: ExponentialFamily) -> Tensor:
    if type(p) is not type(q):
        names = f"{type(p).__name__} and {type(q).__name__}"
        raise NotImplementedError(f"kl_divergence: has no formula for {names}")
    return q._log_normalizer(*q._natural_params) - p._tangent_at(q._natural_params)


def _infinite(p: Distribution, q: Distribution) -> Tensor:
    """`p` has outcomes that are impossible for `q`."""
    return tallow.full_like(p.mean + q.mean, math.inf)


register_kl(Poisson, Bernoulli)(_infinite)
register_kl(Poisson, Binomial)(_infinite)


# The rest are a cross entropy less p's entropy. Each q's log density is linear in a few functions
# of x, whose means under p come first.


def _mean_log(p: Any) -> Tensor:
    if isinstance(p, Beta):
        return p._dirichlet._mean_logs()[..., 0]
    if isinstance(p, Gamma):
        return p.concentration.digamma() - p.rate.log()
    if isinstance(p, Exponential):
        return -euler_constant - p.rate.log()
    if isinstance(p, Pareto):
        return p.scale.log() + 1 / p.alpha
    return _mean_log_between(p.low, p.high)


def _mean_log_between(low: Tensor, high: Tensor) -> Tensor:
    low, high = low.abs(), high.abs()  # a negative end makes the divergence infinite anyway
    return (high.xlogy(high) - low.xlogy(low)) / (high - low) - 1


def _log_mean_exp(p: Any, t: Tensor) -> Tensor:
    """The logarithm of the mean of exp(-t x), for a positive t."""
    if isinstance(p, Normal):
        return (t * p.scale).square() / 2 - t * p.loc
    if isinstance(p, Gumbel):
        return (1 + t * p.scale).lgamma() - t * p.loc
    if isinstance(p, Gamma | Exponential):
        return (t / p.rate).log1p() * -(p.concentration if isinstance(p, Gamma) else 1)
    width: Tensor = t * (p.high - p.low)
    return (-(-width).expm1() / width).log().sub(t * p.low)


def _mean_distance(p: Normal | Laplace, point: Tensor) -> Tensor:
    z = (point - p.loc) / p.scale
    if isinstance(p, Laplace):
        return p.scale * (z.abs() + (-z.abs()).exp())
    return p.scale * (z * (z / math.sqrt(2)).erf() + math.sqrt(2 / math.pi) * (-z * z / 2).exp())


def _from_normal(p: Any, q: Normal) -> Any:
    return q.entropy() + ((p.variance + (p.mean - q.loc).square()) / q.variance - 1) / 2


def _from_laplace(p: Any, q: Laplace) -> Any:
    return (2 * q.scale).log() + _mean_distance(p, q.loc) / q.scale


def _from_gumbel(p: Any, q: Gumbel) -> Any:
    tail = (q.loc / q.scale + _log_mean_exp(p, 1 / q.scale)).exp()
    return q.scale.log() + (p.mean - q.loc) / q.scale + tail


def _from_exponential(p: Any, q: Exponential) -> Any:
    return q.rate * p.mean - q.rate.log()


def _from_gamma(p: Any, q: Gamma) -> Any:
    a = q.concentration
    return q.rate * p.mean - (a - 1) * _mean_log(p) + a.lgamma() - a * q.rate.log()


def _from_pareto(p: Any, q: Pareto) -> Any:
    return (q.alpha + 1) * _mean_log(p) - q.alpha.log() - q.alpha * q.scale.log()


def _from_beta(p: Uniform, q: Beta) -> Any:
    a, b, mirrored = q.concentration1, q.concentration0, _mean_log_between(1 - p.high, 1 - p.low)
    return log_beta(a, b) - (a - 1) * _mean_log(p) - (b - 1) * mirrored


def _from_continuous_bernoulli(p: Any, q: ContinuousBernoulli) -> Any:
    return q._log_area() - q.logits * p.mean


def _bounds(d: Distribution) -> tuple[Any, Any]:
    return getattr(d.support, "lower_bound", -math.inf), getattr(d.support, "upper_bound", math.inf)


def _register(
    type_q: type, cross_entropy: Callable[[Any, Any], Any], finite: tuple[type, ...], *others: type
) -> None:
    """For a `p` of each class in `finite`. Each of the `others` reaches beyond q's support."""

    def divergence(p: Distribution, q: Distribution) -> Tensor:
        (p_low, p_high), (q_low, q_high) = _bounds(p), _bounds(q)
        values: Tensor = cross_entropy(p, q) - p.entropy()
        is_outside = (p_low < q_low) | (p_high > q_high)
        return values if is_outside is False else _infinite_where(is_outside, values)

    for type_p in (*finite, *others):
        register_kl(type_p, type_q)(divergence if type_p in finite else _infinite)


_UNIT, _POSITIVE, _REAL = (
    (Beta, ContinuousBernoulli),
    (Exponential, Gamma),
    (Normal, Laplace, Gumbel),
)
_UNBOUNDED = (*_REAL, *_POSITIVE, Pareto)

_register(Normal, _from_normal, (Uniform, *_UNIT, *_POSITIVE, Pareto, Laplace, Gumbel))
_register(Laplace, _from_laplace, (Normal, Laplace))
_register(Gumbel, _from_gumbel, (Uniform, *_POSITIVE, Normal, Gumbel))
_register(Exponential, _from_exponential, (Uniform, *_UNIT, *_POSITIVE, Pareto), *_REAL)
_register(Gamma, _from_gamma, (Uniform, Beta, *_POSITIVE, Pareto), *_REAL)
_register(Pareto, _from_pareto, (Uniform, Pareto), *_UNIT, *_POSITIVE, *_REAL)
_register(Uniform, lambda p, q: q.entropy(), (Uniform, *_UNIT), *_UNBOUNDED)
_register(Beta, _from_beta, (Uniform,), *_UNBOUNDED)
_register(ContinuousBernoulli, _from_continuous_bernoulli, (Uniform, *_UNIT), *_UNBOUNDED)

"""Continuous distributions on an interval, on the circle and on the simplex."""

import math
from collections.abc import Callable

import tallow
from tallow import Tensor
from tallow.distributions import constraints
from tallow.distributions._discrete import Binary
from tallow.distributions.distribution import Distribution, ExponentialFamily, Parameter, Shape
from tallow.distributions.utils import _open_uniform, broadcast_all, clamp_probs, euler_constant

_Formula = Callable[..., Tensor]


class Uniform(Distribution):
    """Even over [low, high)."""

    has_rsample = True
    low: Tensor
    high: Tensor

    def __init__(self, low: Parameter, high: Parameter, validate_args: bool | None = None) -> None:
        self._set_parameters(validate_args, low=low, high=high)

    @property
    def arg_constraints(self) -> dict[str, constraints.Constraint]:
        return {"low": constraints.less_than(self.high), "high": constraints.greater_than(self.low)}

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.interval(self.low, self.high)

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def mode(self) -> Tensor:
        return self.high * math.nan

    @property
    def variance(self) -> Tensor:
        return (self.high - self.low).square() / 12

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        shape, low = self._extended_shape(sample_shape), self.low
        values = self.icdf(tallow.rand(shape, dtype=low.dtype, device=low.device))
        # Rounding can reach the upper bound, where the density is zero.
        return low.where(values == self.high, values)

    def log_prob(self, value: Tensor) -> Tensor:
        x = self._checked(value)
        return -self.entropy() + ((x >= self.low) & (x < self.high)).to(self.low.dtype).log()

    def cdf(self, value: Tensor) -> Tensor:
        return ((self._checked(value) - self.low) / (self.high - self.low)).clamp(0, 1)

    def icdf(self, value: Tensor) -> Tensor:
        return self.low + value * (self.high - self.low)

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()


class Dirichlet(ExponentialFamily):
    """Shares that sum to 1, with a density in proportion to prod(x^(concentration - 1))."""

    arg_constraints = {"concentration": constraints.independent(constraints.positive, 1)}
    support = constraints.simplex
    has_rsample = True

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        if concentration.dim() < 1:
            raise ValueError("Dirichlet: concentration needs at least one dimension")
        self.concentration = concentration
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)

    def _total(self) -> Tensor:
        return self.concentration.sum(-1, keepdim=True)

    def _log_beta(self) -> Tensor:
        return self.concentration.lgamma().sum(-1) - self.concentration.sum(-1).lgamma()

    def _mean_logs(self) -> Tensor:
        return self.concentration.digamma() - self._total().digamma()

    @property
    def mean(self) -> Tensor:
        return self.concentration / self._total()

    @property
    def mode(self) -> Tensor:
        """Where the density is infinite at every corner, the first."""
        weights = (self.concentration - 1).clamp(min=0)
        is_first = tallow.arange(weights.shape[-1], device=weights.device) == 0
        weights = weights + ((self.concentration < 1).all(-1, keepdim=True) & is_first)
        return weights / weights.sum(-1, keepdim=True)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.mean) / (self._total() + 1)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        return tallow._sample_dirichlet(self.concentration.expand(shape))

    def log_prob(self, value: Tensor) -> Tensor:
        return (self.concentration - 1).xlogy(self._checked(value)).sum(-1) - self._log_beta()

    def entropy(self) -> Tensor:
        return self._log_beta() - ((self.concentration - 1) * self._mean_logs()).sum(-1)


class Beta(ExponentialFamily):
    """A density in proportion to x^(concentration1 - 1) (1 - x)^(concentration0 - 1)."""

    arg_constraints = {
        "concentration1": constraints.positive,
        "concentration0": constraints.positive,
    }
    support = constraints.unit_interval
    has_rsample = True

    def __init__(
        self,
        concentration1: Parameter,
        concentration0: Parameter,
        validate_args: bool | None = None,
    ) -> None:
        pairs = tallow.stack(broadcast_all(concentration1, concentration0), -1)
        self._dirichlet = Dirichlet(pairs, validate_args=False)
        super().__init__(pairs.shape[:-1], validate_args=validate_args)

    @property
    def concentration1(self) -> Tensor:
        return self._dirichlet.concentration[..., 0]

    @property
    def concentration0(self) -> Tensor:
        return self._dirichlet.concentration[..., 1]

    @property
    def mean(self) -> Tensor:
        return self._dirichlet.mean[..., 0]

    @property
    def mode(self) -> Tensor:
        return self._dirichlet.mode[..., 0]

    @property
    def variance(self) -> Tensor:
        return self._dirichlet.variance[..., 0]

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self._dirichlet.rsample(sample_shape)[..., 0]

    def log_prob(self, value: Tensor) -> Tensor:
        x = self._checked(value)
        return self._dirichlet.log_prob(tallow.stack([x, 1 - x], -1))

    def entropy(self) -> Tensor:
        return self._dirichlet.entropy()


class Kumaraswamy(Distribution):
    """Like Beta, and above x with the probability (1 - x^concentration1)^concentration0."""

    arg_constraints = Beta.arg_constraints
    support = constraints.unit_interval
    has_rsample = True
    concentration1: Tensor
    concentration0: Tensor

    def __init__(
        self,
        concentration1: Parameter,
        concentration0: Parameter,
        validate_args: bool | None = None,
    ) -> None:
        self._set_parameters(
            validate_args, concentration1=concentration1, concentration0=concentration0
        )

    def _moment(self, order: int) -> Tensor:
        power, b = 1 + order / self.concentration1, self.concentration0
        return b * (power.lgamma() + b.lgamma() - (power + b).lgamma()).exp()

    @property
    def mean(self) -> Tensor:
        return self._moment(1)

    @property
    def mode(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return (((a - 1) / (a * b - 1)) ** (1 / a)).masked_fill((a < 1) | (b < 1), math.nan)

    @property
    def variance(self) -> Tensor:
        return self._moment(2) - self.mean.square()

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        return clamp_probs(self.icdf(_open_uniform(shape, self.concentration1)))

    def log_prob(self, value: Tensor) -> Tensor:
        a, b, x = self.concentration1, self.concentration0, self._checked(value)
        return (a * b).log() + (a - 1).xlogy(x) + tallow.special.xlog1py(b - 1, -(x**a))

    def cdf(self, value: Tensor) -> Tensor:
        return 1 - (1 - self._checked(value) ** self.concentration1) ** self.concentration0

    def icdf(self, value: Tensor) -> Tensor:
        return (-((-value).log1p() / self.concentration0).expm1()) ** (1 / self.concentration1)

    def entropy(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return 1 - 1 / b + (1 - 1 / a) * ((b + 1).digamma() + euler_constant) - (a * b).log()


class ContinuousBernoulli(Binary, ExponentialFamily):
    """On [0, 1], with a density in proportion to exp(logits x): a likelihood for pixels.

    The closed forms are 0 / 0 where `logits` is 0, so series stand in near there. They are exact to
    rounding, and `lims` has no effect.
    """

    support = constraints.unit_interval
    has_rsample = True

    def __init__(
        self,
        probs: Parameter | None = None,
        logits: Parameter | None = None,
        lims: tuple[float, float] = (0.499, 0.501),
        validate_args: bool | None = None,
    ) -> None:
        self._lims = lims
        self._set_odds(validate_args, probs, logits)
        if probs is not None:
            self.probs = clamp_probs(self.probs)

    def _either(self, series: _Formula, closed_form: _Formula) -> Tensor:
        """Each branch sees only logits at which its gradient is finite."""
        logits = self.logits
        is_small = logits.abs() < tallow.finfo(logits.dtype).eps ** 0.125
        near, far = logits.masked_fill(~is_small, 0), logits.masked_fill(is_small, 1)
        return series(near).where(is_small, closed_form(far))

    def _log_area(self) -> Tensor:
        return self._either(
            lambda t: t / 2 + t**2 / 24 - t**4 / 2880 + t**6 / 181440,
            lambda t: t.relu() + (-(-t.abs()).expm1() / t.abs()).log(),
        )

    @property
    def mean(self) -> Tensor:
        return self._either(
            lambda t: 0.5 + t / 12 - t**3 / 720 + t**5 / 30240,
            lambda t: 0.5 + 0.5 / (t / 2).tanh() - 1 / t,
        )

    @property
    def variance(self) -> Tensor:
        return self._either(
            lambda t: 1 / 12 - t**2 / 240 + t**4 / 6048,
            lambda t: t**-2 - (-t.abs()).exp() / (-t.abs()).expm1() ** 2,
        )

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.icdf(_open_uniform(self._extended_shape(sample_shape), self.logits))

    def log_prob(self, value: Tensor) -> Tensor:
        return self._checked(value) * self.logits - self._log_area()

    def _mirrored(self, value: Tensor, series: _Formula, closed_form: _Formula) -> Tensor:
        """A function of [0, 1] onto itself, from its form for negative logits."""
        is_rising, eps = self.logits > 0, tallow.finfo(self.logits.dtype).eps
        t = tallow.where(is_rising, -self.logits, self.logits)
        x, is_small = tallow.where(is_rising, 1 - value, value), t > -math.sqrt(eps)
        y = series(t, x).where(is_small, closed_form(t.masked_fill(is_small, -1), x))
        return (1 - y).where(is_rising, y).clamp(0, 1)

    def cdf(self, value: Tensor) -> Tensor:
        return self._mirrored(
            self._checked(value),
            lambda t, x: x - t * x * (1 - x) / 2,
            lambda t, x: (t * x).expm1() / t.expm1(),
        )

    def icdf(self, value: Tensor) -> Tensor:
        return self._mirrored(
            value, lambda t, p: p + t * p * (1 - p) / 2, lambda t, p: (p * t.expm1()).log1p() / t
        )

    def entropy(self) -> Tensor:
        return self._log_area() - self.mean * self.logits


class VonMises(Distribution):
    """An angle, with a density in proportion to exp(concentration cos(x - loc))."""

    arg_constraints = {"loc": constraints.real, "concentration": constraints.positive}
    support = constraints.real
    loc: Tensor
    concentration: Tensor

    def __init__(
        self, loc: Parameter, concentration: Parameter, validate_args: bool | None = None
    ) -> None:
        self._set_parameters(validate_args, loc=loc, concentration=concentration)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        """The circular one: 1 less the mean of cos(x - loc)."""
        return 1 - tallow.special.i1e(self.concentration) / tallow.special.i0e(self.concentration)

    @tallow.no_grad()
    def sample(self, sample_shape: Shape = ()) -> Tensor:
        """By rejection. The log density is -2 k sin(x / 2)^2, so at most -2 k (x / pi)^2: a normal
        one, cut off at pi."""
        k = self.concentration.double().expand(self._extended_shape(sample_shape))
        root = (2 * k).sqrt().clamp(min=1e-100)
        angles, is_open = tallow.zeros_like(k), k.isfinite()
        while is_open.any():
            z = ((2 * tallow.rand_like(angles) - 1) * root.erf()).erfinv()
            proposals = math.pi * z / root
            odds = (z * z - 2 * k * (proposals / 2).sin().square()).exp()
            angles = tallow.where(is_open, proposals, angles)
            is_open &= tallow.rand_like(angles) > odds
        return ((angles + self.loc + math.pi) % math.tau - math.pi).to(self.loc.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        k, offsets = self.concentration, self._checked(value) - self.loc
        return -2 * k * (offsets / 2).sin().square() - (math.tau * tallow.special.i0e(k)).log()

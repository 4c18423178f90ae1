"""Continuous distributions of positive numbers."""

import math

import tallow
from tallow import Tensor
from tallow.distributions import constraints
from tallow.distributions.distribution import Distribution, ExponentialFamily, Parameter, Shape
from tallow.distributions.utils import euler_constant


def _above_zero(values: Tensor) -> Tensor:
    """Lifts samples that underflowed, so that their logarithm is finite. Keeps their gradient."""
    return values + (tallow.finfo(values.dtype).tiny - values.detach()).clamp_(min=0)


def log_beta(a: Tensor, b: Tensor) -> Tensor:
    return a.lgamma() + b.lgamma() - (a + b).lgamma()


class Exponential(ExponentialFamily):
    """The wait for an event that happens at a constant `rate`."""

    arg_constraints = {"rate": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True
    rate: Tensor

    def __init__(self, rate: Parameter, validate_args: bool | None = None) -> None:
        self._set_parameters(validate_args, rate=rate)

    @property
    def mean(self) -> Tensor:
        return 1 / self.rate

    @property
    def mode(self) -> Tensor:
        return tallow.zeros_like(self.rate)

    @property
    def variance(self) -> Tensor:
        return self.mean.square()

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.rate.new_empty(self._extended_shape(sample_shape)).exponential_() / self.rate

    def log_prob(self, value: Tensor) -> Tensor:
        return self.rate.log() - self._checked(value) * self.rate

    def cdf(self, value: Tensor) -> Tensor:
        return -(self._checked(value) * -self.rate).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return (-value).log1p() / -self.rate

    def entropy(self) -> Tensor:
        return 1 - self.rate.log()


class Gamma(ExponentialFamily):
    """A density in proportion to x^(concentration - 1) exp(-rate x)."""

    arg_constraints = {"concentration": constraints.positive, "rate": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True
    concentration: Tensor
    rate: Tensor

    def __init__(
        self, concentration: Parameter, rate: Parameter, validate_args: bool | None = None
    ) -> None:
        self._set_parameters(validate_args, concentration=concentration, rate=rate)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def mode(self) -> Tensor:
        return (self.concentration - 1).clamp(min=0) / self.rate

    @property
    def variance(self) -> Tensor:
        return self.mean / self.rate

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        shapes = self.concentration.expand(self._extended_shape(sample_shape))
        return _above_zero(tallow._standard_gamma(shapes) / self.rate)

    def log_prob(self, value: Tensor) -> Tensor:
        a, x = (
            self.concentration,
            self._checked(tallow.as_tensor(value, self.rate.dtype, self.rate.device)),
        )
        return a * self.rate.log() - a.lgamma() + (a - 1).xlogy(x) - self.rate * x

    def cdf(self, value: Tensor) -> Tensor:
        return self.concentration.igamma(self._checked(value) * self.rate)

    def entropy(self) -> Tensor:
        a = self.concentration
        return a + a.lgamma() - (a - 1) * a.digamma() - self.rate.log()


class Chi2(Gamma):
    """The sum of the squares of `df` standard normal values."""

    arg_constraints = {"df": constraints.positive}

    def __init__(self, df: Parameter, validate_args: bool | None = None) -> None:
        super().__init__(0.5 * df, 0.5, validate_args)

    @property
    def df(self) -> Tensor:
        return 2 * self.concentration


class FisherSnedecor(Distribution):
    """The ratio of two Chi2 values, each divided by its degrees of freedom."""

    arg_constraints = {"df1": constraints.positive, "df2": constraints.positive}
    support = constraints.positive
    has_rsample = True
    df1: Tensor
    df2: Tensor

    def __init__(self, df1: Parameter, df2: Parameter, validate_args: bool | None = None) -> None:
        self._set_parameters(validate_args, df1=df1, df2=df2)

    @property
    def mean(self) -> Tensor:
        return self.df2 / (self.df2 - 2).masked_fill(self.df2 <= 2, math.nan)

    @property
    def mode(self) -> Tensor:
        peak = (1 - 2 / self.df1) / (1 + 2 / self.df2)
        return peak.masked_fill(self.df1 <= 2, math.nan)

    @property
    def variance(self) -> Tensor:
        excess = (self.df2 - 4).masked_fill(self.df2 <= 4, math.nan)
        return 2 * self.mean.square() * (self.df1 + self.df2 - 2) / (self.df1 * excess)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        above, below = (
            Gamma(df / 2, df, validate_args=False).rsample(sample_shape)
            for df in (self.df1, self.df2)
        )
        return _above_zero(above / below)

    def log_prob(self, value: Tensor) -> Tensor:
        a, b, x = self.df1 / 2, self.df2 / 2, self._checked(value)
        return (
            a * (a / b).log() - log_beta(a, b) + (a - 1) * x.log() - (a + b) * (a / b * x).log1p()
        )


class Weibull(Distribution):
    """scale * e^(1 / concentration), where e is Exponential(1)."""

    arg_constraints = {"scale": constraints.positive, "concentration": constraints.positive}
    support = constraints.positive
    has_rsample = True
    scale: Tensor
    concentration: Tensor

    def __init__(
        self, scale: Parameter, concentration: Parameter, validate_args: bool | None = None
    ) -> None:
        self._set_parameters(validate_args, scale=scale, concentration=concentration)

    def _moment(self, order: int) -> Tensor:
        return self.scale**order * (1 + order / self.concentration).lgamma().exp()

    def _of_exponential(self, e: Tensor) -> Tensor:
        return self.scale * e ** (1 / self.concentration)

    @property
    def mean(self) -> Tensor:
        return self._moment(1)

    @property
    def mode(self) -> Tensor:
        return self._of_exponential((1 - 1 / self.concentration).clamp(min=0))

    @property
    def variance(self) -> Tensor:
        return self._moment(2) - self.mean.square()

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        noise = self.scale.new_empty(self._extended_shape(sample_shape)).exponential_()
        return _above_zero(self._of_exponential(noise))

    def log_prob(self, value: Tensor) -> Tensor:
        k, z = self.concentration, self._checked(value) / self.scale
        return (k / self.scale).log() + (k - 1) * z.log() - z**k

    def cdf(self, value: Tensor) -> Tensor:
        return -(-((self._checked(value) / self.scale) ** self.concentration)).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return self._of_exponential(-(-value).log1p())

    def entropy(self) -> Tensor:
        k = self.concentration
        return 1 + euler_constant * (1 - 1 / k) + (self.scale / k).log()


class Pareto(Distribution):
    """At least `scale`, and above x with the probability (scale / x)^alpha."""

    arg_constraints = {"alpha": constraints.positive, "scale": constraints.positive}
    has_rsample = True
    scale: Tensor
    alpha: Tensor

    def __init__(
        self, scale: Parameter, alpha: Parameter, validate_args: bool | None = None
    ) -> None:
        self._set_parameters(validate_args, scale=scale, alpha=alpha)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.greater_than_eq(self.scale)

    @property
    def mean(self) -> Tensor:
        return self.scale * self.alpha / (self.alpha - 1).clamp(min=0)

    @property
    def mode(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.mean.square() / (self.alpha * (self.alpha - 2).clamp(min=0))

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        noise = self.scale.new_empty(self._extended_shape(sample_shape)).exponential_()
        return self.scale * (noise / self.alpha).exp()

    def log_prob(self, value: Tensor) -> Tensor:
        x = self._checked(value)
        return (self.alpha / x).log() + self.alpha * (self.scale / x).log()

    def cdf(self, value: Tensor) -> Tensor:
        return 1 - (self.scale / self._checked(value)) ** self.alpha

    def icdf(self, value: Tensor) -> Tensor:
        return self.scale * (1 - value) ** (-1 / self.alpha)

    def entropy(self) -> Tensor:
        return 1 + 1 / self.alpha + (self.scale / self.alpha).log()

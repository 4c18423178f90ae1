"""Distributions that are a standard one, stretched and shifted."""

import math
from typing import Any

import tallow
from tallow import Tensor
from tallow.distributions import constraints
from tallow.distributions.distribution import Distribution, ExponentialFamily, Parameter, Shape
from tallow.distributions.utils import _open_uniform, _standard_normal, euler_constant

LOG_ROOT_TAU = math.log(math.tau) / 2


class LocationScale(Distribution):
    """loc + scale * z. A subclass describes z."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    has_rsample = True
    loc: Tensor
    scale: Tensor
    _z_variance: Any
    _z_entropy: Any

    def __init__(self, loc: Parameter, scale: Parameter, validate_args: bool | None = None) -> None:
        self._set_parameters(validate_args, loc=loc, scale=scale)

    def _z_log_prob(self, z: Tensor) -> Tensor:
        self._lacks("log_prob")

    def _z_cdf(self, z: Tensor) -> Tensor:
        self._lacks("cdf")

    def _z_icdf(self, p: Tensor) -> Tensor:
        self._lacks("icdf")

    def _z_sample(self, shape: Shape) -> Tensor:
        return self._z_icdf(_open_uniform(shape, self.loc))

    def _z_of(self, value: Tensor) -> Tensor:
        return (self._checked(value) - self.loc) / self.scale

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self.scale.square().mul(self._z_variance)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.loc + self._z_sample(self._extended_shape(sample_shape)) * self.scale

    def log_prob(self, value: Tensor) -> Tensor:
        return self._z_log_prob(self._z_of(value)) - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        return self._z_cdf(self._z_of(value))

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self._z_icdf(value) * self.scale

    def entropy(self) -> Tensor:
        return self.scale.log().add(self._z_entropy)


class Normal(LocationScale, ExponentialFamily):
    """The Gaussian, with the mean `loc` and the standard deviation `scale`."""

    _z_variance, _z_entropy = 1, LOG_ROOT_TAU + 0.5

    @property
    def stddev(self) -> Tensor:
        return self.scale

    def _z_log_prob(self, z: Tensor) -> Tensor:
        return -0.5 * z * z - LOG_ROOT_TAU

    def _z_cdf(self, z: Tensor) -> Tensor:
        return (z * -math.sqrt(0.5)).erfc() / 2

    def _z_icdf(self, p: Tensor) -> Tensor:
        return (2 * p - 1).erfinv() * math.sqrt(2)

    def _z_sample(self, shape: Shape) -> Tensor:
        return _standard_normal(shape, self.loc.dtype, self.loc.device)


class Laplace(LocationScale):
    """A density that falls exponentially on both sides of `loc`."""

    _z_variance, _z_entropy = 2, 1 + math.log(2)

    def _z_log_prob(self, z: Tensor) -> Tensor:
        return -z.abs() - math.log(2)

    # These choose a side, since abs() and sign() would make the gradient 0 at the median.
    def _z_cdf(self, z: Tensor) -> Tensor:
        tail = z.where(z < 0, -z).exp() / 2
        return tail.where(z < 0, 1 - tail)

    def _z_icdf(self, p: Tensor) -> Tensor:
        low = (2 * p.where(p < 0.5, 1 - p)).log()
        return low.where(p < 0.5, -low)


class Cauchy(LocationScale):
    """Half of it lies within `scale` of the median `loc`. It has no mean."""

    _z_entropy = math.log(4 * math.pi)

    @property
    def mean(self) -> Tensor:
        return tallow.full_like(self.loc, math.nan)

    @property
    def variance(self) -> Tensor:
        return tallow.full_like(self.loc, math.inf)

    def _z_log_prob(self, z: Tensor) -> Tensor:
        return -(z * z).log1p() - math.log(math.pi)

    def _z_cdf(self, z: Tensor) -> Tensor:
        return z.atan() / math.pi + 0.5

    def _z_icdf(self, p: Tensor) -> Tensor:
        return ((p - 0.5) * math.pi).tan()

    def _z_sample(self, shape: Shape) -> Tensor:
        return self.loc.new_empty(shape).cauchy_()


class Gumbel(LocationScale):
    """The limit of a maximum of many values, with the mode `loc`."""

    _z_variance, _z_entropy = math.pi**2 / 6, 1 + euler_constant

    @property
    def mean(self) -> Tensor:
        return self.loc + euler_constant * self.scale

    def _z_log_prob(self, z: Tensor) -> Tensor:
        return -z - (-z).exp()

    def _z_cdf(self, z: Tensor) -> Tensor:
        return (-(-z).exp()).exp()

    def _z_icdf(self, p: Tensor) -> Tensor:
        return -(-p.log()).log()


class StudentT(LocationScale):
    """Student's t, with `df` degrees of freedom."""

    arg_constraints = {"df": constraints.positive, **LocationScale.arg_constraints}
    df: Tensor

    def __init__(
        self,
        df: Parameter,
        loc: Parameter = 0.0,
        scale: Parameter = 1.0,
        validate_args: bool | None = None,
    ) -> None:
        self._set_parameters(validate_args, df=df, loc=loc, scale=scale)

    @property
    def mean(self) -> Tensor:
        return self.loc.masked_fill(self.df <= 1, math.nan)

    @property
    def variance(self) -> Tensor:
        df = self.df.masked_fill(self.df <= 2, 3)
        finite = self.scale.square() * df / (df - 2)
        return finite.masked_fill(self.df <= 2, math.inf).masked_fill(self.df <= 1, math.nan)

    def _log_peak(self) -> Tensor:
        df = self.df
        return ((df + 1) / 2).lgamma() - (df / 2).lgamma() - (df * math.pi).log() / 2

    @property
    def _z_entropy(self) -> Tensor:
        power = (self.df + 1) / 2
        return power * (power.digamma() - (self.df / 2).digamma()) - self._log_peak()

    def _z_log_prob(self, z: Tensor) -> Tensor:
        return self._log_peak() - (self.df + 1) / 2 * (z * z / self.df).log1p()

    def _z_sample(self, shape: Shape) -> Tensor:
        half = self.df / 2
        spread = half.sqrt() * tallow._standard_gamma(half.expand(shape)).rsqrt()
        return _standard_normal(shape, half.dtype, half.device) * spread


class Folded(Distribution):
    """The magnitude of a symmetric distribution about zero."""

    arg_constraints = {"scale": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True
    _unfolded: type[LocationScale]

    def __init__(self, scale: Parameter, validate_args: bool | None = None) -> None:
        self.base_dist = self._unfolded(0, scale, validate_args=False)
        super().__init__(self.base_dist.batch_shape, validate_args=validate_args)

    @property
    def scale(self) -> Tensor:
        return self.base_dist.scale

    @property
    def mode(self) -> Tensor:
        return tallow.zeros_like(self.scale)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape).abs()

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._checked(value)
        return (self.base_dist.log_prob(value) + math.log(2)).masked_fill(value < 0, -math.inf)

    def cdf(self, value: Tensor) -> Tensor:
        return 2 * self.base_dist.cdf(self._checked(value)) - 1

    def icdf(self, value: Tensor) -> Tensor:
        return self.base_dist.icdf((value + 1) / 2)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() - math.log(2)


class HalfNormal(Folded):
    """The magnitude of Normal(0, scale)."""

    _unfolded = Normal

    @property
    def mean(self) -> Tensor:
        return self.scale * math.sqrt(2 / math.pi)

    @property
    def variance(self) -> Tensor:
        return self.scale.square() * (1 - 2 / math.pi)


class HalfCauchy(Folded):
    """The magnitude of Cauchy(0, scale)."""

    _unfolded = Cauchy

    @property
    def mean(self) -> Tensor:
        return tallow.full_like(self.scale, math.inf)

    @property
    def variance(self) -> Tensor:
        return self.mean

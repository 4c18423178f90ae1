"""Distributions that are functions of others."""

import math
from typing import Any

import tallow
from tallow import Size, Tensor
from tallow.distributions import constraints
from tallow.distributions._combined import Independent
from tallow.distributions._location_scale import Normal
from tallow.distributions._positive import Gamma
from tallow.distributions.distribution import Distribution, Parameter, Shape
from tallow.distributions.transforms import (
    ComposeTransform,
    ExpTransform,
    PowerTransform,
    StickBreakingTransform,
    Transform,
)
from tallow.distributions.utils import _size, _sum_rightmost


class TransformedDistribution(Distribution):
    """The distribution of a sample of `base_distribution` after each of `transforms` in turn."""

    arg_constraints: dict[str, constraints.Constraint] = {}

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | list[Transform],
        validate_args: bool | None = None,
    ) -> None:
        steps = [transforms] if isinstance(transforms, Transform) else transforms
        if not isinstance(steps, list) or not all(isinstance(t, Transform) for t in steps):
            raise ValueError(f"transforms must be a Transform or a list of them, not {transforms}")
        whole, base = ComposeTransform(steps), base_distribution
        shape, given, needed = base._extended_shape(), len(base.event_shape), whole.domain.event_dim
        if len(shape) < needed:
            raise ValueError(
                f"the transforms need {needed} dimensions, but a sample is {list(shape)}"
            )
        self.transforms, result = steps, whole.forward_shape(shape)
        # Each member of the result's batch needs a sample of its own.
        if (source := whole.inverse_shape(result)) != shape:
            base = base.expand(source[: len(source) - given])
        self.base_dist = Independent(base, needed - given) if needed > given else base
        kept = len(result) - whole.codomain.event_dim - max(given - needed, 0)
        super().__init__(result[:kept], result[kept:], validate_args)

    def _expanded_attribute(self, name: str, value: Any, batch_shape: Size) -> Any:
        if name != "base_dist":
            return super()._expanded_attribute(name, value, batch_shape)
        source = ComposeTransform(self.transforms).inverse_shape(
            _size(batch_shape, self.event_shape)
        )
        return value.expand(source[: len(source) - len(value.event_shape)])

    has_rsample: Any = property(lambda self: self.base_dist.has_rsample)

    @constraints.dependent_property(is_discrete=False)
    def support(self) -> Any:
        parts = self.transforms[-1].codomain if self.transforms else self.base_dist.support
        extra = len(self.event_shape) - parts.event_dim
        return constraints.independent(parts, extra) if extra > 0 else parts

    @tallow.no_grad()
    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return ComposeTransform(self.transforms)(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return ComposeTransform(self.transforms)(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        y, event_dim, stretches = self._checked(value), len(self.event_shape), []
        for step in reversed(self.transforms):
            x, spare = step.inv(y), event_dim - step.codomain.event_dim
            stretches.append(_sum_rightmost(step.log_abs_det_jacobian(x, y), spare))
            y, event_dim = x, spare + step.domain.event_dim
        spare = event_dim - len(self.base_dist.event_shape)
        return _sum_rightmost(self.base_dist.log_prob(y), spare) - sum(stretches)

    def _in_order(self, p: Tensor) -> Tensor:
        """A falling transform exchanges the two tails."""
        sign = math.prod(step.sign for step in self.transforms)
        if isinstance(sign, Tensor):
            return p.where(sign > 0, 1 - p)
        return p if sign > 0 else 1 - p

    def cdf(self, value: Tensor) -> Tensor:
        return self._in_order(self.base_dist.cdf(ComposeTransform(self.transforms).inv(value)))

    def icdf(self, value: Tensor) -> Tensor:
        return ComposeTransform(self.transforms)(self.base_dist.icdf(self._in_order(value)))


class LogNormal(TransformedDistribution):
    """exp(x), where x is Normal(loc, scale)."""

    arg_constraints = Normal.arg_constraints
    support = constraints.positive
    has_rsample = True
    base_dist: Normal

    def __init__(self, loc: Parameter, scale: Parameter, validate_args: bool | None = None) -> None:
        super().__init__(Normal(loc, scale, validate_args), ExpTransform(), validate_args)

    @property
    def loc(self) -> Tensor:
        return self.base_dist.loc

    @property
    def scale(self) -> Tensor:
        return self.base_dist.scale

    @property
    def mean(self) -> Tensor:
        return (self.loc + self.base_dist.variance / 2).exp()

    @property
    def mode(self) -> Tensor:
        return (self.loc - self.base_dist.variance).exp()

    @property
    def variance(self) -> Tensor:
        return self.mean.square() * self.base_dist.variance.expm1()

    def entropy(self) -> Tensor:
        return self.loc + self.base_dist.entropy()


class LogisticNormal(TransformedDistribution):
    """Shares that break a stick at a normal vector's logits. There is one share more."""

    arg_constraints = Normal.arg_constraints
    support = constraints.simplex
    has_rsample = True

    def __init__(self, loc: Parameter, scale: Parameter, validate_args: bool | None = None) -> None:
        logits = Normal(loc, scale, validate_args)
        logits = logits if logits.batch_shape else logits.expand([1])
        super().__init__(logits, StickBreakingTransform(), validate_args)

    loc = property(lambda self: self.base_dist.base_dist.loc)
    scale = property(lambda self: self.base_dist.base_dist.scale)


class InverseGamma(TransformedDistribution):
    """1 / x, where x is Gamma(concentration, rate)."""

    arg_constraints = Gamma.arg_constraints
    support = constraints.positive
    has_rsample = True
    base_dist: Gamma

    def __init__(
        self, concentration: Parameter, rate: Parameter, validate_args: bool | None = None
    ) -> None:
        base = Gamma(concentration, rate, validate_args)
        super().__init__(base, PowerTransform(base.rate.new_tensor(-1)), validate_args)

    @property
    def concentration(self) -> Tensor:
        return self.base_dist.concentration

    @property
    def rate(self) -> Tensor:
        return self.base_dist.rate

    @property
    def mean(self) -> Tensor:
        return self.rate / (self.concentration - 1).clamp(min=0)

    @property
    def mode(self) -> Tensor:
        return self.rate / (self.concentration + 1)

    @property
    def variance(self) -> Tensor:
        return self.mean.square() / (self.concentration - 2).clamp(min=0)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + 2 * (self.rate.log() - self.concentration.digamma())

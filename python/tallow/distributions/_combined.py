"""Distributions that regroup or mix others."""

from typing import Any

import tallow
from tallow import Tensor
from tallow.distributions import constraints
from tallow.distributions._categorical import Categorical
from tallow.distributions.distribution import Distribution, Shape
from tallow.distributions.utils import _size, _sum_rightmost


class Independent(Distribution):
    """Makes the last dimensions of a batch part of the event, so that log_prob() sums over them."""

    arg_constraints: dict[str, constraints.Constraint] = {}

    def __init__(
        self,
        base_distribution: Distribution,
        reinterpreted_batch_ndims: int,
        validate_args: bool | None = None,
    ) -> None:
        batch, count = base_distribution.batch_shape, reinterpreted_batch_ndims
        if not 0 <= count <= len(batch):
            raise ValueError(
                f"Independent: cannot take {count} dimensions of the batch {list(batch)}"
            )
        self.base_dist, self.reinterpreted_batch_ndims = base_distribution, count
        kept = len(batch) - count
        super().__init__(
            batch[:kept], _size(batch[kept:], self.base_dist.event_shape), validate_args
        )

    has_rsample: Any = property(lambda self: self.base_dist.has_rsample)
    has_enumerate_support: Any = property(
        lambda self: self.base_dist.has_enumerate_support and not self.reinterpreted_batch_ndims
    )

    @constraints.dependent_property
    def support(self) -> Any:
        parts, count = self.base_dist.support, self.reinterpreted_batch_ndims
        return constraints.independent(parts, count) if count else parts

    @property
    def mean(self) -> Tensor:
        return self.base_dist.mean

    @property
    def mode(self) -> Tensor:
        return self.base_dist.mode

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return _sum_rightmost(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Tensor:
        return _sum_rightmost(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        if self.reinterpreted_batch_ndims:
            self._lacks("enumerate_support for an event of several parts")
        return self.base_dist.enumerate_support(expand)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_dist}, {self.reinterpreted_batch_ndims})"


class MixtureSameFamily(Distribution):
    """A Categorical chooses among the components, which are the last dimension of their batch."""

    arg_constraints: dict[str, constraints.Constraint] = {}

    def __init__(
        self,
        mixture_distribution: Categorical,
        component_distribution: Distribution,
        validate_args: bool | None = None,
    ) -> None:
        choice, parts = mixture_distribution, component_distribution
        if not isinstance(choice, Categorical) or not isinstance(parts, Distribution):
            raise ValueError("MixtureSameFamily: needs a Categorical, then a Distribution")
        weights, batch = choice.param_shape, parts.batch_shape
        pairs = zip(reversed(weights), reversed(batch), strict=False)
        if weights[-1:] != batch[-1:] or any(a != b and 1 not in (a, b) for a, b in pairs):
            raise ValueError(
                f"MixtureSameFamily: the weights {list(weights)} do not fit the components' batch "
                f"{list(batch)}"
            )
        shape = tallow.broadcast_shapes(weights, batch)
        self._mixture_distribution, self._event_ndims = choice, len(parts.event_shape)
        self._num_component = weights[-1]
        self._component_distribution = parts if shape == batch else parts.expand(shape)
        super().__init__(shape[:-1], parts.event_shape, validate_args)

    def _expanded_attribute(self, name: str, value: Any, batch_shape: tallow.Size) -> Any:
        if name == "_mixture_distribution":
            return value.expand(batch_shape)
        return super()._expanded_attribute(name, value, batch_shape)

    @property
    def mixture_distribution(self) -> Categorical:
        return self._mixture_distribution

    @property
    def component_distribution(self) -> Distribution:
        return self._component_distribution

    @constraints.dependent_property
    def support(self) -> constraints.Constraint:
        return constraints.MixtureSameFamilyConstraint(self._component_distribution.support)

    @property
    def _dim(self) -> int:
        """The components' place in their samples."""
        return -1 - self._event_ndims

    def _before_events(self, values: Tensor) -> Tensor:
        return values.reshape(_size(values.shape, [1] * len(self.event_shape)))

    def _average(self, values: Tensor) -> Tensor:
        return (self._before_events(self._mixture_distribution.probs) * values).sum(self._dim)

    @property
    def mean(self) -> Tensor:
        return self._average(self._component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        parts = self._component_distribution
        return self._average(parts.variance + (parts.mean - self.mean.unsqueeze(self._dim)) ** 2)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        choice = self._mixture_distribution
        if choice.batch_shape != self.batch_shape:  # members that share weights choose apart
            choice = choice.expand(self.batch_shape)
        chosen = self._before_events(choice.sample(sample_shape).unsqueeze(-1))
        candidates = self._component_distribution.sample(sample_shape)
        return candidates.take_along_dim(chosen, self._dim).squeeze(self._dim)

    def log_prob(self, value: Tensor) -> Tensor:
        logs = self._component_distribution.log_prob(self._checked(value).unsqueeze(self._dim))
        return (logs + self._mixture_distribution.logits.log_softmax(-1)).logsumexp(-1)

    def cdf(self, value: Tensor) -> Tensor:
        return self._average(self._component_distribution.cdf(value.unsqueeze(self._dim)))

    def __repr__(self) -> str:
        parts = f"{self._mixture_distribution},\n  {self._component_distribution}"
        return f"{type(self).__name__}(\n  {parts})"

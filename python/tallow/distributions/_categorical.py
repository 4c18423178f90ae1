"""Distributions over a number of classes."""

import math

import tallow
from tallow import Size, Tensor
from tallow.distributions import constraints
from tallow.distributions._discrete import Binomial
from tallow.distributions.distribution import Distribution, Shape
from tallow.distributions.utils import (
    _exactly_one,
    _size,
    lazy_property,
    logits_to_probs,
    probs_to_logits,
)


class Categorical(Distribution):
    """The index of a class. The last dimension of `probs` or `logits` holds the classes' weights or
    their logarithms, which are normalised."""

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}
    has_enumerate_support = True
    _param: Tensor

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, weights = _exactly_one(probs=probs, logits=logits)
        if weights.dim() < 1:
            raise ValueError(f"{type(self).__name__}: {name} needs at least one dimension")
        if name == "logits":
            self.logits = self._param = weights - weights.logsumexp(-1, keepdim=True)
        else:
            self.probs = self._param = weights / weights.sum(-1, keepdim=True)
        self._num_events = weights.shape[-1]
        super().__init__(weights.shape[:-1], validate_args=validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self._num_events - 1)

    @lazy_property
    def probs(self) -> Tensor:
        return logits_to_probs(self.logits)

    @lazy_property
    def logits(self) -> Tensor:
        return probs_to_logits(self.probs)

    @property
    def param_shape(self) -> Size:
        return self._param.shape

    @property
    def mean(self) -> Tensor:
        return self._param.new_full(self.batch_shape, math.nan)

    @property
    def mode(self) -> Tensor:
        return self._param.argmax(-1)

    @property
    def variance(self) -> Tensor:
        return self.mean

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        shape, count = self._extended_shape(sample_shape), math.prod(sample_shape)
        if 0 in shape:
            return self._param.new_zeros(shape, dtype=tallow.int64)
        return self.probs.reshape(-1, self._num_events).multinomial(count, True).T.reshape(shape)

    def log_prob(self, value: Tensor) -> Tensor:
        shape = tallow.broadcast_shapes(self._checked(value).shape, self.batch_shape)
        logits = self.logits.expand(_size(shape, [self._num_events]))
        return logits.gather(-1, value.long().expand(shape).unsqueeze(-1)).squeeze(-1)

    def _finite_logits(self) -> Tensor:
        """For products in which an impossible class has the factor 0."""
        return self.logits.clamp(min=tallow.finfo(self.logits.dtype).min)

    def entropy(self) -> Tensor:
        return -(self.probs * self._finite_logits()).sum(-1)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(tallow.arange(self._num_events, device=self._param.device), expand)


class PerClass(Distribution):
    """An event has a number for each class of a Categorical."""

    arg_constraints = Categorical.arg_constraints

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._categorical = classes = Categorical(probs, logits, validate_args)
        super().__init__(classes.batch_shape, classes.param_shape[-1:], validate_args)

    def _validate_parameters(self) -> None:
        """The Categorical has done that."""

    @property
    def probs(self) -> Tensor:
        return self._categorical.probs

    @property
    def logits(self) -> Tensor:
        return self._categorical.logits

    @property
    def param_shape(self) -> Size:
        return self._categorical.param_shape


class OneHotCategorical(PerClass):
    """Categorical, with 1 for the chosen class and 0 for the others."""

    support = constraints.one_hot
    has_enumerate_support = True

    def _one_hot(self, indices: Tensor) -> Tensor:
        return indices.unsqueeze(-1) == tallow.arange(self.event_shape[0], device=indices.device)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return self._one_hot(self._categorical.mode).to(self.probs.dtype)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self._one_hot(self._categorical.sample(sample_shape)).to(self.probs.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._categorical.log_prob(self._checked(value).max(-1).indices)

    def entropy(self) -> Tensor:
        return self._categorical.entropy()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(self.probs.new_ones(self.event_shape).diag(), expand)


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """Its rsample() is one-hot too, and has the gradient of `probs`."""

    has_rsample = True

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.sample(sample_shape) + (self.probs - self.probs.detach())


class Multinomial(PerClass):
    """How often each class is chosen in `total_count` draws. log_prob() takes any smaller total."""

    def __init__(
        self,
        total_count: int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(total_count, int):
            self._lacks("a total_count that is not one int")
        self.total_count = total_count
        super().__init__(probs, logits, validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=1)
    def support(self) -> constraints.Constraint:
        return constraints.multinomial(self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        draws = self._categorical.sample(_size([self.total_count], sample_shape)).movedim(0, -1)
        counts = draws.new_zeros(self._extended_shape(sample_shape))
        return counts.scatter_add_(-1, draws, tallow.ones_like(draws)).to(self.probs.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        counts = self._checked(value).to(tallow.result_type(self.logits, value))
        orders = (counts.sum(-1) + 1).lgamma() - (counts + 1).lgamma().sum(-1)
        is_vacuous = (counts == 0) & self.logits.isinf()
        return orders + (counts * self.logits.where(~is_vacuous, 0)).sum(-1)

    def entropy(self) -> Tensor:
        """The count of each class is binomial, which gives the mean of its log factorial."""
        n = self.total_count
        marginals = Binomial(n, self.probs, validate_args=False)
        counts = marginals.enumerate_support(expand=False)
        factorials = (marginals.log_prob(counts).exp() * (counts + 1).lgamma()).sum((0, -1))
        return n * self._categorical.entropy() + factorials - math.lgamma(n + 1)

"""Differentiable stand-ins for discrete choices, which harden as the temperature falls to zero."""

import math

from tallow import Tensor
from tallow.distributions import constraints
from tallow.distributions._categorical import PerClass
from tallow.distributions._discrete import Binary
from tallow.distributions._transformed import TransformedDistribution
from tallow.distributions.distribution import Parameter, Shape
from tallow.distributions.transforms import ExpTransform, SigmoidTransform
from tallow.distributions.utils import _open_uniform
from tallow.nn import functional as F


def _log(temperature: Parameter) -> Parameter:
    return temperature.log() if isinstance(temperature, Tensor) else math.log(temperature)


class LogitRelaxedBernoulli(Binary):
    """The logit of a RelaxedBernoulli: a logistic distribution."""

    support = constraints.real
    has_rsample = True

    def __init__(
        self,
        temperature: Parameter,
        probs: Parameter | None = None,
        logits: Parameter | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature = temperature
        self._set_odds(validate_args, probs, logits)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        noise = _open_uniform(self._extended_shape(sample_shape), self.logits).logit()
        return (self.logits + noise) / self.temperature

    def log_prob(self, value: Tensor) -> Tensor:
        noise = self._checked(value) * self.temperature - self.logits
        return F.logsigmoid(noise) + F.logsigmoid(-noise) + _log(self.temperature)


class ExpRelaxedCategorical(PerClass):
    """The logarithm of a RelaxedOneHotCategorical."""

    support = constraints.real_vector
    has_rsample = True

    def __init__(
        self,
        temperature: Parameter,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature = temperature
        super().__init__(probs, logits, validate_args)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        waits = -_open_uniform(self._extended_shape(sample_shape), self.logits).log()
        return ((self.logits - waits.log()) / self.temperature).log_softmax(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        count, scores = self.event_shape[0], self.logits - self._checked(value) * self.temperature
        constant = math.lgamma(count) + (count - 1) * _log(self.temperature)
        return scores.log_softmax(-1).sum(-1) + constant


class Relaxed(TransformedDistribution):
    has_rsample = True
    temperature = property(lambda self: self.base_dist.temperature)
    probs = property(lambda self: self.base_dist.probs)
    logits = property(lambda self: self.base_dist.logits)

    def _validate_parameters(self) -> None:
        """The base distribution has done that."""


class RelaxedBernoulli(Relaxed):
    """Between 0 and 1, and above a half as often as a Bernoulli is 1."""

    arg_constraints = Binary.arg_constraints
    support = constraints.unit_interval

    def __init__(
        self,
        temperature: Parameter,
        probs: Parameter | None = None,
        logits: Parameter | None = None,
        validate_args: bool | None = None,
    ) -> None:
        base = LogitRelaxedBernoulli(temperature, probs, logits, validate_args)
        super().__init__(base, SigmoidTransform(), validate_args)


class RelaxedOneHotCategorical(Relaxed):
    """Gumbel-softmax: shares of which the largest is distributed as a Categorical."""

    arg_constraints = PerClass.arg_constraints
    support = constraints.simplex

    def __init__(
        self,
        temperature: Parameter,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        base = ExpRelaxedCategorical(temperature, probs, logits, validate_args)
        super().__init__(base, ExpTransform(), validate_args)

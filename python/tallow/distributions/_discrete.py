"""Distributions of single outcomes and of counts."""

import math

import tallow
from tallow import Size, Tensor
from tallow.distributions import constraints
from tallow.distributions.distribution import Distribution, ExponentialFamily, Parameter, Shape
from tallow.distributions.utils import (
    _exactly_one,
    _open_uniform,
    broadcast_all,
    lazy_property,
    logits_to_probs,
    probs_to_logits,
)
from tallow.nn import functional as F


class Binary(Distribution):
    """Has the chance of one trial, given as `probs` or as `logits`. The other follows on demand."""

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    _is_logits = False

    def _set_odds(
        self,
        validate_args: bool | None,
        probs: Parameter | None,
        logits: Parameter | None,
        **others: Parameter,
    ) -> None:
        name, value = _exactly_one(probs=probs, logits=logits)
        self._is_logits = name == "logits"
        self._set_parameters(validate_args, **{name: value}, **others)
        self._param: Tensor = getattr(self, name)

    @lazy_property
    def probs(self) -> Tensor:
        return logits_to_probs(self.logits, is_binary=True)

    @lazy_property
    def logits(self) -> Tensor:
        return probs_to_logits(self.probs, is_binary=True)

    @property
    def param_shape(self) -> Size:
        return self._param.shape

    def _log_chance(self, successes: Tensor | float, failures: Tensor | float) -> Tensor:
        """Of one sequence of trials. An outcome that does not occur may be impossible."""
        lowest = tallow.finfo(self.logits.dtype).min
        wins, losses = (F.logsigmoid(t).clamp(min=lowest) for t in (self.logits, -self.logits))
        return successes * wins + failures * losses

    def _trial_entropy(self) -> Tensor:
        return F.binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none")


class Bernoulli(Binary, ExponentialFamily):
    """1 with the probability `probs`, and else 0."""

    support = constraints.boolean
    has_enumerate_support = True

    def __init__(
        self,
        probs: Parameter | None = None,
        logits: Parameter | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._set_odds(validate_args, probs, logits)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return (self.probs > 0.5).to(self.probs.dtype).masked_fill(self.probs == 0.5, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self.probs.detach().expand(self._extended_shape(sample_shape)).bernoulli()

    def log_prob(self, value: Tensor) -> Tensor:
        logits, value = broadcast_all(self.logits, self._checked(value).to(self.logits.dtype))
        return -F.binary_cross_entropy_with_logits(logits, value, reduction="none")

    def entropy(self) -> Tensor:
        return self._trial_entropy()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(self._param.new_tensor([0, 1]), expand)


class Geometric(Binary):
    """The failures before the first success."""

    support = constraints.nonnegative_integer

    def __init__(
        self,
        probs: Parameter | None = None,
        logits: Parameter | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._set_odds(validate_args, probs, logits)
        if self._validate_args and probs is not None:
            self._require("the parameter probs", self.probs, constraints.positive)

    @property
    def mean(self) -> Tensor:
        return 1 / self.probs - 1

    @property
    def mode(self) -> Tensor:
        return tallow.zeros_like(self._param)

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        probs = self.probs.detach()
        noise = _open_uniform(self._extended_shape(sample_shape), probs)
        return (noise.log() / (-probs).log1p()).floor()

    def log_prob(self, value: Tensor) -> Tensor:
        failures = self._checked(value)
        if self._is_logits:
            return self._log_chance(1, failures)
        return self.probs.log() + tallow.special.xlog1py(failures, -self.probs)

    def entropy(self) -> Tensor:
        return self._trial_entropy() / self.probs


class Binomial(Binary):
    """The successes in `total_count` trials."""

    arg_constraints = {"total_count": constraints.nonnegative_integer, **Binary.arg_constraints}
    has_enumerate_support = True
    total_count: Tensor

    def __init__(
        self,
        total_count: Parameter = 1,
        probs: Parameter | None = None,
        logits: Parameter | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._set_odds(validate_args, probs, logits, total_count=total_count)
        self.total_count = self.total_count.to(self._param.dtype)

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def mode(self) -> Tensor:
        return (self.mean + self.probs).floor().minimum(self.total_count)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        return tallow.binomial(self.total_count.expand(shape), self.probs.expand(shape))

    def log_prob(self, value: Tensor) -> Tensor:
        n = self.total_count
        k = self._checked(value).to(tallow.result_type(n, value))
        orders = (n + 1).lgamma() - (k + 1).lgamma() - (n - k + 1).lgamma()
        return orders + self._log_chance(k, n - k)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        count = int(self.total_count.max())
        if count != self.total_count.min():
            self._lacks("enumerate_support or entropy where total_count varies")
        return self._enumerated(
            tallow.arange(count + 1, device=self._param.device).to(self._param), expand
        )

    def entropy(self) -> Tensor:
        logs = self.log_prob(self.enumerate_support(expand=False))
        return -(logs.exp() * logs.clamp(min=tallow.finfo(logs.dtype).min)).sum(0)


class NegativeBinomial(Binary):
    """The successes before failure number `total_count`, which need not be whole."""

    arg_constraints = {
        "total_count": constraints.greater_than_eq(0),
        "probs": constraints.half_open_interval(0.0, 1.0),
        "logits": constraints.real,
    }
    support = constraints.nonnegative_integer
    total_count: Tensor

    def __init__(
        self,
        total_count: Parameter,
        probs: Parameter | None = None,
        logits: Parameter | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._set_odds(validate_args, probs, logits, total_count=total_count)
        self.total_count = self.total_count.to(self._param.dtype)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.logits.exp()

    @property
    def mode(self) -> Tensor:
        return ((self.total_count - 1).clamp(min=0) * self.logits.exp()).floor()

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 + self.logits.exp())

    @tallow.no_grad()
    def sample(self, sample_shape: Shape = ()) -> Tensor:
        waits = tallow._standard_gamma(self.total_count.expand(self._extended_shape(sample_shape)))
        return tallow.poisson(waits * self.logits.exp())

    def log_prob(self, value: Tensor) -> Tensor:
        k = self._checked(value).to(tallow.result_type(self.total_count, value))
        r = self.total_count.where(self.total_count + k != 0, 1)
        orders = (r + k).lgamma() - r.lgamma() - (k + 1).lgamma()
        return orders + self._log_chance(k, self.total_count)


class Poisson(ExponentialFamily):
    """The number of independent events, of which `rate` are expected."""

    arg_constraints = {"rate": constraints.nonnegative}
    support = constraints.nonnegative_integer
    rate: Tensor

    def __init__(self, rate: Parameter, validate_args: bool | None = None) -> None:
        self._set_parameters(validate_args, rate=rate)

    @property
    def mean(self) -> Tensor:
        return self.rate

    @property
    def mode(self) -> Tensor:
        return self.rate.floor()

    @property
    def variance(self) -> Tensor:
        return self.rate

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return tallow.poisson(self.rate.detach().expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        k = self._checked(value).to(tallow.result_type(self.rate, value))
        return k.xlogy(self.rate) - self.rate - (k + 1).lgamma()

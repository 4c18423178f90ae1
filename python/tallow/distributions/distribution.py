"""The base classes: shapes, validation and expansion."""

import warnings
from collections.abc import Sequence
from typing import Any, NoReturn, Self

import tallow
from tallow import Size, Tensor
from tallow.distributions import constraints
from tallow.distributions.utils import _size, _sum_rightmost, broadcast_all, lazy_property

__all__ = ["Distribution", "ExponentialFamily"]

Shape = Sequence[int]
Parameter = Tensor | float

_PACKAGE = "tallow.distributions."


class Distribution:
    """A batch of distributions of one family.

    A sample's shape is `sample_shape + batch_shape + event_shape`. A subclass sets its parameters,
    names them in `arg_constraints`, gives its `support`, and then calls this constructor.
    """

    has_rsample = False
    has_enumerate_support = False
    _validate_args = __debug__

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Whether parameters and samples are checked, unless `validate_args` says otherwise."""
        if value not in (True, False):
            raise ValueError(f"set_default_validate_args: needs True or False, but got {value!r}")
        Distribution._validate_args = value

    def __init__(
        self, batch_shape: Shape = (), event_shape: Shape = (), validate_args: bool | None = None
    ) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            self._validate_parameters()
        super().__init__()

    def _set_parameters(self, validate_args: bool | None, **parameters: Parameter) -> None:
        """The constructor of a distribution of single numbers."""
        values = broadcast_all(*parameters.values())
        for name, value in zip(parameters, values, strict=True):
            setattr(self, name, value)
        Distribution.__init__(self, values[0].shape, (), validate_args)

    def _lacks(self, what: str) -> NoReturn:
        raise NotImplementedError(f"{type(self).__name__} does not define {what}")

    def _declared(self, name: str) -> Any:
        """The constraints that validation needs, or None with a warning."""
        try:
            return getattr(self, name)
        except NotImplementedError as error:
            advice = "so that is not validated; define it, or pass validate_args=False"
            warnings.warn(f"{error}, {advice}", stacklevel=4)
            return None

    def _require(self, role: str, value: Tensor, constraint: constraints.Constraint) -> None:
        if not value.is_meta and not constraint.check(value).all():
            raise ValueError(
                f"{type(self).__name__}: {role} {list(value.shape)} must satisfy {constraint}, "
                f"but has invalid values:\n{value}"
            )

    def _is_unused(self, name: str) -> bool:
        """Whether it is another form of a parameter, which nothing has asked for."""
        return name not in vars(self) and isinstance(getattr(type(self), name, 0), lazy_property)

    def _validate_parameters(self) -> None:
        for name, constraint in (self._declared("arg_constraints") or {}).items():
            if not constraints.is_dependent(constraint) and not self._is_unused(name):
                self._require(f"the parameter {name}", getattr(self, name), constraint)

    def _validate_sample(self, value: Tensor) -> None:
        name = type(self).__name__
        if not isinstance(value, Tensor):
            raise ValueError(f"{name}: a value must be a tensor, but got {type(value).__name__}")
        given, batch, event = list(value.shape), list(self._batch_shape), list(self._event_shape)
        pairs = zip(reversed(given), reversed(batch + event), strict=False)
        if given[len(given) - len(event) :] != event or any(
            ours != theirs and 1 not in (ours, theirs) for ours, theirs in pairs
        ):
            raise ValueError(
                f"{name}: the value {given} must end in the event_shape {event}, and before that "
                f"broadcast with the batch_shape {batch}"
            )
        if (support := self._declared("support")) is not None:
            self._require("the value", value, support)

    def _checked(self, value: Any) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return value if isinstance(value, Tensor) else tallow.as_tensor(value)

    def _extended_shape(self, sample_shape: Shape = ()) -> Size:
        return _size(sample_shape, self._batch_shape, self._event_shape)

    def _get_checked_instance(self, cls: type, _instance: Any = None) -> Any:
        """A blank object for expand() to fill, which `cls` can do only for its own parameters."""
        if _instance is not None:
            return _instance
        if type(self).__init__ != cls.__init__:  # type: ignore[misc]
            self._lacks("expand, which a subclass with its own __init__ needs")
        return object.__new__(type(self))

    def expand(self, batch_shape: Shape, _instance: Any = None) -> Self:
        """The same distributions, broadcast to a larger batch without copying the parameters."""
        built_in = next(c for c in type(self).__mro__ if c.__module__.startswith(_PACKAGE))
        new: Self = self._get_checked_instance(built_in, _instance)
        batch_shape = Size(batch_shape)
        if tallow.broadcast_shapes(self._batch_shape, batch_shape) != batch_shape:
            raise RuntimeError(
                f"expand: cannot take the batch {list(self._batch_shape)} to {list(batch_shape)}"
            )
        for name, value in list(vars(self).items()):
            is_derived = isinstance(getattr(type(self), name, None), lazy_property)
            if name not in vars(new) and (not is_derived or self._is_parameter(name)):
                vars(new)[name] = self._expanded_attribute(name, value, batch_shape)
        new._batch_shape = batch_shape
        return new

    def _is_parameter(self, name: str) -> bool:
        """Of this class or a base. `_param` is whichever of `probs` and `logits` was given."""
        tables = [
            self.arg_constraints,
            *(vars(c).get("arg_constraints") for c in type(self).__mro__),
        ]
        return name == "_param" or any(isinstance(each, dict) and name in each for each in tables)

    def _expanded_attribute(self, name: str, value: Any, batch_shape: Size) -> Any:
        """Parameters and inner distributions begin with the batch's dimensions."""
        count = len(self._batch_shape)
        if isinstance(value, Distribution):
            return value.expand(_size(batch_shape, value.batch_shape[count:]))
        if isinstance(value, Tensor) and self._is_parameter(name):
            return value.expand(_size(batch_shape, value.shape[count:]))
        return value

    @property
    def batch_shape(self) -> Size:
        """The shape over which the parameters vary."""
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        """The shape of one outcome of one distribution."""
        return self._event_shape

    arg_constraints: Any = property(lambda self: self._lacks("arg_constraints"))
    support: Any = property(lambda self: self._lacks("support"))

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        self._lacks("mean")

    @property
    def mode(self) -> Tensor:
        """The likeliest value."""
        self._lacks("mode")

    @property
    def variance(self) -> Tensor:
        """The variance of each element of an event."""
        self._lacks("variance")

    @property
    def stddev(self) -> Tensor:
        """The square root of the variance."""
        return self.variance.sqrt()

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        """Random values, without a gradient."""
        with tallow.no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        """Random values, as a differentiable function of the parameters."""
        self._lacks("rsample")

    def sample_n(self, n: int) -> Tensor:
        """The older spelling of sample((n,))."""
        return self.sample((n,))

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability, of each event."""
        self._lacks("log_prob")

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of at most `value`."""
        self._lacks("cdf")

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of cdf()."""
        self._lacks("icdf")

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Every outcome, along a new first dimension. The batch's have size 1 unless `expand`."""
        self._lacks("enumerate_support")

    def _enumerated(self, outcomes: Tensor, expand: bool) -> Tensor:
        ones = [1] * len(self._batch_shape)
        outcomes = outcomes.view(_size([len(outcomes)], ones, self._event_shape))
        return outcomes.expand(self._extended_shape([len(outcomes)])) if expand else outcomes

    def entropy(self) -> Tensor:
        """The expected value of -log_prob()."""
        self._lacks("entropy")

    def perplexity(self) -> Tensor:
        """exp(entropy())."""
        return self.entropy().exp()

    def __repr__(self) -> str:
        held = {name: vars(self)[name] for name in self.arg_constraints if name in vars(self)}
        shown = (f"{name}: {x if x.numel() == 1 else x.shape}" for name, x in held.items())
        return f"{type(self).__name__}({', '.join(shown)})"


class ExponentialFamily(Distribution):
    """A density exp(<t(x), theta> - F(theta) + k(x)).

    A subclass that gives theta as `_natural_params`, F as `_log_normalizer` and the mean of k as
    `_mean_carrier_measure` gets its entropy and its divergence from F's gradient, the mean of t.
    """

    _natural_params: Any = property(lambda self: self._lacks("_natural_params"))
    _mean_carrier_measure: Any = property(lambda self: self._lacks("entropy"))

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        self._lacks("_log_normalizer")

    def _tangent_at(self, point: Sequence[Tensor]) -> Tensor:
        """F's tangent plane at this distribution's parameters, evaluated at others."""
        own = self._natural_params
        value, pull_back = tallow.func.vjp(self._log_normalizer, *own)
        for mean, start, end in zip(pull_back(tallow.ones_like(value)), own, point, strict=True):
            value = value + _sum_rightmost(
                mean * (end - start), start.dim() - len(self.batch_shape)
            )
        return value  # type: ignore[no-any-return]

    def entropy(self) -> Tensor:
        carrier: Tensor = self._mean_carrier_measure
        return self._tangent_at([tallow.zeros_like(x) for x in self._natural_params]) - carrier

"""The sets in which parameters and samples lie."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tallow
from tallow import Tensor
from tallow.distributions.utils import _flatten_rightmost

__all__ = [
    "Constraint",
    "MixtureSameFamilyConstraint",
    "boolean",
    "cat",
    "corr_cholesky",
    "dependent",
    "dependent_property",
    "greater_than",
    "greater_than_eq",
    "half_open_interval",
    "independent",
    "integer_interval",
    "interval",
    "is_dependent",
    "less_than",
    "lower_cholesky",
    "lower_triangular",
    "multinomial",
    "nonnegative",
    "nonnegative_integer",
    "one_hot",
    "positive",
    "positive_definite",
    "positive_integer",
    "positive_semidefinite",
    "real",
    "real_vector",
    "simplex",
    "square",
    "stack",
    "symmetric",
    "unit_interval",
]

_Bound = Tensor | float
_TOLERANCE = 1e-6


def _all_rightmost(truths: Tensor, dim: int) -> Tensor:
    return _flatten_rightmost(truths, dim).all(-1) if dim else truths


class Constraint:
    """A set of events, each of which spans the last `event_dim` dimensions of a tensor."""

    is_discrete = False
    event_dim = 0

    def check(self, value: Tensor) -> Tensor:
        """For each event, whether it is in the set."""
        raise NotImplementedError(f"{type(self).__name__} has no method check")

    def __repr__(self) -> str:
        bounds = (f"{name}={value}" for name, value in vars(self).items() if "_bound" in name)
        return f"{type(self).__name__.removeprefix('_')}({', '.join(bounds)})"


class _Dependent(Constraint):
    """Stands for a set that only an instance of the distribution knows."""

    def __init__(self, *, is_discrete: Any = NotImplemented, event_dim: Any = NotImplemented):
        self._is_discrete, self._event_dim = is_discrete, event_dim

    def _known(self, name: str) -> Any:
        value = getattr(self, f"_{name}")
        if value is NotImplemented:
            raise NotImplementedError(f"{name} of this constraint depends on the parameters")
        return value

    is_discrete: Any = property(lambda self: self._known("is_discrete"))
    event_dim: Any = property(lambda self: self._known("event_dim"))

    def __call__(self, **known: Any) -> Any:
        inherited = {"is_discrete": self._is_discrete, "event_dim": self._event_dim}
        return _Dependent(**(inherited | known))

    def check(self, value: Tensor) -> Tensor:
        raise ValueError("a dependent constraint cannot check a value")


class _DependentProperty(property, _Dependent):
    """A property that, read from the class, is a dependent constraint."""

    def __init__(self, fn: Callable[[Any], Any] | None = None, **known: Any) -> None:
        property.__init__(self, fn)
        _Dependent.__init__(self, **known)

    def __call__(self, fn: Callable[[Any], Any]) -> Any:  # type: ignore[override]
        return _DependentProperty(fn, is_discrete=self._is_discrete, event_dim=self._event_dim)


def is_dependent(constraint: object) -> bool:
    """Whether it stands for a set that depends on other parameters."""
    return isinstance(constraint, _Dependent)


class _IndependentConstraint(Constraint):
    """Joins the last batch dimensions into one event, all of whose parts must be in the set."""

    def __init__(self, base_constraint: Constraint, reinterpreted_batch_ndims: int) -> None:
        if not isinstance(base_constraint, Constraint) or reinterpreted_batch_ndims < 0:
            raise AssertionError("needs a Constraint, and a number of dimensions from 0")
        self.base_constraint = base_constraint
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims

    is_discrete: Any = property(lambda self: self.base_constraint.is_discrete)
    event_dim: Any = property(
        lambda self: self.base_constraint.event_dim + self.reinterpreted_batch_ndims
    )

    def check(self, value: Tensor) -> Tensor:
        parts = self.base_constraint.check(value)
        if parts.dim() < self.reinterpreted_batch_ndims:
            raise ValueError(f"an event has {self.event_dim} dimensions, but got {value.dim()}")
        return _all_rightmost(parts, self.reinterpreted_batch_ndims)

    def __repr__(self) -> str:
        return f"IndependentConstraint({self.base_constraint}, {self.reinterpreted_batch_ndims})"


class MixtureSameFamilyConstraint(Constraint):
    """Where all the components of a mixture can be evaluated."""

    def __init__(self, base_constraint: Constraint) -> None:
        self.base_constraint = base_constraint

    is_discrete: Any = property(lambda self: self.base_constraint.is_discrete)
    event_dim: Any = property(lambda self: self.base_constraint.event_dim)

    def check(self, value: Tensor) -> Tensor:
        if value.dim() < self.event_dim:
            raise ValueError(f"an event has {self.event_dim} dimensions, but got {value.dim()}")
        return self.base_constraint.check(value.unsqueeze(-1 - self.event_dim)).all(-1)

    def __repr__(self) -> str:
        return f"MixtureSameFamilyConstraint({self.base_constraint})"


class _Real(Constraint):
    def check(self, value: Tensor) -> Tensor:
        return ~value.isnan()


class _Boolean(Constraint):
    is_discrete = True

    def check(self, value: Tensor) -> Tensor:
        return (value == 0) | (value == 1)


class _GreaterThan(Constraint):
    """Above a bound."""

    def __init__(self, lower_bound: _Bound) -> None:
        self.lower_bound = lower_bound

    def check(self, value: Tensor) -> Tensor:
        return value > self.lower_bound


class _GreaterThanEq(Constraint):
    """At or above a bound."""

    def __init__(self, lower_bound: _Bound) -> None:
        self.lower_bound = lower_bound

    def check(self, value: Tensor) -> Tensor:
        return value >= self.lower_bound


class _LessThan(Constraint):
    """Below a bound."""

    def __init__(self, upper_bound: _Bound) -> None:
        self.upper_bound = upper_bound

    def check(self, value: Tensor) -> Tensor:
        return value < self.upper_bound


class _Between(Constraint):
    def __init__(self, lower_bound: _Bound, upper_bound: _Bound) -> None:
        self.lower_bound, self.upper_bound = lower_bound, upper_bound

    def check(self, value: Tensor) -> Tensor:
        return (value >= self.lower_bound) & (value <= self.upper_bound)


class _Interval(_Between):
    """Between two bounds, or at either."""


class _HalfOpenInterval(_Between):
    """Between two bounds, or at the lower."""

    def check(self, value: Tensor) -> Tensor:
        return (value >= self.lower_bound) & (value < self.upper_bound)


class _IntegerInterval(_Between):
    """The whole numbers between two bounds, and at either."""

    is_discrete = True

    def check(self, value: Tensor) -> Tensor:
        return super().check(value) & (value % 1 == 0)


class _IntegerGreaterThan(Constraint):
    is_discrete = True

    def __init__(self, lower_bound: _Bound) -> None:
        self.lower_bound = lower_bound

    def check(self, value: Tensor) -> Tensor:
        return (value >= self.lower_bound) & (value % 1 == 0)


class _Simplex(Constraint):
    event_dim = 1

    def check(self, value: Tensor) -> Tensor:
        # Shares that were normalised in half precision miss 1 by their rounding.
        rounding = tallow.finfo(value.dtype).eps if value.is_floating_point() else 0
        return (value >= 0).all(-1) & ((value.sum(-1) - 1).abs() < max(_TOLERANCE, 2 * rounding))


class _OneHot(Constraint):
    is_discrete, event_dim = True, 1

    def check(self, value: Tensor) -> Tensor:
        return boolean.check(value).all(-1) & (value.sum(-1) == 1)


class _Multinomial(Constraint):
    """Rows of counts whose sum is at most a bound."""

    is_discrete, event_dim = True, 1

    def __init__(self, upper_bound: _Bound) -> None:
        self.upper_bound = upper_bound

    def check(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & (value.sum(-1) <= self.upper_bound)


class _LowerTriangular(Constraint):
    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        return _all_rightmost(value == value.tril(), 2)


class _LowerCholesky(_LowerTriangular):
    def check(self, value: Tensor) -> Tensor:
        return super().check(value) & (value.diagonal(0, -2, -1) > 0).all(-1)


class _CorrCholesky(_LowerCholesky):
    def check(self, value: Tensor) -> Tensor:
        errors = ((value * value).sum(-1).sqrt() - 1).abs()
        allowed = 10 * value.shape[-1] * tallow.finfo(value.dtype).eps
        return super().check(value) & (errors <= allowed).all(-1)


class _Square(Constraint):
    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        is_square = value.shape[-2] == value.shape[-1]
        return value.new_full(value.shape[:-2], is_square, dtype=tallow.bool)


class _Symmetric(_Square):
    def check(self, value: Tensor) -> Tensor:
        if value.shape[-2] != value.shape[-1]:
            return super().check(value)
        return _all_rightmost(value.isclose(value.mT, atol=_TOLERANCE), 2)


class _PositiveSemidefinite(_Symmetric):
    def check(self, value: Tensor) -> Tensor:
        is_symmetric = super().check(value)
        if not is_symmetric.all():
            return is_symmetric
        return (tallow.linalg.eigvalsh(value.detach()) >= 0).all(-1)


class _PositiveDefinite(_Symmetric):
    def check(self, value: Tensor) -> Tensor:
        is_symmetric = super().check(value)
        if not is_symmetric.all():
            return is_symmetric
        failures: Tensor = tallow.linalg.cholesky_ex(value.detach())[1]
        return failures == 0


class _Joined(Constraint):
    def __init__(self, cseq: Iterable[Constraint], dim: int = 0) -> None:
        self.cseq, self.dim = list(cseq), dim
        if not all(isinstance(each, Constraint) for each in self.cseq):
            raise AssertionError(f"needs a sequence of constraints, but got {self.cseq}")

    is_discrete: Any = property(lambda self: any(each.is_discrete for each in self.cseq))
    event_dim: Any = property(lambda self: max(each.event_dim for each in self.cseq))

    def _check_parts(self, parts: Iterable[Tensor]) -> list[Tensor]:
        return [each.check(part) for each, part in zip(self.cseq, parts, strict=True)]


class _Cat(_Joined):
    """A constraint for each run of `lengths` slices along a dimension."""

    def __init__(
        self, cseq: Iterable[Constraint], dim: int = 0, lengths: Sequence[int] | None = None
    ) -> None:
        super().__init__(cseq, dim)
        self.lengths = [1] * len(self.cseq) if lengths is None else list(lengths)

    def check(self, value: Tensor) -> Tensor:
        return tallow.cat(self._check_parts(value.split(self.lengths, self.dim)), self.dim)


class _Stack(_Joined):
    """A constraint for each slice along a dimension."""

    @property
    def event_dim(self) -> int:  # type: ignore[override]
        inner = max(each.event_dim for each in self.cseq)
        return inner + (self.dim + inner < 0)

    def check(self, value: Tensor) -> Tensor:
        return tallow.stack(self._check_parts(value.unbind(self.dim)), self.dim)


dependent, dependent_property = _Dependent(), _DependentProperty
independent, cat, stack = _IndependentConstraint, _Cat, _Stack
greater_than, greater_than_eq, less_than = _GreaterThan, _GreaterThanEq, _LessThan
interval, half_open_interval, integer_interval = _Interval, _HalfOpenInterval, _IntegerInterval
multinomial = _Multinomial

real, boolean = _Real(), _Boolean()
positive, nonnegative, unit_interval = _GreaterThan(0.0), _GreaterThanEq(0.0), _Interval(0.0, 1.0)
nonnegative_integer, positive_integer = _IntegerGreaterThan(0), _IntegerGreaterThan(1)
real_vector, simplex, one_hot = independent(real, 1), _Simplex(), _OneHot()
lower_triangular, lower_cholesky = _LowerTriangular(), _LowerCholesky()
corr_cholesky, square, symmetric = _CorrCholesky(), _Square(), _Symmetric()
positive_semidefinite, positive_definite = _PositiveSemidefinite(), _PositiveDefinite()

"""From a constraint to a transform onto it, for optimising a parameter without bounds."""

from collections.abc import Callable
from typing import Any

from tallow.distributions import constraints, transforms
from tallow.distributions.transforms import AffineTransform, ComposeTransform, Transform

__all__ = ["ConstraintRegistry", "biject_to", "transform_to"]

_Factory = Callable[[Any], Transform]


class ConstraintRegistry:
    """Called with a constraint, it gives a transform from the real numbers onto that set."""

    def __init__(self) -> None:
        self._registry: dict[type, _Factory] = {}

    def register(self, constraint: Any, factory: _Factory | None = None) -> Any:
        """For a class of constraints, or an instance's. Without a factory, it is a decorator."""
        if factory is None:
            return lambda factory: self.register(constraint, factory)
        cls = type(constraint) if isinstance(constraint, constraints.Constraint) else constraint
        if not isinstance(cls, type) or not issubclass(cls, constraints.Constraint):
            raise TypeError(f"register: needs a Constraint or a subclass, but got {constraint!r}")
        self._registry[cls] = factory
        return factory

    def __call__(self, constraint: constraints.Constraint) -> Transform:
        if type(constraint) not in self._registry:
            raise NotImplementedError(f"no transform is registered for {constraint}")
        return self._registry[type(constraint)](constraint)


def _beyond(bound: Any, sign: int) -> Transform:
    return ComposeTransform([transforms.ExpTransform(), AffineTransform(bound, sign)])


def _between(constraint: Any) -> Transform:
    low, high, squash = (
        constraint.lower_bound,
        constraint.upper_bound,
        transforms.SigmoidTransform(),
    )
    if isinstance(low, float | int) and isinstance(high, float | int) and (low, high) == (0, 1):
        return squash
    return ComposeTransform([squash, AffineTransform(low, high - low)])


def _common_registry() -> ConstraintRegistry:
    onto = ConstraintRegistry()
    factories: dict[Any, _Factory] = {
        constraints.real: lambda c: transforms.identity_transform,
        constraints.greater_than: lambda c: _beyond(c.lower_bound, 1),
        constraints.greater_than_eq: lambda c: _beyond(c.lower_bound, 1),
        constraints.less_than: lambda c: _beyond(c.upper_bound, -1),
        constraints.interval: _between,
        constraints.half_open_interval: _between,
        constraints.independent: lambda c: transforms.IndependentTransform(
            onto(c.base_constraint), c.reinterpreted_batch_ndims
        ),
        constraints.cat: lambda c: transforms.CatTransform(map(onto, c.cseq), c.dim, c.lengths),
        constraints.stack: lambda c: transforms.StackTransform(map(onto, c.cseq), c.dim),
    }
    for constraint, factory in factories.items():
        onto.register(constraint, factory)
    return onto


# The first gives only bijections. The second may give something cheaper that is not one.
biject_to, transform_to = _common_registry(), _common_registry()
biject_to.register(constraints.simplex, lambda c: transforms.StickBreakingTransform())
transform_to.register(constraints.simplex, lambda c: transforms.SoftmaxTransform())
transform_to.register(constraints.lower_cholesky, lambda c: transforms.LowerCholeskyTransform())
for _matrices in (constraints.positive_definite, constraints.positive_semidefinite):
    transform_to.register(_matrices, lambda c: transforms.PositiveDefiniteTransform())

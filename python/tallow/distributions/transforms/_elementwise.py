"""Transforms of each element on its own."""

import math
from typing import Any

import tallow
from tallow import Size, Tensor
from tallow.distributions import constraints
from tallow.distributions.distribution import Distribution, Parameter
from tallow.distributions.transforms._base import Shape, Transform
from tallow.distributions.utils import _sum_rightmost, broadcast_all
from tallow.nn import functional as F


def inside_unit_interval(values: Tensor) -> Tensor:
    limits = tallow.finfo(values.dtype)
    return values.clamp(limits.tiny, 1 - limits.eps)


class Rising(Transform):
    """An increasing bijection."""

    domain: Any = constraints.real
    bijective, sign = True, 1


class ExpTransform(Rising):
    """exp(x)."""

    codomain = constraints.positive
    _defined_by = ()

    def _call(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x


class SigmoidTransform(Rising):
    """1 / (1 + exp(-x)), kept off 0 and 1."""

    codomain = constraints.unit_interval
    _defined_by = ()

    def _call(self, x: Tensor) -> Tensor:
        return inside_unit_interval(x.sigmoid())

    def _inverse(self, y: Tensor) -> Tensor:
        return inside_unit_interval(y).logit()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return F.logsigmoid(x) + F.logsigmoid(-x)


class SoftplusTransform(Rising):
    """log(1 + exp(x))."""

    codomain = constraints.positive
    _defined_by = ()

    def _call(self, x: Tensor) -> Tensor:
        return F.softplus(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y + (-(-y).expm1()).log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return F.logsigmoid(x)


class TanhTransform(Rising):
    """tanh(x). It saturates early, so give it `cache_size=1`."""

    codomain = constraints.interval(-1.0, 1.0)
    _defined_by = ()

    def _call(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return math.log(4) + F.logsigmoid(2 * x) + F.logsigmoid(-2 * x)


class CumulativeDistributionTransform(Rising):
    """distribution.cdf(x), as for a copula."""

    codomain = constraints.unit_interval
    domain = property(lambda self: self.distribution.support)

    def __init__(self, distribution: Distribution, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.distribution = distribution

    def _call(self, x: Tensor) -> Tensor:
        return self.distribution.cdf(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self.distribution.icdf(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self.distribution.log_prob(x)


class AbsTransform(Transform):
    """|x|."""

    domain, codomain = constraints.real, constraints.positive
    _defined_by = ()

    def _call(self, x: Tensor) -> Tensor:
        return x.abs()

    def _inverse(self, y: Tensor) -> Tensor:
        return y


class Broadcasting(Transform):
    """A bijection whose parameters broadcast with its argument."""

    bijective = True
    _defined_by: tuple[str, ...]

    def forward_shape(self, shape: Shape) -> Size:
        shapes = (getattr(getattr(self, name), "shape", ()) for name in self._defined_by)
        return tallow.broadcast_shapes(shape, *shapes)

    inverse_shape = forward_shape


class PowerTransform(Broadcasting):
    """x^exponent, for a positive x."""

    domain = codomain = constraints.positive
    sign = property(lambda self: self.exponent.sign())
    _defined_by = ("exponent",)

    def __init__(self, exponent: Parameter, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        (self.exponent,) = broadcast_all(exponent)

    def _call(self, x: Tensor) -> Tensor:
        return x**self.exponent

    def _inverse(self, y: Tensor) -> Tensor:
        return y ** (1 / self.exponent)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (y / x * self.exponent).abs().log()


class AffineTransform(Broadcasting):
    """loc + scale x, on events of `event_dim` dimensions."""

    _defined_by = ("loc", "scale")

    def __init__(
        self, loc: Parameter, scale: Parameter, event_dim: int = 0, cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.loc, self.scale, self._event_dim = loc, scale, event_dim

    @property
    def domain(self) -> constraints.Constraint:
        real = constraints.real
        return constraints.independent(real, self._event_dim) if self._event_dim else real

    codomain = domain

    @property
    def sign(self) -> Parameter:
        scale = self.scale
        return scale.sign() if isinstance(scale, Tensor) else int(scale > 0) - int(scale < 0)

    def _call(self, x: Tensor) -> Tensor:
        return x * self.scale + self.loc

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        scale = self.scale if isinstance(self.scale, Tensor) else x.new_tensor(self.scale)
        logs = scale.abs().log().expand(self.forward_shape(x.shape))
        return _sum_rightmost(logs, self._event_dim)

"""Transforms of whole vectors and matrices."""

import math

import tallow
from tallow import Size, Tensor
from tallow.distributions import constraints
from tallow.distributions.transforms._base import Shape, Transform
from tallow.distributions.transforms._elementwise import inside_unit_interval
from tallow.distributions.utils import _size
from tallow.nn import functional as F


def _resized(shape: Shape, change: int) -> Size:
    if not shape:
        raise ValueError("a transform of vectors needs at least one dimension")
    return _size(shape[:-1], [shape[-1] + change])


class SoftmaxTransform(Transform):
    """From logits to shares. Logits that differ by a constant give the same."""

    domain, codomain = constraints.real_vector, constraints.simplex
    _defined_by = ()

    def _call(self, x: Tensor) -> Tensor:
        return x.softmax(-1)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def forward_shape(self, shape: Shape) -> Size:
        return _resized(shape, 0)

    inverse_shape = forward_shape


class StickBreakingTransform(Transform):
    """From n logits to n + 1 shares: each takes its part of what is left. Zeros give equal ones."""

    domain, codomain = constraints.real_vector, constraints.simplex
    bijective = True
    _defined_by = ()

    @staticmethod
    def _log_rivals(count: int, like: Tensor) -> Tensor:
        return tallow.arange(count, 0, -1, dtype=like.dtype, device=like.device).log()

    def _call(self, x: Tensor) -> Tensor:
        parts = inside_unit_interval((x - self._log_rivals(x.shape[-1], x)).sigmoid())
        return F.pad(parts, (0, 1), value=1) * F.pad((1 - parts).cumprod(-1), (1, 0), value=1)

    def _inverse(self, y: Tensor) -> Tensor:
        taken = y[..., :-1]
        left = (1 - taken.cumsum(-1)).clamp(min=tallow.finfo(y.dtype).tiny)
        return taken.log() - left.log() + self._log_rivals(taken.shape[-1], y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (y[..., :-1].log() + F.logsigmoid(self._log_rivals(x.shape[-1], x) - x)).sum(-1)

    def forward_shape(self, shape: Shape) -> Size:
        return _resized(shape, 1)

    def inverse_shape(self, shape: Shape) -> Size:
        return _resized(shape, -1)


class LowerCholeskyTransform(Transform):
    """Keeps a matrix's lower triangle, and takes exp() of the diagonal."""

    domain = constraints.independent(constraints.real, 2)
    codomain: constraints.Constraint = constraints.lower_cholesky
    _defined_by = ()

    def _call(self, x: Tensor) -> Tensor:
        return x.tril(-1) + x.diagonal(0, -2, -1).exp().diag_embed()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.tril(-1) + y.diagonal(0, -2, -1).log().diag_embed()


class PositiveDefiniteTransform(Transform):
    """L L^T, where L comes from LowerCholeskyTransform."""

    domain, codomain = LowerCholeskyTransform.domain, constraints.positive_definite
    _defined_by = ()

    def _call(self, x: Tensor) -> Tensor:
        lower = LowerCholeskyTransform()(x)
        return lower @ lower.mT

    def _inverse(self, y: Tensor) -> Tensor:
        return LowerCholeskyTransform().inv(tallow.linalg.cholesky(y))


class ReshapeTransform(Transform):
    """Gives each event another shape."""

    bijective = True
    domain = property(lambda self: constraints.independent(constraints.real, len(self.in_shape)))
    codomain = property(lambda self: constraints.independent(constraints.real, len(self.out_shape)))

    def __init__(self, in_shape: Shape, out_shape: Shape, cache_size: int = 0) -> None:
        if math.prod(in_shape) != math.prod(out_shape):
            raise ValueError(f"cannot reshape events {list(in_shape)} to {list(out_shape)}")
        super().__init__(cache_size)
        self.in_shape, self.out_shape = Size(in_shape), Size(out_shape)

    @staticmethod
    def _batch(shape: Shape, event: Shape) -> Shape:
        kept = max(len(shape) - len(event), 0)
        if list(shape[kept:]) != list(event):
            raise ValueError(f"the shape {list(shape)} must end in {list(event)}")
        return shape[:kept]

    def _call(self, x: Tensor) -> Tensor:
        return x.reshape(self.forward_shape(x.shape))

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(self.inverse_shape(y.shape))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x.new_zeros(self._batch(x.shape, self.in_shape))

    def forward_shape(self, shape: Shape) -> Size:
        return _size(self._batch(shape, self.in_shape), self.out_shape)

    def inverse_shape(self, shape: Shape) -> Size:
        return _size(self._batch(shape, self.out_shape), self.in_shape)

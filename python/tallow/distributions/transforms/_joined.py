"""Transforms that are made of others."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import tallow
from tallow import Size, Tensor
from tallow.distributions import constraints
from tallow.distributions.transforms._base import Shape, Transform
from tallow.distributions.utils import _sum_rightmost


def _domain_of(parts: Sequence[Transform]) -> constraints.Constraint:
    """An event is as large as the part with the largest needs."""
    if not parts:
        return constraints.real
    needed = 0
    for part in reversed(parts):
        needed = max(needed - part.codomain.event_dim, 0) + part.domain.event_dim
    first: constraints.Constraint = parts[0].domain
    extra = needed - first.event_dim
    return constraints.independent(first, extra) if extra else first


class ComposeTransform(Transform):
    """Each of `parts` in turn."""

    _defined_by = ("parts",)

    def __init__(self, parts: list[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = [part.with_cache(cache_size) for part in parts] if cache_size else parts

    domain = property(lambda self: _domain_of(self.parts))
    codomain = property(lambda self: self.inv.domain)
    bijective: Any = property(lambda self: all(part.bijective for part in self.parts))
    sign = property(lambda self: math.prod(part.sign for part in self.parts))

    @property
    def inv(self) -> Transform:
        return ComposeTransform([part.inv for part in reversed(self.parts)])

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self if cache_size == self._cache_size else ComposeTransform(self.parts, cache_size)

    def __call__(self, x: Tensor) -> Tensor:
        for part in self.parts:
            x = part(x)
        return x

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        if not self.parts:
            return tallow.zeros_like(x)
        event_dim, terms = self.domain.event_dim, []
        for count, part in enumerate(self.parts, 1):
            after, spare = (
                y if count == len(self.parts) else part(x),
                event_dim - part.domain.event_dim,
            )
            terms.append(_sum_rightmost(part.log_abs_det_jacobian(x, after), spare))
            x, event_dim = after, spare + part.codomain.event_dim
        return sum(terms[1:], terms[0])

    def forward_shape(self, shape: Shape) -> Size:
        for part in self.parts:
            shape = part.forward_shape(shape)
        return Size(shape)

    def inverse_shape(self, shape: Shape) -> Size:
        return self.inv.forward_shape(shape)

    def __repr__(self) -> str:
        parts = ",\n    ".join(map(repr, self.parts))
        return f"{type(self).__name__}(\n    {parts}\n)"


identity_transform = ComposeTransform([])


class IndependentTransform(Transform):
    """Makes the last dimensions of a batch part of the event, so the Jacobian covers them."""

    def __init__(
        self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.base_transform = base_transform
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims

    def _joined(self, parts: constraints.Constraint) -> constraints.Constraint:
        return constraints.independent(parts, self.reinterpreted_batch_ndims)

    domain = property(lambda self: self._joined(self.base_transform.domain))
    codomain = property(lambda self: self._joined(self.base_transform.codomain))
    bijective: Any = property(lambda self: self.base_transform.bijective)
    sign = property(lambda self: self.base_transform.sign)

    @staticmethod
    def _whole(value: Tensor, space: constraints.Constraint) -> Tensor:
        if value.dim() < space.event_dim:
            raise ValueError(f"an event has {space.event_dim} dimensions, but got {value.dim()}")
        return value

    def _call(self, x: Tensor) -> Tensor:
        return self.base_transform(self._whole(x, self.domain))

    def _inverse(self, y: Tensor) -> Tensor:
        return self.base_transform.inv(self._whole(y, self.codomain))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        logs = self.base_transform.log_abs_det_jacobian(x, y)
        return _sum_rightmost(logs, self.reinterpreted_batch_ndims)

    def forward_shape(self, shape: Shape) -> Size:
        return self.base_transform.forward_shape(shape)

    def inverse_shape(self, shape: Shape) -> Size:
        return self.base_transform.inverse_shape(shape)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_transform}, {self.reinterpreted_batch_ndims})"


class SideBySide(Transform):
    """A transform for each piece of a tensor along `dim`."""

    def __init__(self, tseq: Iterable[Transform], dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.transforms, self.dim = list(tseq), dim
        if not all(isinstance(each, Transform) for each in self.transforms):
            raise AssertionError(f"needs a sequence of transforms, but got {self.transforms}")

    bijective: Any = property(lambda self: all(each.bijective for each in self.transforms))

    def _split(self, whole: Tensor) -> Sequence[Tensor]:
        raise NotImplementedError

    def _join(self, pieces: list[Tensor]) -> Tensor:
        raise NotImplementedError

    def _rows(self, *wholes: Tensor) -> Iterable[Any]:
        return zip(self.transforms, *map(self._split, wholes), strict=True)

    def _call(self, x: Tensor) -> Tensor:
        return self._join([each(piece) for each, piece in self._rows(x)])

    def _inverse(self, y: Tensor) -> Tensor:
        return self._join([each.inv(piece) for each, piece in self._rows(y)])


class CatTransform(SideBySide):
    """A transform for each run of `lengths` slices along a dimension."""

    def __init__(
        self,
        tseq: Iterable[Transform],
        dim: int = 0,
        lengths: Sequence[int] | None = None,
        cache_size: int = 0,
    ) -> None:
        super().__init__(tseq, dim, cache_size)
        self.lengths = [1] * len(self.transforms) if lengths is None else list(lengths)
        self.length = sum(self.lengths)

    @property
    def domain(self) -> constraints.Constraint:
        return constraints.cat([each.domain for each in self.transforms], self.dim, self.lengths)

    @property
    def codomain(self) -> constraints.Constraint:
        return constraints.cat([each.codomain for each in self.transforms], self.dim, self.lengths)

    def _split(self, whole: Tensor) -> Sequence[Tensor]:
        return whole.split(self.lengths, self.dim)

    def _join(self, pieces: list[Tensor]) -> Tensor:
        return tallow.cat(pieces, self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        pieces = [
            _sum_rightmost(each.log_abs_det_jacobian(*pair), self.event_dim - each.event_dim)
            for each, *pair in self._rows(x, y)
        ]
        dim = self.dim % x.dim()
        is_in_batch = dim < x.dim() - self.event_dim
        return tallow.cat(pieces, dim) if is_in_batch else sum(pieces[1:], pieces[0])


class StackTransform(SideBySide):
    """A transform for each slice along a dimension."""

    @property
    def domain(self) -> constraints.Constraint:
        return constraints.stack([each.domain for each in self.transforms], self.dim)

    @property
    def codomain(self) -> constraints.Constraint:
        return constraints.stack([each.codomain for each in self.transforms], self.dim)

    def _split(self, whole: Tensor) -> Sequence[Tensor]:
        if whole.size(self.dim) != len(self.transforms):
            raise ValueError(
                f"StackTransform: has {len(self.transforms)} transforms, but got "
                f"{whole.size(self.dim)} slices along dimension {self.dim} of {list(whole.shape)}"
            )
        return whole.unbind(self.dim)

    def _join(self, pieces: list[Tensor]) -> Tensor:
        return tallow.stack(pieces, self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self._join([each.log_abs_det_jacobian(*pair) for each, *pair in self._rows(x, y)])

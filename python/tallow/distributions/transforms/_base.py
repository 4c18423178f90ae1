"""What every transform has: an inverse, a cache and equality."""

import copy
import weakref
from collections.abc import Sequence
from typing import Any, NoReturn

from tallow import Size, Tensor

Shape = Sequence[int]


def _are_same(ours: Any, theirs: Any) -> bool:
    if not isinstance(ours, Tensor) and not isinstance(theirs, Tensor):
        return bool(ours == theirs)
    return bool((ours == theirs).all())


class Transform:
    """A subclass gives `domain` and `codomain`, and defines `_call`, `_inverse` and
    `log_abs_det_jacobian`.

    With `cache_size=1` it remembers its last argument and result. The inverse of that result is
    then exact, even where the function has saturated.
    """

    bijective = False
    domain: Any
    codomain: Any
    _cached_x_y: tuple[Any, Any] = None, None
    # The attributes that settle the function. None makes a transform equal only to itself.
    _defined_by: tuple[str, ...] | None = None

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise ValueError(f"{type(self).__name__}: cache_size is 0 or 1, not {cache_size}")
        self._cache_size = cache_size
        self._cached_x_y = None, None
        self._inv: Any = None  # weakly, since the inverse holds this
        super().__init__()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_inv": None, "_cached_x_y": (None, None)}

    def _lacks(self, what: str) -> NoReturn:
        raise NotImplementedError(f"{type(self).__name__} does not define {what}")

    @property
    def event_dim(self) -> int:
        """The dimensions of an event, if the domain and the codomain agree on that."""
        if self.domain.event_dim != self.codomain.event_dim:
            raise ValueError("event_dim differs between the domain and the codomain: ask them")
        return int(self.domain.event_dim)

    @property
    def inv(self) -> "Transform":
        """The inverse transform, which shares the cache."""
        inverse: Transform | None = self._inv and self._inv()
        if inverse is None:
            inverse = _InverseTransform(self)
            self._inv = weakref.ref(inverse)
        return inverse

    sign: Any = property(lambda self: self._lacks("sign"), doc="1 if it rises, and -1 if it falls.")

    def with_cache(self, cache_size: int = 1) -> "Transform":
        """The same function, with another `cache_size`."""
        if cache_size == self._cache_size:
            return self
        twin = copy.copy(self)
        vars(twin).update(vars(Transform(cache_size)))
        return twin

    def __eq__(self, other: object) -> bool:
        if self is other or self._defined_by is None or type(self) is not type(other):
            return self is other
        return all(_are_same(getattr(self, x), getattr(other, x)) for x in self._defined_by)

    def __hash__(self) -> int:
        return hash(type(self)) if self._defined_by is not None else id(self)

    def __call__(self, x: Tensor) -> Tensor:
        last_x, last_y = self._cached_x_y
        y: Tensor = last_y if x is last_x else self._call(x)
        if self._cache_size:
            self._cached_x_y = x, y
        return y

    def _inv_call(self, y: Tensor) -> Tensor:
        last_x, last_y = self._cached_x_y
        x: Tensor = last_x if y is last_y else self._inverse(y)
        if self._cache_size:
            self._cached_x_y = x, y
        return x

    def _call(self, x: Tensor) -> Tensor:
        self._lacks("_call")

    def _inverse(self, y: Tensor) -> Tensor:
        self._lacks("_inverse")

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """For each event, the logarithm of the factor by which volume grows from `x` to `y`."""
        self._lacks("log_abs_det_jacobian")

    def forward_shape(self, shape: Shape) -> Size:
        """The shape of the result, for that of an argument."""
        return Size(shape)

    def inverse_shape(self, shape: Shape) -> Size:
        """The shape of the argument, for that of a result."""
        return Size(shape)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class _InverseTransform(Transform):
    _defined_by = ("inv",)

    def __init__(self, transform: Transform) -> None:
        super().__init__(transform._cache_size)
        self._forward = transform

    domain = property(lambda self: self.inv.codomain)
    codomain = property(lambda self: self.inv.domain)
    bijective: Any = property(lambda self: self.inv.bijective)
    sign = property(lambda self: self.inv.sign)

    @property
    def inv(self) -> Transform:
        return self._forward

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self.inv.with_cache(cache_size).inv

    def __call__(self, x: Tensor) -> Tensor:
        return self.inv._inv_call(x)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self.inv.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Shape) -> Size:
        return self.inv.inverse_shape(shape)

    def inverse_shape(self, shape: Shape) -> Size:
        return self.inv.forward_shape(shape)

    def __repr__(self) -> str:
        return f"_InverseTransform({self.inv})"

"""Sizes that may vary, for the `dynamic_shapes` of `onnx.export`."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from tallow import _lazy

__all__ = ["Dim", "dims"]


class _DimHint(NamedTuple):
    kind: str
    min: int | None = None
    max: int | None = None

    def __call__(self, min: int | None = None, max: int | None = None) -> _DimHint:
        return _DimHint(self.kind, min, max)

    def named(self, name: str) -> Dim:
        dim = Dim(name, min=self.min, max=self.max)
        dim.is_automatic = self.kind == "AUTO"
        return dim


class Dim:
    """A size with a name, and bounds that are included. `32 * dim + 1` is a Dim too.

    In its place, DYNAMIC is a size with no name, STATIC a fixed one, and AUTO one that varies if
    the model lets it.
    """

    AUTO: ClassVar[_DimHint] = _DimHint("AUTO")
    DYNAMIC: ClassVar[_DimHint] = _DimHint("DYNAMIC")
    STATIC: ClassVar[_DimHint] = _DimHint("STATIC")

    def __init__(self, name: str, *, min: int | None = None, max: int | None = None) -> None:
        if not isinstance(name, str) or (max is not None and max < (min or 0)):
            raise ValueError(f"Dim: needs a name and min <= max, but got {name!r}, {min} and {max}")
        self.__name__, self.min, self.max = name, min or 0, max
        self.root, self.scale, self.offset = self, 1, 0
        self.is_automatic = False

    def admits(self, size: int) -> bool:
        """Whether `size` is within the bounds."""
        return self.min <= size and (self.max is None or size <= self.max)

    def _derived(self, factor: int, addend: int) -> Dim:
        if type(factor) is not int or type(addend) is not int or factor < 1:
            raise NotImplementedError(f"{self!r}: can only be scaled up, or moved, by an int")
        dim = copy.copy(self)
        dim.scale, dim.offset = self.scale * factor, self.offset * factor + addend
        dim.min, dim.max = self.min * factor + addend, self.max and self.max * factor + addend
        dim.__name__ = f"{dim.scale}*" * (dim.scale != 1) + self.root.__name__
        dim.__name__ += f" {'-' if dim.offset < 0 else '+'} {abs(dim.offset)}" * (dim.offset != 0)
        return dim

    def __mul__(self, factor: int) -> Dim:
        return self._derived(factor, 0)

    def __add__(self, addend: int) -> Dim:
        return self._derived(1, addend)

    def __sub__(self, subtrahend: int) -> Dim:
        return self._derived(1, -subtrahend)

    __rmul__, __radd__ = __mul__, __add__

    def __repr__(self) -> str:
        return f"Dim({self.__name__!r}, min={self.min}, max={self.max})"


def dims(*names: str, min: int | None = None, max: int | None = None) -> tuple[Dim, ...]:
    """A Dim for each name."""
    return tuple(Dim(name, min=min, max=max) for name in names)


if not TYPE_CHECKING:
    __getattr__, __dir__ = _lazy.loader(__name__)

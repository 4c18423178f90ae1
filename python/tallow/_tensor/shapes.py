"""Shape operators that take their tensors one by one, or arguments of several sorts."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from tallow import _C
from tallow._C import Size, Tensor
from tallow._creation import plain
from tallow._errors import refuse
from tallow._overrides import method, overridable

__all__ = [
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "block_diag",
    "broadcast_shapes",
    "broadcast_tensors",
    "dsplit",
    "hsplit",
    "is_nonzero",
    "is_same_size",
    "meshgrid",
    "sym_max",
    "sym_min",
    "tensor_split",
    "vsplit",
]


def _unpacked(tensors: tuple[Any, ...]) -> Any:
    """Tensors given one by one, or as one sequence."""
    return tensors[0] if len(tensors) == 1 and isinstance(tensors[0], list | tuple) else tensors


@overridable
def meshgrid(
    *tensors: Tensor | Sequence[Tensor], indexing: str | None = None
) -> tuple[Tensor, ...]:
    """Each vector, laid along a dimension of its own and repeated along the others.

    With `indexing="xy"` the first two exchange their dimensions, as columns and rows of an image.
    """
    return _C._meshgrid(_unpacked(tensors), indexing)


@overridable
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """The tensors, or views of them, in the shape that they broadcast to."""
    return _C._broadcast_tensors(tensors)


@overridable
def block_diag(*tensors: Tensor) -> Tensor:
    """A matrix with the tensors along its diagonal, and zeros elsewhere. A vector is a row."""
    return _C._block_diag(tensors)


def broadcast_shapes(*shapes: int | Sequence[int]) -> Size:
    """The shape that tensors of these shapes broadcast to."""
    sizes = [
        Size(shape if isinstance(shape, Sequence) else (shape,)) for shape in map(plain, shapes)
    ]
    result = [1] * max(map(len, sizes), default=0)
    for size in sizes:
        for dim, length in enumerate(size, -len(size)):
            if length < 0 or (length != 1 and result[dim] not in (1, length)):
                raise RuntimeError(
                    f"broadcast_shapes: {[list(each) for each in sizes]} do not broadcast: "
                    f"size {length} is negative, or clashes with another at dimension {dim}"
                )
            result[dim] = result[dim] if length == 1 else length
    return Size(result)


def sym_max(a: float, b: float) -> Any:
    """The larger of two sizes. It is a float if either is."""
    return float(max(a, b)) if isinstance(a + b, float) else max(a, b)


def sym_min(a: float, b: float) -> Any:
    """The smaller of two sizes. It is a float if either is."""
    return float(min(a, b)) if isinstance(a + b, float) else min(a, b)


def _raised(raise_one: Callable[[Tensor], Tensor], tensors: tuple[Any, ...]) -> Any:
    if len(tensors) == 1 and isinstance(tensors[0], Tensor):
        return raise_one(tensors[0])
    return tuple(map(raise_one, _unpacked(tensors)))


@overridable
def atleast_1d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """The tensor, or a tuple for several, with shape [] turned into [1]."""
    return _raised(_C._atleast_1d, tensors)


@overridable
def atleast_2d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Like atleast_1d(), and turns [n] into [1, n]."""
    return _raised(_C._atleast_2d, tensors)


@overridable
def atleast_3d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Like atleast_2d(), and turns [m, n] into [m, n, 1]."""
    return _raised(_C._atleast_3d, tensors)


def _given_cuts(name: str, positional: Any, named: dict[str, Any]) -> Any:
    given = [cuts for cuts in (positional, *named.values()) if cuts is not None]
    if len(given) != 1 or named.keys() - {"sections", "indices", "tensor_indices_or_sections"}:
        raise TypeError(
            f"{name}: takes one count or list, by position or as `sections` or `indices`, but got "
            f"{len(given)}, and the keywords {list(named)}"
        )
    return given[0]


@method
def tensor_split(
    input: Tensor,
    indices_or_sections: int | Sequence[int] | Tensor | None = None,
    dim: int = 0,
    **named: Any,
) -> tuple[Tensor, ...]:
    """Views: `sections` of nearly equal size, or those before, between and after `indices`."""
    cuts = _given_cuts("tensor_split", indices_or_sections, named)
    if isinstance(cuts, Tensor) and (cuts.ndim > 1 or cuts.is_floating_point()):
        raise RuntimeError(
            f"tensor_split: got a {cuts.dtype} tensor {list(cuts.shape)}, "
            "but needs one integer or a vector of them"
        )
    cuts = plain(cuts)
    if isinstance(cuts, list | tuple):
        return _C._split_at(input, cuts, dim)
    return _C._split_evenly(input, cuts, dim)


def _split_along(
    name: str, input: Tensor, cuts: Any, named: dict[str, Any], dim: int, ndim: int
) -> tuple[Tensor, ...]:
    cuts = plain(_given_cuts(name, cuts, named))
    if not isinstance(input, Tensor):
        refuse(f"{name}: `input`", "a Tensor", input)
    if input.ndim < ndim:
        raise RuntimeError(f"{name}: input {list(input.shape)} needs {ndim} or more dimensions")
    dim = min(dim, input.ndim - 1)
    if not isinstance(cuts, list | tuple) and (operator.index(cuts) < 1 or input.size(dim) % cuts):
        raise RuntimeError(
            f"{name}: dimension {dim} of {list(input.shape)} does not divide into {cuts} sections"
        )
    return tensor_split(input, cuts, dim)


@method
def vsplit(
    input: Tensor, indices_or_sections: int | Sequence[int] | None = None, **named: Any
) -> tuple[Tensor, ...]:
    """tensor_split() along the first dimension, into sections that must be equal."""
    return _split_along("vsplit", input, indices_or_sections, named, dim=0, ndim=2)


@method
def hsplit(
    input: Tensor, indices_or_sections: int | Sequence[int] | None = None, **named: Any
) -> tuple[Tensor, ...]:
    """vsplit() for the second dimension, or the only one of a vector."""
    return _split_along("hsplit", input, indices_or_sections, named, dim=1, ndim=1)


@method
def dsplit(
    input: Tensor, indices_or_sections: int | Sequence[int] | None = None, **named: Any
) -> tuple[Tensor, ...]:
    """vsplit() for the third dimension."""
    return _split_along("dsplit", input, indices_or_sections, named, dim=2, ndim=3)


@method
def is_same_size(input: Tensor, other: Tensor) -> bool:
    """Whether the two have one shape."""
    return input.shape == other.shape


@method
def is_nonzero(input: Tensor) -> bool:
    """Whether the only element is other than zero."""
    return bool(input)


@method
def resize(self: Tensor, *sizes: Any) -> Tensor:
    """The older name of reshape()."""
    return self.reshape(*sizes)


@method
def resize_as(self: Tensor, tensor: Tensor) -> Tensor:
    """The older name of reshape_as()."""
    return self.reshape_as(tensor)

"""Tuples of elements, and of coordinates."""

import math
from collections.abc import Sequence

import tallow
from tallow import Tensor
from tallow._overrides import overridable, takes_complex


def _check_vectors(name: str, tensors: Sequence[Tensor]) -> None:
    if not tensors or any(each.ndim != 1 for each in tensors):
        raise RuntimeError(f"{name}: needs vectors, but got {[list(x.shape) for x in tensors]}")


@overridable
@takes_complex
def cartesian_prod(*tensors: Tensor) -> Tensor:
    """A row for each way to take one element from each vector. A single vector gives itself."""
    _check_vectors("cartesian_prod", tensors)
    if len(tensors) == 1:
        return tensors[0]
    return tallow.stack(tallow.meshgrid(tensors, indexing="ij"), -1).flatten(0, -2)


@overridable
@takes_complex
def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    """A row for each choice of `r` elements of a vector, in the order of itertools."""
    _check_vectors("combinations", [input])
    if r < 0:
        raise RuntimeError(f"combinations: r is {r}, but must not be negative")
    if r == 0:
        return input.new_empty(0)
    places = tallow.arange(len(input), device=input.device)
    chosen = places[:, None]
    for _ in range(r - 1):
        rows, later = (places >= chosen[:, -1:] + (not with_replacement)).nonzero().unbind(1)
        chosen = tallow.cat([chosen[rows], later[:, None]], 1)
    return input[chosen]


@overridable
def unravel_index(indices: Tensor, shape: int | Sequence[int]) -> tuple[Tensor, ...]:
    """The coordinates, in a row-major tensor of that shape, of its elements with these numbers."""
    sizes = tallow.Size([shape] if isinstance(shape, int) else shape)
    if indices.is_floating_point() or indices.dtype is tallow.bool:
        raise TypeError(f"unravel_index: the indices are {indices.dtype._name}, not integers")
    if min(sizes, default=0) < 0:
        raise ValueError(f"unravel_index: the shape {list(sizes)} has a negative size")
    flat = indices.long()
    coordinates = [flat // math.prod(sizes[dim + 1 :]) % size for dim, size in enumerate(sizes)]
    return tallow.stack(coordinates, -1).unbind(-1) if sizes else ()

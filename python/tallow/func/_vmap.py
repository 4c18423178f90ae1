"""Mapping a function over a batch, by a loop."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tallow
from tallow import _C, Tensor
from tallow.utils._pytree import _broadcast_to_and_flatten, tree_flatten, tree_unflatten


def check_chunk_size(name: str, chunk_size: int | None) -> None:
    if chunk_size is not None and chunk_size < 1:
        raise ValueError(f"{name}: chunk_size must be None or positive, but is {chunk_size}")


def check_randomness(name: str, randomness: str) -> None:
    if randomness not in ("error", "different", "same"):
        raise RuntimeError(
            f"{name}: randomness is 'error', 'different' or 'same', not {randomness!r}"
        )


def _dims_for(role: str, dims: Any, spec: Any) -> list[int | None]:
    """One for each leaf. An int or None stands for all the leaves below its place."""
    flat: list[int | None] | None = _broadcast_to_and_flatten(dims, spec)
    if flat is None or not all(dim is None or isinstance(dim, int) for dim in flat):
        raise ValueError(f"vmap: {role}={dims} must be ints or None, nested as {spec}")
    return flat


def _batch_size(leaves: Sequence[Any], dims: Sequence[int | None]) -> int:
    sizes = []
    for leaf, dim in zip(leaves, dims, strict=True):
        if dim is None:
            continue
        if not isinstance(leaf, Tensor) or not -leaf.dim() <= dim < leaf.dim():
            got = list(leaf.shape) if isinstance(leaf, Tensor) else type(leaf).__name__
            raise ValueError(f"vmap: cannot map over dimension {dim} of the argument {got}")
        sizes.append(leaf.shape[dim])
    if len(set(sizes)) != 1:
        raise ValueError(f"vmap: needs mapped dimensions of one size, but got {sizes}")
    return sizes[0]


def _slices(leaf: Any, dim: int | None, size: int) -> Sequence[Any]:
    """An empty batch gets one slice of zeros, from which the results' shapes follow."""
    if dim is None:
        return [leaf] * max(size, 1)
    return leaf.unbind(dim) if size else [leaf.sum(dim, dtype=leaf.dtype)]


def _results(calls: Iterator[Callable[[], Any]], randomness: str) -> Iterator[Any]:
    state = tallow.get_rng_state() if randomness == "same" else None
    draws = _C._generator_draws(tallow.default_generator)
    for call in calls:
        if state is not None:
            tallow.set_rng_state(state)
        result = call()
        if randomness == "error" and _C._generator_draws(tallow.default_generator) != draws:
            raise RuntimeError(
                "vmap: the function draws random numbers; say whether each entry gets its own, "
                "with randomness='different' or randomness='same'"
            )
        yield result


def _gathered(values: Sequence[Any], dim: int | None, size: int) -> Any:
    first = values[0]
    if dim is None:
        if isinstance(first, Tensor) and not all(
            x is first or (x.shape == first.shape and x.allclose(first, 0, 0, equal_nan=True))
            for x in values
        ):
            raise ValueError("vmap: out_dims is None for a result that varies over the batch")
        return first
    if not isinstance(first, Tensor):
        raise ValueError(f"vmap: the function must return tensors, not {type(first).__name__}")
    stacked = tallow.stack(values, dim)
    return stacked if size else stacked.narrow(dim, 0, 0)


def vmap(
    func: Callable[..., Any],
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """A function that calls `func` on each slice of its arguments, and stacks the results.

    It is a loop, and no faster than one. `in_dims` and `out_dims` give the batch's dimension in
    each argument and result, or None where there is none. Keyword arguments are not sliced.
    `randomness` says whether draws from the default generator are an "error", "different" in each
    call, or the "same".
    """
    check_randomness("vmap", randomness)
    check_chunk_size("vmap", chunk_size)

    @functools.wraps(func, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, spec = tree_flatten(args)
        dims = _dims_for("in_dims", tuple(in_dims) if type(in_dims) is list else in_dims, spec)
        size = _batch_size(leaves, dims)
        entries = zip(
            *(_slices(x, d, size) for x, d in zip(leaves, dims, strict=True)), strict=True
        )
        calls = (functools.partial(func, *tree_unflatten(list(x), spec), **kwargs) for x in entries)
        rows, specs = zip(*map(tree_flatten, _results(calls, randomness)), strict=True)
        if any(each != specs[0] for each in specs):
            raise ValueError("vmap: the function's results must be nested alike for every entry")
        is_wrapped = specs[0].is_leaf() and isinstance(out_dims, tuple) and len(out_dims) == 1
        dims = _dims_for("out_dims", out_dims[0] if is_wrapped else out_dims, specs[0])
        columns = zip(zip(*rows, strict=True), dims, strict=True)
        return tree_unflatten([_gathered(values, dim, size) for values, dim in columns], specs[0])

    return mapped

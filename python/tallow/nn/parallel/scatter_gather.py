"""Cutting a batch into shares for several devices, and joining their results."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tallow
from tallow import Tensor

__all__ = ["gather", "scatter", "scatter_kwargs"]

AnyDevice = int | str | tallow.device


def as_device(device: AnyDevice) -> tallow.device:
    """An integer counts the GPUs, and -1 is the CPU."""
    if isinstance(device, int):
        return tallow.device("cpu") if device < 0 else tallow.device("cuda", device)
    return tallow.device(device)


def _rebuilder(container: Any) -> Callable[[Sequence[Any]], Any]:
    """Makes a container of the same kind, and with the same keys, from its values."""
    if isinstance(container, dict):
        return lambda values: type(container)(zip(container, values, strict=True))
    rebuild: Callable[[Sequence[Any]], Any] = getattr(type(container), "_make", type(container))
    return rebuild


def _values(container: Any) -> Any:
    return container.values() if isinstance(container, dict) else container


def scatter(inputs: Any, target_gpus: Sequence[AnyDevice], dim: int = 0) -> list[Any]:
    """A share of `inputs` for each device, or for fewer if the batch is small.

    Tensors are cut along `dim`, also inside tuples, lists and dicts. Anything else goes to all.
    """
    if isinstance(inputs, Tensor):
        pieces = zip(inputs.chunk(len(target_gpus), dim), target_gpus, strict=False)
        return [piece.to(as_device(device)) for piece, device in pieces]
    if isinstance(inputs, tuple | list | dict) and inputs:
        shares = [scatter(value, target_gpus, dim) for value in _values(inputs)]
        return list(map(_rebuilder(inputs), zip(*shares, strict=False)))
    return [inputs] * len(target_gpus)


def scatter_kwargs(
    inputs: Sequence[Any],
    kwargs: Mapping[str, Any] | None,
    target_gpus: Sequence[AnyDevice],
    dim: int = 0,
) -> tuple[tuple[Any, ...], tuple[dict[str, Any], ...]]:
    """`scatter` for a call: the positional arguments of each device, and then the keywords."""
    shares = scatter((tuple(inputs), dict(kwargs or {})), target_gpus, dim)
    return tuple(share[0] for share in shares), tuple(share[1] for share in shares)


def gather(outputs: Sequence[Any], target_device: AnyDevice, dim: int = 0) -> Any:
    """Joins the devices' results along `dim`. Results without dimensions become a vector."""
    first = outputs[0]
    if isinstance(first, Tensor):
        moved = [output.to(as_device(target_device)) for output in outputs]
        return tallow.cat(moved, dim) if first.dim() else tallow.stack(moved)
    if isinstance(first, tuple | list | dict):
        columns = zip(*map(_values, outputs), strict=True)
        return _rebuilder(first)([gather(column, target_device, dim) for column in columns])
    if first is not None:
        raise TypeError(f"gather joins tensors and containers of them, not {type(first).__name__}")
    return None

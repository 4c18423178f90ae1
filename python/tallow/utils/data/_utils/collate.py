"""Turning a list of samples into a batch of the same structure."""

from __future__ import annotations

import copy
import re
import sys
from collections.abc import Callable, Mapping, MutableMapping, MutableSequence, Sequence
from typing import Any

import tallow
from tallow import Tensor
from tallow._creation import is_numpy
from tallow.utils.data._utils import worker

CollateMap = dict[Any, Callable[..., Any]]

# Programs with a collate function of their own import these two.
np_str_obj_array_pattern = re.compile("[SaUO]")
default_collate_err_msg_format = (
    "default_collate: a batch is made of tensors, arrays, numbers, strings, dicts and lists, "
    "but found {}"
)


def _mapping_like(model: Mapping[Any, Any], items: dict[Any, Any]) -> Any:
    try:
        if isinstance(model, MutableMapping):
            twin = copy.copy(model)  # keeps attributes, such as a default factory
            twin.update(items)
            return twin
        return type(model)(items)  # type: ignore[call-arg]
    except TypeError:
        return items


def _sequence_like(model: Sequence[Any], items: list[Any]) -> Any:
    """A plain tuple becomes a list, as in PyTorch."""
    if isinstance(model, tuple):
        return type(model)(*items) if hasattr(model, "_fields") else items
    try:
        if isinstance(model, MutableSequence):
            twin = copy.copy(model)
            for position, item in enumerate(items):
                twin[position] = item
            return twin
        return type(model)(items)  # type: ignore[call-arg]
    except TypeError:
        return items


def _map_parts(function: Callable[[Any], Any], data: Any) -> Any:
    """A container like `data` with `function` applied to each part; anything else as it is."""
    if isinstance(data, Mapping):
        return _mapping_like(data, {key: function(data[key]) for key in data})
    if isinstance(data, Sequence) and not isinstance(data, str | bytes):
        return _sequence_like(data, [function(part) for part in data])
    return data


def default_convert(data: Any) -> Any:
    """One sample, with NumPy's arrays and numbers turned into tensors at any depth."""
    if is_numpy(data, "ndarray") or is_numpy(data, "generic"):
        return data if data.dtype.kind in "SUO" else tallow.as_tensor(data)
    return _map_parts(default_convert, data)


def pin_memory(data: Any) -> Any:
    """A batch, with pin_memory() called on whatever has it, at any depth."""
    return data.pin_memory() if hasattr(data, "pin_memory") else _map_parts(pin_memory, data)


def collate_tensor_fn(batch: Sequence[Any], *, collate_fn_map: CollateMap | None = None) -> Tensor:
    """In a worker, stacks straight into memory that the main process can see."""
    outbox, first = worker.outbox, batch[0]
    if outbox is None or not outbox.is_worth_sharing(first.nbytes * len(batch)):
        return tallow.stack(batch)
    kind = (first.shape, first.dtype)
    if not all(
        type(row) is Tensor
        and (row.shape, row.dtype) == kind
        and row.is_cpu
        and not row.requires_grad
        for row in batch
    ):
        return tallow.stack(batch)
    result = outbox.empty((len(batch), *first.shape), first.dtype)
    for position, row in enumerate(batch):
        result[position] = row
    return result


def collate_numpy_array_fn(
    batch: Sequence[Any], *, collate_fn_map: CollateMap | None = None
) -> Any:
    if batch[0].dtype.kind in "SUO":
        raise TypeError(default_collate_err_msg_format.format(f"an array of {batch[0].dtype}"))
    return collate([tallow.as_tensor(array) for array in batch], collate_fn_map=collate_fn_map)


def collate_numpy_scalar_fn(
    batch: Sequence[Any], *, collate_fn_map: CollateMap | None = None
) -> Tensor:
    return tallow.as_tensor(batch)


def collate_float_fn(batch: Sequence[Any], *, collate_fn_map: CollateMap | None = None) -> Tensor:
    return tallow.tensor(batch, dtype=tallow.float64)


def collate_int_fn(batch: Sequence[Any], *, collate_fn_map: CollateMap | None = None) -> Tensor:
    return tallow.tensor(batch)


def collate_str_fn(batch: Sequence[Any], *, collate_fn_map: CollateMap | None = None) -> Any:
    return batch


default_collate_fn_map: CollateMap = {
    Tensor: collate_tensor_fn,
    float: collate_float_fn,
    int: collate_int_fn,
    str: collate_str_fn,
    bytes: collate_str_fn,
}


def _function_for(sample: object, functions: CollateMap) -> Callable[..., Any] | None:
    if type(sample) in functions:
        return functions[type(sample)]
    for kinds, function in functions.items():
        if isinstance(sample, kinds):
            return function
    # NumPy's types cannot be in the table, since NumPy is not imported for their sake.
    if (numpy := sys.modules.get("numpy")) and Tensor in functions:
        if isinstance(sample, numpy.ndarray):
            return collate_numpy_array_fn
        if isinstance(sample, numpy.number | numpy.bool_):
            return collate_numpy_scalar_fn
    return None


def collate(batch: Sequence[Any], *, collate_fn_map: CollateMap | None = None) -> Any:
    """Descends through mappings and sequences to the types that `collate_fn_map` lists."""
    first = batch[0]
    if function := _function_for(first, collate_fn_map or {}):
        return function(batch, collate_fn_map=collate_fn_map)
    if isinstance(first, Mapping):
        columns = {key: [sample[key] for sample in batch] for key in first}
        return _mapping_like(
            first,
            {
                key: collate(column, collate_fn_map=collate_fn_map)
                for key, column in columns.items()
            },
        )
    if not isinstance(first, Sequence) or isinstance(first, str):
        raise TypeError(default_collate_err_msg_format.format(type(first)))
    if len(lengths := set(map(len, batch))) > 1:
        raise RuntimeError(
            "default_collate: the sequences in a batch must be of equal size, but their "
            f"lengths are {sorted(lengths)}"
        )
    parts = [collate(column, collate_fn_map=collate_fn_map) for column in zip(*batch, strict=True)]
    return _sequence_like(first, parts)


def default_collate(batch: Sequence[Any]) -> Any:
    """Stacks tensors, arrays and numbers along a new first dimension, at any depth of the samples.

    Strings stay as they are. `default_collate_fn_map` can be given functions for further types.
    """
    return collate(batch, collate_fn_map=default_collate_fn_map)

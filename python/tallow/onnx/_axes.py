"""Which sizes of the inputs may vary, from `dynamic_axes` or `dynamic_shapes`."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from tallow import Tensor
from tallow._capture import trees
from tallow.export import Dim, _DimHint

# For each input, the size of each axis that varies.
Axes = list[dict[int, Dim]]


def _normalised(name: str, ndim: int, spec: Any) -> dict[int, Any]:
    if isinstance(spec, list | tuple) and len(spec) != ndim:
        raise ValueError(f"export: '{name}' has {ndim} dimensions, but its shape lists {len(spec)}")
    by_axis = dict(spec if isinstance(spec, Mapping) else enumerate(spec or ()))
    for axis in by_axis:
        if not isinstance(axis, int) or not -ndim <= axis < ndim:
            raise ValueError(f"export: '{name}' has {ndim} dimensions, so no axis {axis!r}")
    return {axis % ndim: size for axis, size in by_axis.items()}


def named_axes(name: str, ndim: int, spec: Any) -> dict[int, str]:
    """An entry of `dynamic_axes`: names by axis, or a list of axes."""
    if not isinstance(spec, Mapping):
        spec = {axis: f"{name}_dynamic_axes_{i}" for i, axis in enumerate(spec, 1)}
    return {axis: str(size) for axis, size in _normalised(name, ndim, spec).items()}


def from_dynamic_axes(spec: Mapping[str, Any], names: list[str], inputs: list[Tensor]) -> Axes:
    return [
        {axis: Dim(size) for axis, size in named_axes(name, x.ndim, spec.get(name, {})).items()}
        for name, x in zip(names, inputs, strict=True)
    ]


def warn_of_unknown(spec: Mapping[str, Any], known: list[str]) -> None:
    if unknown := [name for name in spec if name not in known]:
        message = f"export: dynamic_axes names {unknown}, but the inputs and outputs are {known}"
        warnings.warn(message, stacklevel=4)


def _specs(path: str, tree: Any, spec: Any) -> list[Any]:
    """One for each tensor. `spec` is nested as `tree` is."""
    if isinstance(tree, Tensor):
        return [spec]
    if spec is None or not trees.leaves(tree, Tensor):
        return [None] * len(trees.leaves(tree, Tensor))
    if dataclasses.is_dataclass(tree):
        tree = {field.name: getattr(tree, field.name) for field in dataclasses.fields(tree)}
    items = dict(tree if isinstance(tree, Mapping) else enumerate(tree))
    if isinstance(spec, list | tuple) and len(spec) == len(items):
        spec = dict(zip(items, spec, strict=True))
    if not isinstance(spec, Mapping) or not spec.keys() <= items.keys():
        raise ValueError(f"export: {path} is {spec!r}, which does not match {list(items)}")
    return [
        x for key, item in items.items() for x in _specs(f"{path}[{key!r}]", item, spec.get(key))
    ]


def from_dynamic_shapes(
    spec: Any, arguments: dict[str, Any], names: list[str], inputs: list[Tensor]
) -> Axes:
    if (
        isinstance(spec, Mapping)
        and not spec.keys() <= arguments.keys()
        and spec.keys() <= {*names}
    ):
        specs = [spec.get(name) for name in names]
    else:
        specs = _specs("dynamic_shapes", arguments, spec)
    axes: Axes = []
    for name, tensor, each in zip(names, inputs, specs, strict=True):
        axes.append({})
        for axis, size in _normalised(name, tensor.ndim, each).items():
            if isinstance(size, str | Dim):
                axes[-1][axis] = Dim(size) if isinstance(size, str) else size
            elif isinstance(size, _DimHint) and size.kind != "STATIC":
                axes[-1][axis] = size.named(f"{name}_{axis}")
            elif not (size is None or isinstance(size, _DimHint) or size == tensor.size(axis)):
                raise ValueError(
                    f"export: axis {axis} of '{name}' has size {tensor.size(axis)}, but "
                    f"dynamic_shapes says {size!r}"
                )
    return axes


def example_sizes(axes: Axes, inputs: Sequence[Tensor]) -> dict[str, int]:
    """Of each Dim that the others derive from."""
    sizes: dict[str, int] = {}
    for dims, tensor in zip(axes, inputs, strict=True):
        for axis, dim in dims.items():
            size, name = tensor.size(axis), dim.root.__name__
            root, rest = divmod(size - dim.offset, dim.scale)
            if rest or not dim.root.admits(root):
                raise ValueError(f"export: an example has size {size}, which {dim!r} cannot be")
            if sizes.setdefault(name, root) != root:
                raise ValueError(
                    f"export: '{name}' is both {sizes[name]} and {root} in the example; give axes "
                    "that may differ different names"
                )
    return sizes

"""Modules as functions of their parameters and buffers."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import tallow
from tallow import Tensor
from tallow.nn import Module
from tallow.nn.modules.batchnorm import _BatchNorm
from tallow.nn.utils import stateless

State = dict[str, Tensor]


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: State | Sequence[State],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Calls a module with other tensors in place of its own, given by name in one dict or several.

    `args` is a tuple, or one argument. With `tie_weights`, a tensor that the module has under
    several names is replaced under all. With `strict`, the names must be exactly the module's.
    """
    given: Any = parameter_and_buffer_dicts
    if not isinstance(given, Mapping):
        if not isinstance(given, Sequence) or not all(isinstance(x, Mapping) for x in given):
            raise ValueError(
                f"functional_call: needs a dict or several, not {type(given).__name__}"
            )
        names = [name for each in given for name in each]
        given = {name: value for each in given for name, value in each.items()}
        if len(given) < len(names):
            repeated = [name for name in given if names.count(name) > 1]
            raise ValueError(f"functional_call: more than one of the dicts has {repeated}")
    return stateless.functional_call(
        module, given, args, kwargs, tie_weights=tie_weights, strict=strict
    )


def _stacked(states: Iterable[Iterable[tuple[str, Tensor]]]) -> State:
    tables, stacked = [dict(state) for state in states], {}
    for name, first in tables[0].items():
        tensors = [table[name] for table in tables]
        if any(x.requires_grad != first.requires_grad for x in tensors):
            raise RuntimeError(f"stack_module_state: {name} requires grad in only some models")
        stacked[name] = tallow.stack([x.detach() for x in tensors]).requires_grad_(
            first.requires_grad
        )
    return stacked


def stack_module_state(models: Sequence[Module]) -> tuple[State, State]:
    """The parameters and the buffers of like models, stacked into new leaves."""
    if len({(type(model), model.training) for model in models}) != 1:
        raise RuntimeError("stack_module_state: needs models of one class, all training or all not")
    return (
        _stacked(model.named_parameters() for model in models),
        _stacked(model.named_buffers() for model in models),
    )


def replace_all_batch_norm_modules_(root: Module) -> Module:
    """Drops every batch norm's running statistics, which a call would change. Returns `root`."""
    for module in root.modules():
        if isinstance(module, _BatchNorm):
            module.track_running_stats = False
            for name in ("running_mean", "running_var", "num_batches_tracked"):
                setattr(module, name, None)
    return root

"""Calling a module with other parameters and buffers."""

from collections.abc import Mapping
from contextlib import ExitStack
from itertools import chain
from typing import Any

from tallow import Tensor
from tallow.nn import Module

__all__ = ["functional_call"]

_ABSENT: Any = object()


def _with_ties(given: Mapping[str, Tensor], own: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """`given`, and each of its tensors under the other names of the one that it replaces."""
    chosen: dict[int, str] = {}
    for name in given.keys() & own.keys():
        other = chosen.setdefault(id(own[name]), name)
        if given[other] is not given[name]:
            raise ValueError(
                f"functional_call: {' and '.join(sorted([name, other]))} are tied, but got "
                "different tensors; give one, or set tie_weights=False"
            )
    return {name: given[chosen[id(x)]] for name, x in own.items() if id(x) in chosen} | dict(given)


def _swap(owner: Module, name: str, value: Any) -> Any:
    """Returns what was there. It goes around the checks and the hooks of assignment."""
    tables: list[dict[str, Any]] = [owner._parameters, owner._buffers, vars(owner)]
    table = next((table for table in tables if name in table), tables[-1])
    old = table.pop(name, _ABSENT) if value is _ABSENT else table.get(name, _ABSENT)
    if value is not _ABSENT:
        table[name] = value
    return old


def _place_of(module: Module, path: str, value: object) -> tuple[Module, str]:
    prefix, _, name = path.rpartition(".")
    owner = module.get_submodule(prefix)
    if isinstance(getattr(type(owner), name, None), property):
        raise TypeError(
            f"functional_call: {path} is computed; replace the tensors that it comes from"
        )
    for each in (value, getattr(owner, name, None)):
        if each is not None and not isinstance(each, Tensor):
            raise TypeError(f"functional_call: {path} must be a tensor, not {type(each).__name__}")
    return owner, name


def functional_call(
    module: Module,
    parameters_and_buffers: dict[str, Tensor],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """func.functional_call, for one dict. A tensor that the module assigns to one of those names
    ends up in the dict, and the module gets its own back even if the call fails."""
    given = parameters_and_buffers
    own = dict(
        chain(
            module.named_parameters(remove_duplicate=False),
            module.named_buffers(remove_duplicate=False),
        )
    )
    state = _with_ties(given, own) if tie_weights else dict(given)
    if strict and state.keys() != own.keys():
        missing, unexpected = sorted(own.keys() - state), sorted(state.keys() - own)
        raise RuntimeError(
            f"functional_call: {type(module).__name__} is missing the keys {missing}, and got the "
            f"unexpected keys {unexpected}"
        )

    def restore(path: str, place: tuple[Module, str], old: Any) -> None:
        last = _swap(*place, old)
        if path in given and last is not state[path] and last is not _ABSENT:
            given[path] = last

    with ExitStack() as undo:
        for path, value in state.items():
            place = _place_of(module, path, value)
            undo.callback(restore, path, place, _swap(*place, value))
        arguments = () if args is None else args if isinstance(args, tuple) else (args,)
        return module(*arguments, **(kwargs or {}))

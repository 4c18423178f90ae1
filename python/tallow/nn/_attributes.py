"""The attributes that every module has, and how a pickle's become them."""

from __future__ import annotations

import builtins
from collections import OrderedDict
from typing import TYPE_CHECKING, Any

from tallow.nn._hooks import CallHooks
from tallow.nn._state import _WrappedHook

if TYPE_CHECKING:
    from tallow.nn.modules.module import Module


def blank() -> dict[str, Any]:
    """Tables of hooks are OrderedDicts, which PyTorch needs in a module that it unpickles."""
    return {
        "training": True,
        "_parameters": {},
        "_buffers": {},
        "_modules": {},
        "_non_persistent_buffers_set": set(),
        "_state_dict_pre_hooks": OrderedDict(),
        "_state_dict_hooks": OrderedDict(),
        "_tl_state_dict_hooks_in_place": OrderedDict(),
        "_load_state_dict_pre_hooks": OrderedDict(),
        "_load_state_dict_post_hooks": OrderedDict(),
        **vars(CallHooks()),
    }


def to_pickle(module: Module) -> dict[str, Any]:
    """PyTorch has one flag for all of a module's backward hooks, where tallow marks each."""
    state = dict(vars(module))
    if state.get("_backward_hooks"):
        state["_is_full_backward_hook"] = not state["_backward_hooks_on_last_node"]
    return state


def restore(module: Module, state: dict[str, Any]) -> None:
    """Fills in what a pickle from PyTorch, or from an older release of either library, lacks."""
    attributes = blank()
    for cls in reversed(type(module).__mro__):
        for name, value in vars(cls).get("_tl_later_attributes", {}).items():
            if not any(name in state.get(table, ()) for table in ("_parameters", "_buffers")):
                attributes[name] = value
    attributes |= vars(module) | state
    is_full = attributes.pop("_is_full_backward_hook", None)
    if "_backward_hooks_on_last_node" not in state and not is_full:
        marks = OrderedDict.fromkeys(attributes["_backward_hooks"], True)
        attributes["_backward_hooks_on_last_node"] = marks
    if "_backward_hooks_on_last_node" in state and "_tl_state_dict_hooks_in_place" not in state:
        # In tallow 0.1.0, every hook for loading took the module.
        hooks = attributes["_load_state_dict_pre_hooks"]
        hooks.update({key: _WrappedHook(hook, module) for key, hook in hooks.items()})
    vars(module).update(attributes)


def keep_plain_annotations(cls: type) -> None:
    """Leaves this class and those below it only the annotations that name a built-in type.

    fastai resolves a layer's annotations among its own names, and then pickles them.
    """
    for each in cls.__mro__:
        if each.__module__.startswith("tallow.") and (given := vars(each).get("__annotations__")):
            each.__annotations__ = {k: v for k, v in given.items() if hasattr(builtins, str(v))}
    subclasses: list[type] = cls.__subclasses__()
    for subclass in subclasses:
        keep_plain_annotations(subclass)

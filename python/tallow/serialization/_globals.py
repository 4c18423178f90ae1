"""The classes and functions that a file names: which of them it may use."""

from __future__ import annotations

import _codecs
import collections
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

import tallow
from tallow import _lacking, _types, _utils, cuda
from tallow._legacy_types import TensorType
from tallow.nn.parameter import Parameter
from tallow.storage import StorageType, TypedStorage, UntypedStorage

Allowed = Any | tuple[Any, str]

# Before version 0.4, PyTorch pickled a tensor as an empty one of these and a state that fills it.
EMPTY_MAKERS = [
    Parameter,
    *(getattr(tallow, dtype._tensor_name) for dtype in _types.CLASSIC_DTYPES),
]


def layout_named(name: str) -> _types.layout:
    """What PyTorch's pickle of a layout calls."""
    if name != "torch.strided":
        raise NotImplementedError(f"the file uses {name[:40]!r}, but tallow lacks sparse tensors")
    return _types.strided


_FORMATS = ("preserve_format", "contiguous_format", "channels_last", "channels_last_3d")

# What tallow keeps elsewhere than PyTorch does, or allows without being asked.
KNOWN: dict[str, Any] = {
    "collections.OrderedDict": collections.OrderedDict,
    "collections.Counter": collections.Counter,
    "_codecs.encode": _codecs.encode,
    **{f"builtins.{kind.__name__}": kind for kind in (bytes, bytearray, complex, set)},
    "torch.Size": tallow.Size,
    "torch.Tensor": tallow.Tensor,
    "torch.device": tallow.device,
    "torch.nn.parameter.Parameter": Parameter,
    "torch.serialization._get_layout": layout_named,
    "torch.storage.TypedStorage": TypedStorage,
    "torch.storage.UntypedStorage": UntypedStorage,
    "torch._tensor._rebuild_from_type_v2": _utils._rebuild_from_type_v2,
    "torch._utils._rebuild_meta_tensor_no_storage": _utils._rebuild_meta_tensor_no_storage,
    "torch._utils._rebuild_parameter": _utils._rebuild_parameter,
    "torch._utils._rebuild_parameter_with_state": _utils._rebuild_parameter_with_state,
    "torch._utils._rebuild_tensor": _utils._rebuild_tensor_v2,
    "torch._utils._rebuild_tensor_v2": _utils._rebuild_tensor_v2,
    "torch._utils._rebuild_tensor_v3": _utils._rebuild_tensor_v3,
    **{f"torch.{name}": getattr(tallow, name) for name in (*_FORMATS, "strided")},
    **{f"torch.{dtype._name}": dtype for dtype in _types.ALL_DTYPES},
    **{f"torch.{kind.__name__}": kind for kind in StorageType.by_dtype.values()},
    **{f"torch.{kind.__name__}": kind for kind in EMPTY_MAKERS if kind is not Parameter},
    **{f"torch.cuda.{name}": kind for name, kind in vars(cuda).items() if type(kind) is TensorType},
}

_LACKING = {
    "torch.Q*Int*Storage": "quantisation",
    "torch._utils._rebuild_qtensor": "quantisation",
    "torch._utils._rebuild_sparse*": "sparse tensors",
    "torch._utils._rebuild_nested*": "nested tensors",
}


_added: dict[Allowed, None] = {}


def with_root(path: str, old: str, new: str) -> str:
    """A dotted name, moved from the package `old` to `new` if it is in the first."""
    root, dot, rest = path.partition(".")
    return new + dot + rest if root == old else path


def canonical(module: str, name: str) -> str:
    """Protocol 2 uses Python 2's name for the built-ins.

    A memory format is named through whichever of the writer's modules had imported torch.
    """
    if name.partition(".")[0] == "torch":
        return name
    return f"{with_root(with_root(module, 'tallow', 'torch'), '__builtin__', 'builtins')}.{name}"


def refuse_if_lacking(path: str) -> None:
    feature = next((text for form, text in _LACKING.items() if fnmatchcase(path, form)), None)
    if path.startswith("torch.") and (feature := feature or _lacking.feature_of(path)):
        raise NotImplementedError(f"the file uses {path!r}, but tallow lacks {feature}")


def added_globals() -> dict[str, Any]:
    """What the program has allowed, by canonical name."""
    from tallow.serialization._names import spelling_of

    named = {}
    for entry in _added:
        if isinstance(entry, tuple):
            module, _, name = entry[1].rpartition(".")
            named[canonical(module, name)] = entry[0]
        else:
            module, name = spelling_of(entry) or (entry.__module__, entry.__qualname__)
            named[canonical(module, name)] = entry
            if entry is tallow.Generator:
                named["torch._C.Generator"] = entry
    return named


def add_safe_globals(safe_globals: Iterable[Allowed]) -> None:
    """Lets load() use these classes and functions, which a file can then call as it likes.

    A pair (object, "module.name") serves a file that knows the object by another name.
    """
    entries = list(safe_globals)
    for entry in entries:
        match entry:
            case (_, str()) | object(__module__=str(), __qualname__=str()):
                continue
        raise TypeError(
            "add_safe_globals: takes classes, functions and (object, name) pairs, but got "
            f"{entry!r}"
        )
    _added.update(dict.fromkeys(entries))


def get_safe_globals() -> list[Allowed]:
    """What add_safe_globals() has been given."""
    return list(_added)


def clear_safe_globals() -> None:
    """Undoes every add_safe_globals()."""
    _added.clear()


class safe_globals:
    """add_safe_globals() for the length of a `with` block."""

    def __init__(self, safe_globals: Iterable[Allowed]) -> None:
        self.safe_globals = list(safe_globals)

    def __enter__(self) -> None:
        self._new = [entry for entry in self.safe_globals if entry not in _added]
        add_safe_globals(self._new)

    def __exit__(self, *exception: object) -> None:
        for entry in self._new:
            _added.pop(entry, None)

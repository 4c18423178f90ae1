"""Where PyTorch keeps each class and function, and where tallow does."""

from __future__ import annotations

import contextlib
import functools
import inspect
import pkgutil
import sys
from collections.abc import Iterator
from typing import Any

import tallow
from tallow import _lazy
from tallow.serialization._globals import KNOWN, refuse_if_lacking, with_root

# What no rule below finds. Files are read by every row, and written by an object's first.
ADDRESSES = {
    "torch.Tensor": "tallow.Tensor",
    "torch._C.TensorBase": "tallow.Tensor",
    "torch._C._TensorBase": "tallow.Tensor",
    "torch._tensor.Tensor": "tallow.Tensor",
    "torch.tensor.Tensor": "tallow.Tensor",
    "torch.torch_version.TorchVersion": "builtins.str",
    "torch._dynamo.eval_frame.OptimizedModule": "tallow.nn._compiled.OptimizedModule",
    "torch.distributions.relaxed_bernoulli.LogitRelaxedBernoulli": (
        "tallow.distributions.LogitRelaxedBernoulli"
    ),
    "torch.distributions.relaxed_categorical.ExpRelaxedCategorical": (
        "tallow.distributions.ExpRelaxedCategorical"
    ),
    "torch.nn.modules.module._IncompatibleKeys": "tallow.nn._state._IncompatibleKeys",
    "torch.nn.functional.logsigmoid": "tallow.nn.functional.logsigmoid",
    "torch._C._nn.log_sigmoid": "tallow.nn.functional.logsigmoid",
    "torch.nn.functional.threshold": "tallow.nn.functional.threshold",
    "torch.nn.functional._threshold": "tallow.nn.functional.threshold",
    "torch.nn.utils.clip_grads_with_norm_": "tallow.nn.utils.clip_grads_with_norm_",
    "torch.nn.utils.clip_grad._clip_grads_with_norm_": "tallow.nn.utils.clip_grads_with_norm_",
    "torch.nn.utils.get_total_norm": "tallow.nn.utils.get_total_norm",
    "torch.nn.utils.clip_grad._get_total_norm": "tallow.nn.utils.get_total_norm",
}

# PyTorch's private modules: the public one with their members, and the prefix that those lose.
_PUBLIC_HOMES = {
    "torch._C": ("tallow", ""),
    "torch._C._fft": ("tallow.fft", "fft_"),
    "torch._C._linalg": ("tallow.linalg", "linalg_"),
    "torch._C._nn": ("tallow.nn.functional", ""),
    "torch._C._special": ("tallow.special", "special_"),
    "torch._linalg_utils": ("tallow", ""),
    "torch._lowrank": ("tallow", ""),
    "torch.functional": ("tallow", ""),
}

# Modules that PyTorch has split or named otherwise have their members in one of these.
_OTHER_HOMES = ("tallow.nn", "tallow.nn.functional", "tallow.optim", "tallow.optim.lr_scheduler")

# These are pickled with a model, and have no bearing on what it computes: the compiler's settings,
# those for joining uneven ranks, and the dispatcher that every module had before PyTorch 1.3.
_UNUSED = (
    "torch._dynamo.",
    "torch._inductor.",
    "torch._TorchCompile",
    "torch.distributed.algorithms.join.",
    "torch.nn.backends.",
)

_ONLY_IN_FUNCTIONAL = {
    *("adaptive_avg_pool1d", "celu_", "native_channel_shuffle", "rrelu_", "selu_", "threshold_")
}

_KNOWN_SPELLINGS = {id(value): path for path, value in KNOWN.items()}


class _Operators:
    """PyTorch pickles an operator as an attribute of a class that holds them all."""

    def __getattr__(self, name: str) -> Any:
        return find("torch.nn.functional" if name in _ONLY_IN_FUNCTIONAL else "torch", name)


class _Unused:
    """Takes any arguments and any state, and has any attribute."""

    def __init__(self, *args: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Saved again, it must not name this class, which PyTorch lacks."""
        return object, ()

    def __getattr__(self, name: str) -> type[_Unused]:
        if name.startswith("__"):
            raise AttributeError(name)
        return _Unused


def _member(home: str, name: str) -> Any:
    return functools.reduce(getattr, name.split("."), pkgutil.resolve_name(home))


def _packages_around(module: str) -> Iterator[str]:
    """From the nearest outwards."""
    while module := module.rpartition(".")[0]:
        yield module


def _other_places(home: str, name: str) -> Iterator[tuple[str, str]]:
    if home in _PUBLIC_HOMES:
        public, prefix = _PUBLIC_HOMES[home]
        yield public, name.removeprefix(prefix)
    elif home == "torch.return_types":
        yield "tallow.return_types", name.removesuffix("_out")
    elif home != "torch":
        around = [*_packages_around(with_root(home, "torch", "tallow"))][:-1]
        yield from ((each, name) for each in (*around, *_OTHER_HOMES))


def find(home: str, name: str) -> Any:
    """What stands in tallow for a global in one of PyTorch's modules."""
    path = f"{home}.{name}"
    if path in KNOWN:
        return KNOWN[path]
    if path in ADDRESSES:
        return pkgutil.resolve_name(ADDRESSES[path])
    if path.startswith(_UNUSED):
        return _Unused
    if path in ("torch._C._VariableFunctionsClass", "torch._C._VariableFunctions"):
        return _Operators()
    with contextlib.suppress(ImportError, AttributeError):
        return _member(with_root(home, "torch", "tallow"), name)
    # Before the other places, where a lacking layer has a class that stands for it.
    refuse_if_lacking(path)
    for place in _other_places(home, name):
        with contextlib.suppress(ImportError, AttributeError):
            return _member(*place)
    raise NotImplementedError(f"the file uses {path!r}, which tallow lacks")


def _listed_spelling(value: Any, name: str) -> str | None:
    rows = ((theirs, ours) for theirs, ours in ADDRESSES.items() if ours.endswith(f".{name}"))
    return next((theirs for theirs, ours in rows if pkgutil.resolve_name(ours) is value), None)


def spelling_of(value: Any, name: str | None = None) -> tuple[str, str] | None:
    """PyTorch's module and name for one of tallow's globals; None for anything else."""
    path = _KNOWN_SPELLINGS.get(id(value))
    home = getattr(value, "__module__", None) or ""
    if path is None and home.partition(".")[0] != "tallow":
        return None
    name = name or getattr(value, "__name__", "")
    if path := path or _listed_spelling(value, name):
        module, _, name = path.rpartition(".")
        return (module, name) if module.startswith("torch") else None
    # tallow's private modules are not PyTorch's, so the public one that exports it goes first. A
    # function's own module may differ too, but the package that offers it does not.
    public = home.partition("._")[0]
    outer = reversed([*_packages_around(public)]) if inspect.isfunction(value) else ()
    for module in (*outer, public, f"{public}.functional"):
        if getattr(_lazy.import_if_present(module), name, None) is value:
            return with_root(module, "tallow", "torch"), name
    if getattr(sys.modules.get(home), name, None) is value and not is_method(value):
        return with_root(home, "tallow", "torch"), name
    return None


def is_method(value: Any) -> bool:
    """Whether it is one of Tensor's methods that are written in Python."""
    return inspect.isfunction(value) and vars(tallow.Tensor).get(value.__name__) is value

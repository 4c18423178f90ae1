"""All that a stored module can call by name. Each only computes with tensors and numbers."""

from __future__ import annotations

import functools
import inspect
import math
import operator
import types
from collections.abc import Callable
from typing import Any

import tallow
from tallow import _C, Size, Tensor, nn
from tallow._capture import operators
from tallow.fx import proxy

# Of those written in Python. Those in C are all operators, but for `_UNSAFE`.
_METHODS = """float double half bfloat16 long int short char byte bool cpu cuda type var std norm
    nonzero tensor_split unique equal allclose new_tensor tolist __getitem__ __setitem__"""
_UNSAFE = ("set_", "data_ptr", "as_subclass", "register", "retain", "is_pinned")
_HOMES = (
    "tallow._tensor.shapes",
    "tallow._tensor.reductions",
    "tallow._contraction",
    "tallow.nn._",
)
_OF_TENSORS = "shape dtype device ndim T mT data values indices is_cuda is_cpu requires_grad"
_OF_TYPES = "type is_floating_point"
ATTRIBUTES = f"{_OF_TENSORS} {_OF_TYPES}".split()
_MATH = "sqrt ceil floor exp log log2 log10 sin cos tanh pow"
KINDS: dict[str, type] = {
    each.__name__: each
    for each in (
        Tensor,
        Size,
        tallow.dtype,
        tallow.device,
        tuple,
        list,
        dict,
        str,
        int,
        float,
        bool,
    )
}


def _is_kind(value: object, kind: str) -> bool:
    return isinstance(value, Tensor) if kind == "Tensor" else value.__class__ is KINDS[kind]


def _attribute(owner: Any, name: str) -> Any:
    is_of_type = isinstance(owner, tallow.device | tallow.dtype) and name in _OF_TYPES.split()
    if not is_of_type and not (isinstance(owner, Tensor | tuple) and name in _OF_TENSORS.split()):
        raise TypeError(f"a stored module cannot read .{name} of a {type(owner).__name__}")
    return getattr(owner, name)


def _method(name: str) -> Callable[..., Any]:
    def call(receiver: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(receiver, Tensor | Size):
            raise TypeError(f"a stored module cannot call .{name} of a {type(receiver).__name__}")
        return getattr(receiver, name)(*args, **kwargs)

    return call


def _checked(function: Callable[..., Any]) -> Callable[..., Any]:
    """Python's operators are for tensors, numbers and sequences: `%` must not format text."""

    def call(first: Any, /, *others: Any) -> Any:
        if isinstance(first, str) and function not in (operator.eq, operator.ne):
            raise TypeError("a stored module cannot compute with text")
        is_power = function in (operator.pow, operator.ipow)
        if is_power and all(isinstance(each, int) for each in (first, *others)):
            return operators.ARITHMETIC["pow"](first, *others)
        return function(first, *others)

    return functools.wraps(function)(call)


def _is_operator(name: str, member: object) -> bool:
    if name.startswith(("_", *_UNSAFE)):
        return False
    if isinstance(member, types.FunctionType):
        return member.__module__.startswith((*_HOMES, "tallow.nn.functional"))
    return isinstance(member, types.BuiltinFunctionType | types.MethodDescriptorType)


@functools.cache
def functions() -> dict[str, Callable[..., Any]]:
    table: dict[str, Callable[..., Any]] = {}
    homes = {
        "tallow": tallow,
        "F": nn.functional,
        "linalg": tallow.linalg,
        "special": tallow.special,
    }
    for prefix, home in homes.items():
        table |= {f"{prefix}.{k}": x for k, x in vars(home).items() if _is_operator(k, x)}
    for name in ("where", "nonzero", "einsum", "tensordot", "tensor", "as_tensor", "_assert"):
        table[f"tallow.{name}"] = getattr(tallow, name)
    # The package's own Python code calls these.
    private = (name for name in vars(_C) if name[0] == "_" and operators.is_pure(name[1:]))
    table |= {name: getattr(_C, name) for name in private}
    slots = [f"__{form}{name}__" for name in proxy.BINARY.split() for form in ("", "r", "i")]
    slots += [f"__{name}__" for name in proxy.OTHERS.split()]
    in_c = [k for k, x in vars(Tensor).items() if _is_operator(k, x) and not hasattr(x, "__code__")]
    table |= {f"Tensor.{name}": _method(name) for name in (*in_c, *_METHODS.split(), *slots)}
    for name in filter(vars(operator).__contains__, slots):
        table[f"operator.{name.strip('_')}"] = _checked(getattr(operator, name))
    # A trace on another thread may have wrapped these.
    table |= {f"math.{name}": inspect.unwrap(getattr(math, name)) for name in _MATH.split()}
    table |= {each.__name__: inspect.unwrap(each) for each in (len, min, max, int, float)}
    return table | {
        "getattr": _attribute,
        "is_none": lambda value: value is None,
        "is_kind": _is_kind,
        "has_length": lambda value, count: len(value) == count,
        "has_class": lambda value, kind: value.__class__ is KINDS[kind],
        "is_distinct": lambda a, b: a is not b,
    }


@functools.cache
def _names() -> dict[int, str]:
    table = functions()
    wrapped = {k: x.__wrapped__ for k, x in table.items() if k.startswith("operator.")}  # type: ignore[attr-defined]
    return {id(x): name for name, x in (*table.items(), *wrapped.items(), ("getattr", getattr))}


def name_of(function: object) -> str | None:
    return _names().get(id(function))


@functools.cache
def layers() -> dict[str, type[nn.Module]]:
    """The classes of `nn` that a stored module can be rebuilt from."""
    members = [*vars(nn).values(), nn.modules.linear.NonDynamicallyQuantizableLinear]
    return {
        each.__name__: each
        for each in members
        if isinstance(each, type)
        and each.__module__.startswith("tallow.nn.modules.")
        and each.__module__.rpartition(".")[2] not in ("container", "module")
        and not each.__name__.startswith(("Lazy", "Sync"))
    } | {"ModuleList": nn.ModuleList}  # which holds a transformer's layers

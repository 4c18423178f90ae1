"""What stands for a value while a model is traced."""

from __future__ import annotations

import dis
import operator
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from tallow import Tensor
from tallow._capture import trees
from tallow.fx.node import Node

if TYPE_CHECKING:
    from tallow.fx._symbolic_trace import Tracer

__all__ = ["Attribute", "Proxy", "TraceError"]


class TraceError(ValueError):
    """The model does something that depends on a proxy's value."""


class Proxy:
    """Whatever is done to it adds a node to the tracer's graph, and gives another proxy."""

    def __init__(self, node: Node, tracer: Tracer) -> None:
        self._node, self.tracer = node, tracer

    @property
    def node(self) -> Node:
        """The node that computes it."""
        return self._node

    def __getattribute__(self, name: str) -> Any:
        member, tracer = super().__getattribute__(name), super().__getattribute__("tracer")
        return tracer._shown(self, name, member, sys._getframe(1))

    def __getattr__(self, name: str) -> Attribute:
        if name in ("_node", "tracer"):
            raise AttributeError(name)
        self.tracer._on_attribute(self, name, sys._getframe(1))
        if name.startswith("__"):
            raise AttributeError(name)
        return Attribute(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in ("_node", "tracer", "root", "attr"):
            self.tracer._on_set(name)
        super().__setattr__(name, value)

    def __call__(self, *args: Any, **kwargs: Any) -> Proxy:
        return self.tracer.create_proxy("call_method", "__call__", (self, *args), kwargs)

    def __bool__(self) -> bool:
        return self.tracer.to_bool(self)

    def __iter__(self) -> Iterator[Any]:
        """In `a, b = proxy`, the statement says how many items there are."""
        frame = sys._getframe(1)
        instruction, count = frame.f_code.co_code[frame.f_lasti :][:2]
        if dis.opname[instruction] == "UNPACK_SEQUENCE":
            self.tracer._on_unpack(self, count)
            return iter([self[i] for i in range(count)])  # type: ignore[index]
        return self.tracer.iter(self)

    def __len__(self) -> int:
        raise TraceError("len() of a traced value is not known; call fx.wrap('len') in that file")

    def __repr__(self) -> str:
        self.tracer._on_text(sys._getframe(1))
        return f"Proxy({self.node})"

    def __format__(self, spec: str) -> str:
        return repr(self)

    def __hash__(self) -> int:
        self.tracer._on_hash(self)
        return id(self)

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: object, args: Any = (), kwargs: Any = None
    ) -> Proxy:
        tracer: Tracer = trees.leaves((args, kwargs), Proxy)[0].tracer
        return record_call(tracer, func, args, kwargs or {})


class Attribute(Proxy):
    """`proxy.name`, which gets a node only if it is used as a value and not called."""

    def __init__(self, root: Proxy, attr: str) -> None:
        self.root, self.attr, self.tracer = root, attr, root.tracer

    @property
    def node(self) -> Node:
        """The node that computes it."""
        if "_node" not in vars(self):
            given = (self.root, self.attr)
            self._node = self.tracer.create_proxy("call_function", getattr, given, {}).node
        return self._node

    def __call__(self, *args: Any, **kwargs: Any) -> Proxy:
        return self.tracer.create_proxy("call_method", self.attr, (self.root, *args), kwargs)


def record_call(tracer: Tracer, func: Callable[..., Any], args: Any, kwargs: Any) -> Proxy:
    name = func.__name__
    if args and getattr(Tensor, name, None) is func:
        method = "div" if name == "__truediv__" else name
        return tracer.create_proxy("call_method", method, tuple(args), kwargs)
    return tracer.create_proxy("call_function", func, tuple(args), kwargs)


def _operator(function: Callable[..., Any], is_reflected: bool = False) -> Callable[..., Proxy]:
    def method(self: Proxy, *others: Any) -> Proxy:
        operands = (*others, self) if is_reflected else (self, *others)
        return self.tracer.create_proxy("call_function", function, operands, {})

    return method


def _augmented(name: str) -> Callable[..., Proxy]:
    def method(self: Proxy, other: Any) -> Proxy:
        function = getattr(operator, f"__{'i' * self.tracer._keeps_writes}{name}__")
        return self.tracer.create_proxy("call_function", function, (self, other), {})

    return method


BINARY = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
OTHERS = "eq ne lt le gt ge neg pos abs invert getitem setitem"

for _name in (*BINARY.split(), *OTHERS.split()):
    setattr(Proxy, f"__{_name}__", _operator(getattr(operator, f"__{_name}__")))
for _name in BINARY.split():
    setattr(Proxy, f"__r{_name}__", _operator(getattr(operator, f"__{_name}__"), True))
    setattr(Proxy, f"__i{_name}__", _augmented(_name))

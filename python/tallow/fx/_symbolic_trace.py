"""Runs a model's `forward` on proxies."""

from __future__ import annotations

import builtins
import functools
import inspect
import math
import operator
import sys
import threading
from collections.abc import Callable, Iterator, Sized
from contextlib import ExitStack
from types import FrameType, ModuleType
from typing import Any, TypeVar

import tallow
from tallow import Tensor
from tallow._capture import trees
from tallow._capture.stand_ins import only_trace
from tallow.fx.graph import Graph
from tallow.fx.graph_module import GraphModule
from tallow.fx.node import Target
from tallow.fx.proxy import Proxy, TraceError
from tallow.nn import Module, Parameter, Sequential

_Function = TypeVar("_Function", bound=Callable[..., Any] | str)

_ABSENT = object()
_STARS: dict[Any, str] = {
    inspect.Parameter.VAR_POSITIONAL: "*",
    inspect.Parameter.VAR_KEYWORD: "**",
}
_wrapped: list[tuple[dict[str, Any], str]] = []  # a file's globals, and a name in them

_state = threading.local()


def wrap(fn_or_name: _Function) -> _Function:
    """Makes calls of a function, from the file that calls this, single nodes in every trace."""
    name = fn_or_name if isinstance(fn_or_name, str) else fn_or_name.__name__
    _wrapped.append((sys._getframe(1).f_globals, name))
    return fn_or_name


def is_fx_tracing() -> bool:
    return getattr(_state, "tracer", None) is not None


def as_one_node(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if proxies := trees.leaves((args, kwargs), Proxy) if is_fx_tracing() else []:
            return proxies[0].tracer.create_proxy("call_function", function, args, kwargs)
        return function(*args, **kwargs)

    return call


class Tracer:
    """A call of a leaf module, or of a function of `autowrap_modules`, is one node."""

    proxy_buffer_attributes = False
    _keeps_writes = False  # whether `a += b` is recorded as that, or as `a = a + b`

    def __init__(
        self,
        autowrap_modules: tuple[ModuleType, ...] = (math,),
        autowrap_functions: tuple[Callable[..., Any], ...] = (),
        param_shapes_constant: bool = False,
    ) -> None:
        self._autowrap_modules = autowrap_modules
        members = [x for each in autowrap_modules for k, x in vars(each).items() if k[0] != "_"]
        self._autowrapped = {
            id(each): each for each in (*filter(inspect.isroutine, members), *autowrap_functions)
        }

    # What a subclass may change

    def is_leaf_module(self, m: Module, module_qualified_name: str) -> bool:
        """True for the layers of `nn`, but for Sequential."""
        return type(m).__module__.startswith("tallow.nn") and not isinstance(m, Sequential)

    def path_of_module(self, mod: Module) -> str:
        """Its dotted path beneath the root."""
        if id(mod) not in self._paths:
            raise NameError(f"this {type(mod).__name__} is not a submodule of the traced model")
        return self._paths[id(mod)]

    def call_module(
        self, m: Module, forward: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        """Takes the place of `m(*args, **kwargs)`, which `forward` would run."""
        path = self.path_of_module(m)
        if self.is_leaf_module(m, path):
            return self.create_proxy("call_module", path, args, kwargs)
        return forward(*args, **kwargs)

    def create_proxy(
        self,
        kind: str,
        target: Target,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        name: str | None = None,
        type_expr: Any = None,
    ) -> Proxy:
        """Adds a node, and gives what stands for its result."""
        args, kwargs = self.create_arg(args), self.create_arg(kwargs)
        return Proxy(self.graph.create_node(kind, target, args, kwargs, name, type_expr), self)

    def create_arg(self, a: Any) -> Any:
        """The same arguments, with nodes in place of proxies and tensors."""
        return trees.mapped(self._argument, a)

    def to_bool(self, obj: Proxy) -> bool:
        """Called for `if proxy`."""
        raise TraceError("symbolically traced variables cannot be used as inputs to control flow")

    def iter(self, obj: Proxy) -> Iterator[Any]:
        """Called for a loop over a proxy, and for `*proxy`."""
        raise TraceError("a Proxy object cannot be iterated: its length is not known")

    # The rest

    def _example_of(self, proxy: Proxy) -> Any:
        """What a test of its class is made on."""
        return proxy

    def _on_attribute(self, proxy: Proxy, name: str, frame: FrameType) -> None:
        pass

    def _shown(self, proxy: Proxy, name: str, member: Any, frame: FrameType) -> Any:
        """What `frame` gets for one of the proxy's own attributes."""
        return member

    def _on_unpack(self, proxy: Proxy, count: int) -> None:
        pass

    def _on_set(self, name: str) -> None:
        pass

    def _on_text(self, frame: FrameType) -> None:
        pass

    def _on_hash(self, proxy: Proxy) -> None:
        pass

    def _argument(self, leaf: Any) -> Any:
        if isinstance(leaf, Proxy):
            return leaf.node
        if isinstance(leaf, Tensor | Module):
            return self.graph.get_attr(self._paths.get(id(leaf)) or self._adopt(leaf))
        return leaf

    def _adopt(self, constant: Tensor | Module) -> str:
        """The graph can reach only what the root holds."""
        names = (f"_tensor_constant{i}" for i in range(sys.maxsize))
        name = self._paths[id(constant)] = next(x for x in names if not hasattr(self.root, x))
        setattr(self.root, name, constant)
        return name

    def _member(self, value: Any) -> Any:
        kind = Tensor if self.proxy_buffer_attributes else Parameter
        path = self._paths.get(id(value)) if isinstance(value, kind) else None
        if path is not None and path not in self._members:
            self._members[path] = self.create_proxy("get_attr", path, (), {})
        return value if path is None else self._members[path]

    def _replace(self, namespace: dict[str, Any], name: str, value: object) -> None:
        """Until the trace ends."""
        if (id(namespace), name) not in self._replaced:
            self._replaced.add((id(namespace), name))
            old = namespace.get(name, _ABSENT)
            undo = (namespace.pop, name) if old is _ABSENT else (namespace.update, {name: old})
            self._undo.callback(*undo)
            namespace[name] = value

    def _wrap_marked(self) -> None:
        for namespace, name in _wrapped:
            if function := namespace.get(name) or getattr(builtins, name, None):
                self._replace(namespace, name, as_one_node(function))

    def _prepare_globals(self, namespace: dict[str, Any]) -> None:
        """Of the file of each `forward` that is traced."""
        for name, value in list(namespace.items()):
            if id(value) in self._autowrapped:
                self._replace(namespace, name, as_one_node(value))

    def _visit(self, function: Any) -> None:
        namespace = getattr(inspect.unwrap(function), "__globals__", None)
        if namespace is not None and id(namespace) not in self._visited:
            self._visited.add(id(namespace))
            self._prepare_globals(namespace)

    def _intercept_modules(self) -> None:
        """Replaces two methods of Module, with ones that other threads pass straight through."""
        plain_call, plain_getattr = Module.__call__, Module.__getattr__

        def call(module: Module, /, *args: Any, **kwargs: Any) -> Any:
            if getattr(_state, "tracer", None) is not self:
                return plain_call(module, *args, **kwargs)
            self._visit(module.forward)
            return self.call_module(module, functools.partial(plain_call, module), args, kwargs)

        def get(module: Module, name: str) -> Any:
            value = plain_getattr(module, name)
            return self._member(value) if getattr(_state, "tracer", None) is self else value

        for name, plain, ours in (
            ("__call__", plain_call, call),
            ("__getattr__", plain_getattr, get),
        ):
            self._undo.callback(setattr, Module, name, plain)
            setattr(Module, name, ours)

    def _placeholder(self, parameter: inspect.Parameter, concrete_args: dict[str, Any]) -> Any:
        stars = _STARS.get(parameter.kind, "")
        default = () if parameter.default is parameter.empty else (parameter.default,)
        proxy = self.create_proxy("placeholder", stars + parameter.name, default, {})
        proxy.node.meta["kind"] = parameter.kind
        if parameter.name not in concrete_args:
            return proxy
        value = concrete_args[parameter.name]
        if isinstance(value, int | float | str | None):
            tallow._assert(
                operator.eq(proxy, value), f"{parameter.name} was {value!r} in the trace"
            )
        return value

    def trace(
        self, root: Module | Callable[..., Any], concrete_args: dict[str, Any] | None = None
    ) -> Graph:
        """The parameters in `concrete_args` get those values, and the others get proxies."""
        from tallow._capture.tracer import owner_of, state_of

        owner = owner_of(root)
        self.root = Module() if owner is None else owner
        self.graph = Graph(tracer_cls=type(self))
        named = [*self.root.named_modules(), *state_of(self.root)]
        self._paths = {id(each): path for path, each in reversed(named)}
        self._members: dict[str, Proxy] = {}
        self._replaced: set[tuple[int, str]] = set()
        self._visited: set[int] = set()
        function = root.forward if isinstance(root, Module) else root
        with only_trace, ExitStack() as self._undo:
            self._undo.callback(setattr, _state, "tracer", getattr(_state, "tracer", None))
            _state.tracer = self
            self._intercept_modules()
            self._wrap_marked()
            for module in self._autowrap_modules:
                self._prepare_globals(vars(module))
            self._visit(function)
            args, kwargs = self._arguments_for(function, concrete_args or {})
            self.graph.output(self.create_arg(self._call_root(function, args, kwargs)))
        return self.graph

    def _call_root(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        return function(*args, **kwargs)

    def _arguments_for(self, function: Any, concrete: dict[str, Any]) -> tuple[list[Any], Any]:
        args: list[Any] = []
        kwargs = {}
        for name, parameter in inspect.signature(function).parameters.items():
            value = self._placeholder(parameter, concrete)
            if parameter.kind is parameter.VAR_POSITIONAL and not args:
                raise TraceError(f"the number of arguments in *{name} is not known")
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                is_empty = self.graph.call_function(_is_empty, (value.node,))
                self.graph.call_function(tallow._assert, (is_empty, f"the trace had no {name}"))
            elif parameter.kind is parameter.KEYWORD_ONLY:
                kwargs[name] = value
            else:
                args.append(value)
        return args, kwargs


def _is_empty(extras: Sized) -> bool:
    return not extras


def symbolic_trace(
    root: Module | Callable[..., Any], concrete_args: dict[str, Any] | None = None
) -> GraphModule:
    """A module that runs the graph of `root`, and shares its state."""
    tracer = Tracer()
    graph = tracer.trace(root, concrete_args)
    name = type(root).__name__ if isinstance(root, Module) else root.__name__
    return GraphModule(tracer.root, graph, name)

"""A graph of a model's code, with no example to run it on.

The model runs on fx's proxies, once for each path through its `if` statements. The runs share their
first nodes, and are merged into a tree of branches.
"""

from __future__ import annotations

import builtins
import dis
import functools
import inspect
import re
import sys
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, NoReturn

import tallow
from tallow import Size, Tensor, fx
from tallow._capture import TraceError, TracerWarning, tracer, trees
from tallow._capture.graph import Graph, Node, Origin, Value
from tallow._capture.restoring import keeping_attributes, keeping_random_state
from tallow._capture.source import is_for_message, package_of
from tallow._capture.stand_ins import stand_in
from tallow.fx.proxy import Attribute, Proxy, record_call
from tallow.jit import _kinds, _names
from tallow.jit._kinds import PACKAGE
from tallow.jit._modules import (
    Method,
    RecursiveScriptModule,
    adopt_constants,
    is_plain_layer,
    skeleton_of,
)
from tallow.jit._watching import Watcher
from tallow.nn import Module
from tallow.overrides import TorchFunctionMode

_MAX_RUNS = 300
_TOO_MANY_PATHS = "it has too many paths, or a loop whose count is not fixed"
_isinstance = isinstance


class Unscriptable(TraceError):
    """The code needs values that only an example would give."""


def _origin() -> Origin:
    frames = (f for f, _ in traceback.walk_stack(sys._getframe()))
    frames = (f for f in frames if package_of(f) not in sys.stdlib_module_names)
    frame = next(f for f in frames if not f.f_code.co_filename.startswith(PACKAGE))
    return Origin(frame.f_code.co_filename, frame.f_lineno)


class _Everything(TorchFunctionMode):
    """Records the calls with no proxy too: they may draw, or make what is later written to."""

    def __init__(self, run: _Run) -> None:
        self._run = run

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        given = trees.leaves((args, kwargs), Proxy | Tensor)
        is_query = func.__name__ in ("size", "dim", "numel", "is_floating_point", "__len__")
        if any(_isinstance(x, Proxy) for x in given) or (given and not is_query):
            return record_call(self._run, func, args, kwargs or {})
        result = func(*args, **kwargs or {})
        if _isinstance(result, Tensor) and _names.name_of(func):
            return record_call(self._run, func, args, kwargs or {})
        return result


class _Run(fx.Tracer):
    """One path. Each `if` goes as `choices` say, and once they are used up, as if true."""

    proxy_buffer_attributes = _keeps_writes = True

    def __init__(self, function: Callable[..., Any], choices: list[bool]) -> None:
        super().__init__()
        self._choices = choices
        self.forks: list[tuple[int, fx.Node]] = []  # how many nodes come before each, and its test
        self.constants: dict[str, Tensor] = {}
        self.origins: dict[fx.Node, Origin] = {}
        self.autocasts: dict[fx.Node, tallow.dtype] = {}
        self.without_grad: set[fx.Node] = set()
        self.failure = ""
        self._decided: dict[fx.Node, bool] = {}
        self._copies: dict[int, fx.Node] = {}
        self._expected: set[tuple[Any, ...]] = set()
        self._refusal = ""
        self._is_running = True
        try:
            with tallow.enable_grad(), _Everything(self):
                self.trace(_with_hooks(function) if _isinstance(function, Module) else function)
        except Exception as error:
            if self._refusal:
                raise Unscriptable(self._refusal) from error
            self.failure = _as_models_own(error)
        finally:
            self._is_running = False
        if self._refusal:
            raise Unscriptable(self._refusal)

    def note_refusal(self, reason: str) -> None:
        """It stands even if the model catches the error."""
        self._refusal = self._refusal or reason + _origin().describe()

    def refuse(self, reason: str) -> NoReturn:
        self.note_refusal(reason)
        raise Unscriptable(reason)

    def is_leaf_module(self, m: Module, module_qualified_name: str) -> bool:
        return is_plain_layer(m)

    def call_module(self, m: Module, forward: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        is_ours = id(m) in self._paths
        return (
            super().call_module(m, forward, args, kwargs) if is_ours else forward(*args, **kwargs)
        )

    def create_proxy(self, *args: Any, **kwargs: Any) -> Proxy:
        proxy = super().create_proxy(*args, **kwargs)
        self.origins[proxy.node] = _origin()
        proxy.node.meta["class"] = _kinds.guess(proxy.node)
        for device in filter(tallow.is_autocast_enabled, ("cpu", "cuda")):
            self.autocasts[proxy.node] = tallow.get_autocast_dtype(device)
        if not tallow.is_grad_enabled():
            self.without_grad.add(proxy.node)
        return proxy

    def to_bool(self, obj: Proxy) -> bool:
        if obj.node not in self._decided:
            if (at := len(self.forks)) >= _MAX_RUNS:
                self.refuse(_TOO_MANY_PATHS)
            self._decided[obj.node] = self._choices[at] if at < len(self._choices) else True
            self.forks.append((len(self.graph.nodes), obj.node))
        return self._decided[obj.node]

    def _argument(self, leaf: Any) -> Any:
        if _isinstance(leaf, Tensor) and id(leaf) not in self._paths:
            if id(leaf) not in self._copies:  # made in this call, and perhaps written to later
                name = f"<constant {len(self.constants)}>"
                self.constants[name] = leaf
                self._copies[id(leaf)] = self.graph.call_method(
                    "clone", (self.graph.get_attr(name),)
                )
            return self._copies[id(leaf)]
        return super()._argument(leaf)

    def _placeholder(self, parameter: inspect.Parameter, concrete_args: dict[str, Any]) -> Any:
        proxy = super()._placeholder(parameter, concrete_args)
        # Python answers `is` by itself, so such a parameter gets a path for each plain value.
        hint = str(parameter.annotation)
        words = [*re.findall(r"\w+", hint), type(parameter.default).__name__]
        kinds = (kind for word in words for kind in _names.KINDS if kind.lower() == word.lower())
        proxy.node.meta["class"] = next(kinds, "Tensor")
        if parameter.default is None or "None" in hint or "Optional" in hint:
            if self._call("is_none", proxy):
                return None
        elif parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            is_given = self._call("operator.eq", self._call("is_none", proxy), False)
            tallow._assert(
                is_given, f"`{parameter.name}` is None, but is not annotated as Optional"
            )
        is_flag = _isinstance(parameter.default, bool) or parameter.annotation in (bool, "bool")
        return bool(proxy) if is_flag else proxy

    def _call_root(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        return Watcher(self).call(function, args, kwargs)

    def _call(self, name: str, *args: Any) -> Proxy:
        return self.create_proxy("call_function", _names.functions()[name], args, {})

    def _expect(self, test: str, proxy: Proxy, other: Any, message: str) -> None:
        """The stored module checks it."""
        key = test, proxy.node, other.node if _isinstance(other, Proxy) else other
        if key not in self._expected:
            self._expected.add(key)
            self._call("tallow._assert", self._call(test, proxy, other), message)

    def expect_distinct(self, proxy: Proxy, other: Proxy | None) -> None:
        if other is not None or proxy.node.op not in ("placeholder", "get_attr"):
            self._expect(
                "is_distinct", proxy, other, "the saved code expects `is` to be false here"
            )

    def expect_no_subclass(self, proxy: Proxy) -> None:
        if proxy.node.op != "get_attr":
            kind = _kinds.kind_of(proxy.node)
            self._expect("has_class", proxy, kind, f"the saved code expects a plain {kind} here")

    def checked_kind(self, proxy: Proxy) -> str:
        kind = _kinds.kind_of(proxy.node)
        self._expect("is_kind", proxy, kind, f"the saved code expects a {kind} here")
        return kind

    def _example_of(self, proxy: Proxy) -> Any:
        """Something of its class."""
        if not self._is_running:
            return proxy
        if proxy.node.op == "get_attr":
            return dict(tracer.state_of(self.root))[proxy.node.target]
        return _kinds.EXAMPLES[self.checked_kind(proxy)]

    def _shown(self, proxy: Proxy, name: str, member: Any, frame: FrameType) -> Any:
        if not _kinds.is_models(frame) or name == "__torch_function__" or not self._is_running:
            return member
        example = self._example_of(proxy)
        if name == "__class__":
            if dis.opname[frame.f_code.co_code[frame.f_lasti]] == "LOAD_ATTR":
                self.expect_no_subclass(proxy)
            return _kinds.as_named_in(frame, type(example))
        getattr(example, name)
        return member

    def _on_attribute(self, proxy: Proxy, name: str, frame: FrameType) -> None:
        if name.startswith("__array") or not self._is_running:  # NumPy tries those on any operand
            return
        is_special, kind = name.startswith("__"), _kinds.kind_of(proxy.node)
        if is_special and not _kinds.is_models(frame):
            return
        # Whatever has no better guess is a "Tensor", even a shape or a named tuple.
        may_have = kind == "Tensor" and (hasattr(Size, name) or name in _names.ATTRIBUTES)
        if is_special or not (may_have or hasattr(_kinds.EXAMPLES[kind], name)):
            # hasattr() may be asking, and its answer holds for this class.
            if hasattr(self._example_of(proxy), name):
                self.refuse(f"a stored module cannot read .{name}")
            raise AttributeError(f"a stored module cannot read .{name}")

    def _on_unpack(self, proxy: Proxy, count: int) -> None:
        self._expect("has_length", proxy, count, f"expected {count} values to unpack")

    def _on_set(self, name: str) -> None:
        self.refuse(f"a stored module cannot set .{name}")

    def _on_text(self, frame: FrameType) -> None:
        if self._is_running and not is_for_message(frame):
            self.refuse("a tensor, a size or a dtype can be turned into text only for a message")

    def _on_hash(self, proxy: Proxy) -> None:
        if _isinstance(proxy, Attribute) or _kinds.kind_of(proxy.node) != "Tensor":
            self.refuse("a size or a dtype cannot be looked up in a set or a dict")

    def _wrap_marked(self) -> None:
        """Functions marked by fx.wrap are traced like any others."""
        _names.functions()
        ours: dict[str, Any] = {"isinstance": _kinds.is_instance, "callable": _kinds.is_callable}
        for name in ("len", "min", "max", *ours):
            plain = inspect.unwrap(getattr(builtins, name))
            function = ours.get(name) or _kinds.on_proxies(plain)
            self._replace(vars(builtins), name, stand_in(plain, function))

    def _prepare_globals(self, namespace: dict[str, Any]) -> None:
        super()._prepare_globals(namespace)
        self.disguise_classes(namespace, _kinds.CLASSES)

    def disguise_classes(self, namespace: dict[str, Any], names: Iterable[str]) -> None:
        for name in names:
            if name not in namespace and not _kinds.is_ours(namespace.get("__file__") or ""):
                self._replace(namespace, name, _kinds.CLASSES[name])


def _with_hooks(module: Any) -> Callable[..., Any]:
    """fx runs only the `forward` of the root."""

    @functools.wraps(module.forward)
    def call(*args: Any, **kwargs: Any) -> Any:
        return module(*args, **kwargs)

    vars(call)["__self__"] = module
    return call


def _as_models_own(error: Exception) -> str:
    """The message of an error that the model raises by itself on this path."""
    last = error.__traceback__
    place = Origin()
    while last:
        code, offset = last.tb_frame.f_code, last.tb_lasti
        if not code.co_filename.startswith(PACKAGE):
            place = Origin(code.co_filename, last.tb_lineno)
        last = last.tb_next
    is_raised = dis.opname[code.co_code[offset]] == "RAISE_VARARGS"
    if not is_raised or code.co_filename.startswith(PACKAGE):
        raise Unscriptable(f"{error}{place.describe()}") from error
    return f"{type(error).__name__}: {error}"


@contextmanager
def _leaving_unchanged(root: Module | None) -> Iterator[None]:
    """A proxy must not stay in the model, and a stored module has nowhere to keep an attribute."""
    modules = list(root.modules()) if root is not None else []
    # A pre-hook, such as weight_norm's, sets an attribute afresh in each call.
    watched = [each for each in modules if not each._forward_pre_hooks]
    before = [(table, dict(table)) for each in watched for table in (vars(each), each._buffers)]
    with keeping_attributes(root):
        yield
        changed = [k for table, old in before for k, x in table.items() if old.get(k, old) is not x]
    if changed:
        raise Unscriptable(f"the model sets its attribute '{changed[0]}' as it runs")


def _warn_of_changes(first: _Run, second: _Run) -> None:
    """Two runs of one path differ if the model uses a clock, a generator or a global counter."""

    def constants(run: _Run, node: fx.Node) -> list[Any]:
        given = trees.leaves((node.args, node.kwargs), int | float)
        return [*given, *(run.constants.get(x.target) for x in sources(node))]

    def sources(node: fx.Node) -> list[fx.Node]:
        """A constant tensor is cloned before its first use."""
        return [y for x in node.all_input_nodes for y in x.all_input_nodes if y.op == "get_attr"]

    def differ(a: Any, b: Any) -> bool:
        if isinstance(a, Tensor) and isinstance(b, Tensor):
            return a.shape != b.shape or not bool(((a == b) | ((a != a) & (b != b))).all())
        return repr(a) != repr(b)

    for a, b in zip(first.graph.nodes, second.graph.nodes, strict=False):
        if a.op != b.op or a.name != b.name:  # as when the first run fills a cache
            return
        if a in first.origins and any(map(differ, constants(first, a), constants(second, b))):
            message = "A value here differs from call to call, but is a constant in the script."
            warnings.warn_explicit(message, TracerWarning, *first.origins[a][:2])
            return


class _Merger:
    """Makes one graph of all the paths."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._root = function, tracer.owner_of(function)
        self._state = dict(tracer.state_of(self._root)) if self._root is not None else {}
        self._runs = 1  # those made, and those that their forks call for
        self.defaults: dict[str, Any] = {}
        self._parameters: dict[str, Value] = {}

    def _run(self, choices: list[bool]) -> _Run:
        with _leaving_unchanged(self._root):
            return _Run(self._function, choices)

    def _explore(self, choices: list[bool]) -> _Run:
        """Paths multiply, so the forks ahead show early that there are too many."""
        run = self._run(choices)
        self._runs += len(run.forks) - len(choices)
        if self._runs > _MAX_RUNS:
            raise Unscriptable(
                _TOO_MANY_PATHS + run.origins.get(run.forks[-1][1], Origin()).describe()
            )
        return run

    def graph(self, checks_constants: bool = False) -> Graph:
        first = self._explore([])
        if checks_constants:
            _warn_of_changes(first, self._run([]))
        graph = self._block(first, [], [])
        if isinstance(graph, str):
            raise Unscriptable(f"it always raises {graph}")
        graph.arguments = (), self._parameters
        return graph

    def _block(self, run: _Run, choices: list[bool], values: list[Value]) -> Graph | str:
        """From the last of `choices` on. `values` are those of the nodes so far.

        Gives the message if every path raises an error.
        """
        graph, values = Graph(), list(values)
        while True:
            nodes, depth = run.graph.nodes, len(choices)
            end = run.forks[depth][0] if depth < len(run.forks) else len(nodes)
            known = dict(zip(nodes, values, strict=False))
            for node in nodes[len(values) : end]:
                known[node] = self._translate(run, node, known, graph)
                values.append(known[node])
            if depth == len(run.forks):
                return run.failure or graph
            test = run.forks[depth][1]
            origin, other = run.origins.get(test, Origin()), self._explore([*choices, False])
            # A check whose other side fails at once is the commonest fork, and needs no branch.
            failing = [x for x in (other, run) if x.failure and len(x.forks) == depth + 1]
            if not failing:
                break
            outcome = failing[0] is other
            check = {"condition": known[test], "outcome": outcome, "message": failing[0].failure}
            graph.nodes.append(Node("expect", check, [], origin))
            run, choices = run if outcome else other, [*choices, outcome]
        sides = [
            self._block(run, [*choices, True], values),
            self._block(other, [*choices, False], values),
        ]
        if all(isinstance(side, str) for side in sides):
            return sides[0]
        branches = [raising(side) if isinstance(side, str) else side for side in sides]
        operands = list(dict.fromkeys(value for each in branches for value in _free(each)))
        for each in branches:
            each.arguments = tuple(operands), {}
        graph.results = Value()
        args = {"condition": known[test], "operands": operands, "branches": branches}
        graph.nodes.append(Node("branch", args, [graph.results], origin))
        return graph

    def _translate(
        self, run: _Run, node: fx.Node, known: dict[fx.Node, Value], graph: Graph
    ) -> Value:
        value, origin = Value(), run.origins.get(node, Origin())
        args, kwargs = fx.map_arg((node.args, node.kwargs), known.__getitem__)
        if node.op == "placeholder":
            if node.target.startswith("*"):
                raise Unscriptable(f"it takes {node.target}")
            value = self._parameters.setdefault(node.target, value)
            value.name = node.target
            self.defaults |= {node.target: args[0]} if args else {}
        elif node.op == "output":
            graph.results = args[0]
        elif node.op == "get_attr":
            value.tensor = (self._state | run.constants)[node.target]
        elif node.op == "call_module":
            layer = Value()
            layer.name = node.target
            given = {"layer": layer, "args": args, "kwargs": kwargs}
            graph.nodes.append(Node("call_layer", given, [value], origin))
        else:
            name = (
                f"Tensor.{node.target}" if node.op == "call_method" else _names.name_of(node.target)
            )
            if name not in _names.functions():
                what = fx.graph.name_of(node.target)
                raise Unscriptable(f"a stored module cannot call {what}{origin.describe()}")
            if name == "getattr" and args[1] not in _names.ATTRIBUTES:
                raise Unscriptable(f"a stored module cannot read .{args[1]}{origin.describe()}")
            given = {"function": name, "args": args, "kwargs": kwargs}
            graph.nodes.append(Node("call", given, [value], origin))
        if node.op.startswith("call"):
            graph.nodes[-1].autocast = run.autocasts.get(node)
            graph.nodes[-1].no_grad = node in run.without_grad
        return value


def _free(graph: Graph) -> list[Value]:
    """The values that it uses and does not compute."""
    own = {value for node in graph.nodes for value in node.outputs}
    used = [*(value for node in graph.nodes for value in node.inputs), *graph.outputs]
    return [value for value in used if value not in own]


def raising(message: str) -> Graph:
    graph = Graph()
    graph.nodes = [
        Node("expect", {"condition": False, "outcome": True, "message": message}, [], Origin())
    ]
    return graph


@contextmanager
def _all_in_mode(modules: list[Module], training: bool) -> Iterator[None]:
    """As the stored module's train() would leave them, which is not the model's own."""
    modes = [each.training for each in modules]
    try:
        for each in modules:
            each.training = training
        yield
    finally:
        for each, mode in zip(modules, modes, strict=True):
            each.training = mode


def _method(function: Callable[..., Any], result: RecursiveScriptModule) -> Method:
    merger, root = _Merger(function), tracer.owner_of(function)
    graphs = [merger.graph(checks_constants=True)]
    if root is not None:
        try:
            with _all_in_mode(list(root.modules()), not root.training):
                other = _Merger(function).graph()
        except Unscriptable as error:
            reason = str(error).partition("\n")[0]
            other = raising(f"the module could be saved in its other mode only: {reason}")
            other.arguments = graphs[0].arguments
        graphs.insert(0 if root.training else 1, other)
    for graph in graphs:
        adopt_constants(result, graph)
    return Method(graphs, merger.defaults)


def scripted(model: Callable[..., Any]) -> RecursiveScriptModule:
    """Programs put a model back into training once it is scripted, since PyTorch makes a copy."""
    is_eval = isinstance(model, Module) and getattr(model, "_tl_saves_in_eval", False)
    with tracer.in_mode(tracer.owner_of(model), False if is_eval else None):
        return _in_present_mode(model)


def _in_present_mode(model: Callable[..., Any]) -> RecursiveScriptModule:
    """Falls back on a trace, if jit.script was given an example."""
    functions = {"forward": model}
    if isinstance(model, Module):
        if is_plain_layer(model):  # whose own code checks more than a proxy can answer
            return _scripted_layer(model)
        members = inspect.getmembers_static(type(model))
        marked = [k for k, x in members if "_tl_is_exported" in getattr(x, "__dict__", ())]
        functions |= {name: getattr(model, name) for name in marked if name != "forward"}
        result = skeleton_of(model)
    else:
        result = RecursiveScriptModule(model.__name__)
    try:
        with keeping_random_state(), tracer.noting_outside_draws():
            result._tl_methods = {name: _method(f, result) for name, f in functions.items()}
    except Unscriptable as error:
        if examples := getattr(model, "_tl_script", None):
            traced: RecursiveScriptModule = tallow.jit.trace(model, examples[0])
            return traced
        raise Unscriptable(
            f"save: this code cannot be stored without an example: {error}\n"
            "Use jit.trace(model, example), or jit.script(model, example_inputs=[(example,)])."
        ) from error.__cause__
    return result  # type: ignore[no-any-return]


def _scripted_layer(layer: Module) -> RecursiveScriptModule:
    """The stored module holds the layer as its child "layer"."""
    result = RecursiveScriptModule(type(layer).__name__).train(layer.training)
    result._modules["layer"] = skeleton_of(layer, is_root=False)
    parameters = inspect.signature(layer.forward).parameters
    graph, callee, inputs = Graph(), Value(), {name: Value() for name in parameters}
    for name, value in (*inputs.items(), ("layer", callee)):
        value.name = name
    graph.arguments, graph.results = ((), inputs), Value()
    given = {"layer": callee, "args": (), "kwargs": inputs}
    graph.nodes = [Node("call_layer", given, [graph.results], Origin())]
    defaults = {name: p.default for name, p in parameters.items() if p.default is not p.empty}
    result._tl_methods["forward"] = Method([graph], defaults)
    return result

"""Modules whose methods are graphs."""

from __future__ import annotations

import copy
import functools
import io
import operator
from collections.abc import Mapping
from typing import IO, Any

from tallow import Tensor, jit
from tallow._capture import TraceError, trees
from tallow._capture.graph import Graph, Value
from tallow._capture.memory import address_of, overlap
from tallow._capture.operators import Arguments
from tallow._capture.recorder import pausing
from tallow._capture.replay import Call, Program
from tallow._files import FileName
from tallow.jit import _names
from tallow.nn import Module, _attributes


class ScriptModule(Module):
    """A module that has `save`. A subclass's own code runs as Python."""

    __module__ = "tallow.jit"

    def save(
        self, f: FileName | IO[bytes], _extra_files: Mapping[str, str | bytes] | None = None
    ) -> None:
        """`jit.save` for this module."""
        jit.save(self, f, _extra_files)

    def save_to_buffer(self, _extra_files: Mapping[str, str | bytes] | None = None) -> bytes:
        """The contents of the file that `save` would write."""
        stream = io.BytesIO()
        jit.save(self, stream, _extra_files)
        return stream.getvalue()


class Method:
    """`graphs` has one graph for both modes, or one for evaluation and one for training.

    Their `arguments` are all by keyword, in the order of the method's parameters.
    """

    def __init__(self, graphs: list[Graph], defaults: Arguments) -> None:
        self.graphs, self.defaults = graphs, defaults
        self._programs: dict[Graph, Program] = {}
        for graph in graphs:
            self._prepare(graph)

    def _prepare(self, graph: Graph) -> None:
        self._programs[graph] = Program(graph, self._operators())
        for node in graph.nodes:
            if node.op == "call" and node.args["function"] not in _names.functions():
                raise TraceError(f"there is no function {node.args['function']!r}")
            for branch in node.args["branches"] if node.op == "branch" else ():
                self._prepare(branch)

    def _operators(self) -> dict[str, Call]:
        """Those of scripts, whose values may be any Python object."""

        def call(args: Arguments) -> Any:
            return _names.functions()[args["function"]](*args["args"], **args["kwargs"])

        def call_layer(args: Arguments) -> Any:
            if type(args["layer"]) not in _names.layers().values():
                raise TypeError(f"a stored module cannot call a {type(args['layer']).__name__}")
            return args["layer"](*args["args"], **args["kwargs"])

        def branch(args: Arguments) -> Any:
            program = self._programs[args["branches"][0 if args["condition"] else 1]]
            return program.run(dict(zip(program.inputs, args["operands"], strict=True)))

        def expect(args: Arguments) -> None:
            if bool(args["condition"]) != args["outcome"]:
                raise RuntimeError(args["message"])

        return {each.__name__: each for each in (call, call_layer, branch, expect)}

    def __call__(self, owner: Module, /, *args: Any, **kwargs: Any) -> Any:
        program = self._programs[self.graphs[-1 if owner.training else 0]]
        wanted = program.graph.arguments[1]
        given = dict(zip(wanted, args, strict=False))
        is_sound = len(args) <= len(wanted) and given.keys().isdisjoint(kwargs)
        given = self.defaults | given | kwargs
        if not is_sound or given.keys() != wanted.keys():
            raise TypeError(
                f"the module takes ({', '.join(wanted)}), but got {len(args)} positional arguments "
                f"and the keywords {list(kwargs)}"
            )
        values = {each: _member(owner, each.name) for each in program.constants}
        for name, pattern in wanted.items():
            _match(name, pattern, given[name], values)
        for target, _ in program.graph.updates:
            _check_unshared(target, values)
        return program.run(values)

    def __reduce__(self) -> tuple[Any, ...]:
        raise RuntimeError("a traced or loaded module cannot be pickled; use jit.save")

    def __deepcopy__(self, memo: object) -> Method:
        return self


def _member(owner: Module, path: str) -> Any:
    """Only registered ones, since a path may come from a file."""
    *steps, name = path.split(".")
    for step in steps:
        owner = owner._modules[step]
    for registry in (owner._parameters, owner._buffers):
        if name in registry:
            return registry[name]
    return owner._modules[name]


def _check_unshared(target: Value, values: dict[Value, Any]) -> None:
    """The graph reads the others as they were before the write."""
    with pausing():
        written = values[target]
        address = address_of(written)
        for value, other in values.items() if address else ():
            is_near = value is not target and isinstance(other, Tensor)
            if is_near and address_of(other) == address and overlap(written, other):
                raise TraceError(
                    f"the model writes to `{target.name}`, which shares memory with "
                    f"`{value.name}`, and a trace cannot follow that; pass a clone()"
                )


def _match(name: str, pattern: Any, given: Any, values: dict[Value, Any]) -> None:
    if hasattr(given, "__dataclass_fields__") and not isinstance(pattern, Value):
        pattern, given = _fields(pattern), _fields(given)
    if isinstance(pattern, Value):
        fits = pattern.dtype is None or isinstance(given, Tensor)
        values[pattern] = given
    elif isinstance(pattern, Mapping):
        fits = isinstance(given, Mapping) and given.keys() == pattern.keys()
        for key in pattern if fits else ():
            _match(f"{name}[{key!r}]", pattern[key], given[key], values)
    elif isinstance(pattern, tuple | list):
        fits = isinstance(given, tuple | list) and len(given) == len(pattern)
        for i in range(len(pattern)) if fits else ():
            _match(f"{name}[{i}]", pattern[i], given[i], values)
    else:
        fits = not isinstance(given, Tensor) and given == pattern
    if not fits:
        shown = trees.mapped(lambda x: Tensor if isinstance(x, Value) else x, pattern)
        raise TraceError(f"`{name}` differs from the trace's example, in which it was {shown!r}")


def _fields(record: Any) -> tuple[Any, ...]:
    names = getattr(record, "__dataclass_fields__", None)
    return record if names is None else tuple(getattr(record, name) for name in names)


class RecursiveScriptModule(ScriptModule):
    """What `trace` and `load` give. It has the model's state, under the same names."""

    __module__ = "tallow.jit"

    def __init__(self, original_name: str) -> None:
        super().__init__()
        self.original_name = original_name
        self._tl_methods: dict[str, Method] = {}

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        """Runs the graph."""
        if "forward" not in self._tl_methods:
            raise NotImplementedError(f"this {self.original_name} has no graph of its own forward")
        return self._tl_methods["forward"](self, *args, **kwargs)

    @property
    def graph(self) -> Graph:
        """That of `forward`, which prints as a listing."""
        return self._tl_methods["forward"].graphs[-1 if self.training else 0]

    inlined_graph = graph

    @property
    def code(self) -> str:
        """The listing of `graph`."""
        return repr(self.graph)

    def __getattr__(self, name: str) -> Any:
        method = vars(self).get("_tl_methods", {}).get(name)
        return functools.partial(method, self) if method else super().__getattr__(name)

    def __getitem__(self, key: int | str) -> Any:
        return (
            self._modules[key] if isinstance(key, str) else [*self.children()][operator.index(key)]
        )

    def extra_repr(self) -> str:
        return f"original_name={self.original_name}"


_BLANK = frozenset(_attributes.blank())


def hides_a_method(layer: type, name: str) -> bool:
    return name.startswith("__") or callable(getattr(layer, name, None))


def settings_of(layer: Module) -> dict[str, Any]:
    """Without the labels that libraries put on layers under a method's name, such as `type`."""
    others = _BLANK | {"_tl_script", "_tl_saves_in_eval", "_tl_listed"}
    settings = vars(layer).items()
    return {k: x for k, x in settings if k not in others and not hides_a_method(type(layer), k)}


def is_plain_layer(module: Module) -> bool:
    """Whether it is a layer of `nn` that its class, its settings and its state describe in full."""
    if _names.layers().get(type(module).__name__) is not type(module):
        return False
    if any(callable(x) and hides_a_method(type(module), k) for k, x in vars(module).items()):
        return False
    if any(table for name, table in vars(module).items() if name in _BLANK and "hooks" in name):
        return False
    others = [
        x for x in trees.leaves(settings_of(module)) if not isinstance(x, int | float | str | None)
    ]
    return all(map(_names.name_of, others)) and all(map(is_plain_layer, module.children()))


def rebuilt(layer: type[Module], settings: dict[str, Any], members: dict[str, Any]) -> Module:
    """With its members from the start, or the defaults for old pickles would hide some of them."""
    module = layer.__new__(layer)
    module.__setstate__(settings | members)
    return module


def skeleton_of(module: Module, is_root: bool = True) -> Any:
    """Modules in the same arrangement, which share its tensors and need none of its code."""
    children = module._modules.items()
    members = {
        "_parameters": dict(module._parameters),
        "_buffers": dict(module._buffers),
        "_modules": {k: None if x is None else skeleton_of(x, False) for k, x in children},
    }
    if not is_root and is_plain_layer(module):
        twin = rebuilt(type(module), copy.deepcopy(settings_of(module)), members)
    else:
        twin = RecursiveScriptModule(getattr(module, "original_name", type(module).__name__))
        vars(twin).update(members)
    twin.training = module.training
    twin._non_persistent_buffers_set.update(module._non_persistent_buffers_set)
    return twin


def adopt_constants(owner: Module, graph: Graph) -> None:
    """Makes buffers of the tensors that are not state, so that they move and are saved with it."""
    state = {id(x): name for name, x in (*owner.named_buffers(), *owner.named_parameters())}
    for value in graph.constants:
        if value.tensor is None:  # a layer
            continue
        if id(value.tensor) not in state:
            name = state[id(value.tensor)] = f"_constant_{len(owner._buffers)}"
            owner.register_buffer(name, value.tensor, persistent=False)
        value.name, value.tensor = state[id(value.tensor)], None

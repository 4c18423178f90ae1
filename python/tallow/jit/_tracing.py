"""jit.trace."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import tallow
from tallow import Tensor
from tallow._capture import TracerWarning, operators, tracer, trees
from tallow._capture.graph import Value
from tallow._capture.restoring import keeping_state
from tallow.jit._modules import Method, RecursiveScriptModule, adopt_constants, skeleton_of

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


def _arguments(example: Any, by_keyword: bool) -> Arguments:
    if by_keyword:
        return (), dict(example)
    return tuple(example) if isinstance(example, tuple | list) else (example,), {}


def _method(
    function: Callable[..., Any], given: Arguments, result: RecursiveScriptModule
) -> Method:
    recorder = tracer.Tracer(tracer.owner_of(function), follows_state=True)
    graph = recorder.trace(function, *given, lambda index, axis: (index, axis))
    checks = ("guard", "expect_ndim", "expect_dtype")
    graph = graph.pruned(
        n for n in graph.nodes if n.op in checks or operators.is_random(n.op, n.args)
    )
    args, kwargs = graph.arguments
    names = tracer.parameter_names(function)
    named = {names[i] if i < len(names) else f"args_{i}": arg for i, arg in enumerate(args)}
    ordered = {name: kwargs[name] for name in names if name in kwargs}
    graph.arguments = (), named | ordered | kwargs
    adopt_constants(result, graph)
    fixed = {k: x for k, x in graph.arguments[1].items() if not trees.leaves(x, Value)}
    return Method([graph], fixed)


def _outputs(function: Callable[..., Any], module: Any, given: Arguments) -> list[Tensor]:
    args, kwargs = trees.mapped(lambda x: x.clone() if isinstance(x, Tensor) else x, given)
    graphs = (graph for method in module._tl_methods.values() for graph in method.graphs)
    written = {target.name for graph in graphs for target, _ in graph.updates}
    owner = tracer.owner_of(function)
    with tallow.no_grad(), keeping_state(module, written), keeping_state(owner):
        return [each.clone() for each in trees.leaves(function(*args, **kwargs), Tensor)]


def _agree(a: Tensor, b: Tensor, tolerance: float) -> bool:
    if a.shape != b.shape or not a.numel():
        return a.shape == b.shape
    tolerance = max(tolerance, tallow.finfo(b.dtype).eps) if b.is_floating_point() else 0
    scale = b.double().nan_to_num(0, 0, 0).abs().max().item()
    return tallow.allclose(a.double(), b.double(), tolerance, tolerance * scale, equal_nan=True)


def traced(
    methods: Mapping[str, tuple[Callable[..., Any], Any, list[Any]]],
    by_keyword: bool,
    tolerance: float,
) -> RecursiveScriptModule:
    """`methods` has, for each name, what to call, its example, and the arguments to check it on."""
    first = next(iter(methods.values()))[0]
    if not callable(first):
        raise TypeError(f"trace: needs a module or a function, but got {type(first).__name__}")
    owner = tracer.owner_of(first)
    if owner is None:
        result = RecursiveScriptModule(getattr(first, "__name__", type(first).__name__))
    else:
        if any(map(tallow.nn.parameter.is_lazy, owner.parameters())):
            raise RuntimeError("trace: the model has lazy layers; call it once first")
        result = skeleton_of(owner)
    for name, (function, example, checks) in methods.items():
        result._tl_methods[name] = _method(function, _arguments(example, by_keyword), result)
        for check in checks:
            given = _arguments(check, by_keyword)
            ours, theirs = (_outputs(f, result, given) for f in (getattr(result, name), function))
            pairs = zip(ours, theirs, strict=False)
            if len(ours) != len(theirs) or not all(_agree(*pair, tolerance) for pair in pairs):
                message = f"trace: the traced {name} and the model give different results"
                warnings.warn(message, TracerWarning, stacklevel=3)
    return result

"""A traced model as TensorBoard's GraphDef, in which a node's name is its path among the boxes."""

from typing import Any

import tallow
from tallow._capture import tracer, trees
from tallow._capture.graph import Value
from tallow.nn import Module
from tallow.utils.tensorboard import _protos

_GRAPH_VERSION = 22


def _scopes(root: Module | None) -> dict[str, str]:
    """For each module's dotted path, a path such as "Net/Sequential[features]/Conv2d[0]"."""
    scopes = {"": "function" if root is None else type(root).__name__}
    for path, module in list(root.named_modules())[1:] if root is not None else ():
        parent, _, name = path.rpartition(".")
        scopes[path] = f"{scopes[parent]}/{type(module).__name__}[{name}]"
    return scopes


def graph_of(model: Any, example: Any, verbose: bool) -> Any:
    """As in PyTorch, a tuple or a list holds several arguments."""
    args = () if example is None else example if type(example) in (tuple, list) else (example,)
    root = tracer.owner_of(model)
    with tracer.in_mode(root, False), tallow.no_grad():
        traced = tracer.Tracer(root, follows_state=False).trace(model, args, {}, lambda *_: None)
    graph, scopes = traced.pruned(), _scopes(root)
    if verbose:
        print(graph)
    definition = _protos.module("graph").GraphDef(versions={"producer": _GRAPH_VERSION})
    names: dict[Value, str] = {}

    def add(name: str, op: str, inputs: list[Value], outputs: list[Value], note: str = "") -> None:
        node = definition.node.add(name=name, op=op, input=[names[each] for each in inputs])
        node.attr["attr"].s = note.encode(errors="backslashreplace")
        for i, value in enumerate(outputs):
            shape = node.attr["_output_shapes"].list.shape.add()
            for size in value.shape:
                shape.dim.add(size=size)
            names.setdefault(value, f"{name}:{i}" if i else name)

    for value in graph.inputs:
        add(f"input/{value.name}", "IO Node", [], [value])
    for i, value in enumerate(graph.constants):
        path, _, name = value.name.rpartition(".")
        add(
            f"{scopes[path]}/{name or f'constant_{i}'}",
            "Parameter" if name else "Constant",
            [],
            [value],
        )
    for i, node in enumerate(graph.nodes):
        options = {
            k: x for k, x in node.args.items() if x is not None and not trees.leaves(x, Value)
        }
        name = f"{scopes[node.origin.module]}/{node.op}_{i}"
        add(name, node.op, node.inputs, node.outputs, str(options))
    for i, value in enumerate(graph.outputs, 1):
        add(f"output/output.{i}", "IO Node", [value], [value])
    return definition

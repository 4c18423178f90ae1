"""The steps of an export: trace, decompose, try other sizes, translate."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import tallow
from tallow import Tensor
from tallow._capture import TracerWarning, tracer, trees
from tallow._capture.graph import Graph, Value
from tallow._capture.restoring import attributes_of, changed_since, keeping_state
from tallow.nn import Module
from tallow.onnx import _axes, _writing
from tallow.onnx._axes import Axes
from tallow.onnx._decomposing import Decomposer
from tallow.onnx._probing import BakedSize, Prober
from tallow.onnx._program import ONNXProgram

DEFAULT_OPSET, FIRST_OPSET, FIRST_RAISED_OPSET = 20, 13, 9


def opset_for(requested: int | None) -> int:
    newest: int = _writing.library().defs.onnx_opset_version()
    if requested is None:
        return min(DEFAULT_OPSET, newest)
    if not isinstance(requested, int) or not FIRST_RAISED_OPSET <= requested <= newest:
        raise ValueError(f"export: opset_version is {requested!r}, not {FIRST_OPSET} to {newest}")
    if requested < FIRST_OPSET:
        message = f"export: opset_version={requested} is too old; writing opset {FIRST_OPSET}"
        warnings.warn(message, stacklevel=3)
    return max(requested, FIRST_OPSET)


def _completed(role: str, given: Sequence[str] | None, defaults: list[str]) -> list[str]:
    if isinstance(given, str) or not all(isinstance(name, str) and name for name in given or ()):
        raise TypeError(f"export: {role}_names must be a list of names, but got {given!r}")
    names = list(given or ())
    if len(names) > len(defaults):
        raise ValueError(f"export: got {role}_names {names}, but there are {len(defaults)} {role}s")
    for name in defaults[len(names) :]:
        while name in names:
            name += "_"
        names.append(name)
    return names


@dataclass
class Export:
    model: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    opset: int
    input_names: Sequence[str] | None
    output_names: Sequence[str] | None
    dynamic_axes: Mapping[str, Any]
    dynamic_shapes: Any
    folds_constants: bool
    exports_params: bool
    keeps_initializers_as_inputs: bool
    keeps_unused_inputs: bool

    def run(self) -> ONNXProgram:
        module = tracer.owner_of(self.model)
        inputs: list[Tensor] = trees.leaves((self.args, self.kwargs), Tensor)
        defaults = tracer.input_names(self.model, self.args, self.kwargs)
        names = _completed("input", self.input_names, defaults)
        axes = self._axes(names, defaults, inputs)
        while True:
            try:
                graph = self._graph(module, inputs, axes)
                break
            except BakedSize as error:
                fixed = [
                    {
                        a: d
                        for a, d in dims.items()
                        if not (d.is_automatic and d.__name__ in error.names)
                    }
                    for dims in axes
                ]
                if fixed == axes:
                    raise
                axes = fixed
        return ONNXProgram(self._model_proto(module, graph, names, axes), names)

    def _axes(self, names: list[str], defaults: list[str], inputs: list[Tensor]) -> Axes:
        if self.dynamic_shapes is None:
            axes = _axes.from_dynamic_axes(self.dynamic_axes, names, inputs)
        else:
            parameters = tracer.parameter_names(self.model)
            parameters += [f"args_{i}" for i in range(len(parameters), len(self.args))]
            arguments = dict(zip(parameters, self.args, strict=False)) | self.kwargs
            axes = _axes.from_dynamic_shapes(self.dynamic_shapes, arguments, names, inputs)
        _axes.example_sizes(axes, inputs)
        return axes

    def _graph(self, module: Module | None, inputs: list[Tensor], axes: Axes) -> Graph:
        def symbol_of(index: int, axis: int) -> str | None:
            return axes[index][axis].__name__ if axis in axes[index] else None

        def trace(args: Sequence[Any], kwargs: dict[str, Any]) -> tracer.Tracer:
            recorder = tracer.Tracer(module, follows_state=False)
            recorder.trace(self.model, args, kwargs, symbol_of)
            return recorder

        attributes = attributes_of(module)
        recorder = trace(self.args, self.kwargs)
        assigned = changed_since(attributes, module)
        traced = recorder.graph
        changed = [target.name for target, _ in traced.updates if target.uses_state]
        if changed:
            warnings.warn(
                f"export: the model changes {changed}, but the file starts each run from the "
                "values that they had before the export",
                TracerWarning,
                stacklevel=4,
            )
        traced.updates = []
        if not _writing.outputs_of(traced):
            raise ValueError("export: the model returns no tensor")
        with keeping_state(module):
            decomposer = Decomposer(self.opset, self.folds_constants)
            lowered = decomposer.rewritten(traced.pruned(), inputs)
        prober = Prober(self.model, recorder, trace, lowered, inputs, axes, changed)
        if assigned and not changed and not prober.repeats():
            warnings.warn(
                f"export: the model changes {assigned} and gives other results in its next call, "
                "but every run of the file is like the first",
                TracerWarning,
                stacklevel=4,
            )
        if not prober.is_steady(recorder.results):
            warnings.warn(
                "export: the model gives other results in each call, by way of something that is "
                "no tensor, but every run of the file is like the first",
                TracerWarning,
                stacklevel=4,
            )
        prober.check()
        return lowered

    def _model_proto(
        self, module: Module | None, graph: Graph, names: list[str], axes: Axes
    ) -> Any:
        values = _writing.outputs_of(graph)
        defaults = ["output" if i == 0 else f"output_{i}" for i in range(len(values))]
        defaults = [name + "_" * (name in names) for name in defaults]
        outputs = dict(
            zip(all_names := _completed("output", self.output_names, defaults), values, strict=True)
        )
        if len({*names, *all_names}) < len(names + all_names):
            raise ValueError(f"export: inputs {names} and outputs {all_names} must all differ")
        _axes.warn_of_unknown(self.dynamic_axes, names + all_names)
        output_axes = {
            name: _axes.named_axes(name, getattr(value, "ndim", 0), self.dynamic_axes[name])
            for name, value in outputs.items()
            if name in self.dynamic_axes
        }
        sizes: dict[Any, str] = {
            value.dims[axis]: dim.__name__
            for value, dims in zip(graph.inputs, axes, strict=True)
            for axis, dim in dims.items()
        }
        writer = _writing.Writer(graph, _writing.build(graph, self.opset, names, all_names), sizes)
        inputs: dict[str, Value] = dict(zip(names, graph.inputs, strict=True))
        proto = writer.model(inputs, outputs, output_axes, self.keeps_unused_inputs)
        state = tracer.state_of(module) if module is not None else ()
        buffers = {name for name, each in state if not isinstance(each, tallow.nn.Parameter)}
        writer.add_weights(proto, buffers, self.exports_params, self.keeps_initializers_as_inputs)
        return proto

"""From a graph of operators with rules to ONNX's own classes."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from typing import Any

import tallow
from tallow import _C, Tensor
from tallow._capture import TraceError, trees
from tallow._capture.graph import Graph, Value
from tallow.onnx._builder import Builder, OnnxNode, Unsupported, number_dtype
from tallow.onnx._rules import RULES

# Readers tell parameters from buffers by this label, which PyTorch's exporter writes too.
_KIND = "pkg.torch.export.graph_signature.InputSpec.kind"
_TYPE_NAMES = {"float32": "FLOAT", "float64": "DOUBLE"}


def library() -> Any:
    try:
        return importlib.import_module("onnx")
    except ModuleNotFoundError as error:
        if error.name != "onnx":
            raise
        raise ModuleNotFoundError(
            "export: writing ONNX needs the onnx package: pip install onnx", name="onnx"
        ) from None


def _element_type(dtype: tallow.dtype) -> int:
    name = _TYPE_NAMES.get(dtype._name, dtype._name.upper())
    code: int = getattr(library().TensorProto, name)
    return code


def _bytes_of(tensor: Tensor) -> bytes:
    values = Tensor._make_subclass(Tensor, tensor).cpu()
    if values.dtype is tallow.bool:  # borrowed memory may have 255 for true
        values = values.view(tallow.uint8) != 0
    return _C._memory_to_read(values.contiguous()).tobytes() if values.numel() else b""


def _tensor(tensor: Tensor, name: str = "", has_data: bool = True) -> Any:
    proto = library().TensorProto(
        name=name, data_type=_element_type(tensor.dtype), dims=tensor.shape
    )
    if has_data:
        proto.raw_data = _bytes_of(tensor)
    return proto


def _node(node: OnnxNode, renamed: Mapping[str, str]) -> Any:
    def attribute(value: Any) -> Any:
        if isinstance(value, tallow.dtype):
            return _element_type(value)
        return _tensor(value) if isinstance(value, Tensor) else value

    inputs, outputs = ([renamed.get(x, x) for x in names] for names in (node.inputs, node.outputs))
    attributes = {key: attribute(value) for key, value in node.attributes.items()}
    return library().helper.make_node(node.op_type, inputs, outputs, node.name, **attributes)


def outputs_of(graph: Graph) -> list[Any]:
    return trees.leaves(graph.results, Value | int | float)


def build(graph: Graph, opset: int, input_names: list[str], output_names: list[str]) -> Builder:
    builder = Builder(opset, input_names + output_names)
    builder.names.update(zip(graph.inputs, input_names, strict=True))
    for node in graph.pruned().nodes:
        builder.node = node
        try:
            if node.op not in RULES:
                raise Unsupported("it has no ONNX form")
            names = RULES[node.op](builder, **node.args)
        except Unsupported as error:
            message = f"export: cannot export {node.op}: {error}{node.origin.describe()}"
            raise Unsupported(message) from None
        listed = [names] if isinstance(names, str) else names
        builder.names.update(zip(node.outputs, listed, strict=True))
    return builder


class Writer:
    """`sizes` names the inputs' dynamic sizes, and `output_axes` has those given for outputs."""

    def __init__(self, graph: Graph, builder: Builder, sizes: dict[Value, str]) -> None:
        self._graph, self._builder, self._sizes = graph, builder, sizes
        self._onnx = library()

    def _info(self, name: str, value: Any, declared: Mapping[int, str]) -> Any:
        if not isinstance(value, Value) or value.dtype is None:
            number = getattr(value, "number", value)
            value = Value(tallow.bool if isinstance(number, bool) else number_dtype(number))
        shape: list[int | str] = []
        for axis, dim in enumerate(value.dims):
            if isinstance(dim, Value):
                # One name promises one size, and a runtime may share buffers on the strength of it.
                wanted = declared.get(axis, f"{name}_{axis}")
                self._sizes.setdefault(dim, wanted)
            shape.append(declared.get(axis) or self._sizes[dim] if isinstance(dim, Value) else dim)
        return self._onnx.helper.make_tensor_value_info(name, _element_type(value.dtype), shape)

    def model(
        self,
        inputs: dict[str, Value],
        outputs: dict[str, Any],
        output_axes: Mapping[str, Mapping[int, str]],
        keeps_unused_inputs: bool,
    ) -> Any:
        """It has no initializers yet."""
        builder, helper = self._builder, self._onnx.helper
        renamed: dict[str, str] = {}
        for name, value in outputs.items():
            own = builder.get(value, tallow.bool if isinstance(value, bool) else None)
            if own in renamed or own in inputs or own in builder.initializers:
                own = builder.op("Identity", own)
            renamed[own] = name
        used = {name for node in builder.nodes for name in node.inputs}
        graph = helper.make_graph(
            [_node(node, renamed) for node in builder.nodes],
            "main_graph",
            [self._info(k, x, {}) for k, x in inputs.items() if keeps_unused_inputs or k in used],
            [self._info(name, x, output_axes.get(name, {})) for name, x in outputs.items()],
        )
        opsets = [helper.make_opsetid("", builder.opset)]
        return helper.make_model(
            graph,
            opset_imports=opsets,
            ir_version=helper.find_min_ir_version_for(opsets),
            producer_name="tallow",
            producer_version=tallow.__version__,
        )

    def add_weights(self, model: Any, buffers: set[str], as_data: bool, as_inputs: bool) -> None:
        """Checks the model on the way, while the weights are only described."""
        graph, weights = model.graph, self._builder.initializers
        infos = [self._info(name, Value(x.dtype, x.shape), {}) for name, x in weights.items()]
        count = len(graph.input)
        graph.input.extend(infos)
        self._check(model)
        if not as_data:
            return
        if not as_inputs:
            del graph.input[count:]
            for info in infos:
                info.metadata_props.add(
                    key=_KIND, value="BUFFER" if info.name in buffers else "PARAMETER"
                )
            graph.value_info.extend(infos)
        for name, tensor in weights.items():
            graph.initializer.add().CopyFrom(_tensor(tensor, name))

    def _check(self, model: Any) -> None:
        checker, inference = self._onnx.checker, self._onnx.shape_inference
        try:
            checker.check_model(model, full_check=True)
        except (checker.ValidationError, inference.InferenceError) as error:
            text = str(error).strip()
            blamed = (n.origin for n in self._builder.nodes if f"name: {n.name})" in text)
            place = next((origin.describe() for origin in blamed), "")
            raise TraceError(f"export: ONNX does not take this graph: {text}{place}") from None

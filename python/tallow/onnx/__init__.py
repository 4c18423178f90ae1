"""Writing a model as an ONNX file. It needs the `onnx` package."""

from __future__ import annotations

import enum
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import IO, TYPE_CHECKING, Any

import tallow
from tallow import _lazy
from tallow._capture import TraceError as _TraceError
from tallow._capture import trees
from tallow._files import FileName
from tallow.onnx._program import ONNXProgram

__all__ = [
    "ONNXProgram",
    "OnnxExporterError",
    "OperatorExportTypes",
    "TrainingMode",
    "export",
    "is_in_onnx_export",
    "register_custom_op_symbolic",
]

OnnxExporterError = _TraceError

# These choose how PyTorch reports on an export, or lays out what tallow never writes.
_INERT = """report optimize verify profile dump_exported_program artifacts_dir fallback
    custom_opsets export_modules_as_functions autograd_inlining operator_export_type
    custom_translation_table"""

_state = threading.local()


class TrainingMode(enum.Enum):
    """The mode that a model is exported in. PRESERVE leaves each module's as it is."""

    EVAL = 0
    PRESERVE = 1
    TRAINING = 2


class OperatorExportTypes(enum.Enum):
    """Whichever is chosen, the file has only ONNX's own operators."""

    ONNX = 0
    ONNX_ATEN = 1
    ONNX_ATEN_FALLBACK = 2
    ONNX_FALLTHROUGH = 3


def export(
    model: Callable[..., Any],
    args: Any = (),
    f: FileName | IO[bytes] | None = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    verbose: bool | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    opset_version: int | None = None,
    dynamo: bool = True,
    external_data: bool | None = None,
    dynamic_shapes: Any = None,
    export_params: bool = True,
    keep_initializers_as_inputs: bool = False,
    dynamic_axes: Mapping[str, Mapping[int, str] | Sequence[int]] | None = None,
    training: TrainingMode = TrainingMode.EVAL,
    do_constant_folding: bool = True,
    **options: Any,
) -> ONNXProgram:
    """Traces `model(*args, **kwargs)`, and writes it to `f` if that is given.

    Every size of the inputs is fixed, except those in `dynamic_axes` or `dynamic_shapes`.
    `dynamo=False` drops the inputs that are not used. Raises OnnxExporterError rather than write a
    file that would not compute what the model does.
    """
    from tallow._capture.tracer import in_mode, owner_of
    from tallow.onnx import _exporting, _writing

    if unknown := options.keys() - set(_INERT.split()):
        raise TypeError(f"export: there is no argument {min(unknown)!r}")
    if options.get("custom_translation_table"):
        raise NotImplementedError("export: tallow lacks custom_translation_table")
    if not callable(model):
        raise TypeError(f"export: needs a module or a function, but got {type(model).__name__}")
    if isinstance(model, tallow.nn.DataParallel):
        model = model.module
    args = args if type(args) is tuple else (args,)
    if args and type(args[-1]) is dict and (not args[-1] or _names_parameters(model, args)):
        args, kwargs = args[:-1], {**args[-1], **(kwargs or {})}
    if not dynamo and len(input_names or ()) > len(trees.leaves((args, kwargs), tallow.Tensor)):
        args = tuple(tallow.tensor(x) if isinstance(x, int | float) else x for x in args)
    job = _exporting.Export(
        model,
        args,
        dict(kwargs or {}),
        _exporting.opset_for(opset_version),
        input_names,
        output_names,
        dynamic_axes or {},
        dynamic_shapes,
        folds_constants=do_constant_folding and export_params,
        exports_params=export_params,
        keeps_initializers_as_inputs=bool(keep_initializers_as_inputs),
        keeps_unused_inputs=dynamo,
    )
    mode = None if training is TrainingMode.PRESERVE else training in (TrainingMode.TRAINING, True)
    was_exporting, _state.is_exporting = is_in_onnx_export(), True
    try:
        with in_mode(owner_of(model), mode), tallow.no_grad():
            program = job.run()
    finally:
        _state.is_exporting = was_exporting
    if verbose:
        print(_writing.library().helper.printable_graph(program.model_proto.graph))
    if f is not None:
        program.save(f, external_data=external_data)
    return program


def _names_parameters(model: Callable[..., Any], args: tuple[Any, ...]) -> bool:
    """A dict at the end of the arguments holds keywords, if `forward` can take it so."""
    import inspect

    try:
        signature = inspect.signature(getattr(model, "forward", model))
        signature.bind(*args[:-1], **args[-1])
    except (TypeError, ValueError):
        return False
    return not any(p.kind is p.VAR_POSITIONAL for p in signature.parameters.values())


def is_in_onnx_export() -> bool:
    """Whether this thread is inside `export`."""
    return getattr(_state, "is_exporting", False)


def register_custom_op_symbolic(
    symbolic_name: str, symbolic_fn: object, opset_version: int
) -> None:
    """Does nothing. Libraries register rules for PyTorch's operators, and tallow has its own."""


if not TYPE_CHECKING:
    __getattr__, __dir__ = _lazy.loader(__name__)

"""Modules that can be saved and loaded without their source. The files are not TorchScript."""

# No `from __future__ import annotations`: that name is a submodule of PyTorch's jit.
import functools
import types
from builtins import isinstance as _is_instance
from collections.abc import Callable, Mapping, MutableMapping
from typing import IO, TYPE_CHECKING, Any, TypeVar
from typing import Final as Final

import tallow
from tallow import _C, _lazy
from tallow._capture import TracerWarning as TracerWarning
from tallow._files import FileName
from tallow.compiler import compile as _compile

_Value = TypeVar("_Value")


def script(obj: _Value, optimize: object = None, *, example_inputs: object = None) -> _Value:
    """The module, function or class itself, which runs as the Python that it is.

    A module or a function gains `save`. If its code cannot be stored, that traces it on
    `example_inputs`: a list with a tuple of arguments, or a dict of such lists by module.
    """
    if _is_instance(example_inputs, dict):
        example_inputs = example_inputs.get(obj)
    if _is_instance(obj, types.FunctionType):
        vars(obj).setdefault("save", functools.partial(save, obj))
    elif not _is_instance(obj, tallow.nn.Module):
        return obj
    marks = vars(getattr(obj, "_orig_mod", obj))  # compile()'s wrapper reads attributes there
    marks["_tl_script"] = example_inputs or marks.get("_tl_script")
    marks["_tl_saves_in_eval"] = not getattr(obj, "training", True)
    return obj


def trace(
    func: Callable[..., Any],
    example_inputs: Any = None,
    optimize: object = None,
    check_trace: bool = True,
    check_inputs: list[Any] | None = None,
    check_tolerance: float = 1e-5,
    strict: bool = True,
    example_kwarg_inputs: dict[str, Any] | None = None,
) -> Any:
    """A module that repeats the operators which `func` ran on the example, at any sizes.

    It shares the parameters and buffers of `func`. `check_trace` compares the two on
    `check_inputs`, or else on the example, and warns if they differ.
    """
    from tallow.jit import _tracing

    if example_inputs is None and example_kwarg_inputs is None:
        raise ValueError("trace: needs example_inputs or example_kwarg_inputs")
    if is_tracing():
        return func
    by_keyword = example_inputs is None
    example = example_kwarg_inputs if by_keyword else example_inputs
    checks = (check_inputs or [example]) if check_trace else []
    return _tracing.traced({"forward": (func, example, checks)}, by_keyword, check_tolerance)


def trace_module(
    mod: "tallow.nn.Module",
    inputs: Mapping[str, Any],
    optimize: object = None,
    check_trace: bool = True,
    check_inputs: list[Mapping[str, Any]] | None = None,
    check_tolerance: float = 1e-5,
    strict: bool = True,
    example_inputs_is_kwarg: bool = False,
) -> Any:
    """`trace` for several methods. `inputs` has an example for each, by name."""
    from tallow.jit import _tracing

    checks = (check_inputs or [inputs]) if check_trace else []
    methods = {
        name: (
            mod if name == "forward" else getattr(mod, name),
            example,
            [each[name] for each in checks if name in each],
        )
        for name, example in inputs.items()
    }
    return _tracing.traced(methods, example_inputs_is_kwarg, check_tolerance)


def save(
    m: Callable[..., Any],
    f: FileName | IO[bytes],
    _extra_files: Mapping[str, str | bytes] | None = None,
) -> None:
    """Writes what `trace`, `script` or `load` gave. Warns that only tallow can load the file."""
    from tallow.jit import _files

    _files.save(m, f, _extra_files or {})


def load(
    f: FileName | IO[bytes],
    map_location: tallow.device | str | None = None,
    _extra_files: MutableMapping[str, Any] | None = None,
) -> Any:
    """The module that `save` wrote. Nothing in the file is run as code, or imported.

    Each key of `_extra_files` gets the bytes that were saved under it.
    """
    from tallow.jit import _files

    return _files.load(f, map_location, {} if _extra_files is None else _extra_files)


def freeze(mod: _Value, preserved_attrs: object = None, optimize_numerics: bool = True) -> _Value:
    """The module itself, which must be in evaluation mode. tallow fuses layers as they run."""
    if getattr(mod, "training", False):
        raise RuntimeError("freeze: the module is in training mode; call eval() first")
    return mod


def optimize_for_inference(mod: Any, other_methods: object = None) -> Any:
    """The module itself, in evaluation mode."""
    return mod.eval()


def export(fn: _Value) -> _Value:
    """The method itself, marked to be saved beside `forward`."""
    if _is_instance(fn, types.FunctionType):
        vars(fn)["_tl_is_exported"] = True
    return fn


def unused(fn: _Value) -> _Value:
    """The function itself."""
    return fn


def ignore(drop: Any = False, **options: Any) -> Any:
    """Leaves a function as it is, with or without parentheses after the decorator."""
    return _compile(disable=True) if _is_instance(drop, bool) else drop


def annotate(the_type: object, the_value: _Value) -> _Value:
    """`the_value`."""
    return the_value


def isinstance(obj: object, target_type: Any) -> bool:
    """Python's isinstance(), which also takes types such as list[Tensor] and int | None."""
    if type(obj).__module__ == "tallow.fx.proxy":
        obj = obj.tracer._example_of(obj)  # type: ignore[attr-defined]
    origin, items = getattr(target_type, "__origin__", None), getattr(target_type, "__args__", ())
    if _is_instance(target_type, tuple):
        return any(isinstance(obj, each) for each in target_type)
    # A union, whose origin is a class from Python 3.14.
    if items and (origin is types.UnionType or not _is_instance(origin, type)):
        return isinstance(obj, items)
    if not _is_instance(obj, origin or (object if target_type is Any else target_type)):
        return False
    values: Any = obj
    if origin is dict and items:
        return all(isinstance(k, items[0]) and isinstance(v, items[1]) for k, v in values.items())
    if origin is tuple and ... not in items:
        return len(values) == len(items) and all(map(isinstance, values, items))
    return not items or all(isinstance(each, items[0]) for each in values)


def is_scripting() -> bool:
    """False."""
    return False


def is_tracing() -> bool:
    """Whether this thread is running a model for `trace`, `onnx.export` or `add_graph`."""
    recorder = _C._active_tracer()
    return recorder is not None and bool(recorder.concerns())


interface = script_if_tracing = unused
script_method = export

if TYPE_CHECKING:
    from tallow.jit._modules import RecursiveScriptModule as RecursiveScriptModule
    from tallow.jit._modules import ScriptModule as ScriptModule
else:
    __getattr__, __dir__ = _lazy.loader(__name__)

"""The class of what a script's proxy stands for, and the built-ins that would show the proxy."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import tallow
from tallow import Size, Tensor, _errors, fx
from tallow.fx.proxy import Proxy

PACKAGE = _errors.package_folder()
_PARTS = ("fx", "jit", "_capture", "_overrides", "overrides", "nn/modules/module")
_MACHINERY = tuple(PACKAGE + part for part in _PARTS)
_isinstance, _callable = isinstance, callable

# One for each of `_names.KINDS`.
_OURS = (tallow.empty(0, device="cpu"), Size(), tallow.float32, tallow.device("cpu"))
_PYTHONS: tuple[Any, ...] = ((), [], {}, "", 0, 0.0, False)
EXAMPLES: dict[str, Any] = {type(each).__name__: each for each in (*_OURS, *_PYTHONS)}
_OF_MEMBERS = {
    "Size": "shape",
    "tuple": "split chunk unbind tensor_split",
    "int": "size dim ndim numel",
    "bool": "is_cuda is_cpu requires_grad is_floating_point is_contiguous equal allclose",
    "dtype": "dtype",
    "device": "device",
    "str": "type",
}


def is_ours(file: str) -> bool:
    """Whether it is the machinery of the trace, which must see a proxy for what it is."""
    return file.startswith(_MACHINERY)


def is_models(frame: FrameType | None) -> bool:
    """Whether the model is asking. An abstract class asks for its caller."""
    while frame and frame.f_globals.get("__name__") == "abc":
        frame = frame.f_back
    return frame is not None and not is_ours(frame.f_code.co_filename)


def kind_of(node: fx.Node) -> str:
    """A guess, which the stored module checks wherever the model has relied on it."""
    return str(node.meta.get("class", "Tensor"))


def guess(node: fx.Node) -> str:
    if not node.op.startswith("call") or node.op == "call_module":
        return "Tensor"
    name = node.args[1] if node.target is getattr else fx.graph.name_of(node.target)
    home = getattr(node.target, "__module__", "")
    if node.target is getattr or home not in ("_operator", "builtins", "math"):
        if name in ("size", "type") and node.op == "call_method":
            has_argument = len(node.args) > 1 or bool(node.kwargs)
            return (("Size", "int") if name == "size" else ("str", "Tensor"))[has_argument]
        return next((k for k, names in _OF_MEMBERS.items() if name in names.split()), "Tensor")
    if home == "math" or name in ("len", "int", "float"):
        return "int" if name in ("len", "int", "ceil", "floor") else "float"
    kinds = [kind_of(x) if _isinstance(x, fx.Node) else type(x).__name__ for x in node.args]
    if name == "getitem" and kinds[1] == "slice":
        return kinds[0]
    if name == "getitem":
        return "int" if kinds[0] == "Size" else "Tensor"
    if "Tensor" in kinds:
        return "Tensor"
    if name in ("eq", "ne", "lt", "le", "gt", "ge"):
        return "bool"
    if "float" in kinds or name.endswith("truediv"):
        return "float"
    return next((k for k in ("Size", "tuple", "list", "int", "bool") if k in kinds), "Tensor")


def on_proxies(plain: Any) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        given = args[0] if args and type(args[0]) in (tuple, list) and plain in _EXTREMES else args
        for each in given:
            if _isinstance(each, Proxy):
                return each.tracer.create_proxy("call_function", plain, args, kwargs)
        return plain(*args, **kwargs)

    return call


_EXTREMES = (min, max)


def _seen_by(frame: FrameType, value: Any) -> Any:
    is_disguised = _isinstance(value, Proxy) and is_models(frame)
    return value.tracer._example_of(value) if is_disguised else value


def is_instance(value: Any, classes: Any) -> bool:
    seen = _seen_by(sys._getframe(1), value)
    for each in _listed(classes) if seen is not value else ():
        if _isinstance(each, type(tallow.FloatTensor)):
            value.tracer.refuse("a test for a class such as FloatTensor cannot be stored")
        if _isinstance(each, type) and each is not Tensor and issubclass(each, Tensor):
            value.tracer.expect_no_subclass(value)
    return _isinstance(seen, classes)


def _listed(classes: Any) -> list[Any]:
    items = classes if _isinstance(classes, tuple) else getattr(classes, "__args__", ())
    return [each for item in items for each in _listed(item)] if items else [classes]


def is_callable(value: Any, /) -> bool:
    return _callable(_seen_by(sys._getframe(1), value))


def _class_stand_in(plain: type, call: Callable[..., Any], **others: Any) -> type:
    """Takes the place of a built-in class, both as a function and as a class."""
    members = {
        "__call__": staticmethod(call),
        "__instancecheck__": lambda cls, x: _isinstance(_seen_by(sys._getframe(1), x), plain),
        "__subclasscheck__": lambda cls, other: issubclass(other, plain),
        "__eq__": lambda cls, other: other is cls or other is plain,
        "__hash__": lambda cls: hash(plain),
    }
    made: type = type("StandIn", (type,), members | others)(plain.__name__, (plain,), {})
    return made


def as_named_in(frame: FrameType, kind: type) -> type:
    """So that `type(n) is int` holds where `int` is a stand-in."""
    ours = CLASSES.get(kind.__name__, kind)
    return ours if ours == kind and frame.f_globals.get(kind.__name__) is ours else kind


def _type(*args: Any, **kwargs: Any) -> Any:
    if len(args) != 1 or kwargs:
        return type(*args, **kwargs)
    [value], frame = args, sys._getframe(1)
    if (seen := _seen_by(frame, value)) is not value:
        value.tracer.expect_no_subclass(value)
    return as_named_in(frame, type(seen))


# NumPy takes a class that is not exactly its own by its `dtype`.
CLASSES = {"type": _class_stand_in(type, _type)} | {
    plain.__name__: _class_stand_in(
        plain,
        on_proxies(plain),
        dtype=property(lambda cls: importlib.import_module("numpy").dtype(cls.__base__)),
    )
    for plain in (int, float)
}

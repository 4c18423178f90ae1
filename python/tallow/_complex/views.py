"""Views of complex tensors, and indexing. The pairs stay in the last dimension throughout."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from tallow import _C, _types
from tallow._C import Tensor
from tallow._C._functions import arange, empty
from tallow._complex.conversion import as_dtype_of, reinterpret
from tallow._complex.forms import FORMS, Form, family, form
from tallow._complex.pairs import Operand, skeleton, wrap


def _on_skeletons(function: Form, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if not _C._holds_complex([*args, *kwargs.values()]):
        raise TypeError(f"{function.__name__}: a complex value was given where a real one belongs")
    return function(*map(skeleton, args), **{key: skeleton(x) for key, x in kwargs.items()})


@family("size stride dim ndimension numel nelement storage_offset is_contiguous")
def ask_layout(function: Form, *args: Any, **kwargs: Any) -> Any:
    return _on_skeletons(function, args, kwargs)


@family("""view view_as reshape reshape_as flatten ravel unflatten squeeze unsqueeze _atleast_1d
    _atleast_2d _atleast_3d expand expand_as broadcast_to""")
def to_shape(function: Form, input: Tensor, *args: Any, **kwargs: Any) -> Any:
    name, dtype = function.__name__, kwargs.get("dtype", args[0] if args else None)
    if name == "view" and isinstance(dtype, _types.dtype | type):
        return reinterpret(input, dtype)
    if not input.dtype.is_complex:
        return _on_skeletons(function, (input, *args), kwargs)
    model = skeleton(input)
    expands = "expand" in name or name == "broadcast_to"
    if not name.startswith("view"):  # without strides, nothing is copied
        model = model.as_strided(model.shape, [0] * model.ndim)
    shape = function(
        model, *map(skeleton, args), **{k: skeleton(x) for k, x in kwargs.items()}
    ).shape
    pairs = _C._pairs_of(input)
    if name == "ravel":
        pairs = pairs.contiguous()
    return wrap(pairs.expand(*shape, 2) if expands else pairs.reshape(*shape, 2))


@family("permute transpose swapdims swapaxes t movedim moveaxis")
def to_order(function: Form, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    pairs = _C._pairs_of(input)
    function(skeleton(input), *args, **kwargs)
    # Each dimension of this tensor has its own number as its size.
    order = function(empty([*range(input.ndim)], device="cpu"), *args, **kwargs).shape
    return wrap(pairs.permute(*order, input.ndim))


def _form_along(parameters: str) -> Form:
    """For an operator with these parameters after the first, of which `dim...` count dimensions."""
    names = parameters.split()

    def counted_forward(name: str, value: Any) -> Any:
        return value - 1 if name.startswith("dim") and operator.index(value) < 0 else value

    def along(function: Form, input: Tensor, *args: Any, **kwargs: Any) -> Any:
        pairs, model = _C._pairs_of(input), function(skeleton(input), *args, **kwargs)
        if not input.ndim:
            return wrap(pairs.expand(*model.shape, 2))
        given = [*map(counted_forward, names, args)]
        found = function(pairs, *given, **{k: counted_forward(k, x) for k, x in kwargs.items()})
        if isinstance(found, tuple):
            return tuple(map(wrap, found))
        return wrap(
            found.transpose(-2, -1) if function.__name__ in ("diagonal", "unfold") else found
        )

    return along


for _names, _parameters in {
    "select narrow unbind unfold": "dim start length",
    "split split_with_sizes chunk _split_evenly _split_at": "sizes dim",
    "diagonal": "offset dim1 dim2",
}.items():
    FORMS.update(dict.fromkeys(_names.split(), _form_along(_parameters)))


def _layout_of_pairs(model: Tensor) -> tuple[Any, ...]:
    strides = [2 * stride for stride in model.stride()]
    return (*model.shape, 2), (*strides, 1), 2 * model.storage_offset()


@family("as_strided")
def as_strided(function: Form, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    model = function(skeleton(input), *args, **kwargs)
    return wrap(_C._pairs_of(input).as_strided(*_layout_of_pairs(model)))


@family("as_strided_ squeeze_ unsqueeze_ transpose_ swapdims_ swapaxes_ t_")
def view_in_place(function: Form, input: Tensor, *args: Any, **kwargs: Any) -> Any:
    model = _on_skeletons(function, (input, *args), kwargs)
    return _C._call_on_pairs(Tensor.as_strided_, input, *_layout_of_pairs(model))


@form("resize_")
def resize(input: Tensor, *size: Any) -> Any:
    _C._pairs_of(input)
    return _C._call_on_pairs(Tensor.resize_, input, *empty(*size, device="cpu").shape, 2)


@family("_broadcast_tensors _meshgrid")
def spread(function: Form, tensors: Sequence[Tensor], *args: Any) -> tuple[Tensor, ...]:
    if function.__name__ == "_meshgrid":
        if len({each.dtype for each in tensors}) > 1:
            raise RuntimeError("meshgrid: needs tensors of one dtype")
        places = [arange(x.numel(), device=x.device).view(x.shape) for x in tensors]
        grids = function(places, *args)
        return tuple(each.flatten()[grid] for each, grid in zip(tensors, grids, strict=True))
    shape = function([*map(skeleton, tensors)])[0].shape
    return tuple(each.expand(shape) for each in tensors)


def _key_of_pairs(key: Any) -> tuple[Any, ...]:
    """As in python/ext/subscript.c, a short list with more than numbers stands for a tuple."""
    if isinstance(key, list) and len(key) < 32:
        kinds = Tensor | Sequence | slice | type(None) | type(...)
        is_tuple = any(isinstance(item, kinds) or getattr(item, "ndim", 0) for item in key)
        key = tuple(key) if is_tuple else key
    items = key if isinstance(key, tuple) else (key,)
    return *items, *[...] * all(item is not ... for item in items), slice(None)


@form("__getitem__")
def get_item(input: Tensor, key: Any) -> Tensor:
    try:
        return wrap(_C._pairs_of(input)[_key_of_pairs(key)])
    except IndexError as error:
        failure = error
    skeleton(input)[key]  # the same error, without the pairs in its words
    raise failure


@form("__setitem__")
def set_item(input: Tensor, key: Any, value: Operand) -> None:
    value = as_dtype_of(input, value)
    if not input.dtype.is_complex:
        input[key] = value
        return
    _C._pairs_of(input)[_key_of_pairs(key)] = _C._pairs_of(value)

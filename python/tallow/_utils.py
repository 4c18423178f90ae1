"""What pickles call to rebuild tensors. Files name the `_rebuild` functions, so those must stay."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from tallow import Tensor, _creation, _types, empty_strided
from tallow.storage import _Storage

after_reading: ContextVar[list[Callable[[], object]] | None] = ContextVar("pending", default=None)
"""While storages are still to be filled, what must be done once they are."""


def _resolved(values: Tensor, flags: dict[str, bool]) -> Tensor:
    """PyTorch puts off conjugation and negation, and saves them as flags."""
    for flag in flags:
        if flag not in ("conj", "neg"):
            raise NotImplementedError("the file marks a tensor in a way that tallow lacks")
        values = values.conj() if flag == "conj" else values.neg()
    return values


def _rebuild_tensor_v3(
    storage: _Storage,
    storage_offset: int,
    size: tuple[int, ...],
    stride: tuple[int, ...],
    requires_grad: bool,
    backward_hooks: object,
    dtype: _types.dtype,
    metadata: dict[str, bool] | None = None,
) -> Tensor:
    if not isinstance(storage, _Storage) or not isinstance(dtype, _types.dtype):
        raise TypeError("a tensor is rebuilt from a storage and a dtype")
    values = storage._view(dtype, size, stride, storage_offset)
    if metadata:
        flagged, values = values, _resolved(values, metadata)
        if (pending := after_reading.get()) is not None:
            pending.append(lambda: values.data.copy_(_resolved(flagged, metadata)))
    return values.requires_grad_(requires_grad)


def _rebuild_tensor_v2(
    storage: _Storage,
    storage_offset: int,
    size: tuple[int, ...],
    stride: tuple[int, ...],
    requires_grad: bool = False,
    backward_hooks: object = None,
    metadata: dict[str, bool] | None = None,
) -> Tensor:
    layout = (storage_offset, size, stride)
    return _rebuild_tensor_v3(storage, *layout, requires_grad, None, storage.dtype, metadata)


_rebuild_tensor = _rebuild_tensor_v2


def _rebuild_meta_tensor_no_storage(
    dtype: _types.dtype, size: tuple[int, ...], stride: tuple[int, ...], requires_grad: bool
) -> Tensor:
    return empty_strided(size, stride, dtype=dtype, device="meta", requires_grad=requires_grad)


def reduce_meta(tensor: Tensor, requires_grad: bool) -> tuple[Any, tuple[Any, ...]]:
    strides = tuple(map(abs, tensor.stride()))
    return _rebuild_meta_tensor_no_storage, (
        tensor.dtype,
        tuple(tensor.shape),
        strides,
        requires_grad,
    )


def _rebuild_parameter(data: Tensor, requires_grad: bool, backward_hooks: object) -> Tensor:
    from tallow.nn.parameter import Parameter

    return Parameter(data, requires_grad)


def _rebuild_parameter_with_state(
    data: Tensor, requires_grad: bool, backward_hooks: object, state: Any
) -> Tensor:
    return _with_state(_rebuild_parameter(data, requires_grad, backward_hooks), state)


def _rebuild_from_type_v2(
    func: Callable[..., Tensor], new_type: type[Tensor], args: tuple[Any, ...], state: Any
) -> Tensor:
    plain = func(*args)
    return _with_state(Tensor._make_subclass(new_type, plain, plain.requires_grad), state)


def _rebuild_from_bytes(
    cls: type[Tensor],
    data: bytes,
    dtype: _types.dtype,
    shape: list[int],
    order: list[int],
    device: _types.device,
    requires_grad: bool,
) -> Tensor:
    """The reverse of Tensor.__reduce_ex__(). `order` has the outermost dimension first."""
    stored = _creation.frombuffer(data, dtype=dtype).view([shape[dim] for dim in order])
    values = stored.permute([order.index(dim) for dim in range(len(order))])
    return Tensor._make_subclass(cls, values.to(device, copy=True), requires_grad)


def _set_attributes(target: object, state: Any) -> None:
    attributes, slots = state if isinstance(state, tuple) else (state, None)
    if attributes:
        vars(target).update(attributes)
    for name, value in (slots or {}).items():
        setattr(target, name, value)


def set_state(target: object, state: Any) -> None:
    """What pickle does with the result of __getstate__()."""
    getattr(type(target), "__setstate__", _set_attributes)(target, state)


def restore_tensor(tensor: Tensor, state: Any) -> None:
    """The body of Tensor.__setstate__()."""
    match state:
        case (storage, offset, size, stride):
            tensor.data = _rebuild_tensor_v2(storage, offset, tuple(size), tuple(stride))
        case (data, _, _, requires_grad, _):
            tensor.requires_grad_(False).data = data
            tensor.requires_grad_(requires_grad)
        case _:
            _set_attributes(tensor, state)


def _with_state(tensor: Tensor, state: Any) -> Tensor:
    if state:
        set_state(tensor, state)
    return tensor


def pickles_plainly(value: object) -> bool:
    """Whether it is a tensor whose class leaves pickling to tallow."""
    return isinstance(value, Tensor) and type(value).__reduce_ex__ is Tensor.__reduce_ex__


def reduce_around(
    tensor: Tensor, func: Callable[..., Tensor], args: tuple[Any, ...]
) -> tuple[Any, ...]:
    """Pickles the class and attributes of `tensor` around the plain one that func(*args) makes."""
    state = tensor.__getstate__()
    if type(tensor) is Tensor and not state:
        return func, args
    return _rebuild_from_type_v2, (func, type(tensor), args, state)

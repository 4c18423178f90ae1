"""Tensors from Python's data and from NumPy's."""

from __future__ import annotations

import array
import itertools
import operator
import sys
from collections.abc import Sequence
from typing import Any, cast

from tallow import _C, _types
from tallow._C import Tensor
from tallow._C._functions import empty, get_default_dtype, promote_types, stack

MAX_DIMENSIONS = 16

legacy_device: str | None = None
"""Where Tensor(...) puts its result, if set_default_tensor_type() has named a GPU."""


def is_numpy(value: object, class_name: str) -> bool:
    """Whoever holds one of NumPy's objects has imported it, so this need not."""
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, getattr(numpy, class_name))


def _is_array(value: object) -> bool:
    return isinstance(value, Tensor) or is_numpy(value, "ndarray") or is_numpy(value, "generic")


def plain(value: Any) -> Any:
    """A tensor or an array as Python's lists or number; anything else as it is."""
    return value.tolist() if _is_array(value) else value


def from_numpy(ndarray: Any) -> Tensor:
    """A tensor on the array's memory, with any strides. It is read-only if the array is."""
    if not is_numpy(ndarray, "ndarray"):
        raise TypeError(f"from_numpy: expected an ndarray, but got {type(ndarray).__name__}")
    if not ndarray.dtype.isnative:
        raise ValueError(f"from_numpy: {ndarray.dtype.str} is not in this machine's byte order")
    if ndarray.dtype.char in "FD":
        from tallow._complex import creation

        return creation.from_numpy(ndarray)
    if ndarray.dtype.char not in "?BHILQbhilqefd":
        raise TypeError(f"from_numpy: tallow has no dtype for arrays of {ndarray.dtype}")
    shared = _C._from_buffer(ndarray)
    if 1 not in ndarray.shape:
        return shared
    # A contiguous array's buffer has made-up strides for its dimensions of size 1.
    strides = [stride // ndarray.itemsize for stride in ndarray.strides]
    return shared.as_strided(ndarray.shape, strides).detach()


def frombuffer(
    buffer: Any,
    *,
    dtype: _types.dtype,
    count: int = -1,
    offset: int = 0,
    requires_grad: bool = False,
) -> Tensor:
    """One dimension of `count` elements, or all that follow, from byte `offset` of the buffer."""
    memory = memoryview(buffer).cast("B")
    length = len(memory) - offset if count < 0 else count * dtype.itemsize
    if offset < 0 or not 0 <= length <= len(memory) - offset or length % dtype.itemsize:
        raise ValueError(
            f"frombuffer: {len(memory)} bytes do not hold "
            f"{'a whole number of' if count < 0 else count} {dtype} elements from offset {offset}"
        )
    if dtype.is_complex:
        from tallow._complex.pairs import wrap

        parts = frombuffer(memory[offset : offset + length], dtype=dtype.to_real())
        return wrap(parts.view(len(parts) // 2, 2).detach()).requires_grad_(requires_grad)
    code: Any = {1: "b", 2: "h", 4: "i", 8: "q"}[dtype.itemsize]
    elements = memory[offset : offset + length].cast(code)
    return _C._from_buffer(elements, dtype).requires_grad_(requires_grad)


def _shared(value: Any) -> Tensor:
    """For a tensor, an array or one of NumPy's scalars. Copies only what cannot be shared."""
    if isinstance(value, Tensor):
        return value
    numpy = sys.modules["numpy"]
    return from_numpy(numpy.require(value, value.dtype.newbyteorder("="), ["ALIGNED"]))


def _lent(value: Any) -> Tensor | None:
    """A tensor on the memory of a storage, or of another library's array."""
    if hasattr(value, "_as_tensor"):
        return cast(Tensor, value._as_tensor(None))
    if hasattr(value, "__dlpack__"):
        from tallow.utils.dlpack import from_dlpack

        return from_dlpack(value)
    return None


def _is_nested(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str)


def _flattened(data: object) -> tuple[list[int], list[Any]]:
    """The shape of nested sequences, and their innermost items."""
    shape: list[int] = []
    items: list[Any] = [data]
    while items and _is_nested(items[0]):
        if len(shape) == MAX_DIMENSIONS:
            raise ValueError(f"tensor: the data is nested more than {MAX_DIMENSIONS} deep")
        length = len(items[0])
        for item in items:
            if not _is_nested(item) and not (_is_array(item) and item.ndim > 0):
                raise TypeError(
                    f"tensor: expected a sequence at dimension {len(shape)}, "
                    f"but got {type(item).__name__}"
                )
            if len(item) != length:
                raise ValueError(
                    f"tensor: expected a sequence of length {length} at dimension {len(shape)}, "
                    f"but got one of length {len(item)}"
                )
        shape.append(length)
        items = list(itertools.chain.from_iterable(items))
    return shape, items


def _check_range(values: list[Any], dtype: _types.dtype) -> None:
    bits = 8 * dtype.itemsize
    # As in PyTorch, the unsigned dtypes but uint64 take a negative number and wrap it.
    limit = 2 ** (bits - dtype.is_signed)
    lowest = -limit if dtype.is_signed else 0 if dtype is _types.uint64 else 1 - limit
    for value in values:
        if not lowest - 1 < value < limit:
            raise RuntimeError(f"tensor: {value} cannot be converted to {dtype} without overflow")


def _is_complex_dtype(dtype: object) -> bool:
    return dtype is _types.complex64 or dtype is _types.complex128 or dtype is complex


def _from_numbers(values: list[Any], kinds: set[type], dtype: _types.dtype | None) -> Tensor:
    if any(issubclass(kind, complex) for kind in kinds) or _is_complex_dtype(dtype):
        from tallow._complex import creation

        return creation.from_numbers(values, dtype)
    is_real = not values or any(issubclass(kind, float) for kind in kinds)
    if dtype is None:
        dtype = (
            get_default_dtype() if is_real else _types.bool_ if kinds == {bool} else _types.int64
        )
    dtype = promote_types(dtype, dtype)  # checks it, and turns `float` into float64
    if dtype.is_floating_point or dtype is _types.bool_:
        packed: Any = array.array("d", values)
    else:
        _check_range(values if is_real else [min(values), max(values)], dtype)
        packed = array.array(
            "Q" if dtype is _types.uint64 else "q", map(int, values) if is_real else values
        )
    return (
        _C._to(_C._from_buffer(packed), dtype, copy=True)
        if values
        else empty(0, dtype=dtype, device="cpu")
    )


def _from_parts(items: list[Any], dtype: _types.dtype | None) -> Tensor:
    for item in items:
        if not (_is_array(item) or _is_nested(item) or isinstance(item, int | float | complex)):
            raise TypeError(f"tensor: cannot make an element of {type(item).__name__}")
    parts = [converted(item, dtype).detach() for item in items]
    # A tensor of one element counts as a number, whatever its dimensions.
    parts = [
        part.reshape(()) if isinstance(item, Tensor) and part.numel() == 1 else part
        for item, part in zip(items, parts, strict=True)
    ]
    for part in parts:
        if part.shape != parts[0].shape:
            raise ValueError(
                f"tensor: got items of shapes {list(parts[0].shape)} and {list(part.shape)}, "
                "but needs all of one shape"
            )
    return stack(parts)


def _from_sequence(data: object, dtype: _types.dtype | None) -> Tensor:
    if (numbers := _C._from_numbers(data, dtype)) is not None:
        return numbers
    if hasattr(type(data), "_tl_as_tensor"):  # a size in a trace
        return cast(Tensor, cast(Any, data)._tl_as_tensor(dtype))
    if (shared := _lent(data)) is not None:
        return _C._to(shared, dtype, copy=True)
    shape, items = _flattened(data)
    kinds = set(map(type, items))
    if all(
        issubclass(kind, int | float | complex) and kind.__module__ != "numpy" for kind in kinds
    ):
        flat = _from_numbers(items, kinds, dtype)
    else:
        flat = _from_parts(items, dtype)
    return flat.view(*shape, *flat.shape[1:]).detach() if shape else flat.view(()).detach()


def converted(
    data: Any, dtype: _types.dtype | None = None, device: _types.device | str | None = None
) -> Tensor:
    """as_tensor(), whatever the default device is."""
    return _C._to(_shared(data) if _is_array(data) else _from_sequence(data, dtype), dtype, device)


def as_tensor(
    data: Any, dtype: _types.dtype | None = None, device: _types.device | str | None = None
) -> Tensor:
    """Like tensor(), but shares memory, and history, with a tensor or an array where it can."""
    return converted(data, dtype, _C._default_device() if device is None else device)


def tensor(
    data: Any,
    *,
    dtype: _types.dtype | None = None,
    device: _types.device | str | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A new leaf with a copy of `data`: a number, nested sequences, an array or a tensor."""
    if device is None:
        device = _C._default_device()
    result = _C._from_numbers(data, dtype)
    if result is None and _is_array(data):
        result = _C._to(Tensor._make_subclass(Tensor, _shared(data)), dtype, device, copy=True)
    elif result is None:
        result = converted(data, dtype, device)
    elif device is not None:
        result = result.to(device)
    if pin_memory:
        result = result.pin_memory()
    return result.requires_grad_(requires_grad) if requires_grad else result


def asarray(
    obj: Any,
    *,
    dtype: _types.dtype | None = None,
    device: _types.device | str | None = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """Like as_tensor(), and also shares a storage, a DLPack object or the bytes of a buffer.

    `copy=True` always copies, and `copy=False` fails where sharing is impossible.
    """
    if device is None:
        device = _C._default_device()
    shared = _shared(obj) if _is_array(obj) else _lent(obj)
    if shared is None and isinstance(obj, bytes | bytearray | memoryview | array.array):
        shared = frombuffer(obj, dtype=dtype or get_default_dtype())
    if shared is None:
        result = tensor(obj, dtype=dtype, device=device)
    else:
        result = shared.to(device, dtype, copy=bool(copy))
    if copy is False and result is not shared:
        raise ValueError(
            f"asarray: this {type(obj).__name__} cannot become a {result.dtype} tensor on "
            f"{result.device} without a copy"
        )
    if requires_grad is None or requires_grad == result.requires_grad:
        return result
    return result.detach().requires_grad_(requires_grad)


def as_subscript(item: Any) -> Tensor | int:
    """What stands between a tensor's brackets, if it is not a slice, a plain int or a tensor."""
    if isinstance(item, bool) or _is_nested(item) or _is_array(item) and item.ndim > 0:
        index = converted(item)
        return index.long() if index.numel() == 0 and index.is_floating_point() else index
    if _is_array(item) and item.dtype == bool:
        return converted(item)
    if hasattr(item, "__index__"):
        return operator.index(item)
    raise IndexError(
        "an index must be an integer, a slice, None, ..., or a tensor or list of integers or "
        f"bools, but got {type(item).__name__}"
    )


def on_storage(storage: Any, dtype: _types.dtype) -> Tensor:
    """One dimension on the whole of a storage, which is untyped or of that dtype."""
    if storage.untyped() is not storage and storage.dtype is not dtype:
        raise RuntimeError(f"a {dtype} tensor cannot lie on a storage of {storage.dtype}")
    return cast(Tensor, storage._as_tensor(dtype))


def from_legacy_arguments(
    args: tuple[Any, ...], dtype: _types.dtype, device: Any = None, size: Any = None
) -> Tensor:
    """What the old constructors make of a storage, of values, or of sizes.

    As in PyTorch, they ignore the default device.
    """
    place = "cpu" if device is None else device
    if size is not None:
        return empty(*args, size=size, dtype=dtype, device=place)
    if len(args) == 1 and hasattr(args[0], "_as_tensor"):
        return on_storage(args[0], dtype).to(device)
    if len(args) == 1 and not isinstance(args[0], int | _C.Size) and hasattr(args[0], "__len__"):
        return converted(args[0], dtype, device)
    return empty(*args or (0,), dtype=dtype, device=place)


def construct(args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> Tensor:
    """Tensor(other), Tensor(values) or Tensor(*sizes)."""
    if len(args) == 1 and isinstance(args[0], Tensor) and not kwargs:
        return args[0]
    options: dict[str, Any] = {"device": legacy_device, **(kwargs or {})}
    return from_legacy_arguments(args, get_default_dtype(), **options)

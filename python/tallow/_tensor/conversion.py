"""Methods of Tensor that convert it: to other dtypes and devices, to Python and to NumPy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tallow import _C, _creation, _types
from tallow._C import Tensor
from tallow._C._functions import get_default_dtype, is_grad_enabled
from tallow._legacy_types import TensorType
from tallow._overrides import attach, method
from tallow._types import device, dtype, memory_format

# Makes NumPy leave `array * tensor` to the tensor.
attach("__array_priority__", 1000)


@method
def cpu(self: Tensor, memory_format: memory_format | None = None) -> Tensor:
    """The tensor on the CPU; itself if it is there already."""
    return _C._to(self, None, "cpu", memory_format)


@method
def cuda(
    self: Tensor,
    device: device | str | int | None = None,
    non_blocking: bool = False,
    memory_format: memory_format | None = None,
) -> Tensor:
    """The tensor on a GPU; by default on the one that it is on, or else the current one."""
    if device is None:
        device = self.device if self.is_cuda else "cuda"
    target = _types.device(device)
    if target.type != "cuda" and not _types.cuda_is_cpu:
        raise RuntimeError(f"cuda: {target} is not a GPU; use to()")
    return self.to(target, non_blocking=non_blocking, memory_format=memory_format)


@method
def type_method(self: Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    """A name such as 'tallow.FloatTensor'; or, given such a name or a dtype, the conversion."""
    if dtype is None:
        place = "" if self.is_cpu else f"{self.device.type}."
        return f"{_types.package_name}.{place}{self.dtype._tensor_name}"
    if dtype is Tensor:
        dtype, is_cuda = get_default_dtype(), False
    elif isinstance(dtype, TensorType):
        dtype, is_cuda = dtype.dtype, dtype.is_cuda
    elif isinstance(dtype, str):
        name = dtype.partition(".")[2]
        known = (
            each for each in _types.ALL_DTYPES if name.removeprefix("cuda.") == each._tensor_name
        )
        if (found := next(known, None)) is None:
            raise ValueError(f"type: {dtype!r} is not a name such as 'tallow.FloatTensor'")
        dtype, is_cuda = found, name.startswith("cuda.")
    else:
        return self.to(dtype, non_blocking)
    target = self.device if is_cuda == self.is_cuda else "cuda" if is_cuda else "cpu"
    return self.to(target, dtype, non_blocking)


@method
def double(self: Tensor, memory_format: memory_format | None = None) -> Tensor:
    """The tensor as float64; itself if it is already."""
    return _C._to(self, _types.float64, None, memory_format)


@method
def float_method(self: Tensor, memory_format: memory_format | None = None) -> Tensor:
    """The tensor as float32; itself if it is already."""
    return _C._to(self, _types.float32, None, memory_format)


@method
def half(self: Tensor, memory_format: memory_format | None = None) -> Tensor:
    """The tensor as float16; itself if it is already."""
    return _C._to(self, _types.float16, None, memory_format)


@method
def bfloat16(self: Tensor, memory_format: memory_format | None = None) -> Tensor:
    """The tensor as bfloat16; itself if it is already."""
    return _C._to(self, _types.bfloat16, None, memory_format)


@method
def long(self: Tensor, memory_format: memory_format | None = None) -> Tensor:
    """The tensor as int64; itself if it is already."""
    return _C._to(self, _types.int64, None, memory_format)


@method
def int_method(self: Tensor, memory_format: memory_format | None = None) -> Tensor:
    """The tensor as int32; itself if it is already."""
    return _C._to(self, _types.int32, None, memory_format)


@method
def short(self: Tensor, memory_format: memory_format | None = None) -> Tensor:
    """The tensor as int16; itself if it is already."""
    return _C._to(self, _types.int16, None, memory_format)


@method
def char(self: Tensor, memory_format: memory_format | None = None) -> Tensor:
    """The tensor as int8; itself if it is already."""
    return _C._to(self, _types.int8, None, memory_format)


@method
def byte(self: Tensor, memory_format: memory_format | None = None) -> Tensor:
    """The tensor as uint8; itself if it is already."""
    return _C._to(self, _types.uint8, None, memory_format)


@method
def bool_method(self: Tensor, memory_format: memory_format | None = None) -> Tensor:
    """The tensor as bool; itself if it is already."""
    return _C._to(self, _types.bool_, None, memory_format)


@method
def new(self: Tensor, *args: Any, device: device | str | None = None) -> Tensor:
    """Like FloatTensor(values) or FloatTensor(*sizes), with this tensor's dtype and device."""
    return _creation.from_legacy_arguments(
        args, self.dtype, self.device if device is None else device
    )


@method
def new_tensor(
    self: Tensor,
    data: Any,
    *,
    dtype: dtype | None = None,
    device: device | str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """tensor(), by default with this tensor's dtype and device."""
    return _creation.tensor(
        data,
        dtype=dtype or self.dtype,
        device=self.device if device is None else device,
        requires_grad=requires_grad,
    )


@method
def tolist(self: Tensor) -> Any:
    """The values as nested lists; as a number if there are no dimensions."""
    return _C._to_numbers(_C._to(self.detach(), None, "cpu"))


@method
def apply_(self: Tensor, callable: Callable[[Any], Any]) -> Tensor:
    """Replaces each element by what a Python function makes of it. Slow, and has no gradient."""
    if self.requires_grad:
        raise RuntimeError("apply_: the tensor requires grad; use tensor.detach().apply_()")
    values = [callable(value) for value in self.flatten().tolist()]
    return self.copy_(self.new_tensor(values).view(self.shape))


@method
def numpy(self: Tensor, *, force: bool = False) -> Any:
    """An array on the tensor's memory. `force` detaches it and brings it to the CPU first."""
    import numpy

    if force or self.is_meta:  # which fails, and says why
        self = self.detach().cpu()
    if self.requires_grad and is_grad_enabled():
        raise RuntimeError("numpy: the tensor requires grad; use tensor.detach().numpy()")
    if self.dtype is _types.bfloat16:
        raise TypeError("numpy: NumPy has no bfloat16; use tensor.float().numpy()")
    return numpy.asarray(_C._memory_of(self))


@method
def __array__(self: Tensor, dtype: Any = None, copy: bool | None = None) -> Any:
    array = self.numpy()
    if copy is False and dtype is not None and array.dtype != dtype:
        raise ValueError(f"a {self.dtype} tensor cannot become an array of {dtype} without a copy")
    return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))


@method
def __array_wrap__(
    self: Tensor, array: Any, context: Any = None, is_scalar: bool = False
) -> Tensor:
    return _creation.converted(array)


def _only_element(tensor: Tensor, target: str, error: type[Exception]) -> Any:
    if tensor.numel() != 1:
        raise error(f"only a tensor of one element has {target}, but this has {tensor.numel()}")
    return tensor.item()


@method
def __bool__(self: Tensor) -> bool:
    return bool(_only_element(self, "a truth value", RuntimeError))


@method
def __int__(self: Tensor) -> int:
    return int(_only_element(self, "a value as an int", ValueError))


@method
def __float__(self: Tensor) -> float:
    return float(_only_element(self, "a value as a float", ValueError))


@method
def __index__(self: Tensor) -> int:
    if self.is_floating_point():
        raise TypeError(f"only an integer tensor can be an index, but this is {self.dtype}")
    return int(_only_element(self, "a value as an index", TypeError))

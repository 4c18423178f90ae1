"""FloatTensor, cuda.FloatTensor and the like, which older programs use in place of dtypes."""

from typing import Any

from tallow import _creation, _types
from tallow._C import Tensor


class TensorType(type):
    """Its classes make plain tensors, and isinstance() tests for their dtype and kind of device."""

    dtype: _types.dtype
    is_cuda: bool

    def _device(cls) -> _types.device:
        return _types.device("cuda" if cls.is_cuda else "cpu")

    def __call__(cls, *args: Any, device: _types.device | str | None = None) -> Tensor:
        return _creation.from_legacy_arguments(
            args, cls.dtype, cls._device() if device is None else device
        )

    def __instancecheck__(cls, value: object) -> bool:
        place = cls._device().type
        return isinstance(value, Tensor) and value.dtype is cls.dtype and value.device.type == place


def tensor_type(dtype: _types.dtype, is_cuda: bool = False) -> TensorType:
    members = {
        "dtype": dtype,
        "is_cuda": is_cuda,
        "__module__": "tallow.cuda" if is_cuda else "tallow",
        "__doc__": f"Makes a {dtype._name} tensor on {'a GPU' if is_cuda else 'the CPU'}: of "
        "values, on a storage, or unset with the given sizes.",
    }
    return TensorType(dtype._tensor_name, (), members)


BoolTensor = tensor_type(_types.bool_)
ByteTensor = tensor_type(_types.uint8)
CharTensor = tensor_type(_types.int8)
ShortTensor = tensor_type(_types.int16)
IntTensor = tensor_type(_types.int32)
LongTensor = tensor_type(_types.int64)
HalfTensor = tensor_type(_types.float16)
BFloat16Tensor = tensor_type(_types.bfloat16)
FloatTensor = tensor_type(_types.float32)
DoubleTensor = tensor_type(_types.float64)

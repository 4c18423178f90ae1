"""cuda.FloatTensor and its kin."""

from typing import Any

from tallow import _creation, _types
from tallow._C import Tensor


class CudaTensorType(_creation.TensorType):
    """Makes tensors on a GPU, and isinstance() tests for that as well as for the dtype."""

    is_cuda = True

    def __call__(cls, *args: Any, device: _types.device | str | None = None) -> Tensor:
        return super().__call__(*args, device="cuda" if device is None else device)

    def __instancecheck__(cls, value: object) -> bool:
        place = _types.device("cuda").type
        return isinstance(value, Tensor) and value.dtype is cls.dtype and value.device.type == place


def tensor_type(dtype: _types.dtype) -> CudaTensorType:
    return CudaTensorType(dtype._tensor_name, (), {"dtype": dtype, "__module__": "tallow.cuda"})

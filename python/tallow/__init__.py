"""tallow: training convolutional networks, with PyTorch's API."""

# mypy: implicit-reexport

from math import e, inf, nan, pi
from typing import TYPE_CHECKING, TypeGuard

from tallow import _C, _creation, _lazy, _tensor_convert, _types, autograd, cpu, random
from tallow._C import Size, Tensor
from tallow._C._functions import *
from tallow._creation import as_tensor, from_numpy, frombuffer, tensor
from tallow._errors import OutOfMemoryError
from tallow._tensor import allclose, equal, std, var
from tallow._types import (
    bfloat16,
    channels_last,
    channels_last_3d,
    contiguous_format,
    device,
    dtype,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    layout,
    memory_format,
    preserve_format,
    strided,
    uint8,
)
from tallow.autograd.grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled
from tallow.random import Generator, default_generator, manual_seed, seed

__version__ = _C._version

bool = _types.bool_
short, int, long = int16, int32, int64
half, float, double = float16, float32, float64

BoolTensor = _creation.tensor_type(bool)
ByteTensor = _creation.tensor_type(uint8)
CharTensor = _creation.tensor_type(int8)
ShortTensor = _creation.tensor_type(int16)
IntTensor = _creation.tensor_type(int32)
LongTensor = _creation.tensor_type(int64)
HalfTensor = _creation.tensor_type(float16)
BFloat16Tensor = _creation.tensor_type(bfloat16)
FloatTensor = _creation.tensor_type(float32)
DoubleTensor = _creation.tensor_type(float64)


def is_tensor(obj: object) -> TypeGuard[Tensor]:
    return isinstance(obj, Tensor)


if TYPE_CHECKING:
    from tallow import backends, nn, optim, safetensors, utils
    from tallow._printing import set_printoptions
else:
    __getattr__ = _lazy.loader(__name__, {"set_printoptions": "_printing"})

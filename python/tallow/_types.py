"""Dtypes, devices and memory formats. tallow._C loads this module, so it cannot use _C."""

from __future__ import annotations

import builtins
import operator
import os
from typing import Self

package_name = "tallow"
"""What dtypes, layouts and memory formats print before their names."""

cuda_is_cpu = os.environ.get("TALLOW_CUDA_IS_CPU") == "1"
"""Whether every "cuda" device is the CPU, for programs that insist on a GPU."""


class _Constant:
    """An object of which there is one for each name, in the package's root."""

    __slots__ = ("_name",)

    _name: str

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        raise TypeError(f"{cls.__name__}: no new one can be made; use those that tallow has")

    @classmethod
    def _define(cls, name: str) -> Self:
        constant = object.__new__(cls)
        constant._name = name
        return constant

    def __repr__(self) -> str:
        return f"{package_name}.{self._name}"

    def __reduce__(self) -> str:
        return self._name


class dtype(_Constant):
    """The type of a tensor's elements."""

    __module__ = "tallow"
    __slots__ = ("itemsize", "is_floating_point", "is_complex", "is_signed", "_tensor_name")

    itemsize: int
    is_floating_point: bool
    is_complex: bool
    is_signed: bool
    _tensor_name: str

    def to_real(self) -> dtype:
        """The dtype of a complex number's parts. Any other gives itself."""
        return {complex64: float32, complex128: float64}.get(self, self)

    def to_complex(self) -> dtype:
        """The complex dtype whose parts hold this floating one."""
        if not (self.is_floating_point or self.is_complex):
            raise RuntimeError(f"to_complex: {self} is not a floating point dtype")
        return complex128 if self.to_real() is float64 else complex64


def _dtype(name: str, itemsize: int, tensor_name: str) -> dtype:
    defined = dtype._define(name)
    defined.itemsize, defined._tensor_name = itemsize, tensor_name
    defined.is_floating_point = "float" in name
    defined.is_complex = "complex" in name
    defined.is_signed = not name.startswith(("bool", "uint"))
    return defined


class memory_format(_Constant):
    """An order in which dimensions lie in memory."""

    __module__ = "tallow"
    __slots__ = ()


class layout(_Constant):
    """Every tensor is `strided`."""

    __module__ = "tallow"
    __slots__ = ()


bool_ = _dtype("bool", 1, "BoolTensor")
uint8 = _dtype("uint8", 1, "ByteTensor")
int8 = _dtype("int8", 1, "CharTensor")
int16 = _dtype("int16", 2, "ShortTensor")
int32 = _dtype("int32", 4, "IntTensor")
int64 = _dtype("int64", 8, "LongTensor")
float16 = _dtype("float16", 2, "HalfTensor")
bfloat16 = _dtype("bfloat16", 2, "BFloat16Tensor")
float32 = _dtype("float32", 4, "FloatTensor")
float64 = _dtype("float64", 8, "DoubleTensor")
uint16 = _dtype("uint16", 2, "UInt16Tensor")
uint32 = _dtype("uint32", 4, "UInt32Tensor")
uint64 = _dtype("uint64", 8, "UInt64Tensor")
complex64 = _dtype("complex64", 8, "ComplexFloatTensor")
complex128 = _dtype("complex128", 16, "ComplexDoubleTensor")
# Those that have classes, such as FloatTensor and FloatStorage.
CLASSIC_DTYPES = (bool_, uint8, int8, int16, int32, int64, float16, bfloat16, float32, float64)
DTYPES = (*CLASSIC_DTYPES, uint16, uint32, uint64)  # those of the core
ALL_DTYPES = (*DTYPES, complex64, complex128)

preserve_format = memory_format._define("preserve_format")
contiguous_format = memory_format._define("contiguous_format")
channels_last = memory_format._define("channels_last")
channels_last_3d = memory_format._define("channels_last_3d")

strided = layout._define("strided")


def dtype_named(name: str) -> dtype:
    return next(candidate for candidate in DTYPES if candidate._name == name)


class device:
    """Where a tensor's memory is, such as device("cpu"). Naming one does not need it to exist.

    A plain number is the index of a GPU, and "cuda" with no index is the current GPU.
    """

    __module__ = "tallow"
    __slots__ = ("_type", "_index")

    def __init__(self, type: str | device | int, index: int | None = None) -> None:
        if isinstance(type, int) and not isinstance(type, bool) and index is None:
            index = type
            type = "cuda"
        if not isinstance(type, str | device):
            raise TypeError(f"device: expected a name such as 'cpu', but got {type!r}")
        kind, colon, number = str(type).partition(":")
        is_numbered = number.isascii() and number.isdigit()
        if not (kind.isidentifier() and kind.islower()) or (colon and not is_numbered):
            raise RuntimeError(f"device: {type!r} is not a name such as 'cpu' or 'cuda:0'")
        if index is not None and (colon or operator.index(index) < 0):
            raise RuntimeError(f"device: {type!r} cannot be given the index {index}")
        if kind == "cuda" and cuda_is_cpu:
            kind, colon, index = "cpu", "", None
        self._type = kind
        self._index = int(number) if colon else index

    @property
    def type(self) -> str:
        """The kind of device, such as "cpu" or "cuda"."""
        return self._type

    @property
    def index(self) -> int | None:
        """Which one of that kind, if one was named."""
        return self._index

    def __str__(self) -> str:
        return self._type if self._index is None else f"{self._type}:{self._index}"

    def __repr__(self) -> str:
        index = "" if self._index is None else f", index={self._index}"
        return f"device(type={self._type!r}{index})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __enter__(self) -> device:
        """Makes it this thread's default device within the block."""
        from tallow._defaults import enter_device

        enter_device(self)
        return self

    def __exit__(self, *exception: object) -> None:
        from tallow._defaults import leave_device

        leave_device()

    def __reduce__(self) -> tuple[builtins.type[device], tuple[str]]:
        return device, (str(self),)


def device_name(given: device | str | int) -> str:
    """The name that the core knows a device by."""
    parsed = given if isinstance(given, device) else device(given)
    return parsed.type if parsed.type in ("cpu", "meta") else str(parsed)

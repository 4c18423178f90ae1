"""Dtypes, devices and memory formats. tallow._C loads this module, so it cannot use _C."""

from __future__ import annotations

import builtins
import operator
import os

package_name = "tallow"
"""What dtypes and their kin print before their names."""

cuda_is_cpu = os.environ.get("TALLOW_CUDA_IS_CPU") == "1"
"""Whether every "cuda" device is the CPU, for programs that insist on a GPU."""


class _Constant:
    """An object of which there is one for each name, in the package's root."""

    __slots__ = ("_name",)

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return f"{package_name}.{self._name}"

    def __reduce__(self) -> str:
        return self._name


class dtype(_Constant):
    """The type of a tensor's elements."""

    __module__ = "tallow"
    __slots__ = ("itemsize", "is_floating_point", "is_signed", "_tensor_name")
    is_complex = False

    def __init__(self, name: str, itemsize: int, tensor_name: str) -> None:
        super().__init__(name)
        self.itemsize = itemsize
        self.is_floating_point = "float" in name
        self.is_signed = name not in ("bool", "uint8")
        self._tensor_name = tensor_name


class memory_format(_Constant):
    """An order in which dimensions lie in memory."""

    __module__ = "tallow"
    __slots__ = ()


class layout(_Constant):
    """Every tensor is `strided`."""

    __module__ = "tallow"
    __slots__ = ()


bool_ = dtype("bool", 1, "BoolTensor")
uint8 = dtype("uint8", 1, "ByteTensor")
int8 = dtype("int8", 1, "CharTensor")
int16 = dtype("int16", 2, "ShortTensor")
int32 = dtype("int32", 4, "IntTensor")
int64 = dtype("int64", 8, "LongTensor")
float16 = dtype("float16", 2, "HalfTensor")
bfloat16 = dtype("bfloat16", 2, "BFloat16Tensor")
float32 = dtype("float32", 4, "FloatTensor")
float64 = dtype("float64", 8, "DoubleTensor")
DTYPES = (bool_, uint8, int8, int16, int32, int64, float16, bfloat16, float32, float64)

preserve_format = memory_format("preserve_format")
contiguous_format = memory_format("contiguous_format")
channels_last = memory_format("channels_last")
channels_last_3d = memory_format("channels_last_3d")

strided = layout("strided")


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
        if not kind.isidentifier() or (colon and not (number.isascii() and number.isdigit())):
            raise RuntimeError(f"device: {type!r} is not a name such as 'cpu' or 'cuda:0'")
        if index is not None and (colon or operator.index(index) < 0):
            raise RuntimeError(f"device: {type!r} cannot be given the index {index}")
        if kind == "cuda" and cuda_is_cpu:
            kind, colon, index = "cpu", "", None
        self._type = kind
        self._index = int(number) if colon else index

    @property
    def type(self) -> str:
        return self._type

    @property
    def index(self) -> int | None:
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
        """Accepts the CPU, which is the only default device that tallow has."""
        from tallow._defaults import set_default_device

        set_default_device(self)
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def __reduce__(self) -> tuple[builtins.type[device], tuple[str]]:
        return device, (str(self),)


def device_name(given: device | str | int) -> str:
    """The name that the core knows a device by."""
    parsed = given if isinstance(given, device) else device(given)
    if parsed.type == "meta":
        raise NotImplementedError("device: tallow lacks the meta device; every tensor has memory")
    return "cpu" if parsed.type == "cpu" else str(parsed)

"""The limits of each dtype."""

import math
from typing import Any

from tallow import _types
from tallow._C._functions import get_default_dtype, promote_types

# The bits of the fraction, and the greatest exponent.
_FORMATS = {
    _types.float16: (10, 15),
    _types.bfloat16: (7, 127),
    _types.float32: (23, 127),
    _types.float64: (52, 1023),
}

# Libraries ask for these as they load, though no tensor has them: the bits of the fraction, the
# least exponent and the greatest value.
_SMALL_FORMATS = {
    "float8_e4m3fn": (3, -6, 448.0),
    "float8_e4m3fnuz": (3, -7, 240.0),
    "float8_e5m2": (2, -14, 57344.0),
    "float8_e5m2fnuz": (2, -15, 57344.0),
}


class _Limits:
    _shown: tuple[str, ...]

    def __init__(self, dtype: _types.dtype) -> None:
        self.dtype = dtype._name
        self.bits = 8 * dtype.itemsize

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Limits) and self.dtype == other.dtype

    def __hash__(self) -> int:
        return hash(self.dtype)

    def __reduce__(self) -> tuple[type, tuple[_types.dtype]]:
        """PyTorch's classes take no state."""
        return type(self), (next(each for each in _types.DTYPES if each._name == self.dtype),)

    def __repr__(self) -> str:
        values = ((name, getattr(self, name)) for name in self._shown)
        fields = (f"{name}={v:g}" if isinstance(v, float) else f"{name}={v}" for name, v in values)
        return f"{type(self).__name__}({', '.join(fields)})"


class finfo(_Limits):
    """The range and precision of a floating point dtype; by default, of the default dtype."""

    __module__ = "tallow"
    _shown = ("resolution", "min", "max", "eps", "smallest_normal", "tiny", "dtype")

    def __init__(self, type: Any = None) -> None:
        name = str(type).rpartition(".")[2]
        if name in _SMALL_FORMATS and not isinstance(type, str):
            self.dtype, self.bits = name, 8
            fraction_bits, least_exponent, self.max = _SMALL_FORMATS[name]
        else:
            dtype = get_default_dtype() if type is None else promote_types(type, type).to_real()
            if not dtype.is_floating_point:
                raise TypeError(f"finfo: {dtype} is not a floating point dtype; use iinfo")
            super().__init__(dtype)
            fraction_bits, exponent = _FORMATS[dtype]
            least_exponent = 1 - exponent
            self.max = math.ldexp(2 - 2.0**-fraction_bits, exponent)
        self.eps = math.ldexp(1, -fraction_bits)
        self.min = -self.max
        self.tiny = self.smallest_normal = math.ldexp(1, least_exponent)
        self.resolution = float(f"1e-{int(fraction_bits * math.log10(2))}")


class iinfo(_Limits):
    """The range of an integer dtype."""

    __module__ = "tallow"
    _shown = ("min", "max", "dtype")

    def __init__(self, type: Any) -> None:
        dtype = promote_types(type, type)
        if dtype.is_floating_point or dtype.is_complex or dtype is _types.bool_:
            raise TypeError(f"iinfo: {dtype} is not an integer dtype")
        super().__init__(dtype)
        self.max = (1 << (self.bits - dtype.is_signed)) - 1
        self.min = -self.max - 1 if dtype.is_signed else 0

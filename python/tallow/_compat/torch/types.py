"""Names for annotations."""

import tallow

_device, _dtype, _layout = tallow.device, tallow.dtype, tallow.layout
_int, _float, _bool = int, float, bool
_size = tallow.Size | list[int] | tuple[int, ...]
Number = int | float | bool
Device = tallow.device | str | int | None

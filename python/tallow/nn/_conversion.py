"""The arguments of Module.to(), which are those of Tensor.to() less `copy`."""

from typing import Any

from tallow import _types
from tallow._C import Tensor
from tallow._errors import describe_type

Target = tuple[_types.device | None, _types.dtype | None, _types.memory_format | None]


def _named(
    device: Any = None,
    dtype: Any = None,
    non_blocking: bool = False,
    *,
    memory_format: _types.memory_format | None = None,
) -> Target:
    if device is not None and not isinstance(device, _types.device):
        device = _types.device(device)
    return device, dtype, memory_format


def parse_to(*args: Any, **kwargs: Any) -> Target:
    """(device, dtype, memory format) from to(device, dtype), to(dtype) or to(other)."""
    leading = args
    if args and isinstance(args[0], Tensor):
        leading = (args[0].device, args[0].dtype, *args[1:])
    elif args and isinstance(args[0], _types.dtype | type):
        leading = (None, *args)
    try:
        return _named(*leading, **kwargs)
    except TypeError:
        given = [*map(describe_type, args), *(f"{k}={describe_type(v)}" for k, v in kwargs.items())]
        raise TypeError(
            f"to: got ({', '.join(given)}), but takes a device and a dtype, a dtype alone or a "
            "tensor, followed by non_blocking and memory_format"
        ) from None

"""Converting a module: the arguments of Module.to(), and the change to each parameter."""

from collections.abc import Callable
from typing import Any

import tallow
from tallow import __future__, _types
from tallow._C import Tensor
from tallow._errors import describe_type
from tallow.nn.parameter import Parameter, is_lazy

Target = tuple[_types.device | None, _types.dtype | None, bool, _types.memory_format | None]


def _named(
    device: Any = None,
    dtype: Any = None,
    non_blocking: bool = False,
    *,
    memory_format: _types.memory_format | None = None,
) -> Target:
    if device is not None and not isinstance(device, _types.device):
        device = _types.device(device)
    if isinstance(dtype, type):  # such as Python's float
        dtype = tallow.empty(0, dtype=dtype).dtype  # type: ignore[call-overload]
    for value, kind in (
        (dtype, _types.dtype),
        (non_blocking, int),
        (memory_format, _types.memory_format),
    ):
        if value is not None and not isinstance(value, kind):
            raise TypeError
    return device, dtype, bool(non_blocking), memory_format


def parse_to(*args: Any, **kwargs: Any) -> Target:
    """(device, dtype, non_blocking, format) from to(device, dtype), to(dtype) or to(other)."""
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


@tallow.no_grad()
def converted(parameter: Parameter, fn: Callable[[Tensor], Tensor]) -> Parameter:
    """Converts the gradient too. Gives the same object, unless `__future__` asks otherwise.

    A move to the meta device gives a new one, so that whoever holds the old keeps its values.
    """
    values, grad = fn(parameter), parameter.grad
    grad_values = None if grad is None else fn(grad)
    loses_values = values.is_meta and not parameter.is_meta
    if (
        (loses_values or __future__.get_overwrite_module_params_on_conversion())
        and not __future__.get_swap_module_params_on_conversion()
        and not is_lazy(parameter)
    ):
        parameter, grad = Parameter(values, parameter.requires_grad), grad_values
    else:
        parameter.data = values
        if grad is not None and grad_values is not None:
            grad.data = grad_values
    parameter.grad = grad
    return parameter

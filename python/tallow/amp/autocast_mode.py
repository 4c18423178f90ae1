"""Blocks in which operators choose their own precision, and custom functions within them.

The attributes of `autocast` are PyTorch's, since they are in pickles.
"""

import functools
import threading
import warnings
from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, TypeVar

import tallow
from tallow import Tensor, _autocast, _types
from tallow._autocast import get_autocast_dtype as get_autocast_dtype
from tallow._autocast import is_autocast_available, settings
from tallow._autocast import is_autocast_enabled as is_autocast_enabled

__all__ = ["autocast", "custom_bwd", "custom_fwd", "is_autocast_available"]

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
# For some types of device, whether autocast is on, and its dtype.
Modes = dict[str, tuple[bool, _types.dtype]]


class _Blocks(threading.local):
    """What each open block replaced. Kept here, one `autocast` can nest and serve many threads."""

    def __init__(self) -> None:
        self.open: list[tuple[autocast, Modes, bool]] = []


_blocks = _Blocks()


def _switch(modes: Modes, caches: bool, depth: int) -> None:
    for device, mode in modes.items():
        settings.enabled[device], settings.dtypes[device] = mode
    settings.cache_enabled = caches
    settings.nesting += depth
    _autocast.apply()


def _obstacle(device_type: str, dtype: _types.dtype) -> str | None:
    """Why autocast cannot be enabled, if it cannot."""
    if device_type == "cuda":
        has_gpu = _types.cuda_is_cpu or tallow.cuda.is_available()
        return None if has_gpu else "it is for 'cuda' and there is no GPU"
    if dtype not in (_types.bfloat16, _types.float16):
        return f"on {device_type!r} it takes bfloat16 or float16, not {dtype}"
    return None


def _check_name(function: str, device_type: str) -> None:
    if not isinstance(device_type, str):
        raise ValueError(f"{function}: device_type is a name such as 'cpu', not {device_type!r}")


class autocast:
    """A block or decorator in which this thread's operators on `device_type` use mixed precision.

    Convolutions and matrix products run in `dtype`, by default bfloat16 for "cpu" and float16 for
    "cuda", and losses and the like in float32. With `cache_enabled`, a weight is cast once for all
    its uses in the outermost block. `enabled=False` suspends an enclosing block.
    """

    def __init__(
        self,
        device_type: str,
        dtype: _types.dtype | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        _check_name("autocast", device_type)
        self.device = _autocast.checked_type("autocast", device_type)
        self.fast_dtype = get_autocast_dtype(self.device) if dtype is None else dtype
        self._cache_enabled = settings.cache_enabled if cache_enabled is None else cache_enabled
        obstacle = _obstacle(self.device, self.fast_dtype) if enabled else None
        if obstacle:
            warnings.warn(f"autocast is disabled, since {obstacle}", stacklevel=2)
        self._enabled = bool(enabled) and not obstacle
        if self._enabled:
            _autocast.check_dtype("autocast", self.fast_dtype)

    def __enter__(self) -> "autocast":
        devices = self.device, _autocast.governing(self.device)
        outer = {device: (settings.enabled[device], settings.dtypes[device]) for device in devices}
        _blocks.open.append((self, outer, settings.cache_enabled))
        modes = dict.fromkeys(devices, (self._enabled, self.fast_dtype))
        _switch(modes, bool(self._cache_enabled), 1)
        return self

    def __exit__(self, *exception: object) -> None:
        # A generator can leave its block while a later one is open.
        index = max(i for i, block in enumerate(_blocks.open) if block[0] is self)
        _switch(*_blocks.open.pop(index)[1:], -1)

    def __call__(self, func: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        if not callable(func):
            raise TypeError(f"autocast: decorates a function, not {type(func).__name__}")

        @functools.wraps(func)
        def run(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
            with self:
                return func(*args, **kwargs)

        return run

    def __setstate__(self, state: dict[str, Any]) -> None:
        # tallow 0.1.0 stored neither, and its blocks were all disabled.
        vars(self).update({"_enabled": False, "_cache_enabled": True} | state)


def _cast(value: Any, device_type: str, dtype: _types.dtype) -> Any:
    """`value`, with the tensors that autocast would cast, in any containers, as `dtype`."""
    if isinstance(value, Tensor):
        is_there = value.device.type == _types.device(device_type).type
        is_eligible = is_there and value.is_floating_point() and value.dtype != _types.float64
        return value.to(dtype) if is_eligible else value
    if isinstance(value, Mapping):
        return {key: _cast(item, device_type, dtype) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = (_cast(item, device_type, dtype) for item in value)
        return getattr(type(value), "_make", type(value))(items)
    return value


def custom_fwd(
    fwd: Callable[..., Any] | None = None,
    *,
    device_type: str = "cuda",
    cast_inputs: _types.dtype | None = None,
) -> Callable[..., Any]:
    """Decorates a Function's forward, and notes the autocast state for `custom_bwd`.

    Under autocast, `cast_inputs` casts the floating point inputs, and the body runs without it.
    """
    _check_name("custom_fwd", device_type)
    if fwd is None:
        return functools.partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)

    @functools.wraps(fwd)
    def run(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        is_enabled = is_autocast_enabled(device_type)
        ctx._dtype = get_autocast_dtype(device_type)
        ctx._fwd_used_autocast = is_enabled and cast_inputs is None
        if cast_inputs is None or not is_enabled:
            return fwd(ctx, *args, **kwargs)
        args, kwargs = _cast((args, kwargs), device_type, cast_inputs)
        with autocast(device_type, enabled=False):
            return fwd(ctx, *args, **kwargs)

    return run


def custom_bwd(
    bwd: Callable[..., Any] | None = None, *, device_type: str = "cuda"
) -> Callable[..., Any]:
    """Decorates a Function's backward, to run in the autocast state that its forward had."""
    _check_name("custom_bwd", device_type)
    if bwd is None:
        return functools.partial(custom_bwd, device_type=device_type)

    @functools.wraps(bwd)
    def run(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        if not hasattr(ctx, "_fwd_used_autocast"):
            raise AttributeError("custom_bwd: the Function's forward needs custom_fwd too")
        with autocast(device_type, ctx._dtype, ctx._fwd_used_autocast):
            return bwd(ctx, *args, **kwargs)

    return run

"""This thread's autocast settings, as PyTorch's functions read and write them.

Each change is passed on to C, where operators read it.
"""

import contextlib
import threading
from collections.abc import Iterator

from tallow import _C, _types

# Autocast can be asked of the others, as portable programs do, though no tensor is ever there.
DEVICE_TYPES = ("cpu", "cuda")
_DEFAULT_DTYPES = dict.fromkeys(
    ("cuda", "ipu", "mps", "mtia", "xpu"), _types.float16
) | dict.fromkeys(("cpu", "hpu", "maia", "xla"), _types.bfloat16)


class _Settings(threading.local):
    def __init__(self) -> None:
        self.enabled = dict.fromkeys(_DEFAULT_DTYPES, False)
        self.dtypes = dict(_DEFAULT_DTYPES)
        self.cache_enabled = True
        self.nesting = 0


settings = _Settings()


def governing(device_type: str) -> str:
    """Whose settings apply. Under `tallow run --cpu`, tensors for a GPU are on "cpu"."""
    is_lent = device_type == "cpu" and _types.cuda_is_cpu and settings.enabled["cuda"]
    return "cuda" if is_lent else device_type


def apply(*, clears_cache: bool = False) -> None:
    """Passes the settings on. Casts are kept only within a block, whose end frees them."""
    caches = settings.cache_enabled and settings.nesting > 0 and not clears_cache
    for device_type in DEVICE_TYPES:
        rules = governing(device_type)
        dtype = settings.dtypes[rules] if settings.enabled[rules] else None
        _C._set_autocast(device_type, dtype, caches, rules)


State = tuple[dict[str, bool], dict[str, _types.dtype], bool]


def state() -> State:
    """The settings, for `resumed`."""
    return dict(settings.enabled), dict(settings.dtypes), settings.cache_enabled


def _switch_to(given: State, depth: int) -> None:
    settings.enabled, settings.dtypes = dict(given[0]), dict(given[1])
    settings.cache_enabled = given[2]
    settings.nesting += depth
    apply()


@contextlib.contextmanager
def resumed(earlier: State) -> Iterator[None]:
    """A block with the settings of another time or thread."""
    outer = state()
    _switch_to(earlier, 1)
    try:
        yield
    finally:
        _switch_to(outer, -1)


def suspended(*device_types: str) -> contextlib.AbstractContextManager[None]:
    """For a function that is built from operators which cast, though it does not."""
    if not any(map(settings.enabled.get, device_types)):
        return contextlib.nullcontext()
    enabled = settings.enabled | dict.fromkeys(device_types, False)
    return resumed((enabled, settings.dtypes, settings.cache_enabled))


def checked_type(function: str, device_type: str) -> str:
    """The type alone of a name such as "cuda:0"."""
    if not isinstance(device_type, str):
        raise TypeError(f"{function}: device_type is a name such as 'cpu', not {device_type!r}")
    if not is_autocast_available(device_type):
        raise RuntimeError(
            f"{function}: there is no autocast for {device_type!r}; use 'cpu' or 'cuda'"
        )
    return device_type.partition(":")[0]


def check_dtype(function: str, dtype: _types.dtype) -> None:
    if not (isinstance(dtype, _types.dtype) and dtype.is_floating_point):
        raise TypeError(f"{function}: dtype must be a floating point dtype, not {dtype!r}")


def is_autocast_available(device_type: str) -> bool:
    """Whether `autocast` takes this type of device."""
    return device_type.partition(":")[0] in _DEFAULT_DTYPES


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether autocast is on in this thread for a type of device, by default "cuda"."""
    return settings.enabled[governing(checked_type("is_autocast_enabled", device_type))]


def set_autocast_enabled(device_type: str | bool = "cuda", enabled: bool | None = None) -> None:
    """Turns autocast on or off in this thread. A bool alone is for "cuda"."""
    if enabled is None and isinstance(device_type, bool):
        enabled = device_type
        device_type = "cuda"
    if not (isinstance(enabled, bool) and isinstance(device_type, str)):
        raise TypeError("set_autocast_enabled: takes a device type and a bool, or a bool alone")
    settings.enabled[checked_type("set_autocast_enabled", device_type)] = enabled
    apply()


def get_autocast_dtype(device_type: str) -> _types.dtype:
    """This thread's lower precision for a type of device, whether or not autocast is on."""
    return settings.dtypes[governing(checked_type("get_autocast_dtype", device_type))]


def set_autocast_dtype(device_type: str, dtype: _types.dtype) -> None:
    """Sets this thread's lower precision for a type of device."""
    check_dtype("set_autocast_dtype", dtype)
    settings.dtypes[checked_type("set_autocast_dtype", device_type)] = dtype
    apply()


def is_autocast_cache_enabled() -> bool:
    """Whether a weight that is used twice in an `autocast` block is cast only once."""
    return settings.cache_enabled


def set_autocast_cache_enabled(enabled: bool) -> None:
    """Sets what is_autocast_cache_enabled() tells, for this thread."""
    settings.cache_enabled = bool(enabled)
    apply()


def clear_autocast_cache() -> None:
    """Frees this thread's casts of weights. Results never depend on it."""
    apply(clears_cache=True)
    apply()


def autocast_increment_nesting() -> int:
    """Counts one more open `autocast` block, and returns how many there are."""
    settings.nesting += 1
    apply()
    return settings.nesting


def autocast_decrement_nesting() -> int:
    """Counts one fewer open `autocast` block, and returns how many there are."""
    settings.nesting -= 1
    apply()
    return settings.nesting


def is_autocast_cpu_enabled() -> bool:
    """`is_autocast_enabled("cpu")`."""
    return is_autocast_enabled("cpu")


def set_autocast_cpu_enabled(enabled: bool) -> None:
    """`set_autocast_enabled("cpu", enabled)`."""
    set_autocast_enabled("cpu", enabled)


def get_autocast_cpu_dtype() -> _types.dtype:
    """`get_autocast_dtype("cpu")`."""
    return get_autocast_dtype("cpu")


def set_autocast_cpu_dtype(dtype: _types.dtype) -> None:
    """`set_autocast_dtype("cpu", dtype)`."""
    set_autocast_dtype("cpu", dtype)


def get_autocast_gpu_dtype() -> _types.dtype:
    """`get_autocast_dtype("cuda")`."""
    return get_autocast_dtype("cuda")


def set_autocast_gpu_dtype(dtype: _types.dtype) -> None:
    """`set_autocast_dtype("cuda", dtype)`."""
    set_autocast_dtype("cuda", dtype)

"""TensorBoard's writer is that of tensorboardX, which has the same methods.

tensorboardX recognises a tensor by the word "torch" in its class's name, so it is given arrays.
"""

import functools
from collections.abc import Callable
from typing import Any

import tallow
from tallow import _lacking, _lazy

_writers = _lazy.import_if_present("tensorboardX")
if _writers is None:
    raise ModuleNotFoundError(_lacking.explain(__name__), name="tensorboardX")


def _with_arrays(value: Any) -> Any:
    if isinstance(value, tallow.Tensor):
        return (value.float() if value.dtype is tallow.bfloat16 else value).numpy(force=True)
    if isinstance(value, dict):
        return {key: _with_arrays(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_with_arrays, value))
    return value


def _taking_tensors(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def converted(*args: Any, **kwargs: Any) -> Any:
        return method(*_with_arrays(args), **_with_arrays(kwargs))

    return converted


_methods = {
    name: _taking_tensors(method)
    for name, method in vars(_writers.SummaryWriter).items()
    if name.startswith("add_")
}
SummaryWriter = type("SummaryWriter", (_writers.SummaryWriter,), _methods)

"""Calling the copies of a model."""

import contextlib
from collections.abc import Sequence
from typing import Any

import tallow
from tallow.nn.modules.module import Module
from tallow.nn.parallel.scatter_gather import AnyDevice, as_device

__all__ = ["parallel_apply"]


def _made_current(device: AnyDevice | None) -> contextlib.AbstractContextManager[Any]:
    if device is None or as_device(device).type != "cuda":
        return contextlib.nullcontext()
    return tallow.cuda.device(as_device(device))


def parallel_apply(
    modules: Sequence[Module],
    inputs: Sequence[Any],
    kwargs_tup: Sequence[dict[str, Any]] | None = None,
    devices: Sequence[AnyDevice | None] | None = None,
) -> list[Any]:
    """Calls each module on its input, with its device current.

    The calls are made in turn, from this thread. They overlap as far as each only queues kernels.
    """
    count = len(modules)
    calls = zip(modules, inputs, kwargs_tup or [{}] * count, devices or [None] * count, strict=True)
    outputs = []
    for module, args, kwargs, device in calls:
        with _made_current(device):
            outputs.append(module(*(args if isinstance(args, tuple | list) else [args]), **kwargs))
    return outputs

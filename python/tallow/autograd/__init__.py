"""Gradients. Operators record a graph as they run, and a backward pass follows it."""

import sys
from typing import TYPE_CHECKING

from tallow import _lazy
from tallow.autograd import function, graph
from tallow.autograd._engine import Variable, backward, grad, queue_callback
from tallow.autograd.anomaly_mode import detect_anomaly, set_detect_anomaly
from tallow.autograd.function import Function
from tallow.autograd.grad_mode import (
    enable_grad,
    inference_mode,
    no_grad,
    set_grad_enabled,
    set_multithreading_enabled,
)

# Not lazily: importing the module later would put it in the place of its function.
from tallow.autograd.gradcheck import GradcheckError, gradcheck, gradgradcheck

# A pickle names a function by its module, and those from tallow 0.1.0 name this one.
sys.modules["tallow.autograd._gradcheck"] = sys.modules["tallow.autograd.gradcheck"]

__all__ = [
    "BackwardFuture",
    "Function",
    "GradcheckError",
    "Variable",
    "backward",
    "backward_async",
    "detect_anomaly",
    "enable_grad",
    "function",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "graph",
    "inference_mode",
    "no_grad",
    "queue_callback",
    "set_detect_anomaly",
    "set_grad_enabled",
    "set_multithreading_enabled",
]


def _profiler_enabled() -> bool:
    """Libraries ask this, and call the next, before they start a profile of their own."""
    from tallow.profiler._recording import Recording

    return Recording.running is not None


def _disable_profiler() -> None:
    from tallow.profiler._recording import Recording

    if Recording.running:
        Recording.running.stop()


if TYPE_CHECKING:
    from tallow.autograd import forward_ad as forward_ad
    from tallow.autograd import functional as functional
    from tallow.autograd import profiler as profiler
    from tallow.autograd._background import BackwardFuture, backward_async
else:
    __getattr__, __dir__ = _lazy.loader(__name__)

"""Checking backward passes for NaN and Inf."""

from tallow import _C
from tallow.autograd.grad_mode import _ImmediateMode, _Mode


class detect_anomaly(_Mode):
    """Every thread's backward passes fail at the first node that returns NaN or Inf.

    That check is all it adds, since nodes always know where they were made.
    """

    def __init__(self, check_nan: bool = True) -> None:
        super().__init__((_C._set_anomaly_enabled, check_nan))


class set_detect_anomaly(_ImmediateMode):
    """Turns detect_anomaly on or off."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        super().__init__((_C._set_anomaly_enabled, mode and check_nan))

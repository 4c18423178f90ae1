"""Checking backward passes for NaN and Inf."""

from tallow import _C
from tallow.autograd.grad_mode import _ImmediateMode, _Mode, _Settings


class detect_anomaly(_Mode):
    """Every thread's backward passes fail at the first node that returns NaN or Inf.

    That check is all it adds, since nodes always know where they were made.
    """

    _argument = "check_nan"

    def __init__(self, check_nan: bool = True) -> None:
        self.check_nan, self.prev, self.prev_check_nan = check_nan, False, True

    def _settings(self) -> _Settings:
        return ((_C._set_anomaly_enabled, self.check_nan),)


class set_detect_anomaly(_ImmediateMode):
    """Turns detect_anomaly on or off."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        super().__init__(mode and check_nan)
        self.prev_check_nan = True

    def _settings(self) -> _Settings:
        # PyTorch's pickle has no mode, and turns nothing on.
        return ((_C._set_anomaly_enabled, getattr(self, "mode", False)),)

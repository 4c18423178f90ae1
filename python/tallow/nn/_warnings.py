import sys
import warnings
from types import FrameType


def warn_at_users_line(message: str) -> None:
    """Credits the warning to the nearest caller outside tallow."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith("tallow."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)

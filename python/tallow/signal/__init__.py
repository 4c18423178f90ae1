"""Signal processing."""

from tallow.signal import windows as windows

__all__ = ["windows"]

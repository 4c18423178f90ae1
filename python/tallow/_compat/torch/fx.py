"""Marks for a tracer that tallow does not have."""

from . import _stand_in

__getattr__, __dir__ = _stand_in.extend(__name__)

wrap = _stand_in.unchanged

"""Only the markers of quantisation."""

from .. import _stand_in

__getattr__, __dir__ = _stand_in.extend(__name__)

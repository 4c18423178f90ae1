"""What PyTorch's plain pickle of a tensor with attributes calls."""

from tallow._utils import _rebuild_from_type_v2 as _rebuild_from_type_v2

from . import _stand_in

__getattr__, __dir__ = _stand_in.extend(__name__)

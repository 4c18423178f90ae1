"""What PyTorch's plain pickle of a tensor with attributes calls."""

from tallow._utils import _rebuild_from_type_v2 as _rebuild_from_type_v2

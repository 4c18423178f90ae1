"""The decorator on torchvision's rules for export."""

from .. import _stand_in

parse_args = _stand_in.inert_decorator

"""Imported by timm, for a head that its convolutional models do not use."""

from tallow import _lacking

from ... import _stand_in

__getattr__, __dir__ = _stand_in.extend(__name__)

_get_activation_fn = _lacking.refusal(f"{__name__}._get_activation_fn")

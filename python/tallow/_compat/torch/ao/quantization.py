"""The markers that quantisable models hold. Until a model is converted they pass values through."""

from tallow import nn

from .. import _stand_in

__getattr__, __dir__ = _stand_in.extend(__name__)


class QuantStub(nn.Identity):
    pass


class DeQuantStub(nn.Identity):
    pass

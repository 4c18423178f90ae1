"""The markers that quantisable models hold. Until a model is converted they pass values through."""

from tallow import nn


class QuantStub(nn.Identity):
    pass


class DeQuantStub(nn.Identity):
    pass

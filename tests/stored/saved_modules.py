"""Writes a traced module and a scripted one into the current folder."""

import warnings

import tallow
from tallow import nn


class Rows(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Conv2d(1, 1, 1)
        nn.init.constant_(self.layer.weight, 2)
        nn.init.constant_(self.layer.bias, 3)

    def forward(self, x):
        rows = self.layer(x).relu_().sum(3).view(x.size(0), -1) / x.size(3)
        if x.size(2) > 1:
            rows[..., :1] = -2 + self.training
        return {"rows": rows if self.training else rows + tallow.tensor(1.0)}


warnings.filterwarnings("ignore", "This file is not TorchScript")
model, extra = Rows().eval(), {"note": "größe"}
tallow.jit.trace(model, tallow.ones(2, 1, 4, 4)).save("traced.pt", extra)
tallow.jit.script(model).save("scripted.pt", extra)

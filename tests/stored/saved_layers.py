"""Writes saved_layers.pkl.xz into the current folder: each layer, traced and scripted.

Such a file names operators, their parameters and the layers' attributes, all of which must stay.
"""

import io
import lzma
import pickle
import warnings
from copy import deepcopy
from pathlib import Path

from objects import digest, layer_cases, waves

import tallow


class Holder(tallow.nn.Module):
    """A script stores the layers within a model by their classes and attributes."""

    def __init__(self, layer, input_count):
        super().__init__()
        self.layer, self.input_count = layer, input_count

    def forward(self, inputs):
        return self.layer(*(inputs[index] for index in range(self.input_count)))


def by_jit(module):
    stream = io.BytesIO()
    tallow.jit.save(module, stream)
    return stream.getvalue()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tallow.manual_seed(3)
    rows = {}
    for name, (_, layer, inputs) in layer_cases():
        inputs = tuple(waves(*each) if type(each) is tuple else each for each in inputs)
        model = Holder(layer, len(inputs)).eval()
        numbers = digest(model(deepcopy(inputs)))  # some work in place
        traced = tallow.jit.trace(model, (deepcopy(inputs),))
        scripted = tallow.jit.script(model)
        rows[name] = {"traced": by_jit(traced), "scripted": by_jit(scripted)}, inputs, numbers
    Path("saved_layers.pkl.xz").write_bytes(lzma.compress(pickle.dumps(rows, 4)))

"""A model for the tests of jit, and ways to save it and to compare it."""

import collections
import copy
import io
import math

import pytest

import tallow
from tallow import jit, nn
from tallow.nn import functional as F
from tallow.testing import assert_close

Found = collections.namedtuple("Found", "scores best")


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(True)
        )
        self.head, self.twin = nn.Linear(4, 4), nn.Linear(4, 4)
        self.twin.weight, self.head.type = self.head.weight, "a label"
        self.offset = tallow.tensor([1.0, 2, 3, 4])

    def forward(self, x):
        y = self.features(x) * 2
        y[:, :3] += x
        batch, channels, height, width = y.shape
        y = F.interpolate(y, (height // 2, math.ceil(width / 3))).view(batch, channels, -1).mean(2)
        scores = self.twin(F.dropout(self.head(y), 0.5, self.training)) + self.offset
        return {"found": Found(scores * tallow.tensor(2.0), scores.argmax(1)), "batch": batch}

    @jit.export
    def embed(self, x):
        return self.features(x).sum((2, 3))


def image(batch=2, height=6, width=6):
    return tallow.randn(batch, 3, height, width)


def saved(module, **options):
    with pytest.warns(UserWarning, match="not TorchScript") as caught:
        contents = jit.ScriptModule.save_to_buffer(module, **options)
    assert caught[0].filename == __file__
    return contents


def reloaded(module):
    return jit.load(io.BytesIO(saved(module)))


def assert_alike(ours, theirs, *args, **kwargs):
    results = []
    for each in (ours, theirs):
        tallow.manual_seed(0)
        results.append(each(*copy.deepcopy(args), **kwargs))
    assert_close(*results)

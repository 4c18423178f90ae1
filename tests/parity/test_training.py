"""The whole trajectory of a small network."""

import numpy as np
import pytest
import torch

import tallow
from arrays import array_of, assert_close, normal, tensor_of


def network(T):
    nn = T.nn
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1, bias=False),
        nn.BatchNorm2d(8),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),
        nn.Conv2d(8, 8, 3, groups=8, padding=2, dilation=2),
        nn.GroupNorm(2, 8),
        nn.SiLU(),
        nn.ConvTranspose2d(8, 6, 2, stride=2),
        nn.AdaptiveAvgPool2d(3),
        nn.Flatten(),
        nn.Linear(54, 4),
    ).double()


@pytest.mark.parametrize("layout", ["row_major", "channels_last"])
def test_a_network_trains_to_the_same_state(layout):
    torch.manual_seed(0)
    start = {name: array_of(value) for name, value in network(torch).state_dict().items()}
    batches = normal(1, *[(6, 3, 10, 10)] * 8, dtype=np.float64)

    def train(T):
        model = network(T)
        model.load_state_dict({name: tensor_of(T, value) for name, value in start.items()})
        optimiser = T.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=1e-3)
        for batch in batches:
            optimiser.zero_grad()
            logits = model(tensor_of(T, batch, layout))
            T.nn.functional.cross_entropy(logits, T.tensor([0, 1, 2, 3, 0, 1])).backward()
            optimiser.step()
        return {**model.state_dict(), "prediction": model.eval()(tensor_of(T, batches[0]))}

    ours, theirs = train(tallow), train(torch)
    assert list(ours) == list(theirs)
    for name in theirs:
        assert_close(ours[name], theirs[name], name, 1e-9)

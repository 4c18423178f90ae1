"""Whole trajectories: optimisers on a fixed problem, and a small network."""

import numpy as np
import pytest
import torch

import tallow
from arrays import array_of, assert_close, normal, tensor_of


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {}),
        ("SGD", {"momentum": 0.9, "dampening": 0.2, "weight_decay": 0.1}),
        ("SGD", {"momentum": 0.9, "nesterov": True}),
        ("SGD", {"maximize": True}),
        ("Adam", {}),
        ("Adam", {"betas": (0.5, 0.9), "eps": 1e-3, "weight_decay": 0.1}),
        ("Adam", {"amsgrad": True, "maximize": True}),
        ("AdamW", {}),
    ],
    ids=str,
)
def test_optimisers_follow_the_same_path(name, options):
    start, target = normal(0, (5, 7), (5, 7), dtype=np.float64)

    def path(T):
        p = T.nn.Parameter(tensor_of(T, start))
        optimiser = getattr(T.optim, name)([p], lr=0.05, **options)
        for _ in range(25):
            optimiser.zero_grad()
            (p - tensor_of(T, target)).sin().square().sum().backward()
            optimiser.step()
            yield array_of(p)

    for step, (ours, theirs) in enumerate(zip(path(tallow), path(torch), strict=True)):
        assert_close(ours, theirs, f"step {step}", 1e-10)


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

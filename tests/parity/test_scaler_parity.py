"""GradScaler beside PyTorch's, through bad batches and across checkpoints."""

import io
import math

import pytest
import torch

import tallow

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

SLOPES = [1, math.inf, 2, 3, 4, math.nan, -math.inf, 1, 2, 1e36, 3, 1, 2, 3]
MAKERS = {
    "plain": lambda T: T.amp.GradScaler("cpu", growth_interval=2),
    "odd factors": lambda T: T.GradScaler("cpu", 1000.0, 1.7, 0.3, 3),
    "older name": lambda T: T.cpu.amp.GradScaler(growth_interval=1),
    "at the largest scale": lambda T: T.GradScaler("cpu", 2.0**126, growth_interval=1),
    "disabled": lambda T: T.GradScaler("cpu", enabled=False),
}


def carried(value, source, target):
    file = io.BytesIO()
    source.save(value, file)
    file.seek(0)
    return target.load(file, weights_only=False)


def history(make, frameworks, whole):
    """Two optimisers, of which only the first meets the bad gradients. Libraries take turns."""
    seen, values, scaler, before = [], [1.0, 2.0], None, None
    for step, slope in enumerate(SLOPES):
        T = frameworks[step % len(frameworks)]
        if before and whole:
            scaler = carried(scaler, before, T)
        else:
            saved, scaler = scaler, make(T)
            if before:
                scaler.load_state_dict(carried(saved.state_dict(), before, T))
        a, b = (T.nn.Parameter(T.tensor([value])) for value in values)
        first, second = T.optim.SGD([a], 0.125), T.optim.SGD([b], 0.25)
        T.autograd.backward(scaler.scale([(a * slope).sum(), b.sum() / 4]))
        scaler.unscale_(second)
        T.nn.utils.clip_grad_value_(b, 0.125)
        scaler.step(first)
        scaler.step(second)
        scaler.update(512.0 if step == 11 else None)
        values, before = [a.item(), b.item()], T
        seen += [*values, scaler.get_scale(), *scaler.state_dict().values()]
    return seen, list(scaler.state_dict())


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("frameworks", [[tallow], [tallow, torch]], ids=["alone", "in turn"])
@pytest.mark.parametrize("name", MAKERS)
def test_a_scaler_takes_pytorchs_steps_and_scales(name, frameworks, whole):
    ours, theirs = history(MAKERS[name], frameworks, whole), history(MAKERS[name], [torch], False)
    assert ours[0] == pytest.approx(theirs[0], rel=1e-6, nan_ok=True) and ours[1] == theirs[1]

"""Learning-rate schedules against values worked out by hand, and averaged models."""

import copy
import pickle

import pytest

import tallow
from tallow import nn, optim
from tallow.optim import lr_scheduler as L
from tallow.optim import swa_utils


def sgd(lr=1.0):
    return optim.SGD([nn.Parameter(tallow.zeros(1))], lr)


def rates(scheduler, count):
    seen = []
    for _ in range(count):
        seen.append(float(scheduler.optimizer.param_groups[0]["lr"]))
        assert [float(rate) for rate in scheduler.get_last_lr()] == seen[-1:]
        scheduler.step()
    return seen


def warm_up(o):
    return L.LinearLR(o, 0.5, total_iters=2)


def chain(o):
    return L.ChainedScheduler([L.ConstantLR(o, 0.5, 2), L.ExponentialLR(o, 2)])


def turns(o):
    return L.SequentialLR(o, [warm_up(o), L.ExponentialLR(o, 0.5)], [2])


SCHEDULES = [
    (lambda o: L.LambdaLR(o, lambda epoch: epoch + 2), [2, 3, 4, 5, 6]),
    (lambda o: L.MultiplicativeLR(o, lambda epoch: epoch + 1), [1, 2, 6, 24, 120]),
    (lambda o: L.StepLR(o, 2), [1, 1, 0.1, 0.1, 0.01]),
    (lambda o: L.MultiStepLR(o, [3, 1, 3], 0.5), [1, 0.5, 0.5, 0.125, 0.125]),
    (lambda o: L.PolynomialLR(o, 2, 2), [1, 0.25, 0, 0, 0]),
    (lambda o: L.CosineAnnealingLR(o, 2, 0.2), [1, 0.6, 0.2, 0.6, 1]),
    (lambda o: L.CosineAnnealingWarmRestarts(o, 1, 2), [1, 1, 0.5, 1, 0.5 + 0.5**1.5]),
    (lambda o: L.CyclicLR(o, 1, 5, 1, mode="triangular2"), [1, 5, 1, 3, 1]),
    (
        lambda o: L.OneCycleLR(o, 4, 5, pct_start=0.6, div_factor=2, final_div_factor=2),
        [2, 3, 4, 2.5, 1],
    ),
    (lambda o: swa_utils.SWALR(o, 0.4, 3, "linear"), [1, 0.8, 0.6, 0.4, 0.4]),
    (warm_up, [0.5, 0.75, 1, 1, 1]),
    (chain, [0.5, 1, 4, 8, 16]),
    (turns, [0.5, 0.75, 1, 0.5, 0.25]),
    (lambda o: L.SequentialLR(o, [warm_up(o), chain(o)], [2]), [0.5, 0.75, 0.5, 1, 4]),
    (lambda o: L.SequentialLR(o, [turns(o), turns(o)], [4]), [0.5, 0.75, 1, 0.5, 0.5]),
]


@pytest.mark.parametrize(("make", "expected"), SCHEDULES)
def test_a_schedule_gives_its_rates_and_resumes(make, expected):
    assert rates(make(sgd()), 5) == pytest.approx(expected)
    assert rates(make(sgd(tallow.tensor(1.0))), 5) == pytest.approx(expected)
    first, second = make(sgd()), make(sgd(7.0))
    rates(first, 2)
    second.optimizer.load_state_dict(first.optimizer.state_dict())
    second.load_state_dict(pickle.loads(pickle.dumps(first.state_dict())))
    assert rates(second, 3) == pytest.approx(expected[2:])


def test_a_plateau_cuts_the_rate_down_to_its_floor():
    plateau, seen = L.ReduceLROnPlateau(sgd(), patience=1, cooldown=1, min_lr=0.05), []
    for loss in (3, 2, 2, 2, 2, 2, 2, 2, 2, 2):
        plateau.step(tallow.tensor(loss))
        seen += plateau.get_last_lr()
    assert seen == [1, 1, 1, 0.1, 0.1, 0.1, 0.05, 0.05, 0.05, 0.05]


def test_a_subclass_needs_only_get_lr():
    class Inverse(L._LRScheduler):
        def get_lr(self):
            return [base / (self.last_epoch + 1) for base in self.base_lrs]

    assert rates(Inverse(sgd()), 3) == [1, 1 / 2, 1 / 3]


@pytest.mark.parametrize(
    ("misuse", "error", "text"),
    [
        (lambda o: L.StepLR("sgd", 1), TypeError, "got str"),
        (lambda o: L.StepLR(o, 1, last_epoch=3), KeyError, "initial_lr"),
        (lambda o: L.LambdaLR(o, [abs, abs]), ValueError, "2 values, but there are 1"),
        (lambda o: L.OneCycleLR(o, 1, epochs=2), ValueError, "steps_per_epoch"),
        (lambda o: rates(L.OneCycleLR(o, 1, 5), 6), ValueError, "step 6, but total_steps is 5"),
        (lambda o: L.CyclicLR(optim.Rprop(o.param_groups), 0, 1), ValueError, "cycle_momentum"),
        (lambda o: L.SequentialLR(o, [warm_up(o)], [1]), ValueError, "0 milestones"),
        (lambda o: L.ChainedScheduler([warm_up(o), warm_up(sgd())]), ValueError, "another"),
        (lambda o: L.ChainedScheduler([L.ReduceLROnPlateau(o)]), ValueError, "metric"),
    ],
)
def test_misuse_is_explained(misuse, error, text):
    with pytest.raises(error, match=text):
        misuse(sgd())


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, 4),
        ({"multi_avg_fn": swa_utils.get_ema_multi_avg_fn(0.5)}, 5),
        ({"avg_fn": swa_utils.get_ema_avg_fn(0.75)}, 3.5),
    ],
)
def test_an_averaged_model_holds_the_average(options, expected):
    model = nn.BatchNorm1d(1)
    average = swa_utils.AveragedModel(model, **options)
    for value in (2, 2, 8):
        model.weight.data.fill_(value)
        model.running_mean.fill_(value)
        average.update_parameters(model)
    kept = pickle.loads(pickle.dumps(copy.deepcopy(average)))
    assert (kept.module.weight.item(), kept.module.running_mean.item()) == (expected, 8)


def test_update_bn_takes_the_mean_over_the_batches_and_restores_the_model():
    model = nn.BatchNorm1d(1).eval()
    swa_utils.update_bn([[tallow.tensor([[0.0], [k]]), None] for k in (2, 6)], model)
    assert (model.running_mean.item(), model.running_var.item()) == (2, 10)
    assert model.momentum == 0.1 and not model.training

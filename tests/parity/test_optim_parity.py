"""Every optimiser and schedule over 20 steps, also across a checkpoint between the frameworks."""

import inspect
import io

import numpy as np
import pytest
import torch

import tallow
from arrays import array_of, assert_close, normal, tensor_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

STEPS = 20
DECAY = {"weight_decay": 0.1}
OTHERWISE = {"betas": (0.5, 0.9), "eps": 1e-3, "maximize": True, **DECAY}
OPTIMISERS = {
    "SGD": [
        {"momentum": 0.9, "dampening": 0.2, "foreach": True, **DECAY},
        {"momentum": 0.9, "nesterov": True, "maximize": True},
    ],
    "Adam": [
        OTHERWISE,
        {"amsgrad": True, "fused": True},
        {"decoupled_weight_decay": True, **DECAY},
    ],
    "AdamW": [OTHERWISE, {"amsgrad": True}],
    "Adamax": [OTHERWISE],
    "NAdam": [OTHERWISE, {"momentum_decay": 0.5, "decoupled_weight_decay": True, **DECAY}],
    "RAdam": [OTHERWISE, {"decoupled_weight_decay": True, **DECAY}],
    "Adadelta": [{"rho": 0.5, "eps": 1e-2, "maximize": True, **DECAY}],
    "RMSprop": [{"alpha": 0.8, "momentum": 0.5, "maximize": True, **DECAY}, {"centered": True}],
    "Adagrad": [{"lr_decay": 0.1, "initial_accumulator_value": 0.5, "maximize": True, **DECAY}],
    "Rprop": [{"etas": (0.3, 1.5), "step_sizes": (0.02, 0.1), "maximize": True}],
}
STARTS = normal(0, (5, 7), (3,), (), dtype=np.float64)


@pytest.fixture(autouse=True)
def float64_by_default():
    """PyTorch keeps NAdam's running product in the default dtype."""
    for T in (tallow, torch):
        T.set_default_dtype(T.float64)
    yield
    for T in (tallow, torch):
        T.set_default_dtype(T.float32)


def carried(state, source, target):
    file = io.BytesIO()
    source.save(state, file)
    file.seek(0)
    return target.load(file)


def assert_alike(ours, theirs, what="", tolerance=1e-10):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys(), what
        for key in theirs:
            assert_alike(ours[key], theirs[key], f"{what} {key}", tolerance)
    elif isinstance(theirs, list | tuple):
        for i, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_alike(*pair, f"{what} {i}", tolerance)
    elif isinstance(theirs, torch.Tensor | np.ndarray):
        assert_close(ours, theirs, what, tolerance)
    elif theirs is None or isinstance(theirs, str | bool):
        assert ours == theirs, what
    else:
        assert ours == pytest.approx(theirs, rel=tolerance, abs=1e-15), what


def parameters(T, arrays):
    return [T.nn.Parameter(tensor_of(T, np.array(array))) for array in arrays]


def follow(make, frameworks, loss_of):
    """The parameters after each step, and the optimiser. Each framework takes its share."""
    path, saved = [STARTS], None
    for T in frameworks:
        params = parameters(T, path[-1])
        optimiser = make(T, params)
        if saved:
            optimiser.load_state_dict(carried(*saved, T))

        def closure(optimiser=optimiser, params=params):
            optimiser.zero_grad()
            loss = loss_of(params)
            loss.backward()
            return loss

        for _ in range(STEPS // len(frameworks)):
            optimiser.step(closure)
            path.append([array_of(p) for p in params])
        saved = optimiser.state_dict(), T
    return path, optimiser


def wavy(params):
    return sum((p - 0.3).sin().square().sum() for p in params)


@pytest.mark.parametrize(
    ("name", "options"),
    [(name, options) for name, cases in OPTIMISERS.items() for options in [{}, *cases]],
    ids=str,
)
def test_optimisers_follow_the_same_path(name, options):
    def make(T, params):
        groups = [{"params": params[:1], "lr": 0.05}, {"params": params[1:]}]
        return getattr(T.optim, name)(groups, **options)

    (ours, optimiser), (theirs, peer) = (follow(make, [T], wavy) for T in (tallow, torch))
    assert_alike(ours, theirs)
    assert_alike(optimiser.state_dict(), peer.state_dict())
    assert repr(optimiser) == repr(peer)
    assert_alike(follow(make, [torch, tallow, torch, tallow], wavy)[0], theirs, "resumed")


def valley(params):
    x = params[0].flatten()
    return (10 * (x[1:] - x[:-1] ** 2).square() + (1 - x[1:]).square()).sum() + wavy(params[1:2])


@pytest.mark.parametrize(
    "options",
    [
        {"lr": 0.1, "max_iter": 2, "max_eval": 3},
        {"lr": 0.05, "max_iter": 3, "history_size": 2},
        {"max_iter": 2, "max_eval": 25, "line_search_fn": "strong_wolfe"},
        {"lr": 30, "max_iter": 1, "max_eval": 4, "line_search_fn": "strong_wolfe"},
        {"lr": 0.01, "max_iter": 2, "max_eval": 6, "line_search_fn": "strong_wolfe"},
        {"tolerance_change": 0.5, "tolerance_grad": 0.5, "line_search_fn": "strong_wolfe"},
    ],
    ids=str,
)
def test_lbfgs_follows_the_same_path(options):
    def make(T, params):
        return T.optim.LBFGS(params, **options)

    (ours, optimiser), (theirs, peer) = (follow(make, [T], valley) for T in (tallow, torch))
    # Each move amplifies the rounding of those before it.
    assert_alike(ours, theirs, tolerance=1e-7)
    assert_alike(follow(make, [torch, tallow] * 2, valley)[0], theirs, "resumed", 1e-7)
    for count in ("func_evals", "n_iter"):
        assert optimiser.state_dict()["state"][0][count] == peer.state_dict()["state"][0][count]


class Shrinking:
    def __init__(self):
        self.rate = 0.9

    def __call__(self, epoch):
        return self.rate**epoch


def schedule(name, *args, **kwargs):
    def make(T, optimiser, **more):
        home = T.optim.swa_utils if name == "SWALR" else T.optim.lr_scheduler
        return getattr(home, name)(optimiser, *args, **kwargs, **more)

    return pytest.param(make, id=f"{name}{kwargs or ''}")


def in_turn(T, optimiser):
    L = T.optim.lr_scheduler
    parts = L.LinearLR(optimiser, 0.1), L.ConstantLR(optimiser), L.CosineAnnealingLR(optimiser, 9)
    return L.SequentialLR(optimiser, parts, [4, 12])


def together(T, optimiser):
    L = T.optim.lr_scheduler
    return L.ChainedScheduler([L.LinearLR(optimiser), L.StepLR(optimiser, 3, 0.5)])


BY_EPOCH = [
    schedule("LambdaLR", [lambda epoch: 1 / (1 + epoch), Shrinking()]),
    schedule("MultiplicativeLR", lambda epoch: 1 - epoch / 100),
    schedule("StepLR", 3, 0.5),
    schedule("MultiStepLR", [9, 2, 9, 15]),
    schedule("ExponentialLR", 0.9),
    schedule("ConstantLR", 0.25, 12),
    schedule("LinearLR", 1.0, 0.0, 13),
    schedule("PolynomialLR", 14, 2.5),
    schedule("CosineAnnealingLR", 6, 0.01),
    schedule("CosineAnnealingWarmRestarts", 4),
    schedule("CosineAnnealingWarmRestarts", 2, T_mult=2, eta_min=0.01),
    schedule("CyclicLR", 0.01, [0.1, 0.3], 3),
    schedule("CyclicLR", 0.01, 0.1, 2, 5, mode="triangular2"),
    schedule("CyclicLR", 0.01, 0.1, 4, mode="exp_range", gamma=0.9, cycle_momentum=False),
    schedule("CyclicLR", 0.01, 0.1, 4, None, "", 1.0, Shrinking(), scale_mode="iterations"),
    schedule("OneCycleLR", [0.5, 0.2], 21),
    schedule(
        "OneCycleLR", 0.5, epochs=3, steps_per_epoch=7, anneal_strategy="linear", three_phase=True
    ),
    schedule("SWALR", 0.02),
    schedule("SWALR", [0.02, 0.7], anneal_epochs=13, anneal_strategy="linear"),
    schedule("SWALR", 0.02, anneal_epochs=0),
]
SCHEDULES = [
    *BY_EPOCH,
    in_turn,
    together,
    schedule("ReduceLROnPlateau", patience=1, factor=0.5, cooldown=2, min_lr=[0.02, 0]),
    schedule("ReduceLROnPlateau", "max", 0.1, 0, 0.3, threshold_mode="abs", eps=1e-4),
]
METRICS = np.random.default_rng(4).uniform(1, 2, STEPS)


def two_groups(T, kind="SGD"):
    first, second = parameters(T, STARTS[:2])
    return getattr(T.optim, kind)([{"params": first, "lr": 0.1}, {"params": second}], 0.4)


def options_over_time(make, frameworks, kind):
    history, saved, metrics = [], None, iter(METRICS)
    for T in frameworks:
        optimiser = two_groups(T, kind)
        scheduler = make(T, optimiser)
        if saved:
            for owner, state in zip((optimiser, scheduler), carried(*saved, T), strict=True):
                owner.load_state_dict(state)
        for _ in range(STEPS // len(frameworks)):
            history.append([optimiser.state_dict()["param_groups"], scheduler.get_last_lr()])
            optimiser.step()
            needs_metric = isinstance(scheduler, T.optim.lr_scheduler.ReduceLROnPlateau)
            scheduler.step(*[next(metrics)] * needs_metric)
        saved = (optimiser.state_dict(), scheduler.state_dict()), T
    return history, scheduler


@pytest.mark.parametrize("kind", ["SGD", "Adam"])
@pytest.mark.parametrize("make", SCHEDULES)
def test_schedules_set_the_same_options(make, kind):
    (ours, scheduler), (theirs, peer) = (
        options_over_time(make, [T], kind) for T in (tallow, torch)
    )
    assert_alike(ours, theirs)
    flag = {"_get_lr_called_within_step": False}
    assert_alike(flag | scheduler.state_dict(), flag | peer.state_dict())
    assert_alike(options_over_time(make, [torch, tallow] * 2, kind)[0], theirs, "resumed")


@pytest.mark.parametrize("make", BY_EPOCH)
def test_schedules_jump_and_resume_from_an_epoch_alike(make):
    def rates(T):
        optimiser = two_groups(T)
        scheduler = make(T, optimiser)
        for epoch in (3, 16, 9, None, 2):
            scheduler.step(epoch)
            yield scheduler.get_last_lr()
        scheduler = make(T, optimiser, last_epoch=2)
        for _ in range(5):
            yield scheduler.get_last_lr()
            scheduler.step()

    assert_alike([*rates(tallow)], [*rates(torch)])


def test_signatures_are_the_same():
    def outline(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    pairs = [(tallow.optim, torch.optim, [*OPTIMISERS, "LBFGS"])]
    for home in ("lr_scheduler", "swa_utils"):
        theirs = getattr(torch.optim, home)
        pairs.append((getattr(tallow.optim, home), theirs, theirs.__all__))
    for ours, theirs, names in pairs:
        for name in names:
            expected = outline(getattr(theirs, name))
            if name == "LBFGS" and torch.__version__ < "2.14":
                expected.append(("maximize", inspect.Parameter.KEYWORD_ONLY, False))
            assert outline(getattr(ours, name)) == expected, name


@pytest.mark.parametrize(
    ("function", "use_buffers"),
    [(None, False), ("swa_avg_fn", True), ("ema_avg_fn", False), ("ema_multi_avg_fn", True)],
)
def test_averaged_models_hold_the_same_state(function, use_buffers):
    batches = normal(2, *[(6, 7)] * 5, dtype=np.float64)

    def states(T):
        swa, options = T.optim.swa_utils, {}
        if function:
            options[function[4:]] = getattr(swa, f"get_{function}")(*[0.7] * ("ema" in function))
        model = T.nn.Sequential(T.nn.Linear(7, 5, bias=False), T.nn.BatchNorm1d(5))
        model[0].weight.data = tensor_of(T, STARTS[0].copy())
        average = swa.AveragedModel(model, use_buffers=use_buffers, **options)
        optimiser = T.optim.SGD(model.parameters(), 0.1)
        for batch in batches:
            wavy([model(tensor_of(T, batch))]).backward()
            optimiser.step()
            average.update_parameters(model)
        yield {name: array_of(value) for name, value in average.state_dict().items()}
        swa.update_bn([(tensor_of(T, batch), None) for batch in batches], average)
        yield {name: array_of(value) for name, value in average.state_dict().items()}

    assert_alike([*states(tallow)], [*states(torch)], tolerance=1e-9)

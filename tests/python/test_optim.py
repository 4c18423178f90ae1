import copy

import numpy as np
import pytest

import tallow
from tallow import nn, optim
from tallow.optim.optimizer import register_optimizer_step_pre_hook, required

START = [1.0, -2.0, 0.5]


def parameter():
    return nn.Parameter(tallow.tensor(START, dtype=tallow.float64))


def descend(optimizer, steps):
    """Minimises the sum of fourth powers over 4, whose gradient is the cube."""
    (x,) = optimizer.param_groups[0]["params"]
    for _ in range(steps):
        optimizer.zero_grad()
        (x**4 / 4).sum().backward()
        optimizer.step()
    return x.tolist()


@pytest.mark.parametrize(
    ("momentum", "dampening", "nesterov"), [(0, 0, False), (0.9, 0.3, False), (0.9, 0, True)]
)
def test_sgd_follows_its_formula(momentum, dampening, nesterov):
    x, velocity = np.array(START), None
    for _ in range(4):
        grad = x**3 + 0.2 * x
        velocity = grad if velocity is None else momentum * velocity + (1 - dampening) * grad
        x = x - 0.05 * (grad + momentum * velocity if nesterov else velocity)
    sgd = optim.SGD([parameter()], 0.05, momentum, dampening, 0.2, nesterov)
    assert descend(sgd, 4) == pytest.approx(x, rel=1e-12)


@pytest.mark.parametrize("kind", [optim.Adam, optim.AdamW])
@pytest.mark.parametrize("amsgrad", [False, True])
def test_adam_follows_its_formula(kind, amsgrad):
    x, mean, square, largest = np.array(START), 0, 0, 0
    for step in range(1, 7):
        grad, x = (x**3, x * (1 - 0.3 * 0.2)) if kind is optim.AdamW else (x**3 + 0.2 * x, x)
        mean, square = 0.8 * mean + 0.2 * grad, 0.6 * square + 0.4 * grad**2
        largest = np.maximum(largest, square) if amsgrad else square
        x = x - 0.3 * mean / (1 - 0.8**step) / (np.sqrt(largest / (1 - 0.6**step)) + 1e-3)
    adam = kind([parameter()], 0.3, (0.8, 0.6), 1e-3, 0.2, amsgrad)
    assert descend(adam, 6) == pytest.approx(x, rel=1e-12)


def test_groups_have_their_own_options_and_a_parameter_without_a_gradient_rests():
    a, b, c = parameter(), parameter(), parameter()
    sgd = optim.SGD([{"params": a}, {"params": [("b", b), ("c", c)], "lr": 2}], lr=1, maximize=True)

    def closure():
        (a + b).sum().backward()
        return "loss"

    with tallow.no_grad():
        assert sgd.step(closure) == "loss"
    assert [p[0].item() for p in (a, b, c)] == [2, 3, 1]
    assert sgd.param_groups[1]["param_names"] == ["b", "c"]


ADAPTIVE = ["Adam", "AdamW", "Adamax", "NAdam", "RAdam", "Adadelta", "RMSprop", "Adagrad", "Rprop"]


@pytest.mark.parametrize(
    "make", [lambda p, lr: optim.SGD(p, lr, 0.9), *(getattr(optim, name) for name in ADAPTIVE)]
)
def test_training_resumes_exactly_from_a_state_dict_or_a_copy(make):
    first = make([parameter()], 0.05)
    halfway = tallow.tensor(descend(first, 3), dtype=tallow.float64)
    resumed, copied = make([nn.Parameter(halfway)], 7), copy.deepcopy(first)
    resumed.load_state_dict(first.state_dict())
    assert descend(resumed, 3) == descend(first, 3) == descend(copied, 3)


def test_loaded_state_takes_the_parameters_dtype_and_layout():
    conv = nn.Conv2d(3, 2, 2, bias=False)
    conv.weight.grad = tallow.ones_like(conv.weight)
    adam = optim.Adam(conv.parameters())
    adam.step()
    conv.to(tallow.float64, memory_format=tallow.channels_last)
    adam.load_state_dict(adam.state_dict())
    adam.step()
    state = adam.state[conv.weight]
    assert state["exp_avg"].dtype == tallow.float64 and state["step"] == 2
    assert state["exp_avg"].stride() == conv.weight.stride()


def test_a_subclass_may_write_its_own_step():
    class Sign(optim.Optimizer):
        @tallow.no_grad()
        def step(self):
            for p in self.param_groups[0]["params"]:
                p -= self.param_groups[0]["lr"] * p.grad.sign()

    assert descend(Sign([parameter()], {"lr": 0.25}), 2) == [0.5, -1.5, 0]


@pytest.mark.parametrize(
    ("misuse", "error", "text"),
    [
        (lambda p: optim.SGD(p), TypeError, "got a tensor"),
        (lambda p: optim.SGD([]), ValueError, "empty"),
        (lambda p: optim.SGD([3]), TypeError, "got int"),
        (lambda p: optim.SGD([p * 2]), ValueError, "non-leaf"),
        (lambda p: optim.SGD([{"params": {p}}]), TypeError, "got a set"),
        (lambda p: optim.SGD([{"params": p}, {"params": p}]), ValueError, "more than one group"),
        (lambda p: optim.SGD([p], lr=-1), ValueError, "SGD: got lr=-1, but needs at least 0"),
        (lambda p: optim.SGD([p], lr="1e-3"), TypeError, "SGD: lr must be a number"),
        (lambda p: optim.Adam([p], eps=float("nan")), ValueError, "Adam: got eps=nan"),
        (lambda p: optim.Adam([p], betas=(0.9,)), ValueError, "betas must be two numbers"),
        (lambda p: optim.SGD([p], nesterov=True), ValueError, "needs momentum"),
        (lambda p: optim.Adam([p], betas=(0.9, 1)), ValueError, "got beta2=1, but needs"),
        (lambda p: optim.Adadelta([p], rho=2), ValueError, "got rho=2, but needs 0 to 1"),
        (lambda p: optim.Rprop([p], etas=(1.2, 0.5)), ValueError, "got eta_minus=1.2"),
        (lambda p: optim.LBFGS([{"params": p}, {"params": []}]), ValueError, "one parameter group"),
        (lambda p: optim.LBFGS([p], line_search_fn="a").step(p.sum), RuntimeError, "not 'a'"),
        (lambda p: optim.Optimizer([p], {"lr": required}), ValueError, r"required options \['lr'"),
        (lambda p: optim.AdamW([p], differentiable=True), NotImplementedError, "differentiable"),
        (
            lambda p: optim.Adam([p]).load_state_dict(
                {"state": {}, "param_groups": [{"params": [0, 1]}]}
            ),
            ValueError,
            r"sizes \[2\], but the optimizer has \[1\]",
        ),
    ],
)
def test_misuse_is_explained(misuse, error, text):
    with pytest.raises(error, match=text):
        misuse(parameter())


def test_hooks_run_once_around_a_step_that_calls_its_parent():
    class Child(optim.SGD):
        def step(self, note=None):
            events.append(note)
            super().step()

    events, child = [], Child([parameter()])
    child.register_step_pre_hook(lambda o, args, kwargs: (args, {"note": "step"}))
    with (
        register_optimizer_step_pre_hook(lambda *_: events.append("before")),
        child.register_step_post_hook(lambda *_: events.append("after")),
    ):
        child.step()
    child.step()
    copy.deepcopy(child).step()
    assert events == ["before", "step", "after", "step", None]


def test_hooks_edit_state_dicts_both_ways():
    events, sgd = [], optim.SGD([parameter()])
    sgd.register_state_dict_pre_hook(lambda _: events.append("second"))
    sgd.register_state_dict_pre_hook(lambda _: events.append("first"), prepend=True)
    sgd.register_state_dict_post_hook(lambda _, state: {"inner": state})
    sgd.register_load_state_dict_pre_hook(lambda _, state: state["inner"])
    sgd.register_load_state_dict_post_hook(lambda _: events.append("loaded"))
    sgd.load_state_dict(sgd.state_dict())
    assert events == ["first", "second", "loaded"]


def test_a_checkpoint_from_before_steps_were_tensors_loads():
    adam, zeros = optim.NAdam([parameter()]), tallow.zeros(3)
    state = {"step": 4, "mu_product": 0.04, "exp_avg": zeros, "exp_avg_sq": zeros}
    adam.load_state_dict({"state": {77: state}, "param_groups": [{"lr": 0.1, "params": [77]}]})
    assert descend(adam, 1) != START and adam.state_dict()["state"][0]["step"] == 5


def test_centered_rmsprop_survives_a_steady_gradient():
    x = nn.Parameter(tallow.zeros(500))
    x.grad = tallow.linspace(0.1, 1, 500)
    rmsprop = optim.RMSprop([x], alpha=0.3, centered=True)
    for _ in range(30):
        rmsprop.step()
    assert x.isfinite().all()


@pytest.mark.parametrize(("lr", "search"), [(0.5, None), (1, "strong_wolfe")])
def test_lbfgs_finds_the_floor_of_rosenbrocks_valley(lr, search):
    x, unused = parameter(), parameter()
    lbfgs = optim.LBFGS([x, unused], lr, max_iter=300, line_search_fn=search)

    def closure():
        lbfgs.zero_grad()
        loss = (10 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()
        loss.backward()
        return loss

    assert lbfgs.step(closure).item() == 221.5
    assert x.tolist() == pytest.approx([1, 1, 1], abs=1e-3) and unused.tolist() == START


@pytest.mark.parametrize("name", ADAPTIVE)
def test_a_small_gradient_in_float16_takes_the_step_of_float32(name):
    def moved(dtype):
        x = nn.Parameter(tallow.zeros(3, dtype=dtype))
        x.grad = tallow.tensor([0, 2**-13, -1], dtype=dtype)
        getattr(optim, name)([x], 0.125).step()
        return x.tolist()

    assert moved(tallow.float16) == pytest.approx(moved(tallow.float32), rel=0.01)


@pytest.mark.parametrize("name", ["SGD", *ADAPTIVE])
def test_a_rate_may_be_an_array_with_no_dimensions(name):
    plain, given_array = (getattr(optim, name)([parameter()], 0.25) for _ in range(2))
    given_array.param_groups[0]["lr"] = np.where(True, 0.25, 0.5)
    assert descend(given_array, 2) == descend(plain, 2)


@pytest.mark.parametrize("name", ["SGD", *ADAPTIVE])
def test_a_rate_that_a_schedule_rounds_below_zero_steps_and_resumes(name):
    optimizer = getattr(optim, name)([parameter()], 0.0)
    optimizer.param_groups[0].update(lr=-1e-19, nesterov=None, maximize=None, amsgrad=None)
    optimizer.load_state_dict(optimizer.state_dict())
    assert descend(optimizer, 2) == pytest.approx(START, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "change", "text"),
    [
        ("SGD", {"lr": float("nan")}, "finite rate"),
        ("RMSprop", {"lr": float("inf")}, "finite rate"),
        ("Adam", {"betas": (1.0, 0.9)}, "beta1=1"),
        ("NAdam", {"betas": (0.9, 1.0)}, "beta2=1"),
    ],
)
def test_an_option_that_would_ruin_the_weights_is_refused_before_they_move(name, change, text):
    x = parameter()
    with pytest.raises(ValueError, match=text):
        descend(getattr(optim, name)([{"params": [x], **change}]), 1)
    assert x.tolist() == START


@pytest.mark.parametrize("search", [None, "strong_wolfe"])
def test_lbfgs_maximises_as_it_minimises_the_negation(search):
    def climb(sign, **options):
        x = tallow.zeros(2, dtype=tallow.float64, requires_grad=True)
        optimizer = tallow.optim.LBFGS([x], line_search_fn=search, **options)

        def closure():
            optimizer.zero_grad()
            value = sign * (x - tallow.tensor([1.0, 2.0])).cosh().sum()
            value.backward()
            return value

        return sign * optimizer.step(closure).item(), x.tolist()

    assert climb(-1, maximize=True) == climb(1)
    assert climb(-1, maximize=True)[1] == pytest.approx([1, 2], abs=1e-3)

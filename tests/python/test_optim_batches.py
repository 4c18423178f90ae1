"""A step on many parameters at once gives the bits of steps on one after another."""

import functools

import pytest

import tallow
from tallow import optim

OPTIMISERS = {
    "SGD": functools.partial(optim.SGD, weight_decay=0.1),
    "momentum": functools.partial(optim.SGD, momentum=0.9, dampening=0.2),
    "AdamW": optim.AdamW,
    "amsgrad": functools.partial(optim.Adam, amsgrad=True),
    "RAdam": optim.RAdam,
}
each_optimiser = pytest.mark.parametrize("make", OPTIMISERS.values(), ids=OPTIMISERS)


def of_every_kind():
    """More than one batch holds, and some that no batch takes."""
    line = tallow.randn(3000)
    return [
        *(tallow.randn(length) for length in (0, 1, 1023, 1024, 1025, 40_001)),
        *(tallow.randn(3, length) for length in range(1, 71)),
        line[1:1029],
        line[1030::2],
        tallow.randn(()),
        tallow.randn(9, dtype=tallow.float64),
        tallow.randn(9, dtype=tallow.bfloat16),
        tallow.randn(2, 4, 3, 3).contiguous(memory_format=tallow.channels_last),
    ]


def sharing_memory():
    line = tallow.randn(40_000)
    return [line[5:], tallow.randn(7), line[:-9], line[::3], line[1:2000]]


def trained(make, build, are_together):
    tallow.manual_seed(0)
    params = [tensor.detach().requires_grad_() for tensor in build()]
    groups = [params] if are_together else [[param] for param in params]
    optimiser = make([{"params": group} for group in groups], lr=0.1)
    for step in range(3):
        for i, param in enumerate(params):
            param.grad = None if (i, step) == (3, 0) else tallow.randn_like(param)
        optimiser.step()
    return params


@each_optimiser
@pytest.mark.parametrize("build", [of_every_kind, sharing_memory])
def test_parameters_move_together_as_they_do_apart(make, build):
    together, apart = trained(make, build, True), trained(make, build, False)
    for one, other in zip(together, apart, strict=True):
        assert one.equal(other)
        assert one._version == other._version > 0


@each_optimiser
def test_a_parameter_that_is_listed_twice_takes_two_steps(make):
    twice, once = (tallow.ones(5, requires_grad=True) for _ in range(2))
    twice.grad = once.grad = tallow.arange(5.0)
    make([twice, twice], lr=0.1).step()
    optimiser = make([once], lr=0.1)
    optimiser.step()
    optimiser.step()
    assert twice.equal(once)


def test_a_gradient_that_is_copied_holds_what_earlier_steps_wrote():
    line = tallow.arange(6.0)
    first, second = line[:2].requires_grad_(), line[2:4].requires_grad_()
    first.grad, second.grad = tallow.ones(2), line[1:3]
    optim.SGD([first, second], lr=1).step()
    assert line.tolist() == [-1, 0, 2, 1, 4, 5]

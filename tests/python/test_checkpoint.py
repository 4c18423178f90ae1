"""utils.checkpoint."""

import weakref

import pytest

import tallow
import tallow.nn.functional as F
from tallow.autograd import grad, gradgradcheck
from tallow.utils.checkpoint import (
    CheckpointError,
    checkpoint,
    checkpoint_sequential,
    set_checkpoint_early_stop,
)

both_modes = pytest.mark.parametrize("reentrant", [True, False])


def leaf(*shape):
    return tallow.rand(shape, dtype=tallow.float64).add_(1).requires_grad_()


@both_modes
def test_gradients_reach_inputs_and_weights_as_without_it(reentrant):
    x, weight, calls = leaf(2, 3), leaf(3, 3), []

    def block(x, power):
        calls.append(None)
        h = (x @ weight).sin()
        return h**power, "text", h.argmax(), h.exp()

    expected = grad(block(x, 2)[0].sum(), [x, weight])
    y, text, index, _ = checkpoint(block, x, 2, use_reentrant=reentrant)
    y.sum().backward()
    assert text == "text" and not index.requires_grad and len(calls) == 3
    assert x.grad.allclose(expected[0]) and weight.grad.allclose(expected[1])


@both_modes
def test_dropout_is_replayed_and_the_generator_is_left_where_it_was(reentrant):
    x = leaf(200)
    y = checkpoint(lambda x: F.dropout(x, 0.5) * x, x, use_reentrant=reentrant)
    tallow.rand(3)
    state, kept = tallow.get_rng_state(), y != 0
    y.sum().backward()
    assert 40 < kept.sum() < 160 and x.grad.allclose(4 * x * kept)
    assert tallow.get_rng_state().equal(state)


@both_modes
def test_activations_are_not_kept(reentrant):
    def held_by(run):
        x, before = leaf(1 << 18), tallow.cpu.memory_allocated()
        y = run(lambda x: x.sin().sin().sin().sin(), x)
        return round((tallow.cpu.memory_allocated() - before) / y.nbytes)

    assert held_by(lambda function, x: function(x)) == 4
    assert held_by(lambda function, x: checkpoint(function, x, use_reentrant=reentrant)) == 1


@both_modes
def test_checkpoints_nest_and_run_twice(reentrant):
    def inner(x):
        return checkpoint(tallow.sin, x.exp(), use_reentrant=reentrant).cos()

    x = leaf(3)
    loss = checkpoint(inner, x, use_reentrant=reentrant).sum()
    loss.backward(retain_graph=True)
    loss.backward()
    assert x.grad.allclose(2 * grad(x.exp().sin().cos().sum(), x)[0])


@both_modes
def test_a_write_to_an_input_is_noticed(reentrant):
    h = leaf(3) * 1
    y = checkpoint(tallow.exp, h, use_reentrant=reentrant)
    h.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@both_modes
def test_the_function_is_freed_with_the_graph(reentrant):
    def block(x):
        return x.sin()

    watch, y = weakref.ref(block), checkpoint(block, leaf(3), use_reentrant=reentrant)
    y.sum().backward(retain_graph=True)
    del block, y
    assert watch() is None


@both_modes
def test_checkpoint_sequential(reentrant):
    x, steps = leaf(3), [tallow.sin, tallow.exp, tallow.cos, tallow.tanh, tallow.square]
    checkpoint_sequential(steps, 2, x, use_reentrant=reentrant).sum().backward()
    assert x.grad.allclose(grad(x.sin().exp().cos().tanh().square().sum(), x)[0])
    with pytest.raises(ValueError, match="5 functions into 6"):
        checkpoint_sequential(steps, 6, x)


def test_the_recording_mode_takes_keywords_and_any_order():
    def function(x, weight):
        return checkpoint(lambda x, w: (x * w).sin() * x, x, w=weight, use_reentrant=False)

    assert gradgradcheck(function, (leaf(3), leaf(3)))


def test_the_reentrant_mode_refuses_what_it_would_get_wrong():
    x = leaf(3)
    for run in (lambda y: grad(y, x), lambda y: y.backward(inputs=x)):
        with pytest.raises(RuntimeError, match="use_reentrant=False"):
            run(checkpoint(tallow.sin, x, use_reentrant=True).sum())
    with pytest.raises(ValueError, match="use_reentrant=False"):
        checkpoint(tallow.sum, x, dim=0, use_reentrant=True)
    with pytest.warns(UserWarning, match="no input requires grad"):
        checkpoint(tallow.sin, x.detach(), use_reentrant=True)


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        (tallow.sin, lambda x: x[:1].sin(), r"\[3\].*\[1\]"),
        (lambda x: x.sin().sin(), tallow.sin, "saved 2 tensors.*but 1"),
        (lambda x: x.exp().add_(1).sin(), lambda x: x.exp().add_(1).sin(), "inplace"),
    ],
)
def test_a_second_run_that_cannot_stand_for_the_first_is_an_error(first, second, words):
    runs = iter([first, second])
    y = checkpoint(lambda x: next(runs)(x), leaf(3), use_reentrant=False)
    with pytest.raises(CheckpointError, match=words):
        y.sum().backward()


class Tagged(tallow.Tensor):
    pass


def test_the_second_run_gets_the_objects_of_the_first():
    hidden, tagged, calls = leaf(3) * 2, leaf(3).as_subclass(Tagged), []
    nested, constant = {"deep": [hidden, (tagged,)]}, tallow.ones(3)

    def block(a, b, c, d, *, key):
        calls.append(list(map(id, (a, b, c, d, key))))
        return (a * b * d * key).sin()

    checkpoint(
        block, hidden, tagged, nested, constant, key=hidden, use_reentrant=False
    ).sum().backward()
    assert calls == [list(map(id, (hidden, tagged, nested, constant, hidden)))] * 2


@both_modes
@pytest.mark.parametrize("depth", [1, 2])
def test_inputs_that_nobody_holds_keep_their_identity_class_and_attributes(reentrant, depth):
    def block(a, b):
        return (a * a.gain).sin() if a is b and type(a) is Tagged else a.exp()

    def outer(x):
        hidden = (x * 2).as_subclass(Tagged)
        hidden.gain = 3.0
        return checkpoint(block, hidden, hidden, use_reentrant=reentrant).square()

    x = leaf(3)
    (outer(x) if depth == 1 else checkpoint(outer, x, use_reentrant=reentrant)).sum().backward()
    assert x.grad.allclose(6 * (12 * x).sin())


def test_tensors_in_containers_and_keywords_are_recomputed_from_their_old_values():
    def block(x, state, *, scale):
        state["calls"][0] += 1
        return (x * state["calls"][0] * scale).sin()

    x, scale, calls = leaf(3), tallow.tensor(2.0), tallow.zeros(())
    state = {"calls": [calls]}
    state["itself"] = state
    loss = checkpoint(block, x, state, scale=scale, use_reentrant=False).sum()
    scale.zero_()
    for _ in range(2):
        assert grad(loss, x, retain_graph=True)[0].allclose(2 * (2 * x).cos())
    assert calls == 1 and state["calls"][0] is calls


@pytest.mark.parametrize(
    ("setting", "argument", "ends"),
    [(None, True, 1), (None, False, 2), (False, True, 2), (True, False, 1)],
)
def test_the_second_run_stops_early_unless_told_not_to(setting, argument, ends):
    reached = []

    def block(x):
        y = x.sin().cos()
        reached.append(None)
        return y

    with set_checkpoint_early_stop(setting):
        y = checkpoint(block, leaf(3), use_reentrant=False, early_stop=argument)
    y.sum().backward()
    assert len(reached) == ends


def test_an_input_that_only_the_checkpoint_holds_is_the_same_object_until_backward_frees_it():
    runs = []

    def block(h):
        runs.append(weakref.ref(h))
        assert runs[0]() is h
        return (h * vars(h).setdefault("gain", len(runs) + 1.0)).sin()

    x = leaf(3)
    loss = checkpoint(block, x * 1, use_reentrant=False).sum()
    loss.backward()
    assert x.grad.allclose(2 * (2 * x).cos()) and [run() for run in runs] == [None, None]


def test_an_outer_checkpoint_drops_the_inputs_of_inner_ones():
    def outer(h):
        for _ in range(4):
            h = checkpoint(tallow.sin, h, use_reentrant=False)
        return h

    x, before = leaf(1 << 18), tallow.cpu.memory_allocated()
    y = checkpoint(outer, x, use_reentrant=False)
    assert round((tallow.cpu.memory_allocated() - before) / y.nbytes) == 1

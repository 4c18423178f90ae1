"""Recurrent layers beyond the operator table: length, dropout, modes and other ways to train."""

import threading

import pytest

import tallow
from tallow import nn
from tallow.autograd import gradcheck, gradgradcheck
from tallow.nn.utils import rnn
from tallow.testing import assert_close
from tallow.utils.checkpoint import checkpoint
from tallow.utils.flop_counter import FlopCounterMode

KINDS = pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])


@KINDS
def test_a_packed_stack_passes_both_gradient_checks(kind):
    layer = kind(2, 2, 2, bidirectional=True).double()

    def run(x, weight):
        layer._parameters["weight_hh_l0_reverse"] = weight
        output, state = layer(rnn.pack_padded_sequence(x, [1, 3], enforce_sorted=False))
        return output.data, state[-1]

    inputs = tallow.randn(3, 2, 2).double().requires_grad_(), layer.weight_hh_l0_reverse
    assert gradcheck(run, inputs) and gradgradcheck(run, inputs)


def peak_bytes(work):
    allocated, peak = tallow.cpu.memory_allocated, tallow.cpu.max_memory_allocated
    # The peak cannot be reset, so memory that is never touched raises the count to it.
    _ballast = tallow.empty(peak() - allocated(), dtype=tallow.uint8)
    before = allocated()
    work()
    return peak() - before


@pytest.mark.parametrize("create_graph", [False, True])
def test_a_long_sequence_takes_linear_memory_and_little_stack(create_graph):
    layer, peaks = nn.LSTM(2, 4, bidirectional=True), []

    def train(steps):
        x = tallow.ones(steps, 2, 2, requires_grad=True)
        output = layer(rnn.pack_padded_sequence(x, [steps, steps // 2]))[0].data
        (slope,) = tallow.autograd.grad(output.sum(), x, create_graph=create_graph)
        if create_graph:
            slope.square().sum().backward()

    def measure():
        peaks.extend(peak_bytes(lambda steps=steps: train(steps)) for steps in (500, 2000))

    usual = threading.stack_size(256 << 10)
    try:
        thread = threading.Thread(target=measure)
        thread.start()
    finally:
        threading.stack_size(usual)
    thread.join()
    assert peaks[0] < peaks[1] < 4.5 * peaks[0]


def test_dropout_acts_between_layers_and_only_in_training():
    layer, x = nn.GRU(3, 40, 2, dropout=0.5), tallow.randn(6, 2, 3)
    (trained, h), (again, _), (plain, plain_h) = layer(x), layer(x), layer.eval()(x)
    assert tallow.equal(h[0], plain_h[0]) and tallow.equal(plain, layer(x)[0])
    assert not tallow.equal(trained, again) and (trained != 0).all()
    with pytest.warns(UserWarning, match="does nothing with num_layers=1"):
        nn.GRU(3, 4, dropout=0.5)


@KINDS
def test_every_mode_and_a_checkpoint_give_the_same(kind):
    layer, x = kind(3, 20, 2), tallow.randn(6, 2, 3, requires_grad=True)
    output = layer(x)[0]
    for mode in tallow.no_grad, tallow.inference_mode:
        with mode():
            assert_close(layer(x)[0], output.detach())
    leaves = [x, *layer.parameters()]
    recomputed = checkpoint(layer, x, use_reentrant=False)[0]
    assert_close(*(tallow.autograd.grad(y.square().sum(), leaves) for y in (recomputed, output)))


@KINDS
def test_a_batch_large_enough_for_threads_equals_its_samples(kind):
    layer, x = kind(3, 300), tallow.randn(4, 161, 3, requires_grad=True)
    whole, halves = layer(x)[0], tallow.cat([layer(part)[0] for part in x.split(7, 1)], 1)
    assert_close(whole, halves)
    assert_close(*(tallow.autograd.grad(y.square().sum(), x) for y in (whole, halves)))


def test_an_empty_batch_gives_zero_gradients():
    layer = nn.LSTM(3, 4, 2, bidirectional=True)
    output, (h, _) = layer(tallow.ones(5, 0, 3))
    output.sum().backward()
    assert (output.shape, h.shape) == ((5, 0, 8), (4, 0, 4))
    assert all((parameter.grad == 0).all() for parameter in layer.parameters())


def test_a_length_beyond_the_batch_is_refused():
    with pytest.raises(RuntimeError, match="lengths of up to 6, but .* of 5 steps"):
        rnn.pack_padded_sequence(tallow.ones(5, 2), [6, 1])


def test_an_assigned_list_of_weights_holds_until_a_weight_is_assigned():
    layer, x = nn.RNN(2, 2, bias=False), tallow.ones(3, 2)
    layer._flat_weights = [tallow.zeros(2, 2)] * 2
    assert not layer(x)[0].any()
    layer.weight_ih_l0 = nn.Parameter(tallow.ones(2, 2))
    assert layer(x)[0].all()


def test_an_edited_list_of_weights_is_used_but_hides_no_substitute():
    layer, x = nn.RNN(2, 2, bias=False), tallow.ones(3, 2)
    layer._flat_weights[0] = tallow.zeros(2, 2)
    assert not layer(x)[0].any()
    substitutes = {"weight_ih_l0": tallow.eye(2), "weight_hh_l0": tallow.zeros(2, 2)}
    assert_close(tallow.func.functional_call(layer, substitutes, (x,))[0], x.tanh())


def test_the_products_are_counted_even_on_the_meta_device():
    layer = nn.LSTM(3, 4, device="meta")
    with FlopCounterMode(display=False) as counter:
        layer(tallow.ones(5, 2, 3, device="meta"))
    assert counter.get_total_flops() == 2 * (5 * 2) * (4 * 4) * (3 + 4)

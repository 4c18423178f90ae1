"""Recurrent layers and packed sequences beside PyTorch's."""

import copy
import io
import itertools

import numpy as np
import pytest
import torch
from layer_rows import flattened

import tallow

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

LENGTHS = [2, 5, 1, 5]


def noise(T, *shape, seed=0):
    return T.tensor(np.random.default_rng(seed).standard_normal(shape)).requires_grad_()


def filled(T, layer):
    for seed, parameter in enumerate(layer.double().parameters()):
        parameter.data = 0.4 * noise(T, *parameter.shape, seed=seed).detach()
    return layer


def assert_agree(run):
    ours, theirs = flattened(run(tallow)), flattened(run(torch))
    assert ours
    for a, b in zip(ours, theirs, strict=True):
        a, b = a.detach().numpy(), b.detach().numpy()
        np.testing.assert_allclose(a, b, 0, 1e-11 * abs(b).max(initial=1), strict=True)


def with_gradients(T, results, leaves, orders):
    """The results, and then `orders` derivatives, each of the one before."""
    seen = results = flattened(results)
    for order in range(orders):
        loss = sum((each + 0.5).sin().sum() for each in results if each.requires_grad)
        results = T.autograd.grad(
            loss, leaves, create_graph=order + 1 < orders, materialize_grads=True
        )
        seen = [*seen, *results]
    return seen


LAYERS = [
    ("RNN", {}),
    ("RNN", {"nonlinearity": "relu", "bias": False, "num_layers": 2}),
    ("GRU", {"num_layers": 2, "bidirectional": True, "batch_first": True}),
    ("LSTM", {"num_layers": 2, "bidirectional": True}),
    ("LSTM", {"num_layers": 2, "bidirectional": True, "batch_first": True, "proj_size": 2}),
    ("LSTM", {"num_layers": 3, "dropout": 1.0}),
]


@pytest.mark.parametrize("form", ["batch", "single", "sorted", "unsorted"])
@pytest.mark.parametrize(("name", "options"), LAYERS)
def test_values_and_three_orders_of_derivative(name, options, form):
    def run(T, has_state, orders):
        layer = filled(T, getattr(T.nn, name)(3, 6, **options))
        batch = () if form == "single" else (4,)
        x = noise(T, *((*batch, 5) if layer.batch_first else (5, *batch)), 3)
        sizes = [layer.proj_size or 6, 6][: 1 + (name == "LSTM")] * has_state
        state = [noise(T, len(layer.all_weights), *batch, size, seed=size) for size in sizes]
        given = x
        if "sorted" in form:
            lengths = LENGTHS if form == "unsorted" else sorted(LENGTHS, reverse=True)
            given = T.nn.utils.rnn.pack_padded_sequence(
                x, lengths, layer.batch_first, form == "sorted"
            )
        results = layer(given, *([state] if len(state) == 2 else state))
        assert type(results[0]) is type(given)
        return with_gradients(T, results, [x, *state, *layer.parameters()], orders)

    assert_agree(lambda T: run(T, False, 1) + run(T, True, 1) + run(T, True, 3))


@pytest.mark.parametrize("batch", [(), (2,), (0,)])
@pytest.mark.parametrize("name", ["RNNCell", "GRUCell", "LSTMCell"])
def test_a_cell_in_a_loop(name, batch):
    def run(T, orders):
        cell, x, state = filled(T, getattr(T.nn, name)(3, 5)), noise(T, 3, *batch, 3), None
        for step in x:
            state = cell(step, state)
        return with_gradients(T, state, [x, *cell.parameters()], orders)

    assert_agree(lambda T: run(T, 1) + run(T, 2))


@pytest.mark.parametrize("part", range(3))
def test_each_result_alone_has_its_gradient(part):
    def run(T):
        layer, x = filled(T, T.nn.LSTM(3, 4, bidirectional=True)), noise(T, 5, 4, 3)
        packed = T.nn.utils.rnn.pack_padded_sequence(x, LENGTHS, enforce_sorted=False)
        output, state = layer(packed)
        return T.autograd.grad([output.data, *state][part].sum(), [x, *layer.parameters()])

    assert_agree(run)


@pytest.mark.parametrize("name", ["GRU", "LSTM", "GRUCell", "LSTMCell"])
def test_results_may_be_written_to_before_backward(name):
    def run(T):
        layer = filled(T, getattr(T.nn, name)(3, 4))
        x = noise(T, 2, 3) if "Cell" in name else noise(T, 5, 2, 3)
        results = [each.mul_(3).relu_() for each in flattened(layer(x))]
        return with_gradients(T, results, [x, *layer.parameters()], 1)

    assert_agree(run)


def drop_weights(T, layer):
    """As the libraries for language models do it."""
    raw = layer.weight_hh_l0
    del layer.weight_hh_l0
    layer.raw = raw
    layer.register_forward_pre_hook(lambda m, args: setattr(m, "weight_hh_l0", m.raw.tril()))


@pytest.mark.parametrize(
    "change",
    [
        lambda T, layer: T.nn.utils.weight_norm(layer, "weight_hh_l0"),
        lambda T, layer: T.nn.utils.parametrizations.weight_norm(layer, "weight_ih_l0"),
        lambda T, layer: T.nn.utils.parametrize.register_parametrization(
            layer, "bias_hh_l0", T.nn.Tanh()
        ),
        drop_weights,
    ],
)
def test_a_computed_weight_is_used_afresh_in_each_call(change):
    def run(T):
        layer, seen = filled(T, T.nn.LSTM(3, 4)), []
        change(T, layer)
        optimizer = T.optim.SGD(layer.parameters(), 0.1)
        for _ in range(3):
            layer.flatten_parameters()
            seen.append(layer(noise(T, 4, 2, 3))[0])
            seen[-1].square().sum().backward()
            optimizer.step()
        return [*seen, *layer.state_dict().values()]

    assert_agree(run)


def test_a_copy_has_weights_of_its_own():
    def run(T):
        layer, x = filled(T, T.nn.GRU(3, 4)), noise(T, 4, 2, 3)
        other = copy.deepcopy(layer)
        other.weight_hh_l0.data.mul_(2)
        assert other._flat_weights[1] is other.weight_hh_l0 is other.all_weights[0][1]
        return layer(x), other(x)

    assert_agree(run)


def test_a_weight_normalised_layer_and_a_packed_batch_go_to_pytorch():
    layer, file = filled(tallow, tallow.nn.LSTM(3, 4)), io.BytesIO()
    tallow.nn.utils.weight_norm(layer, "weight_hh_l0")
    x = tallow.nn.utils.rnn.pack_padded_sequence(noise(tallow, 5, 4, 3), LENGTHS, False, False)
    tallow.save((layer, x), file)
    moved, moved_x = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    assert_agree(lambda T: layer(x) if T is tallow else moved(moved_x))


@pytest.mark.parametrize("batch_first", [False, True])
def test_packing_and_padding(batch_first):
    def run(T):
        rnn, x = T.nn.utils.rnn, noise(T, *((4, 6) if batch_first else (6, 4)), 2, 3)
        packed = rnn.pack_padded_sequence(x, T.tensor(LENGTHS).int(), batch_first, False)
        pieces = rnn.unpack_sequence(packed)
        again = rnn.pack_sequence(pieces, enforce_sorted=False)
        assert packed.to(T.float64) is packed.cpu() is packed and not packed.is_cuda
        results = packed, pieces, again, rnn.pad_packed_sequence(again, batch_first, 7.0, 8)
        numbers = rnn.pad_packed_sequence(rnn.PackedSequence(*packed.long()[:3]), False, -1)
        return with_gradients(T, results, [x], 2), numbers, rnn.PackedSequence(packed[:2]).float()

    assert_agree(run)


def test_an_empty_list_of_labels_leaves_the_padded_batch_integer():
    for T in tallow, torch:
        batch = T.nn.utils.rnn.pad_sequence([T.tensor([1, 2]), T.tensor([])], True, -1)
        assert batch.dtype == T.int64 and batch.tolist() == [[1, 2], [-1, -1]]


@pytest.mark.parametrize(
    ("name", "options"), [*LAYERS, ("RNNCell", {}), ("GRUCell", {}), ("LSTMCell", {})]
)
def test_dtypes_under_autocast(name, options):
    def dtypes(T, dtype, is_packed):
        layer, x = getattr(T.nn, name)(3, 6, **options), T.ones(4, 4, 3, dtype=getattr(T, dtype))
        x = T.nn.utils.rnn.pack_padded_sequence(x, [4, 3, 1, 1]) if is_packed else x
        with T.autocast("cpu", T.bfloat16):
            results = flattened(layer(x[0] if "Cell" in name else x))
        results[0].sum().backward()
        return [str(each.dtype).partition(".")[2] for each in results]

    for case in itertools.product(["float32", "bfloat16"], [False, True]):
        try:
            expected = dtypes(torch, *case)
        except RuntimeError as error:  # oneDNN has this LSTM only for some CPUs
            assert "primitive descriptor" in str(error)
            continue
        assert dtypes(tallow, *case) == expected, case


@pytest.mark.parametrize(
    "mistake",
    [
        "nn.LSTM(0, 4)",
        "nn.LSTM(3, 0)",
        "nn.LSTM(3, 4.0)",
        "nn.LSTM(3, 4, 0)",
        "nn.LSTM(3, 4, bias=1)",
        "nn.LSTM(3, 4, batch_first=None)",
        "nn.LSTM(3, 4, 2, dropout=1.5)",
        "nn.LSTM(3, 4, 2, dropout=True)",
        "nn.LSTM(3, 4, proj_size=4)",
        "nn.LSTM(3, 4, proj_size=-1)",
        "nn.GRU(3, 4, proj_size=2)",
        "nn.RNN(3, 4, proj_size=2)",
        "nn.RNN(3, 4, nonlinearity='gelu')",
        "nn.RNNBase('MGU', 3, 4)",
        "nn.GRU(3, 4)(T.ones(3))",
        "nn.GRU(3, 4)(T.ones(5, 2, 4))",
        "nn.GRU(3, 4)(x[:0])",
        "nn.GRU(3, 4)(x.double())",
        "nn.GRU(3, 4)(x.long())",
        "nn.GRU(3, 4)((x, x))",
        "nn.GRU(3, 4)(x, T.ones(2, 4))",
        "nn.GRU(3, 4)(x, T.ones(2, 2, 4))",
        "nn.GRU(3, 4)(x, T.ones(1, 2, 4).double())",
        "nn.GRU(3, 4)(x[0], T.ones(1, 2, 4))",
        "nn.LSTM(3, 4)(x, (T.ones(1, 2, 4), T.ones(1, 2, 3)))",
        "nn.LSTM(3, 4).check_forward_args(x, (T.ones(1, 2, 4), T.ones(1, 2, 3)), None)",
        "nn.GRU(4, 4).check_input(x, None)",
        "nn.GRUCell(3, 4)(x)",
        "nn.GRUCell(3, 4)(x[0], T.ones(3, 4))",
        "nn.LSTMCell(3, 4)(x[0], (T.ones(2, 4), T.ones(1, 2, 4)))",
        "nn.RNNCell(3, 4, nonlinearity='gelu')(x[0])",
        "rnn.pack_padded_sequence(x[:0], [1, 1])",
        "rnn.pack_padded_sequence(x, [[2, 1]])",
        "rnn.pack_padded_sequence(x, [1, 0], enforce_sorted=False)",
        "rnn.pack_sequence([])",
        "rnn.pack_sequence([x[:1], x])",
        "rnn.pad_packed_sequence(rnn.pack_sequence([x]), total_length=0)",
        "rnn.PackedSequence(x)",
    ],
)
def test_a_mistake_raises_the_same_exception(mistake):
    def raised(T):
        with pytest.raises(Exception) as caught:  # noqa: B017
            eval(mistake, {"T": T, "nn": T.nn, "rnn": T.nn.utils.rnn, "x": T.ones(5, 2, 3)})
        return caught.type

    assert raised(tallow) is raised(torch)

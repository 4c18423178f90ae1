"""The meta device and the default device: one program for both libraries, with one outcome."""

import copy
import io
import pickle
import threading

import pytest
import torch

import tallow
from operators import ROWS
from operators.row import gradients


def on_both(program):
    assert program(tallow) == program(torch)


def described(tensor):
    names = (type(tensor).__name__, str(tensor.device), str(tensor.dtype).partition(".")[2])
    return *names, tuple(tensor.shape), tensor.stride(), tensor.requires_grad


def state_of(model):
    return {name: described(each) for name, each in model.state_dict(keep_vars=True).items()}


def network(T):
    nn = T.nn
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout()
    return nn.Sequential(*layers, nn.Flatten(), nn.LazyLinear(4), nn.LayerNorm(4))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_every_operator_that_pytorch_runs_there_runs():
    def outcome(T, row):
        tensors = row.tensors(T, row.dtypes[0], device="meta")
        results = row.run(T, tensors)
        return [tuple(each.shape) for each in results + gradients(T, results, tensors)]

    compared, refused = 0, set()
    for row in ROWS:
        if not row.data or "everything" in row.differences:
            continue
        try:
            expected = outcome(torch, row)
        except Exception:
            continue
        try:
            assert outcome(tallow, row) == expected, row.id
            compared += 1
        except NotImplementedError:
            refused.add(row.name)
    assert compared > 500
    assert not refused, " ".join(sorted(refused))


@pytest.mark.parametrize(
    "make",
    [
        lambda T: T.empty(2, 3),
        lambda T: T.randn(2, dtype=T.float64, requires_grad=True),
        lambda T: T.arange(2, 9, 3),
        lambda T: T.linspace(0, 1, 5),
        lambda T: T.randperm(4),
        lambda T: T.eye(0),
        lambda T: T.cat([T.tril_indices(5, 3, k) for k in (-9, -2, 0, 1, 9)], 1),
        lambda T: T.cat([T.triu_indices(3, 5, k) for k in (-9, -2, 0, 1, 9)], 1),
        lambda T: T.tensor([[1, 2]]),
        lambda T: T.tensor([]),
        lambda T: T.as_tensor([True]),
        lambda T: T.tensor(1.5) * 2,
        lambda T: T.ones(2, requires_grad=True).exp(),
        lambda T: T.ones(2, device="cpu"),
        lambda T: T.ones(2, device="cpu").new_zeros(3),
        lambda T: T.ones(3, device="cpu")[[0, 2]],
        lambda T: T.zeros_like(T.ones(2, device="cpu")),
        lambda T: T.Tensor([1, 2]),
        lambda T: T.ones(4, 2)[[0, 2]],
        lambda T: T.ones(4, 2).index_put_((T.ones(4) > 0,), T.tensor(0.0)),
        lambda T: T.nn.Parameter(T.ones(2, dtype=T.float16)),
    ],
)
def test_a_block_decides_where_new_tensors_are(make):
    def program(T):
        with T.device("meta"):
            made = make(T)
        return described(made), repr(made).replace("torch", "tallow"), described(T.ones(1))

    on_both(program)


def test_defaults_nest_and_belong_to_one_thread():
    def program(T):
        seen = []

        def look():
            seen.append((T.ones(1).device.type, T.get_default_device().type))

        T.set_default_device("meta")
        try:
            look()
            with T.device("cpu"):
                look()
            look()
            thread = threading.Thread(target=look)
            thread.start()
            thread.join()
        finally:
            T.set_default_device(None)
        with pytest.raises(KeyError), T.device("meta"):
            raise KeyError
        look()
        return seen

    on_both(program)


@pytest.mark.parametrize(
    "read",
    [
        lambda x: x[0].item(),
        lambda x: bool(x[0]),
        lambda x: x.tolist(),
        lambda x: x.cpu(),
        lambda x: x.numpy(),
        lambda x: x.nonzero(),
        lambda x: x[x > 0],
        lambda x: x.unique(),
        lambda x: x.new_ones(3, device="cpu").copy_(x),
        lambda x: x.new_ones(3, device="cpu") + x,
    ],
)
@pytest.mark.parametrize("T", [tallow, torch])
def test_reading_a_value_is_an_error(T, read):
    with pytest.raises((RuntimeError, TypeError), match="(?i)meta" if T is tallow else None):
        read(T.ones(3, device="meta"))


def test_a_training_step_gives_shapes_and_draws_no_random_numbers():
    def program(T):
        before = T.get_rng_state()
        with T.device("meta"):
            model, x, y = network(T), T.randn(2, 3, 10, 10), T.zeros(2, dtype=T.int64)
        loss = T.nn.functional.cross_entropy(model(x), y)
        loss.backward()
        T.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        T.optim.AdamW(model.parameters()).step()
        grads = [described(each.grad) for each in model.parameters()]
        return described(loss), grads, state_of(model), T.equal(before, T.get_rng_state())

    on_both(program)


def test_a_module_goes_there_and_gets_memory_back():
    def program(T):
        real = network(T)
        real(T.ones(2, 3, 10, 10))
        weights, held = real.state_dict(), real[0].weight
        empty = copy.deepcopy(real.to("meta"))
        states = [state_of(empty), held.is_meta, state_of(real.to_empty(device="cpu"))]
        with pytest.warns(UserWarning, match="assign=True"):
            empty.load_state_dict(weights)
        empty.load_state_dict(weights, assign=True)
        assert empty[0].weight.data_ptr() == held.data_ptr()
        return states, state_of(empty), state_of(T.nn.utils.skip_init(T.nn.Conv1d, 2, 3, 1))

    on_both(program)


@pytest.mark.parametrize(("writer", "reader"), [(tallow, torch), (torch, tallow), (tallow, tallow)])
@pytest.mark.parametrize(("saved_on", "map_location"), [("meta", None), ("cpu", "meta")])
@pytest.mark.parametrize("is_zip", [True, False])
def test_checkpoints_cross(writer, reader, saved_on, map_location, is_zip):
    def contents(T, device):
        x = T.ones(2, 3, dtype=T.float16, device=device)
        return [x.T, T.nn.Parameter(x), T.zeros((), dtype=T.int64, device=device)]

    file = io.BytesIO()
    writer.save(contents(writer, saved_on), file, _use_new_zipfile_serialization=is_zip)
    loaded = reader.load(io.BytesIO(file.getvalue()), map_location)
    assert list(map(described, loaded)) == list(map(described, contents(reader, "meta")))


def test_copies_and_properties():
    def program(T):
        x = T.ones(2, 3, device="meta").T
        copies = copy.deepcopy(x), copy.copy(x), pickle.loads(pickle.dumps(T.nn.Parameter(x)))
        facts = x.is_meta, x.is_cpu, x.data_ptr(), x.get_device(), x.untyped_storage().nbytes()
        return list(map(described, copies)), facts

    on_both(program)


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz"])
def test_the_limits_of_8_bit_floats(name):
    dtype = getattr(torch, name)  # tallow goes by the name
    for field in ("bits", "eps", "min", "max", "tiny", "resolution", "dtype"):
        assert getattr(tallow.finfo(dtype), field) == getattr(torch.finfo(dtype), field)

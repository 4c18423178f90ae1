"""The meta device. tests/parity/test_meta_parity.py holds it to PyTorch."""

import copy
import io

import pytest

import tallow
from tallow import nn


def test_a_model_of_terabytes_trains_in_no_memory():
    before = tallow.cpu.memory_allocated()
    with tallow.device("meta"):
        model = nn.Sequential(*(nn.Linear(2**18, 2**18) for _ in range(8)))
        nn.init.trunc_normal_(model[0].weight)
        nn.init.orthogonal_(model[1].weight)
        model(tallow.ones(2**10, 2**18)).sum().backward()
    tallow.optim.Adam(model.parameters()).step()
    file = io.BytesIO()
    tallow.save(copy.deepcopy(model).half().state_dict(), file)
    assert sum(each.grad.nbytes for each in model.parameters()) > 2 * 10**12
    assert tallow.cpu.memory_allocated() <= before
    assert file.tell() < 5000


def test_loading_to_it_reads_no_values():
    class Counting(io.BytesIO):
        count = 0

        def readinto(self, buffer):
            self.count += len(buffer)
            return super().readinto(buffer)

    file = Counting()
    tallow.save(tallow.ones(10**5), file)
    file.seek(0)
    assert tallow.load(file, map_location="meta").shape == (10**5,)
    assert file.count < 1000


@pytest.mark.parametrize(
    "leak",
    [
        memoryview,
        tallow.from_dlpack,
        tallow.to_dlpack,
        lambda x: x.untyped_storage()[0],
        lambda x: x.pin_memory(),
        lambda x: tallow.set_rng_state(tallow.get_rng_state().to("meta")),
        lambda x: tallow.tensor([1.0, 2.0])[x.long()],
        lambda x: tallow.testing.assert_close(x, x),
    ],
)
def test_nothing_reaches_its_memory(leak):
    with pytest.raises((RuntimeError, BufferError, TypeError, ValueError)):
        leak(tallow.ones(3, device="meta"))


def test_a_safetensors_file_is_not_written(tmp_path):
    with pytest.raises(NotImplementedError, match="meta device"):
        tallow.safetensors.save_file({"x": tallow.ones(3, device="meta")}, tmp_path / "x")
    assert list(tmp_path.iterdir()) == []


def test_tied_weights_stay_tied_as_they_get_memory():
    with tallow.device("meta"):
        model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    model[1].weight = model[0].weight
    model.to_empty(device="cpu")
    assert model[1].weight is model[0].weight and model[0].weight.is_cpu


def test_its_storages_can_be_told_apart():
    x, other = tallow.ones(3, device="meta"), tallow.ones(3, device="meta")
    assert x.is_set_to(x[:]) and not x.is_set_to(other) and not x[:2].is_set_to(x[1:])


def test_any_device_can_be_the_default_if_it_exists(sealed):
    with sealed:
        assert tallow.get_default_device() == tallow.ones(1).device == sealed
        assert tallow.tensor([1, 2]).tolist() == [1, 2]
        with pytest.raises(RuntimeError, match="no device"):
            tallow.set_default_device("nowhere")
    with pytest.raises(RuntimeError, match="no device"), tallow.device("nowhere"):
        pass
    assert tallow.ones(1).is_cpu


def test_the_default_leaves_tallows_own_bookkeeping_on_the_cpu():
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))
    samples = tallow.utils.data.TensorDataset(tallow.arange(16.0).view(8, 2))
    optimizer, scaler, file = (
        tallow.optim.Adam(model.parameters()),
        tallow.GradScaler("cpu"),
        io.BytesIO(),
    )
    with tallow.device("meta"):
        tallow.set_rng_state(tallow.get_rng_state())
        for (x,) in tallow.utils.data.DataLoader(samples, 4, shuffle=True):
            y = tallow.utils.checkpoint.checkpoint(model, x, use_reentrant=False)
            scaler.scale(y[[0, 1]].sum()).backward()
            scaler.step(optimizer)
            scaler.update()
        tallow.save(optimizer.state_dict(), file)
        loaded = tallow.load(io.BytesIO(file.getvalue()))
        tallow.testing.assert_close(loaded["state"], copy.deepcopy(optimizer.state_dict())["state"])
    assert loaded["state"][0]["step"].item() == 2


def test_a_checkpoint_runs_again_with_the_default_that_it_had():
    with tallow.device("meta"):
        x = tallow.ones(3, requires_grad=True)
        y = tallow.utils.checkpoint.checkpoint(lambda x: x * tallow.ones(3), x, use_reentrant=False)
    y.sum().backward()
    assert x.grad.is_meta

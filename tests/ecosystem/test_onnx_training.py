"""A model that was exported in training mode keeps its state and its modes in C."""

import c_loader
import numpy as np
import onnx
import pytest
from exporting import assert_runs_alike, session_of

import tallow
from tallow import nn
from tallow.onnx import TrainingMode, export

pytestmark = pytest.mark.filterwarnings("error")


def exported(model, x, path, mode=TrainingMode.TRAINING):
    export(model, (x,), path, training=mode, dynamic_axes={"input": [0]})
    return session_of(onnx.load(path)), c_loader.Model(path)


@pytest.mark.parametrize("mode", [TrainingMode.TRAINING, TrainingMode.EVAL])
def test_batch_norm_learns_its_statistics_and_then_uses_them(tmp_path, mode):
    tallow.manual_seed(0)
    layers = [nn.Conv2d(3, 16, 1), nn.BatchNorm2d(16, momentum=0.3), nn.Tanh(), nn.Flatten()]
    model = nn.Sequential(*layers, nn.Linear(64, 4, bias=False), nn.BatchNorm1d(4))
    x = tallow.randn(5, 3, 2, 2)
    session, loaded = exported(model, x, tmp_path / "model.onnx", mode)
    assert list(loaded.tensors("parameters")) == [name for name, _ in model.named_parameters()]
    for training in (True, False):
        loaded.train(training)
        expected = model.train(training)(x).detach()
        np.testing.assert_allclose(loaded(x.numpy())[0], expected, atol=1e-4)
    if mode is TrainingMode.TRAINING:
        assert_runs_alike(session, model.train(), x, tolerance=1e-3)


@pytest.mark.parametrize("layer", [nn.Dropout, nn.Dropout2d])
def test_dropout_draws_anew_until_the_module_is_told_to_evaluate(tmp_path, layer):
    model = nn.Sequential(nn.ReLU(), layer(0.5), layer(0.5), nn.ReLU())
    x = np.ones((40, 100, 2, 1), "f4")
    session, loaded = exported(model, tallow.ones(2, 100, 2, 1), tmp_path / "model.onnx")
    for run in (lambda: session.run(None, {"input": x})[0], lambda: loaded(x)[0]):
        y = run()
        assert set(np.unique(y)) == {0, 4} and abs(y.mean() - 1) < 0.2
        assert (y[:, :, 0] == y[:, :, 1]).all() == (layer is nn.Dropout2d)
        assert (y != run()).any()
    loaded.train(False)
    assert (loaded(x)[0] == x).all()


@pytest.mark.parametrize("mode", [TrainingMode.TRAINING, TrainingMode.EVAL])
@pytest.mark.parametrize("affine", [True, False])
def test_a_batch_norm_that_is_called_twice_has_one_set_of_statistics(tmp_path, mode, affine):
    tallow.manual_seed(0)
    norm, x = nn.BatchNorm1d(3, affine=affine), tallow.randn(5, 3)
    model = nn.Sequential(norm, nn.Linear(3, 3), norm)
    _, loaded = exported(model, x, tmp_path / "model.onnx", mode)
    loaded.train(True)
    np.testing.assert_allclose(loaded(x.numpy())[0], model.train()(x).detach(), atol=1e-4)
    buffers = loaded.tensors("buffers")
    assert list(buffers) == ["0.running_mean", "0.running_var"]
    for name, statistic in buffers.items():
        np.testing.assert_allclose(statistic, model.get_buffer(name), atol=1e-6)

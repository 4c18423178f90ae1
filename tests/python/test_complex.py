"""Complex tensors beside the rest of the package. tests/parity holds their values to PyTorch's."""

import copy
import gc
import pickle

import numpy as np
import pytest

import tallow
from tallow import nn
from tallow.utils.data import DataLoader, TensorDataset

VALUES = (np.arange(24) * (1 - 0.5j) + 1j).reshape(2, 3, 4).astype(np.complex64)


def sample():
    return tallow.tensor(VALUES)


class Tagged(tallow.Tensor):
    pass


def test_it_is_a_plain_tensor():
    z = sample()
    assert type(z) is tallow.Tensor and z.dtype is tallow.cfloat and not z.is_floating_point()
    assert (z.shape, z.stride(), z.numel(), len(z), z.nbytes) == ((2, 3, 4), (12, 4, 1), 24, 2, 192)
    assert z.tolist() == VALUES.tolist() and z[1, 2, 3].item() == VALUES[1, 2, 3]
    assert z.contiguous() is z and z.to("cpu") is z and z != None  # noqa: E711


def test_numpy_shares_its_memory_both_ways():
    array = VALUES.copy()[:, ::-1].T
    z = tallow.from_numpy(array)
    z[0] *= 2j
    z.numpy()[1] += 1
    np.testing.assert_array_equal(np.asarray(z), array)
    assert array[0, 0, 0] == VALUES[0, 2, 0] * 2j and array[1, 0, 0] == VALUES[0, 2, 1] + 1


@pytest.mark.parametrize(
    "use",
    [
        lambda z: z.relu(),
        lambda z: nn.functional.interpolate(z, scale_factor=2),
        lambda z: nn.functional.mse_loss(z, z),
        lambda z: nn.BatchNorm1d(3)(z),
        lambda z: z.as_subclass(Tagged).softmax(0),
        lambda z: tallow.maximum(z.real, z),
        lambda z: z.real.clamp(1j),
        lambda z: tallow.arange(3, dtype=z.dtype),
        lambda z: tallow.to_dlpack(z),
    ],
)
def test_an_operator_without_a_complex_form_refuses(use):
    with pytest.raises(NotImplementedError, match="complex"):
        use(sample())


def test_the_pairs_do_not_leak():
    with pytest.raises(BufferError, match="complex"):
        memoryview(sample())
    with pytest.raises(IndexError, match="3"):
        sample()[0, 0, 0, 0]
    with pytest.raises(IndexError):
        sample().sum(3)
    with pytest.raises(TypeError, match="complex"):
        sample().narrow(0, 0, 1j)


@pytest.mark.parametrize("make", [sample, lambda: nn.Parameter(sample()), lambda: Tagged(sample())])
@pytest.mark.parametrize(
    "twin", [copy.copy, copy.deepcopy, lambda z: pickle.loads(pickle.dumps(z))]
)
def test_copies(make, twin):
    z = make()
    assert type(twin(z)) is type(z) and twin(z).tolist() == VALUES.tolist()


def test_a_tensor_stays_complex_while_only_the_graph_holds_it():
    view = (sample().requires_grad_() * 2).real
    gc.collect()
    assert view._base.dtype is tallow.complex64


def test_a_gradient_that_two_branches_share_is_complex_for_one():
    z, x = sample().requires_grad_(), tallow.zeros(2, 3, 4, 2, requires_grad=True)
    seen = []
    for each in (z, x):
        each.register_hook(lambda grad: seen.append(grad))
    tallow.view_as_complex(tallow.view_as_real(z) + x).backward(sample())
    assert {grad.dtype for grad in seen} == {tallow.complex64, tallow.float32}
    assert z.grad.equal(sample()) and x.grad.equal(tallow.view_as_real(sample()))


def test_a_module_converts_to_complex_and_back():
    layer = nn.Conv1d(3, 2, 2)
    expected = layer(sample().real) + 1j * (layer(sample().imag) - layer.bias[:, None])
    tallow.testing.assert_close(layer.to(tallow.cfloat)(sample()), expected)
    assert layer.double().weight.dtype is tallow.cfloat
    with pytest.warns(UserWarning, match="discards the imaginary part"):
        assert layer.to(tallow.float64).weight.shape == (2, 3, 2)


def test_the_checks_for_users_tests_see_both_parts():
    class Unconjugated(tallow.autograd.Function):
        forward = staticmethod(lambda ctx, z: z * 1j)
        backward = staticmethod(lambda ctx, grad: grad * 1j)

    z = sample()[0, 0].cdouble().requires_grad_()
    assert tallow.autograd.gradcheck(tallow.fft.fft, z)
    assert tallow.autograd.gradgradcheck(lambda z: z * z.conj(), z)
    assert not tallow.autograd.gradcheck(Unconjugated.apply, z, raise_exception=False)
    with pytest.raises(AssertionError, match="not close"):
        tallow.testing.assert_close(z, z.conj())


def test_random_values_have_unit_variance():
    z = tallow.randn(20000, dtype=tallow.cfloat, generator=tallow.Generator().manual_seed(0))
    assert abs(z.var() - 1) < 0.05 and abs(z.imag.var() - 0.5) < 0.05
    assert abs(tallow.rand_like(z).mean() - (0.5 + 0.5j)) < 0.02


@pytest.mark.parametrize("size", [4, 3000])
def test_loader_workers_deliver_it(size):
    data = tallow.randn(6, size, dtype=tallow.cdouble)
    batches = DataLoader(TensorDataset(data), batch_size=2, num_workers=1)
    assert tallow.cat([batch for (batch,) in batches]).equal(data)


def test_files_hold_it(tmp_path):
    z = sample()
    tallow.save([z, z[1].mT], tmp_path / "z.pth")
    whole, view = tallow.load(tmp_path / "z.pth")
    whole += 1j
    assert view.equal(z[1].mT + 1j)
    tallow.safetensors.save_file({"z": z.mT}, tmp_path / "z.safetensors")
    assert tallow.safetensors.load_file(tmp_path / "z.safetensors")["z"].equal(z.mT)


def pipeline(x):
    spectrum = tallow.stft(x, 8, window=tallow.hann_window(8, device=x.device), return_complex=True)
    edited = (spectrum * 2j / (spectrum + 9)).sqrt()
    edited[:, 0] = 1
    gram = edited @ edited.mH + tallow.eye(5, device=x.device)
    signal = tallow.istft(edited, 8, window=tallow.ones(8, device=x.device))
    return tallow.linalg.cholesky(gram).abs().sum() + tallow.linalg.eigvalsh(gram).sum() + signal


def test_another_device_goes_through_the_host(sealed):
    found = []
    for device in ("cpu", sealed):
        x = tallow.linspace(-1, 2, 48).view(2, 24).sin().to(device).requires_grad_()
        (y := pipeline(x)).sum().backward()
        assert y.device == x.grad.device == x.device
        found.append([y.cpu(), x.grad.cpu()])
    tallow.testing.assert_close(*found, rtol=1e-4, atol=1e-3)


def test_the_meta_device_gives_shapes():
    y = pipeline(tallow.empty(2, 24, device="meta"))
    assert y.is_meta and y.shape == (2, 24)


@pytest.mark.parametrize(
    "function",
    [lambda x: (x * 1j).abs(), lambda x: tallow.fft.rfft(x).real, tallow.linalg.eigvalsh],
)
def test_a_trace_refuses_and_keeps_no_result_as_a_constant(function):
    with pytest.raises(RuntimeError, match="complex|Fourier"):
        tallow.jit.trace(function, tallow.eye(2))

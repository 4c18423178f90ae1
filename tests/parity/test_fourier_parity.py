"""Fourier transforms to the second order, and the networks that are built on them."""

import io

import numpy as np
import pytest
import torch
from derivatives import assert_agree, normal

import tallow

KINDS = {"fft": "D", "ifft": "D", "rfft": "d", "irfft": "D", "hfft": "D", "ihfft": "d"}


@pytest.mark.parametrize("norm", [None, "ortho", "forward"])
@pytest.mark.parametrize("kind", KINDS)
def test_each_transform(kind, norm):
    def spectra(T, x):
        one, two, many = (getattr(T.fft, kind + rank) for rank in ("", "2", "n"))
        return one(x, 7, 1, norm), two(x, norm=norm), many(x.mT, (3, 4), (2, 0), norm)

    assert_agree(spectra, normal(3, 4, 5, dtype=KINDS[kind]))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"hop_length": 3, "normalized": True},
        {"onesided": False},
        {"win_length": 9, "hop_length": 4},
        {"center": False, "win_length": 12},
    ],
)
@pytest.mark.parametrize("n_fft", [12, 13])
def test_stft_and_back(n_fft, options):
    options = {"win_length": n_fft, **options} | (
        {"win_length": n_fft} if "center" in options else {}
    )

    def both(T, signal, window):
        window = window.abs() + 0.5
        spectrum = T.stft(signal, n_fft, window=window, return_complex=True, **options)
        edited = spectrum * spectrum.abs().sqrt()
        return spectrum, *(
            edited.istft(n_fft, window=window, length=n, **options) for n in (None, 30)
        )

    assert_agree(both, normal(2, 40), normal(options["win_length"]))


@pytest.mark.parametrize("width", [8, 12])
def test_stft_aligned_to_the_window(width):
    def spectrum(T, signal, window):
        options = {"center": False, "align_to_window": True, "return_complex": True}
        return T.stft(signal, 12, 3, width, window, **options)

    assert_agree(spectrum, normal(40), normal(width), orders=1)


@pytest.mark.parametrize("name", ["bartlett", "blackman", "hamming", "hann", "kaiser"])
def test_the_windows_of_the_root(name):
    def windows(T):
        make = getattr(T, f"{name}_window")
        found = [
            make(n, periodic, dtype=T.float64) for n in (0, 1, 2, 9) for periodic in (True, False)
        ]
        return [*found, make(400)]

    assert_agree(windows, orders=0)


@pytest.mark.parametrize(
    "call",
    [
        lambda T: T.fft.fft(T.ones(4).half()),
        lambda T: T.fft.fft(T.ones(4), norm="none"),
        lambda T: T.fft.rfft(T.ones(4) * 1j),
        lambda T: T.fft.irfft(T.ones(1)),
        lambda T: T.fft.fftn(T.ones(2, 2), dim=(0, -2)),
        lambda T: T.stft(T.ones(32), 8, window=T.ones(8)),
        lambda T: T.stft(T.ones(4), 8, window=T.ones(8), center=False, return_complex=True),
        lambda T: T.istft(T.ones(5, 4), 8, window=T.ones(8)),
        lambda T: T.istft(T.ones(5, 4) * 1j, 8, window=T.hann_window(8), center=False),
        lambda T: T.hann_window(-1),
    ],
)
@pytest.mark.parametrize("T", [torch, tallow])
def test_bad_input_is_refused(T, call):
    with pytest.raises(RuntimeError):
        call(T)


def test_autocast_transforms_in_float32():
    def filtered(T, x):
        with T.autocast("cpu"):
            spectrum = T.fft.rfft(x.bfloat16())
            return spectrum, T.fft.irfft(spectrum @ spectrum.mT)

    assert_agree(filtered, normal(3, 8, dtype="f"), orders=0)


def neural_operator(T):
    """A spectral convolution with complex weights on the low modes, beside a pointwise one."""

    class Block(T.nn.Module):
        def __init__(self):
            super().__init__()
            self.low = T.nn.Parameter(T.tensor(normal(2, 2, 3, 3, dtype="F")))
            self.gain = T.nn.Parameter(T.tensor(normal(2, 1, 1, dtype="f")))

        def forward(self, x):
            spectrum = T.fft.rfft2(x)
            mixed = T.zeros(*spectrum.shape, dtype=T.cfloat, device=x.device)
            mixed[:, :, :3, :3] = T.einsum("bixy,ioxy->boxy", spectrum[:, :, :3, :3], self.low)
            return T.nn.functional.gelu(T.fft.irfft2(mixed, s=x.shape[-2:]) + self.gain * x)

    return Block()


def train(T, model, optimizer, steps):
    def closure():
        optimizer.zero_grad()
        x = T.tensor(normal(4, 2, 8, 7, dtype="f"))
        loss = (model(x) - x.roll(1, -1)).square().mean()
        loss.backward()
        if not isinstance(optimizer, T.optim.LBFGS):
            T.nn.utils.clip_grad_norm_(model.parameters(), 0.3)
        return loss

    return [optimizer.step(closure).detach() for _ in range(steps)]


OPTIMIZERS = {
    "SGD": {"momentum": 0.9, "weight_decay": 0.01},
    "Adam": {"amsgrad": True, "weight_decay": 0.01},
    "AdamW": {},
    "Adagrad": {"initial_accumulator_value": 0.1},
    "RMSprop": {"centered": True},
    "Rprop": {},
    "LBFGS": {"max_iter": 2},
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_complex_parameters_train(name):
    def run(T):
        model = neural_operator(T)
        optimizer = getattr(T.optim, name)(model.parameters(), lr=0.02, **OPTIMIZERS[name])
        return *train(T, model, optimizer, 3), *model.parameters(), model.low.grad

    assert_agree(run, orders=0)


@pytest.mark.parametrize(("writer", "reader"), [(torch, tallow), (tallow, torch)])
@pytest.mark.parametrize("is_zip", [True, False])
def test_training_resumes_in_the_other_library(writer, reader, is_zip):
    models = [neural_operator(T) for T in (writer, reader)]
    first, second = (
        T.optim.Adam(model.parameters(), 0.05)
        for T, model in zip((writer, reader), models, strict=True)
    )
    train(writer, models[0], first, 2)
    low, stream = models[0].low, io.BytesIO()
    views = [
        low,
        low.detach()[1].mT,
        low.detach().conj(),
        low.detach().clone().conj().imag,
        low.dtype,
    ]
    state = models[0].state_dict(), first.state_dict(), views
    writer.save(state, stream, _use_new_zipfile_serialization=is_zip)
    stream.seek(0)
    weights, moments, loaded = reader.load(stream)
    assert type(loaded[0]) is reader.nn.Parameter and loaded[-1] is reader.complex64
    for ours, theirs in zip(loaded[:-1], views, strict=False):
        np.testing.assert_array_equal(ours.numpy(force=True), theirs.numpy(force=True))
    models[1].load_state_dict(weights)
    second.load_state_dict(moments)
    losses = train(writer, models[0], first, 3), train(reader, models[1], second, 3)
    np.testing.assert_allclose(*([x.item() for x in each] for each in losses), rtol=1e-5)


def global_filter(T, x, weight):
    spectrum = T.fft.rfft2(x, dim=(1, 2), norm="ortho") * T.view_as_complex(weight)
    return T.fft.irfft2(spectrum, s=x.shape[1:3], dim=(1, 2), norm="ortho")


def fourier_unit(T, x, weight):
    spectrum = T.fft.rfftn(x, dim=(-2, -1), norm="ortho")
    stacked = T.stack((spectrum.real, spectrum.imag), -1).permute(0, 1, 4, 2, 3).flatten(1, 2)
    mixed = T.conv2d(stacked, weight).tanh().unflatten(1, (-1, 2)).permute(0, 1, 3, 4, 2)
    spectrum = T.complex(mixed[..., 0], mixed[..., 1])
    return T.fft.irfftn(spectrum, s=x.shape[-2:], dim=(-2, -1), norm="ortho")


def swapped_amplitudes(T, source, target):
    spectra = [T.fft.fftshift(T.fft.fft2(x + 3), dim=(-2, -1)) for x in (source, target)]
    amplitude = spectra[0].abs().clone()
    amplitude[..., 2:4, 2:4] = spectra[1].abs()[..., 2:4, 2:4]
    mixed = amplitude * T.exp(1j * spectra[0].angle())
    return T.fft.ifft2(T.fft.ifftshift(mixed, dim=(-2, -1))).real


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (global_filter, [(2, 4, 6, 3), (4, 4, 3, 2)]),
        (fourier_unit, [(2, 3, 5, 6), (6, 6, 1, 1)]),
        (swapped_amplitudes, [(2, 5, 5), (1, 5, 5)]),
    ],
)
def test_fourier_layers(function, shapes):
    assert_agree(function, *(normal(*shape) for shape in shapes))

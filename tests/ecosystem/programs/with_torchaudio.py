"""torchaudio's transforms and filters."""

import contextlib
import sys
from unittest import mock

import torch
from torch import nn

from programs.support import compared, gradients, randn, seeded

# The wheel's C++ library needs a PyTorch with CUDA, so it is hidden from the real one.
hidden = mock.patch("pathlib.Path.glob", return_value=[])
with contextlib.nullcontext() if "tallow" in sys.modules else hidden:
    from torchaudio import functional, transforms
    from torchaudio.compliance import kaldi


def sound():
    time = torch.arange(2000) / 8000
    return (time * torch.tensor([[2500.0], [9000.0]])).sin() / 2 + randn(2, 2000) / 10


@compared
def training_through_a_mel_spectrogram():
    features = nn.Sequential(
        transforms.MelSpectrogram(8000, n_fft=128, n_mels=16), transforms.AmplitudeToDB(top_db=60)
    )
    model = seeded(nn.Sequential(nn.Conv1d(16, 4, 3), nn.Tanh(), nn.Flatten(), nn.Linear(120, 2)))
    front = seeded(nn.Conv1d(1, 1, 5, padding=2))
    optimizer = torch.optim.SGD([*front.parameters(), *model.parameters()], 0.01)
    losses = []
    for _ in range(3):
        scores = model(features(front(sound()[:, None])[:, 0]) / 20)
        losses.append(nn.functional.cross_entropy(scores, torch.arange(2)))
        optimizer.zero_grad()
        losses[-1].backward()
        optimizer.step()
    return losses, gradients(front), gradients(model)


@compared(tolerance=1e-3)
def features():
    x = sound()
    return [
        transforms.MFCC(8000, 10, melkwargs={"n_fft": 128, "n_mels": 16})(x),
        transforms.LFCC(8000, 16, n_lfcc=8, speckwargs={"n_fft": 128})(x),
        transforms.SpectralCentroid(8000, 128)(x),
        transforms.ComputeDeltas()(transforms.Spectrogram(64)(x)),
        kaldi.fbank(x[:1], sample_frequency=8000),
    ]


@compared(tolerance=1e-3)
def signals():
    x, spectrum = sound(), transforms.Spectrogram(64, power=None)(sound())
    return [
        transforms.Resample(8000, 6000)(x),
        transforms.Resample(8000, 6000, "sinc_interp_kaiser")(x),
        transforms.InverseSpectrogram(64)(spectrum),
        transforms.GriffinLim(64, n_iter=3, rand_init=False)(spectrum.abs().square()),
        torch.view_as_real(transforms.TimeStretch(n_freq=33)(spectrum, 1.3)),
        functional.fftconvolve(x, x[:, :50]),
        functional.lowpass_biquad(x[:, :200], 8000, 1000),
        functional.overdrive(x[:, :200]),
    ]


@compared(tolerance=1e-3)
def beamforming():
    spectrum = transforms.Spectrogram(32, power=None)(sound()).cdouble()
    mask = randn(*spectrum.shape[1:]).sigmoid().double()
    return torch.view_as_real(transforms.MVDR()(spectrum, mask, 1 - mask))


@compared
def masks_cover_whole_bands():
    ones = torch.ones(8, 1, 20, 30)
    bands, times = transforms.FrequencyMasking(9, True)(ones), transforms.TimeMasking(9, True)(ones)
    assert (bands == bands[..., :1]).all() and (times == times[..., :1, :]).all()
    return bands.min(), times.min()

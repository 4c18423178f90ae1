"""The short-time Fourier transform and its inverse."""

from __future__ import annotations

import warnings

from tallow import fft
from tallow._C import Tensor
from tallow._C._nn_functional import fold, pad
from tallow._errors import refuse
from tallow._host import full_precision
from tallow._tensor.complex_numbers import view_as_real


class Frames:
    """How a signal is cut up."""

    def __init__(
        self,
        name: str,
        n_fft: int,
        hop_length: int | None,
        win_length: int | None,
        center: bool,
        normalized: bool,
    ) -> None:
        self.name, self.size, self.is_centered = name, n_fft, center
        self.hop = n_fft // 4 if hop_length is None else hop_length
        self.width = n_fft if win_length is None else win_length
        self.norm = "ortho" if normalized else None
        if not (0 < self.width <= n_fft and self.hop > 0):
            raise self.error("needs 0 < win_length <= n_fft, and hop_length > 0")

    def error(self, problem: str) -> RuntimeError:
        return RuntimeError(
            f"{self.name}: {problem} (n_fft={self.size}, hop_length={self.hop}, "
            f"win_length={self.width})"
        )

    def padded(self, window: Tensor | None, input: Tensor) -> Tensor:
        """The window in the middle of a frame."""
        if window is None:
            warnings.warn(
                f"{self.name}: without a window a rectangular one is used, which leaks between "
                "frequencies. Pass one, such as hann_window(n_fft), or ones(n_fft) to keep this",
                stacklevel=2,
            )
            window = input.new_ones(self.width, dtype=input.dtype.to_real())
        if window.shape != (self.width,) or window.device != input.device:
            raise self.error(
                f"the window is {list(window.shape)} on {window.device}, but must have win_length "
                f"elements, on {input.device}"
            )
        left = (self.size - self.width) // 2
        return pad(window, (left, self.size - self.width - left))


@full_precision
def stft(
    input: Tensor,
    frames: Frames,
    window: Tensor | None,
    pad_mode: str,
    onesided: bool | None,
    return_complex: bool | None,
    align_to_window: bool | None,
) -> Tensor:
    if not isinstance(input, Tensor):
        refuse("stft: `input`", "a Tensor", input)
    if input.ndim not in (1, 2) or not (input.is_floating_point() or input.is_complex()):
        raise frames.error(
            f"got {input.dtype._name} {list(input.shape)}, but needs a floating or complex signal, "
            "or a batch of them"
        )
    is_complex = input.is_complex() or (window is not None and window.is_complex())
    if return_complex is None and not is_complex:
        raise frames.error("for a real signal, return_complex must be given; True is the usual")
    if onesided and is_complex:
        raise frames.error("the spectrum of a complex signal or window cannot be onesided")
    if frames.is_centered and align_to_window is not None:
        raise frames.error("align_to_window is only for center=False")
    if frames.is_centered:
        input = pad(input.unsqueeze(-2), [frames.size // 2] * 2, pad_mode).squeeze(-2)
    if input.shape[-1] < frames.size:
        raise frames.error(f"a signal of {input.shape[-1]} samples is shorter than a frame")
    if align_to_window:
        margin = frames.size - frames.width
        input = pad(input, (margin // 2, margin - margin // 2))
    pieces = input.unfold(-1, frames.size, frames.hop) * frames.padded(window, input)
    transform = fft.fft if is_complex or onesided is False else fft.rfft
    spectrum = transform(pieces, norm=frames.norm).mT
    return view_as_real(spectrum) if return_complex is False else spectrum


def _overlap_add(pieces: Tensor, frames: Frames) -> Tensor:
    """From [..., sample, frame] to [..., sample]."""
    length = frames.size + frames.hop * (pieces.shape[-1] - 1)
    summed = fold(pieces, (1, length), (1, frames.size), stride=(1, frames.hop))
    return summed.reshape(*pieces.shape[:-2], length)


@full_precision
def istft(
    input: Tensor,
    frames: Frames,
    window: Tensor | None,
    onesided: bool | None,
    length: int | None,
    return_complex: bool,
) -> Tensor:
    if not isinstance(input, Tensor):
        refuse("istft: `input`", "a Tensor", input)
    if not input.is_complex() or input.ndim not in (2, 3) or not input.numel():
        raise frames.error(
            f"got {input.dtype._name} {list(input.shape)}, but needs a complex [frequency, frame] "
            "or a batch of them, as stft() gives with return_complex=True"
        )
    onesided = input.shape[-2] != frames.size if onesided is None else onesided
    if input.shape[-2] != (bins := frames.size // 2 + 1 if onesided else frames.size):
        raise frames.error(f"got {input.shape[-2]} frequencies, but needs {bins}")
    if frames.hop > frames.width:
        raise frames.error("needs hop_length <= win_length")
    window = frames.padded(window, input)
    if (return_complex and onesided) or (window.is_complex() and not return_complex):
        raise frames.error("return_complex needs both sides, and a complex window needs it")
    if return_complex:
        pieces = fft.ifft(input.mT, norm=frames.norm)
    else:
        pieces = fft.irfft(input.mT, frames.size, norm=frames.norm)

    signal = _overlap_add((pieces * window).mT, frames)
    weights = _overlap_add(window.square().unsqueeze(1).expand(-1, input.shape[-1]), frames)
    start = frames.size // 2 if frames.is_centered else 0
    stop = len(weights) - start if length is None else start + length
    signal, weights = signal[..., start:stop], weights[start:stop]
    if not weights.is_meta and (not len(weights) or (weights.abs() < 1e-11).any()):
        raise frames.error(
            "the windows do not overlap and add to more than zero at every sample, so the signal "
            "cannot be recovered"
        )
    signal = signal / weights
    if missing := stop - start - signal.shape[-1]:
        warnings.warn(f"istft: the last {missing} samples of `length` are zeros", stacklevel=2)
        signal = pad(signal, (0, missing))
    return signal

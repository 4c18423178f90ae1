"""The windows in the package's root. They are periodic by default, as stft() wants them."""

from __future__ import annotations

from typing import Any

from tallow._C import Tensor
from tallow.signal import _shapes


def _window(
    name: str, shape: _shapes.Shape, count: int, periodic: bool, options: dict[str, Any]
) -> Tensor:
    dtype = options.get("dtype")
    if count < 0 or not (dtype is None or dtype.is_floating_point):
        raise RuntimeError(
            f"{name}: got a length of {count} and dtype={dtype}, but needs no negative length, and "
            "a floating dtype"
        )
    return _shapes.sample(shape, count, periodic, **options)


def bartlett_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """A triangle that starts at zero."""
    return _window("bartlett_window", _shapes.bartlett, window_length, periodic, options)


def blackman_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """Blackman's sum of three cosines."""
    shape = _shapes.cosines([0.42, 0.5, 0.08])
    return _window("blackman_window", shape, window_length, periodic, options)


def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    **options: Any,
) -> Tensor:
    """alpha - beta cos(x), over one period."""
    shape = _shapes.cosines([alpha, beta])
    return _window("hamming_window", shape, window_length, periodic, options)


def hann_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """A raised cosine that starts at zero."""
    return _window("hann_window", _shapes.cosines([0.5, 0.5]), window_length, periodic, options)


def kaiser_window(
    window_length: int, periodic: bool = True, beta: float = 12.0, **options: Any
) -> Tensor:
    """Kaiser's window, which narrows as `beta` grows."""
    return _window("kaiser_window", _shapes.kaiser(beta), window_length, periodic, options)

"""Windows of `M` samples: symmetric for filters or, unless `sym`, periodic for spectra."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tallow import _types
from tallow._C import Tensor
from tallow.signal import _shapes

__all__ = [
    "bartlett",
    "blackman",
    "cosine",
    "exponential",
    "gaussian",
    "general_cosine",
    "general_hamming",
    "hamming",
    "hann",
    "kaiser",
    "nuttall",
]


def _window(name: str, shape: _shapes.Shape, M: int, sym: bool, options: dict[str, Any]) -> Tensor:
    _shapes.check(name, M >= 0, f"M is {M}, but must not be negative")
    dtype = options.get("dtype")
    is_wide = dtype in (None, _types.float32, _types.float64)
    _shapes.check(name, is_wide, f"dtype is {dtype}, but must be float32 or float64")
    return _shapes.sample(shape, M, not sym, **options)


def bartlett(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """A triangle that is zero at both ends."""
    return _window("bartlett", _shapes.bartlett, M, sym, options)


def blackman(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """Blackman's sum of three cosines."""
    return _window("blackman", _shapes.cosines([0.42, 0.5, 0.08]), M, sym, options)


def cosine(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """Half a period of a sine, sampled at the middle of each step."""
    return _window("cosine", _shapes.sine, M, sym, options)


def exponential(
    M: int, *, center: float | None = None, tau: float = 1.0, sym: bool = True, **options: Any
) -> Tensor:
    """exp(-|n - center| / tau). Only a periodic window may be given a centre."""
    _shapes.check("exponential", tau > 0, f"tau is {tau}, but must be positive")
    _shapes.check("exponential", center is None or not sym, "a symmetric window takes no center")
    return _window("exponential", _shapes.exponential(center, tau), M, sym, options)


def gaussian(M: int, *, std: float = 1.0, sym: bool = True, **options: Any) -> Tensor:
    """A Gaussian with a peak of 1, and `std` in samples."""
    _shapes.check("gaussian", std > 0, f"std is {std}, but must be positive")
    return _window("gaussian", _shapes.gaussian(std), M, sym, options)


def general_cosine(M: int, *, a: Iterable[float], sym: bool = True, **options: Any) -> Tensor:
    """The sum over k of (-1)^k a[k] cos(2 pi k n / (M - 1))."""
    weights = list(a)
    _shapes.check("general_cosine", bool(weights), "`a` needs at least one coefficient")
    return _window("general_cosine", _shapes.cosines(weights), M, sym, options)


def general_hamming(M: int, *, alpha: float = 0.54, sym: bool = True, **options: Any) -> Tensor:
    """alpha - (1 - alpha) cos(2 pi n / (M - 1))."""
    return _window("general_hamming", _shapes.cosines([alpha, 1 - alpha]), M, sym, options)


def hamming(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """general_hamming() with alpha = 0.54."""
    return _window("hamming", _shapes.cosines([0.54, 0.46]), M, sym, options)


def hann(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """A raised cosine that is zero at both ends."""
    return _window("hann", _shapes.cosines([0.5, 0.5]), M, sym, options)


def kaiser(M: int, *, beta: float = 12.0, sym: bool = True, **options: Any) -> Tensor:
    """Kaiser's window, which narrows as `beta` grows."""
    _shapes.check("kaiser", beta >= 0, f"beta is {beta}, but must not be negative")
    return _window("kaiser", _shapes.kaiser(beta), M, sym, options)


def nuttall(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """Nuttall's sum of four cosines, which has the lowest side lobes."""
    return _window(
        "nuttall", _shapes.cosines([0.3635819, 0.4891775, 0.1365995, 0.0106411]), M, sym, options
    )

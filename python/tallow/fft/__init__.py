"""Discrete Fourier transforms, computed by NumPy on the CPU.

`n`, or `s` for several dimensions, is the size of the signal: the input is cut or padded with
zeros to fit. `norm` says which direction is divided by that size: "backward" (the default) or
"forward", or "ortho" for both by its square root.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tallow import _C, _types
from tallow._C import Tensor
from tallow._C._functions import arange, get_default_dtype
from tallow._host import full_precision
from tallow._overrides import overridable, takes_complex
from tallow.fft._planning import dims_of, transform

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "hfft2",
    "hfftn",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "ihfft2",
    "ihfftn",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]


@full_precision
def fft(
    input: Tensor,
    n: int | None = None,
    dim: int = -1,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The discrete Fourier transform."""
    return transform("fft", input, n, dim, norm, out)


@full_precision
def fft2(
    input: Tensor,
    s: Sequence[int] | None = None,
    dim: Sequence[int] | None = (-2, -1),
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """fftn(), by default over the last two dimensions."""
    return transform("fft2", input, s, dim, norm, out)


@full_precision
def fftn(
    input: Tensor,
    s: Sequence[int] | None = None,
    dim: int | Sequence[int] | None = None,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """fft() over several dimensions, by default all."""
    return transform("fftn", input, s, dim, norm, out)


@full_precision
def ifft(
    input: Tensor,
    n: int | None = None,
    dim: int = -1,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The inverse of fft()."""
    return transform("ifft", input, n, dim, norm, out)


@full_precision
def ifft2(
    input: Tensor,
    s: Sequence[int] | None = None,
    dim: Sequence[int] | None = (-2, -1),
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """ifftn(), by default over the last two dimensions."""
    return transform("ifft2", input, s, dim, norm, out)


@full_precision
def ifftn(
    input: Tensor,
    s: Sequence[int] | None = None,
    dim: int | Sequence[int] | None = None,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """ifft() over several dimensions, by default all."""
    return transform("ifftn", input, s, dim, norm, out)


@full_precision
def rfft(
    input: Tensor,
    n: int | None = None,
    dim: int = -1,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """fft() of a real signal, with only the frequencies that are not negative."""
    return transform("rfft", input, n, dim, norm, out)


@full_precision
def rfft2(
    input: Tensor,
    s: Sequence[int] | None = None,
    dim: Sequence[int] | None = (-2, -1),
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """rfftn(), by default over the last two dimensions."""
    return transform("rfft2", input, s, dim, norm, out)


@full_precision
def rfftn(
    input: Tensor,
    s: Sequence[int] | None = None,
    dim: int | Sequence[int] | None = None,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """rfft() over several dimensions, by default all. Only the last of them is halved."""
    return transform("rfftn", input, s, dim, norm, out)


@full_precision
def irfft(
    input: Tensor,
    n: int | None = None,
    dim: int = -1,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The inverse of rfft(). By default the signal has an even size."""
    return transform("irfft", input, n, dim, norm, out)


@full_precision
def irfft2(
    input: Tensor,
    s: Sequence[int] | None = None,
    dim: Sequence[int] | None = (-2, -1),
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """irfftn(), by default over the last two dimensions."""
    return transform("irfft2", input, s, dim, norm, out)


@full_precision
def irfftn(
    input: Tensor,
    s: Sequence[int] | None = None,
    dim: int | Sequence[int] | None = None,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """irfft() over several dimensions, by default all. Only the last of them is halved."""
    return transform("irfftn", input, s, dim, norm, out)


@full_precision
def hfft(
    input: Tensor,
    n: int | None = None,
    dim: int = -1,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """fft() of a Hermitian signal, given its first half. The result is real."""
    return transform("hfft", input, n, dim, norm, out)


@full_precision
def hfft2(
    input: Tensor,
    s: Sequence[int] | None = None,
    dim: Sequence[int] | None = (-2, -1),
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """hfftn(), by default over the last two dimensions."""
    return transform("hfft2", input, s, dim, norm, out)


@full_precision
def hfftn(
    input: Tensor,
    s: Sequence[int] | None = None,
    dim: int | Sequence[int] | None = None,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """hfft() over several dimensions, by default all. Only the last of them is halved."""
    return transform("hfftn", input, s, dim, norm, out)


@full_precision
def ihfft(
    input: Tensor,
    n: int | None = None,
    dim: int = -1,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The inverse of hfft()."""
    return transform("ihfft", input, n, dim, norm, out)


@full_precision
def ihfft2(
    input: Tensor,
    s: Sequence[int] | None = None,
    dim: Sequence[int] | None = (-2, -1),
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """ihfftn(), by default over the last two dimensions."""
    return transform("ihfft2", input, s, dim, norm, out)


@full_precision
def ihfftn(
    input: Tensor,
    s: Sequence[int] | None = None,
    dim: int | Sequence[int] | None = None,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """ihfft() over several dimensions, by default all. Only the last of them is halved."""
    return transform("ihfftn", input, s, dim, norm, out)


def _frequencies(
    name: str, n: int, d: float, out: Tensor | None, dtype: Any, options: dict[str, Any]
) -> Tensor:
    dtype = dtype or (get_default_dtype() if out is None else out.dtype)
    if n < 0 or not (dtype.is_floating_point or dtype.is_complex):
        raise RuntimeError(
            f"{name}: got n={n} and {dtype._name}, but needs no negative n, and a floating dtype"
        )
    requires_grad = options.pop("requires_grad", False)
    cycles = arange(n if name == "fftfreq" else n // 2 + 1, dtype=_types.float64, **options)
    if name == "fftfreq":
        cycles[(n + 1) // 2 :] -= n
    return _C._write_out(name, (cycles / (n * d)).to(dtype).requires_grad_(requires_grad), out)


def fftfreq(
    n: int,
    d: float = 1.0,
    *,
    out: Tensor | None = None,
    dtype: _types.dtype | None = None,
    **options: Any,
) -> Tensor:
    """The frequency of each result of fft(), for `n` samples that are `d` apart."""
    return _frequencies("fftfreq", n, d, out, dtype, options)


def rfftfreq(
    n: int,
    d: float = 1.0,
    *,
    out: Tensor | None = None,
    dtype: _types.dtype | None = None,
    **options: Any,
) -> Tensor:
    """The frequency of each result of rfft(), for `n` samples that are `d` apart."""
    return _frequencies("rfftfreq", n, d, out, dtype, options)


def _shifted(name: str, input: Tensor, dim: int | Sequence[int] | None, direction: int) -> Tensor:
    dims = dims_of(name, input, dim)
    shifts = [direction * (input.shape[each] // 2) for each in dims]
    return input.roll(shifts, dims) if dims else input.clone()


@overridable
@takes_complex
def fftshift(input: Tensor, dim: int | Sequence[int] | None = None) -> Tensor:
    """Moves frequency zero to the middle of those dimensions, by default of all."""
    return _shifted("fftshift", input, dim, 1)


@overridable
@takes_complex
def ifftshift(input: Tensor, dim: int | Sequence[int] | None = None) -> Tensor:
    """The inverse of fftshift()."""
    return _shifted("ifftshift", input, dim, -1)

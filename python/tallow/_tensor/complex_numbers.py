"""The functions and members that concern complex numbers, and what they do with real tensors.

tallow._complex has the complex form of each that is not marked as taking complex tensors.
"""

from __future__ import annotations

import builtins
import math

from tallow import _C, _types
from tallow._C import Tensor
from tallow._C._functions import ones_like, result_type
from tallow._errors import refuse
from tallow._overrides import attach, attribute, method, overridable, takes_complex
from tallow._types import memory_format

__all__ = [
    "angle",
    "complex",
    "conj",
    "conj_physical",
    "imag",
    "is_complex",
    "is_conj",
    "is_neg",
    "isreal",
    "istft",
    "polar",
    "real",
    "resolve_neg",
    "stft",
    "vdot",
    "view_as_complex",
    "view_as_real",
]


@method
@takes_complex
def is_complex(input: Tensor) -> bool:
    """Whether the dtype is complex."""
    return input.dtype.is_complex


@overridable
@takes_complex
def view_as_real(input: Tensor) -> Tensor:
    """A real view, with the real and imaginary parts along a new last dimension."""
    _check_complex("view_as_real", input)
    return _C._pairs_of(input)


def _check_complex(name: str, input: Tensor) -> None:
    if not isinstance(input, Tensor):
        refuse(f"{name}: `input`", "a Tensor", input)
    if not input.dtype.is_complex:
        raise RuntimeError(f"{name}: got {input.dtype._name}, but needs a complex tensor")


def _check_parts(name: str, *parts: Tensor) -> None:
    for part in parts:
        if not isinstance(part, Tensor):
            refuse(f"{name}: each argument", "a Tensor", part)
    for part in parts:
        if part.dtype not in (_types.float32, _types.float64) or part.dtype is not parts[0].dtype:
            names = " and ".join(each.dtype._name for each in parts)
            raise RuntimeError(f"{name}: got {names}, but needs all float32 or all float64")


@overridable
def view_as_complex(input: Tensor) -> Tensor:
    """A complex view of a tensor whose last dimension holds adjacent real and imaginary parts."""
    from tallow._host import widened

    input = widened(input)
    _check_parts("view_as_complex", input)
    if input.shape[-1:] != (2,) or (view := _C._mark_complex(input[...])) is None:
        raise RuntimeError(
            f"view_as_complex: got shape {list(input.shape)}, strides {list(input.stride())} and "
            f"offset {input.storage_offset()}, but needs a last dimension of size 2 and stride 1, "
            "and the other strides and the offset even"
        )
    return view


@overridable
def complex(real: Tensor, imag: Tensor, *, out: Tensor | None = None) -> Tensor:
    """real + i imag."""
    from tallow._complex.pairs import join, laid_out_for

    _check_parts("complex", real, imag)
    return _C._write_out("complex", laid_out_for(join(real, imag), real, imag), out)


@overridable
def polar(abs: Tensor, angle: Tensor, *, out: Tensor | None = None) -> Tensor:
    """abs (cos(angle) + i sin(angle))."""
    from tallow._complex.pairs import join, laid_out_for
    from tallow._host import widened

    abs, angle = widened(abs), widened(angle)
    _check_parts("polar", abs, angle)
    result = join(abs * angle.cos(), abs * angle.sin())
    return _C._write_out("polar", laid_out_for(result, abs, angle), out)


@overridable
@takes_complex
def real(input: Tensor) -> Tensor:
    """A view of the real parts. A real tensor gives itself."""
    return _C._pairs_of(input).select(-1, 0) if input.dtype.is_complex else input


@overridable
@takes_complex
def imag(input: Tensor) -> Tensor:
    """A view of the imaginary parts."""
    _check_complex("imag", input)
    return _C._pairs_of(input).select(-1, 1)


@attribute
def real_method(self: Tensor) -> Tensor:
    """A view of the real parts, which can be assigned. A real tensor gives itself."""
    return real(self)


@attribute
def imag_method(self: Tensor) -> Tensor:
    """A view of the imaginary parts, which can be assigned."""
    return imag(self)


for _name, _part in (("real", real), ("imag", imag)):
    attach(_name, vars(Tensor)[_name].setter(lambda z, x, part=_part: part(z).__setitem__(..., x)))


@method
def conj(input: Tensor) -> Tensor:
    """The conjugate, as a copy. A real tensor gives itself."""
    return input


@method
def conj_physical(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The same as conj()."""
    return _C._write_out("conj_physical", input, out)


@method
def conj_physical_(self: Tensor) -> Tensor:
    """conj(), in place."""
    return self


@method
@takes_complex
def is_conj(input: Tensor) -> bool:
    """False: tallow conjugates at once."""
    return False


@method
@takes_complex
def is_neg(input: Tensor) -> bool:
    """False: tallow negates at once."""
    return False


@method
@takes_complex
def resolve_neg(input: Tensor) -> Tensor:
    """Itself: tallow negates at once."""
    return input


@method
def angle(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The argument, from -pi to pi. That of a real number is 0, or pi if it is negative."""
    x = input.to(result_type(input, 1.0))
    angles = (x.sign().clamp_max(0).abs() * math.pi).where(~x.isnan(), math.nan)
    # One elementwise step has the strides that the result needs.
    return _C._write_out("angle", x.detach().sign().copy_(angles), out)


@method
def isreal(input: Tensor) -> Tensor:
    """Whether each imaginary part is zero."""
    return ones_like(input, dtype=_types.bool_)


@method
@takes_complex
def vdot(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """dot(), with `input` conjugated."""
    return _C._write_out("vdot", input.conj().dot(other), out)


@method
@takes_complex
def cfloat(self: Tensor, memory_format: memory_format | None = None) -> Tensor:
    """The tensor as complex64; itself if it is already."""
    return _C._to(self, _types.complex64, None, memory_format)


@method
@takes_complex
def cdouble(self: Tensor, memory_format: memory_format | None = None) -> Tensor:
    """The tensor as complex128; itself if it is already."""
    return _C._to(self, _types.complex128, None, memory_format)


@method
@takes_complex
def __complex__(self: Tensor) -> builtins.complex:
    if self.numel() != 1:
        raise ValueError(f"only a tensor of one element is a number, but this has {self.numel()}")
    return builtins.complex(self.item())


@method
@takes_complex
def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Tensor:
    """The Fourier transform of windowed frames of a signal or a batch: [..., frequency, frame].

    With `center`, the signal is padded so that frame t is centred on sample t * hop_length.
    """
    from tallow.signal import _short_time

    frames = _short_time.Frames("stft", n_fft, hop_length, win_length, center, normalized)
    return _short_time.stft(
        input, frames, window, pad_mode, onesided, return_complex, align_to_window
    )


@method
@takes_complex
def istft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    """The signal whose stft() is nearest to `input`, cut or padded to `length`."""
    from tallow.signal import _short_time

    frames = _short_time.Frames("istft", n_fft, hop_length, win_length, center, normalized)
    return _short_time.istft(input, frames, window, onesided, length, return_complex)

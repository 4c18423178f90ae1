"""The three transforms that the rest are made of. They are linear, and each other's adjoints."""

from __future__ import annotations

from typing import Any, NamedTuple

from tallow import _host
from tallow._C import Tensor
from tallow._host import Array, Result
from tallow.autograd.function import Function


class Plan(NamedTuple):
    """`sizes` are those of the signal along `dims`. Results are divided by size ** scaling."""

    dims: tuple[int, ...]
    sizes: tuple[int, ...]
    scaling: float


def _along(name: str, array: Array, plan: Plan, place: int, out: Array = None) -> Array:
    """One of NumPy's transforms, along one of the plan's dimensions."""
    np = _host.numpy()
    norms = ("forward", "ortho", "backward") if name[0] == "i" else ("backward", "ortho", "forward")
    size, dim = plan.sizes[place], plan.dims[place]
    arguments = array, size, dim, norms[int(2 * plan.scaling)]
    if not np.__version__.startswith("1."):
        # Unless it scales, NumPy takes float32 through float64. Undoing a power of two is exact.
        if plan.scaling or size & (size - 1) or array.dtype.char in "dD":
            return getattr(np.fft, name)(*arguments, out=out)
        scaled = getattr(np.fft, name)(array, size, dim, norms[2], out=out)
        reals = scaled[..., None].view(np.float32)
        reals *= size
        return scaled
    found = getattr(np.fft, name)(*arguments)
    if out is not None:
        out[...] = found
    return found


def _resized(shape: Any, dim: int, size: int) -> list[int]:
    return [size if place == dim else own for place, own in enumerate(shape)]


def _multiplicities(spectrum: Tensor, plan: Plan) -> Tensor:
    """How many bins of the whole spectrum each of a one-sided one stands for."""
    dim, size = plan.dims[-1], plan.sizes[-1]
    counts = spectrum.new_ones(size // 2 + 1, dtype=spectrum.dtype.to_real())
    counts[1 : (size + 1) // 2] = 2
    return counts.view(_resized([1] * spectrum.ndim, dim, -1))


class FftC2C(Function):
    contiguous_grads = False

    @staticmethod
    def forward(ctx: Any, input: Tensor, plan: Plan, is_inverse: bool) -> Tensor:
        def routine(array: Array, out: Array) -> None:
            for place in reversed(range(len(plan.dims))):
                array = _along("ifft" if is_inverse else "fft", array, plan, place, out)

        ctx.plan, ctx.is_inverse = plan, is_inverse
        return _host.compute(routine, [input], [Result(input.shape, input.dtype)])[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return FftC2C.apply(grad, ctx.plan, not ctx.is_inverse), None, None


class FftR2C(Function):
    contiguous_grads = False

    @staticmethod
    def forward(ctx: Any, input: Tensor, plan: Plan) -> Tensor:
        def routine(array: Array, out: Array) -> None:
            array = _along("rfft", array, plan, -1, out)
            for place in range(len(plan.dims) - 1):
                array = _along("fft", array, plan, place, out)

        ctx.plan = plan
        shape = _resized(input.shape, plan.dims[-1], plan.sizes[-1] // 2 + 1)
        return _host.compute(routine, [input], [Result(shape, input.dtype.to_complex())])[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return FftC2R.apply(grad / _multiplicities(grad, ctx.plan), ctx.plan), None


class FftC2R(Function):
    contiguous_grads = False

    @staticmethod
    def forward(ctx: Any, input: Tensor, plan: Plan) -> Tensor:
        def routine(array: Array, out: Array) -> None:
            for place in range(len(plan.dims) - 1):
                array = _along("ifft", array, plan, place)
            _along("irfft", array, plan, -1, out)

        ctx.plan = plan
        shape = _resized(input.shape, plan.dims[-1], plan.sizes[-1])
        return _host.compute(routine, [input], [Result(shape, input.dtype.to_real())])[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        spectrum = FftR2C.apply(grad, ctx.plan)
        return spectrum * _multiplicities(spectrum, ctx.plan), None

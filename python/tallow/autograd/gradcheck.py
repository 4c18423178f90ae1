"""Holding derivatives to finite differences."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tallow._C import Tensor
from tallow._C._functions import isclose, rand_like, randn, zeros, zeros_like
from tallow._tensor.complex_numbers import view_as_complex, view_as_real
from tallow._types import float64
from tallow.autograd._engine import grad
from tallow.autograd.grad_mode import enable_grad, no_grad
from tallow.random import Generator

__all__ = ["GradcheckError", "gradcheck", "gradgradcheck"]

Func = Callable[..., Any]
Jacobians = list[list[Tensor]]  # [output][input], each [output elements, input elements]


class GradcheckError(RuntimeError):
    """A derivative disagrees with finite differences, or with itself."""


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def _needs_grad(value: object) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _as_real(tensor: Tensor) -> Tensor:
    return view_as_real(tensor) if tensor.is_complex() else tensor


def _with_real_inputs(func: Func, args: tuple[Any, ...]) -> tuple[Func, tuple[Any, ...]]:
    """The same function of the real and imaginary parts."""
    marks = [_needs_grad(arg) and arg.is_complex() for arg in args]

    def of_parts(*parts: Any) -> Any:
        return func(*(view_as_complex(x) if m else x for x, m in zip(parts, marks, strict=True)))

    parts = (
        view_as_real(x).detach().requires_grad_() if m else x
        for x, m in zip(args, marks, strict=True)
    )
    return of_parts if any(marks) else func, tuple(parts)


def _real_outputs(func: Func, args: Sequence[Any]) -> list[Tensor]:
    with enable_grad():
        outputs = _as_tuple(func(*args))
        tensors = [_as_real(y) for y in outputs if isinstance(y, Tensor)]
    return [y for y in tensors if y.is_floating_point()]


def _real_values(func: Func, args: Sequence[Any]) -> list[Tensor]:
    return [y.detach().to("cpu", float64, copy=True) for y in _real_outputs(func, args)]


def _positions(tensor: Tensor) -> Iterator[tuple[int, ...]]:
    return itertools.product(*map(range, tensor.shape))


def _blank(outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> Jacobians:
    return [[zeros(y.numel(), x.numel(), dtype=float64) for x in inputs] for y in outputs]


def _numerical(
    func: Func, args: Sequence[Any], outputs: Sequence[Tensor], inputs: Sequence[Tensor], eps: float
) -> Jacobians:
    """Central differences. Inputs are nudged in place, so `func` may also reach them by closure."""

    def outputs_with(values: Tensor, position: tuple[int, ...], value: Tensor) -> list[Tensor]:
        values[position] = value
        return _real_values(func, args)

    jacobians = _blank(outputs, inputs)
    for i, x in enumerate(inputs):
        values = x.data
        for column, position in enumerate(_positions(x)):
            original = values[position].clone()
            try:
                above = outputs_with(values, position, original + eps)
                below = outputs_with(values, position, original - eps)
            finally:
                values[position] = original
            for row, high, low in zip(jacobians, above, below, strict=True):
                row[i][:, column] = ((high - low) / (2 * eps)).reshape(-1)
    return jacobians


def _analytical(outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> Jacobians:
    jacobians = _blank(outputs, inputs)
    for y, row in zip(outputs, jacobians, strict=True):
        for element, position in enumerate(_positions(y) if y.requires_grad else ()):
            weights = zeros_like(y)
            weights[position] = 1
            gradients = grad(y, inputs, weights, retain_graph=True, materialize_grads=True)
            for jacobian, gradient in zip(row, gradients, strict=True):
                jacobian[element] = gradient.reshape(-1).cpu()
    return jacobians


def _compare(
    found: Jacobians,
    expected: Jacobians,
    places: Sequence[int],
    rtol: float,
    atol: float,
    what: str,
) -> None:
    for output, rows in enumerate(zip(found, expected, strict=True)):
        for place, ours, theirs in zip(places, *rows, strict=True):
            wrong = isclose(ours, theirs, rtol, atol).logical_not().nonzero()
            if len(wrong):
                row, column = wrong[0].tolist()
                raise GradcheckError(
                    f"Jacobian mismatch for output {output} with respect to input {place}, in "
                    f"{len(wrong)} of {ours.numel()} entries. For output element {row} and input "
                    f"element {column}, backward gives {ours[row, column].item():.8g}, but {what} "
                    f"{theirs[row, column].item():.8g}"
                )


def _slopes_along(
    func: Func, args: Sequence[Any], x: Tensor, direction: Tensor, eps: float
) -> list[Tensor]:
    """The central difference of each output, as the input `x` moves in `direction`."""
    values = x.data
    original = values.clone()
    try:
        values.copy_(original + eps * direction)
        above = _real_values(func, args)
        values.copy_(original - eps * direction)
        below = _real_values(func, args)
    finally:
        values.copy_(original)
    return [(high - low) / (2 * eps) for high, low in zip(above, below, strict=True)]


def _projections_agree(
    func: Func,
    args: Sequence[Any],
    inputs: Sequence[Tensor],
    eps: float,
    atol: float,
    rtol: float,
    nondet_tol: float,
) -> bool:
    """Compares v J u for each Jacobian J, between random unit vectors u and v."""
    generator = Generator()

    def unit_like(model: Tensor) -> Tensor:
        vector = randn(model.shape, dtype=float64, generator=generator)
        return (vector / vector.norm()).to(model.device, model.dtype)

    def dot(a: Tensor, b: Tensor) -> float:
        return float((a.to("cpu", float64) * b.to("cpu", float64)).sum())

    outputs = _real_outputs(func, args)
    live = [(i, y, unit_like(y)) for i, y in enumerate(outputs) if y.requires_grad]
    pulled = []
    for _, y, v in live:
        first, second = (grad(y, inputs, v, True, materialize_grads=True) for _ in range(2))
        if not all(a.allclose(b, 0.0, nondet_tol) for a, b in zip(first, second, strict=True)):
            return False
        pulled.append(first)
    for place, x in enumerate(inputs):
        u = unit_like(x)
        slopes = _slopes_along(func, args, x, u, eps)
        if not live and not all(each.abs().le(atol).all() for each in slopes):
            return False
        for (i, _, v), gradients in zip(live, pulled, strict=True):
            expected = dot(v, slopes[i])
            if not abs(dot(gradients[place], u) - expected) <= atol + rtol * abs(expected):
                return False
    return True


def gradcheck(
    func: Func,
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_batched_forward_grad: bool = False,
    check_forward_ad: bool = False,
    check_backward_ad: bool = True,
    fast_mode: bool = False,
    masked: bool | None = None,
) -> bool:
    """Whether the gradients of func(*inputs) match central differences, and repeat themselves.

    Every input that requires grad is checked, and should be float64. `fast_mode` compares one
    random projection of each Jacobian, and the whole of them only if that disagrees. The engine
    itself sees to dtypes and absent gradients, so PyTorch's switches for those change nothing.
    """
    if check_forward_ad or check_batched_forward_grad or not check_backward_ad:
        raise NotImplementedError(
            "gradcheck: checks no forward-mode derivative, since tallow takes those from backward"
        )
    func, args = _with_real_inputs(func, _as_tuple(inputs))
    places = [place for place, arg in enumerate(args) if _needs_grad(arg)]
    if not places:
        raise ValueError("gradcheck: no input requires grad")
    variables: list[Tensor] = [args[place] for place in places]
    for place, x in zip(places, variables, strict=True):
        if x.dtype is not float64:
            warnings.warn(f"gradcheck: input {place} is {x.dtype}, and may fail", stacklevel=2)

    if fast_mode and _projections_agree(func, args, variables, eps, atol, rtol, nondet_tol):
        return True
    outputs = _real_outputs(func, args)
    first, second = _analytical(outputs, variables), _analytical(outputs, variables)
    numerical = _numerical(func, args, outputs, variables, eps)
    # Outputs without history are taken on trust, unless there are no others.
    if any(y.requires_grad for y in outputs):
        for y, row in zip(outputs, numerical, strict=True):
            for jacobian in () if y.requires_grad else row:
                jacobian.zero_()
    try:
        _compare(first, numerical, places, rtol, atol, "finite differences give")
        _compare(first, second, places, 0.0, nondet_tol, "a second run gives")
    except GradcheckError:
        if raise_exception:
            raise
        return False
    return True


def gradgradcheck(
    func: Func,
    inputs: Any,
    grad_outputs: Any = None,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    gen_non_contig_grad_outputs: bool = False,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_fwd_over_rev: bool = False,
    check_rev_over_rev: bool = True,
    fast_mode: bool = False,
    masked: bool = False,
) -> bool:
    """gradcheck() for the gradient of `func`, as a function of `inputs` and `grad_outputs`.

    Without those it draws its own, with gaps in their memory if `gen_non_contig_grad_outputs`.
    """
    func, args = _with_real_inputs(func, _as_tuple(inputs))
    if grad_outputs is None:
        generator = Generator()
        outputs = filter(_needs_grad, _real_outputs(func, args))
        with no_grad():
            weights = [(rand_like(y, generator=generator) * 2 - 1) for y in outputs]
        if gen_non_contig_grad_outputs:
            weights = [
                each.new_empty(*each.shape, 2)[..., 0].copy_(each).detach() for each in weights
            ]
        grad_outputs = [each.requires_grad_() for each in weights]

    def gradients(*values: Any) -> tuple[Tensor, ...]:
        own, weights = values[: len(args)], values[len(args) :]
        outputs = list(filter(_needs_grad, _real_outputs(func, own)))
        variables = list(filter(_needs_grad, own))
        found = grad(outputs, variables, weights, create_graph=True, allow_unused=True)
        # Tying each gradient to the graph makes one that wrongly has no history fail.
        return tuple(
            gradient + zeros_like(gradient, requires_grad=True)
            for gradient in found
            if gradient is not None
        )

    return gradcheck(
        gradients,
        args + tuple(map(_as_real, _as_tuple(grad_outputs))),
        eps=eps,
        atol=atol,
        rtol=rtol,
        raise_exception=raise_exception,
        nondet_tol=nondet_tol,
        check_forward_ad=check_fwd_over_rev,
        check_backward_ad=check_rev_over_rev,
        fast_mode=fast_mode,
    )

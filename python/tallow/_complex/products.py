"""Matrix products, convolutions and linear systems of complex tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tallow
from tallow import _C
from tallow._C import Tensor
from tallow._complex.forms import Form, family, form
from tallow._complex.pairs import is_complex, join, parts
from tallow._errors import refuse


def _multiply(product: Callable[[Tensor, Tensor], Tensor], first: Tensor, second: Tensor) -> Tensor:
    """For a `product` that is linear in each of its two real factors."""
    (a, b), (c, d) = parts(first), parts(second)
    if not is_complex(first):
        return join(product(a, c), product(a, d)) if is_complex(second) else product(a, c)
    if not is_complex(second):
        return join(product(a, c), product(b, c))
    return join(product(a, c) - product(b, d), product(a, d) + product(b, c))


def _check_factors(name: str, *factors: Tensor) -> None:
    for factor in factors:
        if not isinstance(factor, Tensor):
            refuse(f"{name}: each factor", "a Tensor", factor)
    if any(factor.dtype is not factors[0].dtype for factor in factors):
        names = " and ".join(factor.dtype._name for factor in factors)
        raise RuntimeError(f"{name}: got {names}, but needs one dtype")
    if not factors[0].dtype.is_complex:
        raise TypeError(f"{name}: a complex value was given where a real one belongs")


@family("matmul __matmul__ __rmatmul__ mm bmm mv dot inner cross _tensordot outer ger kron")
def product(function: Form, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    named = [kwargs.pop(key) for key in ("other", "mat2", "vec", "vec2", "tensor") if key in kwargs]
    other, *rest = *named, *args
    if function.__name__ not in ("outer", "ger", "kron") or not _C._holds_complex([input, other]):
        _check_factors(function.__name__, input, other)
    return _multiply(lambda a, b: function(a, b, *rest, **kwargs), input, other)


@family("addmm addmv baddbmm addbmm")
def add_product(
    function: Form, input: Tensor, first: Tensor, second: Tensor, *, beta: Any = 1, alpha: Any = 1
) -> Any:
    _check_factors(function.__name__, input, first, second)
    unused = parts(input.detach())[0]
    result = _multiply(lambda a, b: function(unused, a, b, beta=0), first, second) * alpha
    return result + (
        input * beta if beta else input.masked_fill(tallow.tensor(True, device=input.device), 0)
    )


@family("linear conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d")
def layer(
    function: Form,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *args: Any,
    **kwargs: Any,
) -> Tensor:
    _check_factors(function.__name__, input, weight, *([] if bias is None else [bias]))
    (a, b), (c, d) = parts(input), parts(weight)
    e, f = (None, None) if bias is None else parts(bias)

    def apply(*operands: Tensor | None) -> Any:
        return function(*operands, *args, **kwargs)

    return join(apply(a, c, e) - apply(b, d, None), apply(a, d, f) + apply(b, c, None))


@form("_einsum")
def einsum(equation: str, operands: Sequence[Tensor]) -> Tensor:
    """From left to right, two at a time, since each complex factor doubles the real products."""
    if len(operands) == 1:
        a, b = (_C._einsum(equation, [part]) for part in parts(operands[0]))
        return join(a, b)
    if len(operands) == 2:
        return _multiply(lambda a, b: _C._einsum(equation, [a, b]), *operands)
    given, arrow, wanted = "".join(equation.split()).replace("...", "*").partition("->")
    first, *later = terms = given.split(",")
    if len(terms) != len(operands):
        raise RuntimeError(f"einsum: got {len(operands)} operands for {len(terms)} terms")
    if not arrow:
        wanted = "".join(sorted(c for c in set(given) - {","} if c == "*" or given.count(c) == 1))
    needed = "".join([*later[1:], wanted, "*"])
    kept = "".join(c for c in dict.fromkeys(first + later[0]) if c in needed)
    head = _C._einsum(f"{first},{later[0]}->{kept}".replace("*", "..."), operands[:2])
    rest = f"{','.join([kept, *later[1:]])}->{wanted}".replace("*", "...")
    return _C._einsum(rest, [head, *operands[2:]])


@form("solve")
def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    from tallow.linalg import _lu

    return _lu.solve_by_factors("solve", A, B, left, check_errors=True)[0]


@form("inv inverse")
def inv(A: Tensor) -> Tensor:
    from tallow.linalg import _lu

    return _lu.solve_by_factors("inv", A, None, True, check_errors=True)[0]


@form("svdvals")
def svdvals(A: Tensor) -> Tensor:
    from tallow.linalg import _spectral

    return _spectral.singular_values("svdvals", A)


@form("pinverse")
def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    return tallow.linalg.pinv(input, rcond)

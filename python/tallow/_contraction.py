"""The forms in which einsum and tensordot take their arguments."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

from tallow import _C
from tallow._C import Tensor
from tallow._overrides import overridable

_LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"


def _spelled(labels: Iterable[Any]) -> str:
    text = ""
    for label in labels:
        if label is not ... and not (isinstance(label, int) and 0 <= label < len(_LETTERS)):
            raise ValueError(f"einsum: a label must be ... or an int in [0, 52), but got {label!r}")
        text += "..." if label is ... else _LETTERS[label]
    return text


@overridable
def einsum(*args: Any) -> Tensor:
    """Einstein's summation: einsum("ij,jk->ik", a, b), or einsum(a, [0, 1], b, [1, 2], [0, 2]).

    The operands may also come as one list. They are multiplied from left to right.
    """
    if len(args) < 2:
        raise ValueError("einsum: needs an equation and an operand, or an operand and its labels")
    if isinstance(args[0], Tensor):
        result = "->" + _spelled(args[-1]) if len(args) % 2 else ""
        return _C._einsum(",".join(map(_spelled, args[1::2])) + result, args[:-1:2])
    is_listed = len(args) == 2 and isinstance(args[1], list | tuple)
    return _C._einsum(args[0], args[1] if is_listed else args[1:])


@overridable
def tensordot(
    a: Tensor,
    b: Tensor,
    dims: int | Sequence[Sequence[int]] | Tensor = 2,
    out: Tensor | None = None,
) -> Tensor:
    """Sums products over the last `dims` dimensions of `a` and the first of `b`.

    `dims` may instead be two lists of dimensions, which are taken in pairs.
    """
    paired: Any = dims.tolist() if isinstance(dims, Tensor) and dims.numel() != 1 else dims
    if not isinstance(paired, Sequence):
        count = operator.index(paired)
        if not 0 <= count <= min(a.ndim, b.ndim):
            raise RuntimeError(
                f"tensordot: cannot sum over {count} dimensions of {list(a.shape)} and "
                f"{list(b.shape)}"
            )
        paired = [*range(-count, 0)], [*range(count)]
    a_dims, b_dims = paired
    return _C._write_out("tensordot", _C._tensordot(a, b, a_dims, b_dims), out)

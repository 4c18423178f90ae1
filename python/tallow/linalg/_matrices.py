"""What the factorisations share: checks of their arguments, and small operations on batches."""

from __future__ import annotations

from typing import Any

from tallow import _types
from tallow._C import Tensor
from tallow._C._functions import eye, is_grad_enabled
from tallow._errors import refuse

LinAlgError = RuntimeError


def check(name: str, A: Tensor, *, is_square: bool = True) -> None:
    if not isinstance(A, Tensor):
        refuse(f"{name}: the matrix", "a Tensor", A)
    if A.ndim < 2 or (is_square and A.shape[-1] != A.shape[-2]):
        raise RuntimeError(
            f"{name}: got shape {list(A.shape)}, but needs a {'square ' * is_square}matrix or a "
            "batch of them"
        )
    if real_dtype(A) not in (_types.float32, _types.float64):
        raise RuntimeError(f"{name}: got {A.dtype._name}, but needs float32, float64 or complex")


def check_system(name: str, A: Tensor, B: Tensor, left: bool = True) -> None:
    """For A X = B or, unless `left`, X A = B."""
    check(name, A)
    check(name, B, is_square=False)
    if A.dtype is not B.dtype or A.device != B.device:
        raise RuntimeError(
            f"{name}: A is {A.dtype._name} on {A.device} and B is {B.dtype._name} on {B.device}, "
            "but they need one dtype and one device"
        )
    batches = zip(reversed(A.shape[:-2]), reversed(B.shape[:-2]), strict=False)
    if A.shape[-1] != B.shape[-2 if left else -1] or any(1 != a != b != 1 for a, b in batches):
        raise RuntimeError(
            f"{name}: A is {list(A.shape)} and B is {list(B.shape)}, but they need as many "
            f"{'rows' if left else 'columns'}, and leading dimensions that broadcast"
        )


def check_info(name: str, info: Tensor, problem: str) -> None:
    """Raises for the first matrix whose `info` is not zero. `problem` has a place for that."""
    if info.is_meta or not info.any():
        return
    place = int(info.flatten().nonzero()[0])
    which = f"matrix {place} of the batch" if info.ndim else "the matrix"
    raise LinAlgError(f"{name}: {which} {problem.format(int(info.flatten()[place]))}")


def real_dtype(A: Tensor) -> _types.dtype:
    return A.dtype.to_real()


def identity(A: Tensor, size: int) -> Tensor:
    return eye(size, dtype=real_dtype(A), device=A.device)


def diagonal_of(A: Tensor) -> Tensor:
    return A.diagonal(0, -2, -1)


def column_major(A: Tensor) -> Tensor:
    """With the strides that LAPACK gives PyTorch's results."""
    return A.mT.clone(memory_format=_types.contiguous_format).mT


def wants_gradient(A: Tensor) -> bool:
    return A.requires_grad and is_grad_enabled()


def save(ctx: Any, *tensors: Tensor) -> None:
    """For a node with several results, whose derivative skips those that got no gradient."""
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*tensors)

"""The assertions that libraries write so that PyTorch's compiler can read them."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tallow import Tensor

Message = Callable[[], object] | None


def _check_with(error_type: type[Exception], cond: bool, message: Message = None) -> None:
    if not cond:
        raise error_type(str(message()) if message else "a condition that must hold is false")


def _check_tensor_all_with(
    error_type: type[Exception], cond: Tensor, message: Message = None
) -> None:
    _check_with(error_type, bool(cond.all()), message)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "_check": partial(_check_with, RuntimeError),
    "_check_index": partial(_check_with, IndexError),
    "_check_not_implemented": partial(_check_with, NotImplementedError),
    "_check_type": partial(_check_with, TypeError),
    "_check_value": partial(_check_with, ValueError),
    "_check_with": _check_with,
    "_check_tensor_all": partial(_check_tensor_all_with, RuntimeError),
    "_check_tensor_all_with": _check_tensor_all_with,
}

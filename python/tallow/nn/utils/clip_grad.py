"""Limiting gradients in place. `foreach` is accepted, and changes nothing."""

from collections.abc import Iterable

from tallow import _C, Tensor

__all__ = ["clip_grad_norm", "clip_grad_norm_", "clip_grad_value_"]

Tensors = Tensor | Iterable[Tensor]


def _listed(tensors: Tensors) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _gradients(parameters: Tensors) -> list[Tensor]:
    return [grad for parameter in _listed(parameters) if (grad := parameter.grad) is not None]


def get_total_norm(
    tensors: Tensors,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """The norm of all the tensors' elements together."""
    norm = _C._total_norm(_listed(tensors), float(norm_type))
    if error_if_nonfinite and not norm.isfinite():
        raise RuntimeError(
            f"the total norm of order {norm_type} is {norm.item()}, which is non-finite, "
            "and error_if_nonfinite is set"
        )
    return norm


def clip_grads_with_norm_(
    parameters: Tensors, max_norm: float, total_norm: Tensor, foreach: bool | None = None
) -> None:
    """Scales gradients whose norm is known to be `total_norm` down to `max_norm`."""
    _C._limit_norm_(_gradients(parameters), float(max_norm), total_norm)


def clip_grad_norm_(
    parameters: Tensors,
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scales the gradients so that their total norm is at most `max_norm`. Returns it as it was."""
    gradients = _gradients(parameters)
    norm = get_total_norm(gradients, norm_type, error_if_nonfinite)
    _C._limit_norm_(gradients, float(max_norm), norm)
    return norm


clip_grad_norm = clip_grad_norm_


def clip_grad_value_(parameters: Tensors, clip_value: float, foreach: bool | None = None) -> None:
    """Clamps every element of the gradients to within `clip_value` of zero."""
    for gradient in _gradients(parameters):
        gradient.detach().clamp_(-float(clip_value), float(clip_value))

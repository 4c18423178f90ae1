"""A model's parameters as one vector."""

from collections.abc import Iterable

import tallow
from tallow import Tensor

__all__ = ["parameters_to_vector", "vector_to_parameters"]


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """The parameters' elements, end to end. Gradients flow back to them."""
    return tallow.cat([parameter.reshape(-1) for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Makes each parameter a view of its part of `vec`, in order."""
    if not isinstance(vec, Tensor):
        raise TypeError(f"vector_to_parameters: vec is a Tensor, but got {type(vec).__name__}")
    parameters = list(parameters)
    sizes = [parameter.numel() for parameter in parameters]
    if vec.dim() != 1 or len(vec) < sum(sizes):
        raise RuntimeError(
            f"vector_to_parameters: got vec {list(vec.shape)}, "
            f"but the parameters need a vector of {sum(sizes)} elements"
        )
    for parameter, part in zip(parameters, vec.detach()[: sum(sizes)].split(sizes), strict=True):
        parameter.data = part.view_as(parameter)

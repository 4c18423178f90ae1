"""Spectral normalisation by a hook. `parametrizations.spectral_norm` is the newer form."""

from typing import Any, TypeVar

import tallow
from tallow import Tensor
from tallow.nn import functional as F
from tallow.nn.modules.conv import _ConvTransposeNd
from tallow.nn.modules.module import Module
from tallow.nn.utils._weight_hook import WeightHook

__all__ = ["SpectralNorm", "remove_spectral_norm", "spectral_norm"]

M = TypeVar("M", bound=Module)


def output_dim(module: Module, dim: int | None) -> int:
    """The dimension of a layer's weight that counts its outputs, unless `dim` says."""
    return int(isinstance(module, _ConvTransposeNd)) if dim is None else dim


def as_matrix(weight: Tensor, dim: int) -> Tensor:
    return weight.movedim(dim, 0).reshape(weight.size(dim), -1)


def random_directions(matrix: Tensor, eps: float) -> list[Tensor]:
    """Where the search for the first left and right singular vectors starts."""
    return [F.normalize(matrix.new_empty(n).normal_(), dim=0, eps=eps) for n in matrix.shape]


def iterate_powers_(matrix: Tensor, left: Tensor, right: Tensor, count: int, eps: float) -> None:
    """Turns the two towards the first singular vectors, in place; `left` moves first."""
    with tallow.no_grad():
        for _ in range(count):
            left.copy_(F.normalize(matrix @ right, dim=0, eps=eps))
            right.copy_(F.normalize(left @ matrix, dim=0, eps=eps))


def singular_value(matrix: Tensor, left: Tensor, right: Tensor) -> Tensor:
    # Backward needs these vectors, and a second call, as in a GAN's step, moves them before then.
    return left.clone() @ (matrix @ right.clone())


def check_iterations(n_power_iterations: int) -> None:
    if n_power_iterations <= 0:
        raise ValueError(f"spectral_norm: {n_power_iterations=} must be positive")


class SpectralNorm(WeightHook):
    """The hook that `spectral_norm` adds."""

    def __init__(
        self, name: str = "weight", n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12
    ) -> None:
        check_iterations(n_power_iterations)
        self.name, self.n_power_iterations, self.dim, self.eps = name, n_power_iterations, dim, eps

    def compute_weight(self, module: Module, do_power_iteration: bool = False) -> Tensor:
        """The parameter over its largest singular value, whose estimate it may first refine."""
        weight, u, v = (getattr(module, self.name + suffix) for suffix in ("_orig", "_u", "_v"))
        matrix = as_matrix(weight, self.dim)
        if do_power_iteration:
            iterate_powers_(matrix.t(), v, u, self.n_power_iterations, self.eps)
        normalised: Tensor = weight / singular_value(matrix, u, v)
        return normalised

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self.name, self.compute_weight(module, module.training))

    def _note_version(self, module: Module, state: Any, prefix: str, metadata: Any) -> None:
        metadata.setdefault("spectral_norm", {})[f"{self.name}.version"] = 1


def spectral_norm(
    module: M,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> M:
    """Divides a parameter, kept as `weight_orig`, by its largest singular value.

    Each call in training refines the estimate, which the buffers `weight_u` and `weight_v` carry.
    """
    hook = SpectralNorm(name, n_power_iterations, output_dim(module, dim), eps)
    weight = SpectralNorm._parameter_to_replace(module, name)
    u, v = random_directions(as_matrix(weight.detach(), hook.dim), eps)
    delattr(module, name)
    module.register_parameter(name + "_orig", weight)
    module.register_buffer(name + "_u", u)
    module.register_buffer(name + "_v", v)
    # Until the first call it shares the parameter's memory, so that initialisers still reach that.
    setattr(module, name, weight.detach())
    module.register_forward_pre_hook(hook)
    module._register_state_dict_hook(hook._note_version)
    return module


def remove_spectral_norm(module: M, name: str = "weight") -> M:
    """Makes the weight, as it is normalised now, a parameter again."""
    hook = SpectralNorm._taken_off(module, name)
    hook._settle(module, hook.compute_weight(module), "_orig", "_u", "_v")
    for key, other in list(module._state_dict_hooks.items()):
        if other == hook._note_version:
            del module._state_dict_hooks[key]
    return module

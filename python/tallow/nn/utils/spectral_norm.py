"""Spectral normalisation by a hook. `parametrizations.spectral_norm` is the newer form."""

from typing import Any, TypeVar

import tallow
from tallow import Tensor
from tallow.nn import functional as F
from tallow.nn.modules.conv import _ConvTransposeNd
from tallow.nn.modules.module import Module
from tallow.nn.utils._weight_hook import parameter_to_replace, settle, take_off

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


class SpectralNorm:
    """The hook that `spectral_norm` adds."""

    def __init__(
        self, name: str = "weight", n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12
    ) -> None:
        check_iterations(n_power_iterations)
        self.name, self.n_power_iterations, self.dim, self.eps = name, n_power_iterations, dim, eps

    def reshape_weight_to_matrix(self, weight: Tensor) -> Tensor:
        """With a row for each slice along `dim`."""
        return as_matrix(weight, self.dim)

    def compute_weight(self, module: Module, do_power_iteration: bool = False) -> Tensor:
        """The parameter over its largest singular value, whose estimate it may first refine."""
        weight, u, v = (getattr(module, self.name + suffix) for suffix in ("_orig", "_u", "_v"))
        matrix = self.reshape_weight_to_matrix(weight)
        if do_power_iteration:
            iterate_powers_(matrix.t(), v, u, self.n_power_iterations, self.eps)
        normalised: Tensor = weight / singular_value(matrix, u, v)
        return normalised

    @staticmethod
    def apply(
        module: Module, name: str, n_power_iterations: int, dim: int, eps: float
    ) -> "SpectralNorm":
        """Does the work of `spectral_norm`, and returns the hook."""
        hook = SpectralNorm(name, n_power_iterations, dim, eps)
        weight = parameter_to_replace(SpectralNorm, module, name)
        u, v = random_directions(as_matrix(weight.detach(), hook.dim), eps)
        delattr(module, name)
        module.register_parameter(name + "_orig", weight)
        module.register_buffer(name + "_u", u)
        module.register_buffer(name + "_v", v)
        # Until the first call it shares the parameter's memory, so initialisers still reach that.
        setattr(module, name, weight.detach())
        module.register_forward_pre_hook(hook)
        module._register_state_dict_hook(SpectralNormStateDictHook(hook))
        module._register_load_state_dict_pre_hook(SpectralNormLoadStateDictPreHook(hook))
        return hook

    def remove(self, module: Module) -> None:
        """Puts one parameter back. The hooks stay on the module."""
        weight = self.compute_weight(module, do_power_iteration=False)
        settle(module, self.name, weight, "_orig", "_u", "_v")

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self.name, self.compute_weight(module, do_power_iteration=module.training))

    def _note_version(self, module: Module, state: Any, prefix: str, metadata: Any) -> None:
        """Pickles from tallow 0.1.0 have this method for a hook."""
        metadata.setdefault("spectral_norm", {})[f"{self.name}.version"] = 1


class SpectralNormStateDictHook:
    """Notes beside a state dict that it has both vectors."""

    def __init__(self, fn: SpectralNorm) -> None:
        self.fn = fn

    def __call__(self, module: Module, state_dict: Any, prefix: str, local_metadata: Any) -> None:
        self.fn._note_version(module, state_dict, prefix, local_metadata)


class SpectralNormLoadStateDictPreHook:
    """Reads the oldest state, which has the normalised `weight` in place of `weight_v`."""

    def __init__(self, fn: SpectralNorm) -> None:
        self.fn = fn

    @tallow.no_grad()
    def __call__(self, state_dict: Any, prefix: str, local_metadata: Any, *rest: Any) -> None:
        key = prefix + self.fn.name
        has_version = f"{self.fn.name}.version" in local_metadata.get("spectral_norm", {})
        if has_version or not all(key + suffix in state_dict for suffix in ("", "_orig", "_u")):
            return
        normalised, weight = state_dict.pop(key), state_dict[key + "_orig"]
        sigma = (weight * normalised).sum() / normalised.square().sum()
        # Any v with u W v = sigma gives that weight back, and training computes v anew from u.
        direction = state_dict[key + "_u"] @ self.fn.reshape_weight_to_matrix(weight)
        state_dict[key + "_v"] = direction * (sigma / direction.square().sum())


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
    SpectralNorm.apply(module, name, n_power_iterations, output_dim(module, dim), eps)
    return module


def remove_spectral_norm(module: M, name: str = "weight") -> M:
    """Makes the weight, as it is normalised now, a parameter again."""
    hook = take_off(SpectralNorm, module, name)
    for hooks in (module._state_dict_hooks, module._load_state_dict_pre_hooks):
        for key, other in list(hooks.items()):
            serves = getattr(getattr(other, "hook", other), "fn", None)
            if serves is hook or other == hook._note_version:
                del hooks[key]
    return module

"""Ready-made parametrizations. `parametrize.remove_parametrizations` takes them off."""

from typing import TYPE_CHECKING, Any, TypeVar

import tallow
from tallow import _C, Tensor, _lazy
from tallow.nn import functional as F
from tallow.nn.modules.module import Module
from tallow.nn.utils.parametrize import register_parametrization
from tallow.nn.utils.spectral_norm import (
    as_matrix,
    check_iterations,
    iterate_powers_,
    output_dim,
    random_directions,
    singular_value,
)

__all__ = ["spectral_norm", "weight_norm"]

M = TypeVar("M", bound=Module)

_FIRST_ITERATIONS = 15


def _rename_older_keys(name: str, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
    older = [f"{prefix}{name}_g", f"{prefix}{name}_v"]
    if all(key in state_dict for key in older):
        for i, key in enumerate(older):
            state_dict[f"{prefix}parametrizations.{name}.original{i}"] = state_dict.pop(key)


class _WeightNorm(Module):
    _tl_upgrade_state = staticmethod(_rename_older_keys)

    def __init__(self, dim: int | None = 0) -> None:
        super().__init__()
        self.dim = -1 if dim is None else dim

    def forward(self, weight_g: Tensor, weight_v: Tensor) -> Tensor:
        return _C._weight_norm(weight_v, weight_g, self.dim)

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return tallow.norm_except_dim(weight, 2, self.dim), weight


def weight_norm(module: M, name: str = "weight", dim: int | None = 0) -> M:
    """Trains a parameter as the lengths and the directions of its slices along `dim`.

    The module also loads checkpoints that were made with `nn.utils.weight_norm`.
    """
    register_parametrization(module, name, _WeightNorm(dim), unsafe=True)
    return module


class _SpectralNorm(Module):
    def __init__(
        self, weight: Tensor, n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12
    ) -> None:
        super().__init__()
        check_iterations(n_power_iterations)
        matrix = as_matrix(weight.detach(), dim)
        self.n_power_iterations, self.dim, self.eps = n_power_iterations, dim % weight.dim(), eps
        if weight.dim() > 1:
            for name, vector in zip(("_u", "_v"), random_directions(matrix, eps), strict=True):
                self.register_buffer(name, vector)
            iterate_powers_(matrix, self._u, self._v, _FIRST_ITERATIONS, eps)

    def forward(self, weight: Tensor) -> Tensor:
        if weight.dim() == 1:
            return F.normalize(weight, dim=0, eps=self.eps)
        matrix = as_matrix(weight, self.dim)
        if self.training:
            iterate_powers_(matrix, self._u, self._v, self.n_power_iterations, self.eps)
        return weight / singular_value(matrix, self._u, self._v)

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def spectral_norm(
    module: M,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> M:
    """Divides a parameter by its largest singular value. Each read in training refines that."""
    weight = getattr(module, name, None)
    if not isinstance(weight, Tensor):
        raise ValueError(f"{module._get_name()} has no parameter or buffer '{name}'")
    normaliser = _SpectralNorm(weight, n_power_iterations, output_dim(module, dim), eps)
    return register_parametrization(module, name, normaliser)


if not TYPE_CHECKING:
    __getattr__, __dir__ = _lazy.loader(__name__)

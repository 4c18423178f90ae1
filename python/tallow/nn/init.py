"""Starting values for parameters. Each function fills its tensor in place, with no history."""

from __future__ import annotations

import math
from typing import Literal

import tallow
from tallow import Generator, Tensor

__all__ = [
    "calculate_gain",
    "constant",
    "constant_",
    "dirac",
    "dirac_",
    "eye",
    "eye_",
    "kaiming_normal",
    "kaiming_normal_",
    "kaiming_uniform",
    "kaiming_uniform_",
    "normal",
    "normal_",
    "ones_",
    "orthogonal",
    "orthogonal_",
    "sparse",
    "sparse_",
    "trunc_normal_",
    "uniform",
    "uniform_",
    "xavier_normal",
    "xavier_normal_",
    "xavier_uniform",
    "xavier_uniform_",
    "zeros_",
]

FanMode = Literal["fan_in", "fan_out"]

_GAINS = {
    **dict.fromkeys(["linear", "sigmoid", "conv1d", "conv2d", "conv3d"], 1.0),
    **dict.fromkeys(["conv_transpose1d", "conv_transpose2d", "conv_transpose3d"], 1.0),
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
    "selu": 3 / 4,
}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that makes up for the variance an activation loses. `param` is a leaky slope."""
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        known = ", ".join([*_GAINS, "leaky_relu"])
        raise ValueError(f"calculate_gain: nonlinearity {nonlinearity!r} is not one of {known}")
    return _GAINS[nonlinearity]


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    if tensor.dim() < 2:
        raise ValueError(f"a fan needs two dimensions or more, but got {list(tensor.shape)}")
    outputs, inputs, *kernel = tensor.shape
    return inputs * math.prod(kernel), outputs * math.prod(kernel)


def constant_(tensor: Tensor, val: float) -> Tensor:
    """Every element is `val`."""
    with tallow.no_grad():
        return tensor.fill_(val)


def zeros_(tensor: Tensor) -> Tensor:
    """Every element is 0."""
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Every element is 1."""
    return constant_(tensor, 1)


def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Uniform between `a` and `b`."""
    with tallow.no_grad():
        return tensor.uniform_(a, b, generator=generator)


def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Normal, with that mean and standard deviation."""
    with tallow.no_grad():
        return tensor.normal_(mean, std, generator=generator)


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Normal, given that it lies between `a` and `b`."""
    if not (a < b and std > 0):
        raise ValueError(f"trunc_normal_: needs a < b and std > 0, but got {a=}, {b=}, {std=}")
    if tensor.is_meta:
        return tensor
    low, high = (a - mean) / std, (b - mean) / std
    # Mirrored so that the far bound is the upper one.
    sign = -1 if low + high < 0 else 1
    low, high = sorted((sign * low, sign * high))
    values = tensor.new_empty(tensor.numel(), dtype=tallow.float64)
    filled = 0
    while filled < len(values):
        kept = _truncated_normals(values[filled:], low, high, generator)
        values[filled : filled + len(kept)] = kept
        filled += len(kept)
    with tallow.no_grad():
        return tensor.copy_((mean + sign * std * values).clamp(a, b).view(tensor.shape))


def _truncated_normals(
    model: Tensor, low: float, high: float, generator: Generator | None
) -> Tensor:
    """Rejection sampling, from a proposal that keeps a good share for any bounds."""
    chance = tallow.rand_like(model, generator=generator)
    peak = max(low, 0.0)
    if high * high - peak * peak < 2:
        draws = tallow.empty_like(model).uniform_(low, high, generator=generator)
        return draws[chance < ((peak * peak - draws * draws) / 2).exp()]
    if low <= 0:
        draws = tallow.randn_like(model, generator=generator)
        return draws[(draws >= low) & (draws <= high)]
    rate = (low + math.hypot(low, 2)) / 2
    draws = low - (-tallow.rand_like(model, generator=generator)).log1p() / rate
    return draws[(draws <= high) & (chance < (-((draws - rate) ** 2) / 2).exp())]


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / max(sum(_calculate_fan_in_and_fan_out(tensor)), 1))


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Uniform, with the variance gain^2 * 2 / (fan_in + fan_out)."""
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Normal, with the variance gain^2 * 2 / (fan_in + fan_out)."""
    return normal_(tensor, 0.0, _xavier_std(tensor, gain), generator)


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    fans = dict(zip(("fan_in", "fan_out"), _calculate_fan_in_and_fan_out(tensor), strict=True))
    if mode.lower() not in fans:
        raise ValueError(f"mode is 'fan_in' or 'fan_out', but got {mode!r}")
    return fans[mode.lower()]


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    return calculate_gain(nonlinearity, a) / math.sqrt(max(_calculate_correct_fan(tensor, mode), 1))


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: FanMode = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Uniform, with the variance gain^2 / fan. `a` is the slope of a leaky rectifier."""
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: FanMode = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Normal, with the variance gain^2 / fan. `a` is the slope of a leaky rectifier."""
    return normal_(tensor, 0.0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def _check_dims(name: str, tensor: Tensor, min_dims: int, max_dims: int) -> None:
    if not min_dims <= tensor.dim() <= max_dims:
        needed = min_dims if min_dims == max_dims else f"{min_dims} to {max_dims}"
        raise ValueError(f"{name}: needs {needed} dimensions, but got {list(tensor.shape)}")


def eye_(tensor: Tensor) -> Tensor:
    """The identity matrix, with which a linear layer passes its inputs on."""
    _check_dims("eye_", tensor, 2, 2)
    with tallow.no_grad():
        tensor.zero_().diagonal().fill_(1)
    return tensor


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """The weight with which each group of a convolution passes its input channels on."""
    _check_dims("dirac_", tensor, 3, 5)
    outputs, _, *kernel = tensor.shape
    if groups <= 0 or outputs % groups:
        raise ValueError(f"dirac_: {groups=} must divide the first size of {list(tensor.shape)}")
    with tallow.no_grad():
        centres = tensor.zero_()[(..., *(size // 2 for size in kernel))]
        centres.unflatten(0, (groups, outputs // groups)).diagonal(0, 1, 2).fill_(1)
    return tensor


def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """`gain` times a random matrix with orthonormal rows, or columns if it has fewer of those.

    The dimensions after the first count as one.
    """
    _check_dims("orthogonal_", tensor, 2, 16)
    if not tensor.numel() or tensor.is_meta:
        return tensor
    rows, columns = len(tensor), tensor.numel() // len(tensor)
    dtype = tallow.promote_types(tensor.dtype, tallow.float32)
    draws = tensor.new_empty(max(rows, columns), min(rows, columns), dtype=dtype)
    q, r = tallow.linalg.qr(draws.normal_(generator=generator))
    # With the signs of R's diagonal taken out, every such matrix is equally likely.
    q = tallow.where(r.diagonal() < 0, -q, q) * gain
    with tallow.no_grad():
        return tensor.copy_((q.t() if rows < columns else q).reshape(tensor.shape))


def sparse_(
    tensor: Tensor, sparsity: float, std: float = 0.01, generator: Generator | None = None
) -> Tensor:
    """A normal matrix, with a share `sparsity` of each column, rounded up, set to zero."""
    _check_dims("sparse_", tensor, 2, 2)
    lots = tallow.rand_like(tensor, dtype=tallow.float32, generator=generator)
    zeroed = lots.sort(0).indices[: math.ceil(sparsity * len(tensor))]
    with tallow.no_grad():
        return normal_(tensor, 0.0, std, generator).scatter_(0, zeroed, 0)


# The names that these had at first.
constant, uniform, normal, eye, dirac = constant_, uniform_, normal_, eye_, dirac_
xavier_uniform, xavier_normal = xavier_uniform_, xavier_normal_
kaiming_uniform, kaiming_normal = kaiming_uniform_, kaiming_normal_
orthogonal, sparse = orthogonal_, sparse_
_no_grad_uniform_, _no_grad_normal_, _no_grad_trunc_normal_ = uniform_, normal_, trunc_normal_


def _fan_in_uniform_(weight: Tensor, bias: Tensor | None) -> None:
    """How linear layers and convolutions start: uniform within 1 / sqrt(fan_in)."""
    fan_in, _ = _calculate_fan_in_and_fan_out(weight)
    bound = 1 / math.sqrt(fan_in) if fan_in else 0.0
    uniform_(weight, -bound, bound)
    if bias is not None:
        uniform_(bias, -bound, bound)


def _identity_affine_(weight: Tensor | None, bias: Tensor | None) -> None:
    """How normalisation layers start."""
    if weight is not None:
        ones_(weight)
    if bias is not None:
        zeros_(bias)

"""Folding a batch norm into the layer before it, for inference."""

import copy
from typing import TypeVar

import tallow
from tallow import Tensor
from tallow.nn import functional as F
from tallow.nn.modules.module import Module
from tallow.nn.parameter import Parameter

__all__ = [
    "fuse_conv_bn_eval",
    "fuse_conv_bn_weights",
    "fuse_linear_bn_eval",
    "fuse_linear_bn_weights",
]

M = TypeVar("M", bound=Module)


def fuse_conv_bn_weights(
    conv_w: Tensor,
    conv_b: Tensor | None,
    bn_rm: Tensor,
    bn_rv: Tensor,
    bn_eps: float,
    bn_w: Tensor | None,
    bn_b: Tensor | None,
    transpose: bool = False,
) -> tuple[Parameter, Parameter]:
    """The weight and bias of one convolution that does the work of both.

    With `transpose`, `conv_w` is that of a transposed convolution, of any number of groups.
    """
    bias = (
        tallow.zeros_like(bn_rm, requires_grad=conv_w.requires_grad) if conv_b is None else conv_b
    )
    with tallow.no_grad():
        scale = (bn_rv + bn_eps).rsqrt() * (1 if bn_w is None else bn_w)
        kernel_axes = [1] * (conv_w.dim() - 2)
        if transpose:
            by_group = scale.view(-1, 1, conv_w.size(1), *kernel_axes)
            weight = (conv_w.unflatten(0, (len(by_group), -1)) * by_group).flatten(0, 1)
        else:
            weight = conv_w * scale.view(-1, 1, *kernel_axes)
        row = bias.to(bn_rm.dtype).expand(1, len(bn_rm))
        shifted = F.batch_norm(row, bn_rm, bn_rv, bn_w, bn_b, eps=bn_eps)[0]
    return (
        Parameter(weight.to(conv_w.dtype), conv_w.requires_grad),
        Parameter(shifted.to(conv_w.dtype), bias.requires_grad),
    )


def fuse_linear_bn_weights(
    linear_w: Tensor,
    linear_b: Tensor | None,
    bn_rm: Tensor,
    bn_rv: Tensor,
    bn_eps: float,
    bn_w: Tensor | None,
    bn_b: Tensor | None,
) -> tuple[Parameter, Parameter]:
    """The weight and bias of one linear layer that does the work of both."""
    return fuse_conv_bn_weights(linear_w, linear_b, bn_rm, bn_rv, bn_eps, bn_w, bn_b)


def fuse_conv_bn_eval(conv: M, bn: Module, transpose: bool = False) -> M:
    """A copy of `conv` that computes bn(conv(x)). Both must be in evaluation mode."""
    if conv.training or bn.training or bn.running_mean is None:
        raise AssertionError(
            f"fusing {conv._get_name()} and {bn._get_name()} needs both in evaluation mode, "
            "and running statistics"
        )
    fused = copy.deepcopy(conv)
    statistics = bn.running_mean, bn.running_var, bn.eps
    transpose = transpose or getattr(conv, "transposed", False)
    fused.weight, fused.bias = fuse_conv_bn_weights(
        conv.weight, conv.bias, *statistics, bn.weight, bn.bias, transpose
    )
    return fused


def fuse_linear_bn_eval(linear: M, bn: Module) -> M:
    """A copy of `linear` that computes bn(linear(x)). Both must be in evaluation mode."""
    return fuse_conv_bn_eval(linear, bn)

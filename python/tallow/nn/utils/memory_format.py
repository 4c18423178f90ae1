"""Changing the layout of a model's convolutions alone."""

from typing import TypeVar

import tallow
from tallow import nn

_M = TypeVar("_M", bound=nn.Module)


def _convert(module: _M, rank: int, memory_format: tallow.memory_format) -> _M:
    for layer in module.modules():
        if isinstance(layer, nn.modules.conv._ConvNd) and layer.weight.dim() == rank + 2:
            layer.weight.data = layer.weight.detach().clone(memory_format=memory_format)
    return module


def convert_conv2d_weight_memory_format(module: _M, memory_format: tallow.memory_format) -> _M:
    """Lays out the weight of each Conv2d and ConvTranspose2d so, and no other tensor."""
    return _convert(module, 2, memory_format)


def convert_conv3d_weight_memory_format(module: _M, memory_format: tallow.memory_format) -> _M:
    """Lays out the weight of each Conv3d and ConvTranspose3d so, and no other tensor."""
    return _convert(module, 3, memory_format)
